//! A plain client that knows in advance what to write, with the rights that lastcall has.

use std::time::Duration;

use futures::{StreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use crate::harness::{Api, Cluster, NAMESPACE, Spot, name, named, terminating};

const HOOK: &str = "pre-drain.delete.hook.machine.cluster.x-k8s.io/lastcall";
const AT_ONCE: usize = 16;

pub struct Floor(Api);

impl Floor {
    pub async fn connect(cluster: &Cluster) -> Self {
        let account = cluster.service_account_kubeconfig(NAMESPACE, "lastcall-controller").await;
        let api = Api::connect(&account).await;
        api.try_call(Method::GET, "/version", &Value::Null).await.unwrap();
        Self(api)
    }

    /// The condition, which `agent` writes, then the hook, then the deletion.
    pub async fn preempt(&self, agent: &Api, spot: &Spot) {
        mark(agent, spot).await;
        self.0.patch(&spot.machine, json!({"metadata": {"annotations": {HOOK: "lastcall"}}})).await;
        self.0.delete(&spot.machine).await;
    }

    pub async fn evict(&self, pod: &Value) {
        let path = format!("/api/v1/namespaces/default/pods/{}/eviction", name(pod));
        let eviction = named("policy/v1", "Eviction", &format!("default/{}", name(pod)));
        self.0.try_call(Method::POST, &path, &eviction).await.unwrap();
    }
}

pub async fn mark(agent: &Api, spot: &Spot) {
    let condition = terminating("spot-terminate", Duration::from_mins(2));
    agent.patch_status(&spot.node, json!({"conditions": [condition]})).await;
}

pub async fn each<Item, Output>(
    items: impl IntoIterator<Item = Item>,
    work: impl AsyncFn(Item) -> Output,
) -> Vec<Output> {
    stream::iter(items).map(|item| work(item)).buffer_unordered(AT_ONCE).collect().await
}
