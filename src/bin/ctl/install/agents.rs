//! The agents' pods, which show whether a node's notice would be heard.

use std::collections::HashMap;

use lastcall::fleet::node::Node;
use lastcall::fleet::object::Object;
use lastcall::fleet::pod::POD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Install, labels};
use crate::cluster::Query;

pub type AgentPod = Object<Spec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    node_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    conditions: Vec<Value>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Agent {
    Ready,
    NotReady,
    Missing,
}

pub struct Agents<'a> {
    install: &'a Install,
    by_node: HashMap<&'a str, Agent>,
}

pub fn query(install: &Install) -> Query {
    let namespace = &install.agent.as_ref().unwrap_or(&install.controller).namespace;
    Query::all(&POD).within(Some(namespace)).labels(&labels("agent"))
}

impl<'a> Agents<'a> {
    pub fn new(install: &'a Install, pods: &'a [AgentPod]) -> Self {
        let mut by_node = HashMap::new();
        for pod in pods {
            let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
            let is_ready = pod.status.conditions.iter().any(is_ready);
            // During a rollout a node may have two.
            let best = by_node.entry(pod.spec.node_name.as_str()).or_insert(Agent::NotReady);
            if is_ready {
                *best = Agent::Ready;
            }
        }
        Self { install, by_node }
    }

    /// `None` for a node that has no agent and needs none.
    pub fn on(&self, node: &Node) -> Option<Agent> {
        let present = self.by_node.get(node.meta.name.as_str()).copied();
        present.or(self.install.is_spot(node).then_some(Agent::Missing))
    }
}
