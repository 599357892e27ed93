//! Lays our values over other people's, so that they can be taken off again.

use std::collections::BTreeMap;

use lastcall::fleet::machine::ADDED;
use lastcall::fleet::object::Labels;
use lastcall::machine_api::Scaling;
use lastcall::resources::SpotPoolSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The agent's DaemonSet selects this.
const AGENT_LABEL: &str = "machine.openshift.io/terminate-on-preemption";

/// Each key that we have set, with the value that it had before.
pub type Covered = BTreeMap<String, Option<String>>;

/// The content of the annotation that records them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Added {
    #[serde(skip_serializing_if = "Covered::is_empty")]
    pub annotations: Covered,
    #[serde(skip_serializing_if = "Covered::is_empty")]
    pub labels: Covered,
    #[serde(skip_serializing_if = "Covered::is_empty")]
    pub taints: Covered,
    /// What we have set those annotations to.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub set: Labels,
}

impl Added {
    pub fn read(text: Option<&String>) -> Self {
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// An annotation that someone has changed since we set it is theirs now.
    pub fn among(annotations: &Labels) -> Self {
        let mut added = Self::read(annotations.get(ADDED));
        for (key, ours) in &added.set {
            if annotations.get(key) != Some(ours) {
                added.annotations.remove(key);
            }
        }
        added
    }

    pub fn text(&self) -> Option<String> {
        (*self != Self::default()).then(|| json!(self).to_string())
    }
}

/// The values as they would be without us.
pub fn beneath(current: &Labels, covered: &Covered) -> Labels {
    let mut values = current.clone();
    for (key, before) in covered {
        match before {
            Some(value) => values.insert(key.clone(), value.clone()),
            None => values.remove(key),
        };
    }
    values
}

/// The values with `wanted` in place of all that we had set, and what that covers.
pub fn overlay(current: &Labels, covered: &Covered, wanted: Labels) -> (Labels, Covered) {
    let (mut values, mut covered) = (beneath(current, covered), Covered::new());
    for (key, value) in wanted {
        if values.get(&key) != Some(&value) {
            covered.insert(key.clone(), values.insert(key, value));
        }
    }
    (values, covered)
}

/// A merge patch.
pub fn difference(from: &Labels, to: &Labels) -> Map<String, Value> {
    let changed = from.keys().chain(to.keys()).filter(|key| from.get(*key) != to.get(*key));
    changed.map(|key| (key.clone(), json!(to.get(key)))).collect()
}

/// The labels of a pool's Nodes.
pub fn labels(spec: &SpotPoolSpec, scaling: &Scaling) -> Labels {
    let spot = [(AGENT_LABEL, "true"), (scaling.spot_label, "")];
    spec.labels.clone().into_iter().chain(spot.map(|(key, it)| (key.into(), it.into()))).collect()
}

/// The values of their taints, by `key:effect`.
pub fn taints(spec: &SpotPoolSpec) -> Labels {
    spec.taints.iter().map(|it| (format!("{}:{}", it.key, it.effect), it.value.clone())).collect()
}
