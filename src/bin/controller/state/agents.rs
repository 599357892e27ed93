//! The agents' pods, which show whether a spot node's notice would be heard.

use std::collections::HashMap;

use lastcall::fleet::Change;
use lastcall::fleet::object::{Object, Uid};
use serde::Deserialize;

/// As the chart labels them.
pub const SELECTOR: &str = "app.kubernetes.io/name=lastcall,app.kubernetes.io/component=agent";

#[derive(Debug, Default)]
pub struct Agents {
    /// All of them are known.
    pub listed: bool,
    pods: HashMap<Uid, Agent>,
}

#[derive(Debug)]
pub struct Agent {
    uid: Uid,
    node_name: String,
    is_ready: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    node_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl Agent {
    pub fn read(pod: Object<Spec, Status>) -> Self {
        let is_ready = |it: &Condition| it.r#type == "Ready" && it.status == "True";
        Self {
            uid: pod.metadata.uid.unwrap_or_default(),
            node_name: pod.spec.node_name,
            is_ready: pod.status.conditions.iter().any(is_ready),
        }
    }
}

impl Agents {
    pub fn apply(&mut self, change: Change<Agent>) {
        match change {
            Change::Put(agent) => self.pods.insert(agent.uid.clone(), agent),
            Change::Remove { uid, .. } => self.pods.remove(&uid),
        };
    }

    /// For each node that has an agent, whether one is ready. During a rollout it may have two.
    pub fn readiness_by_node(&self) -> HashMap<&str, bool> {
        let mut nodes = HashMap::new();
        for agent in self.pods.values() {
            *nodes.entry(agent.node_name.as_str()).or_default() |= agent.is_ready;
        }
        nodes
    }
}
