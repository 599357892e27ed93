//! One cluster with all three machine APIs and a running controller, for tests about notices.
//! No budget bears on a notice, so tests that each have their own nodes cannot disturb one another.

use std::ops::Deref;

use http::Method;
use lastcall::cloud::Cloud;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::harness::{
    CHECKOUT, CONTROLLER, Cluster, MachineApi, Pool, Process, Spot, eventually, name, named, pod,
};

pub const APIS: [MachineApi; 3] =
    [MachineApi::ClusterApi, MachineApi::OpenShift, MachineApi::Karpenter];
pub const CAPI_HOOK: &str = "pre-drain.delete.hook.machine.cluster.x-k8s.io/lastcall";
pub const EXCLUSION: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const TERMINATION_TIMESTAMP: &str = "karpenter.sh/nodeclaim-termination-timestamp";

pub struct Stage {
    cluster: Cluster,
    pools: &'static [Pool],
    pub controller: &'static Process,
}

impl Stage {
    pub async fn shared() -> Self {
        static SHARED: OnceCell<(Cluster, Vec<Pool>, Process)> = OnceCell::const_new();
        let set_up = async || {
            let cluster = Cluster::start().await;
            let pools = futures::future::join_all(APIS.map(|api| cluster.install(api))).await;
            cluster.install_chart(json!({})).await;
            let args = ["--out-of-service-taint", "--pod-name=the-controller"];
            let controller = cluster.start_controller(&args).await;
            (cluster, pools, controller)
        };
        let (cluster, pools, controller) = SHARED.get_or_init(set_up).await;
        Self { cluster: cluster.reconnect().await, pools, controller }
    }

    pub fn pool(&self, api: MachineApi) -> &Pool {
        self.pools.iter().find(|pool| pool.api == api).unwrap()
    }

    /// Not created yet. Its name is `name` and the API's.
    pub fn spot(&self, api: MachineApi, name: &str) -> Spot {
        self.pool(api).spot(&format!("{name}-{api:?}").to_lowercase(), Cloud::Aws)
    }

    pub async fn add_spot(&self, api: MachineApi, name: &str) -> Spot {
        self.add(self.spot(api, name)).await
    }
}

impl Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.controller.output();
            let warnings = output.lines().filter(|line| line.contains("cannot"));
            eprintln!("--- the controller's failures\n{}", warnings.collect::<Vec<_>>().join("\n"));
        }
    }
}

/// Not created yet. Its name is `role` and the node's.
pub fn workload(spot: &Spot, role: &str, grace: u32) -> Value {
    let node = name(&spot.node);
    let mut pod = pod(&format!("default/{role}-{node}"), node);
    pod["metadata"]["labels"] = json!({"pod": name(&pod)});
    pod["spec"]["terminationGracePeriodSeconds"] = grace.into();
    pod["status"]["startTime"] = json!(crate::harness::in_seconds(0));
    pod
}

pub fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

pub fn is_stopping(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

pub fn grace_given(pod: &Value) -> i64 {
    pod["metadata"]["deletionGracePeriodSeconds"].as_i64().expect("the pod is stopping")
}

pub fn is_hooked(machine: &Value) -> bool {
    let hooks = machine["spec"]["lifecycleHooks"]["preDrain"].as_array();
    machine["metadata"]["annotations"][CAPI_HOOK].is_string()
        || hooks.is_some_and(|hooks| hooks.iter().any(|hook| hook["name"] == "lastcall"))
}

pub fn custom(kind: &str, name: &str, spec: Value) -> Value {
    let mut object = named("lastcall.dev/v1alpha1", kind, name);
    object["spec"] = spec;
    object
}

/// The objects in the YAML blocks of a page of the docs.
pub fn recipes(page: &str) -> Vec<Value> {
    let page = std::fs::read_to_string(format!("{CHECKOUT}/docs/{page}")).unwrap();
    let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.flat_map(|yaml| serde_saphyr::from_multiple(yaml).unwrap()).collect()
}

impl Cluster {
    /// A PodDisruptionBudget that allows no eviction of this pod.
    pub async fn protect(&self, pod: &Value) -> Value {
        let mut budget =
            named("policy/v1", "PodDisruptionBudget", &format!("default/{}", name(pod)));
        budget["spec"] =
            json!({"minAvailable": 1, "selector": {"matchLabels": pod["metadata"]["labels"]}});
        budget["status"] = json!({
            "observedGeneration": 1,
            "disruptionsAllowed": 0,
            "currentHealthy": 1,
            "desiredHealthy": 1,
            "expectedPods": 1,
        });
        self.create(&budget).await
    }

    /// The controller's accepted writes to objects whose name ends as the node's, as `verb resource`.
    pub fn writes_about(&self, spot: &Spot) -> Vec<String> {
        let mut writes = self.writes_by(CONTROLLER);
        writes.retain(|write| {
            write["objectRef"]["name"].as_str().is_some_and(|it| it.contains(name(&spot.node)))
                && write["responseStatus"]["code"].as_u64() < Some(300)
        });
        writes.iter().map(describe).collect()
    }

    /// Stands in for the machine API's own drain: it honours hooks, and otherwise evicts at once,
    /// with their full grace, the pods that are not stopping yet.
    pub async fn drain_as_the_machine_api(&self, spot: &Spot, pods: &[&Value]) {
        eventually("the machine API's drain to start", async || {
            let machine = self.get(&spot.machine).await;
            is_stopping(&machine) && !is_hooked(&machine)
        })
        .await;
        for pod in pods {
            if self.is_deleted(pod).await {
                continue;
            }
            let path = format!("/api/v1/namespaces/default/pods/{}/eviction", name(pod));
            let eviction = named("policy/v1", "Eviction", &format!("default/{}", name(pod)));
            let _ = self.try_call(Method::POST, &path, &eviction).await;
        }
    }
}

/// An audit event as `verb resource` or `verb resource/subresource`.
pub fn describe(request: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &request["objectRef"];
    let resource = format!("{}/{}", text(&object["resource"]), text(&object["subresource"]));
    format!("{} {}", text(&request["verb"]), resource.trim_end_matches('/'))
}
