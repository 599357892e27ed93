//! How an API keeps Machines at a number, and which one it lets go when the number drops.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::annotate;
use crate::fleet::object::{Kind, Object, parse_time};

/// The mark may have any value, so ours says whose it is and since when.
const OUR_MARK: &str = "lastcall at ";

#[derive(Debug)]
pub struct Scaling {
    /// The kinds that have replicas.
    pub kinds: &'static [Kind],
    /// A Machine counts as a replica until it has gone, so its replacement comes only then.
    pub counts_deleting: bool,
    /// The annotation on the Machine that is to go first.
    pub delete_mark: &'static str,
    /// The annotations that give the cluster autoscaler its bounds.
    pub min_size: &'static str,
    pub max_size: &'static str,
    /// The label that the API itself gives a spot machine's Node.
    pub spot_label: &'static str,
}

/// Why a Machine would be the first to go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextToGo {
    MarkedByUs(Timestamp),
    Marked,
    /// OpenShift ranks a Machine that has an error level with a marked one.
    Errored,
}

impl Scaling {
    /// A merge patch that marks a Machine, or with `None` unmarks it.
    pub fn mark(&self, at: Option<Timestamp>) -> Value {
        annotate(json!({self.delete_mark: at.map(|at| format!("{OUR_MARK}{at:.3}"))}))
    }
}

impl NextToGo {
    pub(super) fn of_mark(value: &str) -> Self {
        value.strip_prefix(OUR_MARK).and_then(parse_time).map_or(Self::Marked, Self::MarkedByUs)
    }
}

/// Whether the API leaves this MachineSet or MachineDeployment as it is.
pub fn is_paused(object: &Object) -> bool {
    object.annotation(super::cluster_api::PAUSED).is_some()
        || object.spec["paused"] == true
        || super::openshift::is_mirror(object)
}
