//! A real Prometheus, which finds its targets through the API server.

use std::process::Command;

use serde_json::{Value, json};

use super::kubelet::own_loopback_address;
use super::{Cluster, Process, eventually, http_client, name, tool};

pub struct Prometheus {
    address: String,
    client: reqwest::Client,
    _process: Process,
}

impl Prometheus {
    /// Does with the PodMonitors and PrometheusRules among `objects` what the operator would.
    pub async fn start(cluster: &Cluster, objects: &[Value]) -> Self {
        let of_kind = |kind: &'static str| objects.iter().filter(move |it| it["kind"] == kind);
        let jobs = of_kind("PodMonitor").map(|monitor| job(cluster, monitor));
        let rules = of_kind("PrometheusRule").map(|it| cluster.write_file(&it["spec"].to_string()));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": jobs.collect::<Value>(),
            "rule_files": rules.collect::<Vec<_>>(),
        });

        let address = format!("{}:9090", own_loopback_address());
        let mut command = Command::new(tool("prometheus").await);
        command.env_clear().current_dir(cluster.folder()).args(["--web.listen-address", &address]);
        command.arg("--config.file").arg(cluster.write_file(&config.to_string()));
        let prometheus =
            Self { address, client: http_client(), _process: Process::start(&mut command) };
        eventually("Prometheus to be ready", async || {
            prometheus.get("/-/ready").await.is_ok_and(|reply| reply.status().is_success())
        })
        .await;
        prometheus
    }

    /// The labels and the value of each series.
    pub async fn query(&self, query: &str) -> Vec<(Value, f64)> {
        let encoded: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let reply = self.get(&format!("/api/v1/query?query={encoded}")).await.unwrap();
        let reply: Value = reply.json().await.unwrap();
        let series = reply["data"]["result"].as_array();
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        let series = series.unwrap_or_else(|| panic!("{query}: {reply}"));
        series.iter().map(|series| (series["metric"].clone(), value(series))).collect()
    }

    /// Waits until a query returns something.
    pub async fn until(&self, query: &str) {
        eventually(query, async || !self.query(query).await.is_empty()).await;
    }

    async fn get(&self, path: &str) -> reqwest::Result<reqwest::Response> {
        self.client.get(format!("http://{}{path}", self.address)).send().await
    }
}

fn job(cluster: &Cluster, monitor: &Value) -> Value {
    let keep = |label: &str, value: &Value| {
        let source = format!("__meta_kubernetes_pod_{}", label.replace(['.', '/'], "_"));
        json!({"action": "keep", "source_labels": [source], "regex": value})
    };
    let selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    let endpoint = &monitor["spec"]["podMetricsEndpoints"][0];

    let mut steps: Vec<_> =
        selector.iter().map(|(key, value)| keep(&format!("label_{key}"), value)).collect();
    steps.extend(endpoint.get("port").map(|port| keep("container_port_name", port)));
    steps.extend(endpoint["relabelings"].as_array().into_iter().flatten().map(|step| {
        let step = step.to_string().replace("sourceLabels", "source_labels");
        serde_json::from_str(&step.replace("targetLabel", "target_label")).unwrap()
    }));
    json!({
        "job_name": name(monitor),
        "kubernetes_sd_configs": [{
            "role": "pod",
            "kubeconfig_file": cluster.kubeconfig(),
            "namespaces": {"names": [monitor["metadata"]["namespace"]]},
        }],
        "relabel_configs": steps,
    })
}
