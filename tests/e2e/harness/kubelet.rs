//! Stands in for a kubelet: runs the chart's pods as plain processes, and ends those that stop.

use std::net::Ipv4Addr;
use std::process::Command;

use http::Method;
use serde_json::{Value, json};

use super::{Cluster, NAMESPACE, Process, eventually, is_stopping, name};

/// So that a program can have its usual port, whatever else runs on this machine.
pub fn own_loopback_address() -> Ipv4Addr {
    Ipv4Addr::new(127, fastrand::u8(128..), fastrand::u8(..), fastrand::u8(1..255))
}

impl Cluster {
    /// Waits until there are `count` pods of one of the chart's components.
    pub async fn pods_of(&self, component: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} {component} pods"), async || {
            let mut pods = self.list("v1", "Pod").await;
            pods.retain(|pod| {
                pod["metadata"]["namespace"] == NAMESPACE
                    && pod["metadata"]["labels"]["app.kubernetes.io/component"] == component
            });
            (pods.len() == count).then_some(pods)
        })
        .await
    }

    /// Starts `program` with the pod's own arguments, and reports the pod as running and ready.
    pub async fn run_pod(&self, pod: &Value, mut program: Command) -> Process {
        let (container, ip) = (&pod["spec"]["containers"][0], own_loopback_address());
        let in_the_image = container["command"][0].as_str().unwrap();
        assert!(program.get_program().to_str().unwrap().ends_with(in_the_image));
        for arg in container["args"].as_array().unwrap() {
            program.arg(arg.as_str().unwrap().replace("$(POD_IP)", &ip.to_string()));
        }
        let process = Process::start(program.env("POD_NAME", name(pod)));
        let ready = json!({"type": "Ready", "status": "True"});
        let status = json!({"phase": "Running", "podIP": ip, "conditions": [ready]});
        self.patch_status(pod, status).await;
        process
    }

    /// Does what a kubelet does once a stopping pod's containers have ended, and returns the pod
    /// as it was while it stopped.
    pub async fn finish_stopping(&self, pod: &Value) -> Value {
        let stopping = self.until(pod, "to be stopping", is_stopping).await;
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let path =
            format!("/api/v1/namespaces/{namespace}/pods/{}?gracePeriodSeconds=0", name(pod));
        self.try_call(Method::DELETE, &path, &Value::Null).await.unwrap();
        stopping
    }
}
