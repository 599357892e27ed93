//! What is still to be done, as of one moment.

mod action;
pub mod conditions;
mod event;
mod node_change;
mod notification;
mod outcome;
mod pod_change;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::action::{Action, Priority, hook};
pub use self::event::{Cost, Count, Event, NODE_RETIRING, POD_DISRUPTED, reason_label};
pub use self::node_change::NodeChange;
pub use self::notification::{Notification, WebhookFormat};
pub use self::outcome::Outcome;
pub use self::pod_change::{PodChange, PodEdit};
use crate::cluster::node::Node;
use crate::planner::world::Inquiry;

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The nodes whose pods must be known.
    pub watch_pods: Vec<PodWatch>,
    /// The workloads that must be read now.
    pub inquiries: Vec<Inquiry>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    /// Among steps of one priority, the nearest goes first.
    pub deadline: Option<Timestamp>,
}

#[derive(Debug)]
pub struct PodWatch {
    pub node: Arc<Node>,
    /// Under a notice a list from the API server's cache will do. A hold must not be overlooked.
    pub has_notice: bool,
}

impl Plan {
    pub fn push(&mut self, action: Action) {
        self.push_by(None, action);
    }

    pub fn push_by(&mut self, deadline: Option<Timestamp>, action: Action) {
        self.steps.push(Step { action, deadline });
    }

    pub fn announce(&mut self, event: Event) {
        self.push(Action::Announce(Arc::new(event)));
    }
}
