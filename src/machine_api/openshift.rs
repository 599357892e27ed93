//! OpenShift's Machines.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{MachineApi, annotate, common_facts, swap};
use crate::fleet::machine::{Facts, Machine};
use crate::fleet::object::{Kind, Object};

static MACHINE: Kind = Kind::new("machine.openshift.io", "v1beta1", "Machine", "machines");

const ROLE: &str = "machine.openshift.io/cluster-api-machine-role";
const SKIP_DRAIN: &str = "machine.openshift.io/exclude-node-draining";
const HOOK: &str = "lastcall";

#[derive(Debug)]
pub struct OpenShift;

impl MachineApi for OpenShift {
    fn kind(&self) -> &'static Kind {
        &MACHINE
    }

    fn read(&self, object: &Object) -> Facts {
        let hooks = &object.spec["lifecycleHooks"];
        Facts {
            control_plane: matches!(object.label(ROLE), Some("master" | "control-plane")),
            paused: matches!(
                object.status["authoritativeAPI"].as_str(),
                Some("ClusterAPI" | "Migrating")
            ),
            hooked: pre_drain(hooks).any(|hook| hook["name"] == HOOK),
            drain_limit: object.annotation(SKIP_DRAIN).map(|_| Timestamp::MIN),
            all_hooks: hooks.clone(),
            ..common_facts(object)
        }
    }

    fn hook(&self, machine: &Machine, _end: Option<Timestamp>) -> Vec<Value> {
        let seen = &machine.facts.all_hooks;
        let ours = json!({"name": HOOK, "owner": "lastcall"});
        let mut hooks = seen.clone();
        hooks["preDrain"] = pre_drain(seen).cloned().chain([ours]).collect();
        swap("/spec/lifecycleHooks", seen, hooks).into()
    }

    fn unhook(&self, machine: &Machine) -> Value {
        let others = pre_drain(&machine.facts.all_hooks).filter(|hook| hook["name"] != HOOK);
        json!({
            "metadata": {"resourceVersion": machine.meta.version},
            "spec": {"lifecycleHooks": {"preDrain": others.collect::<Vec<_>>()}},
        })
    }

    fn skip_drain(&self, _deadline: Timestamp) -> Value {
        annotate(json!({SKIP_DRAIN: "true"}))
    }
}

fn pre_drain(hooks: &Value) -> impl Iterator<Item = &Value> {
    hooks["preDrain"].as_array().into_iter().flatten()
}
