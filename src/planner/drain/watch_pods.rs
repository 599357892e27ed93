//! Asks for the node's pods, so that their list comes while the next steps wait.

use super::step::{Drain, Progress};
use crate::planner::plan::{Plan, PodWatch};

pub fn step(drain: Drain, plan: &mut Plan) -> Progress {
    let has_notice = drain.retiree.notice.is_some();
    plan.watch_pods.extend(drain.node().map(|node| PodWatch { node: node.clone(), has_notice }));
    Progress::Done
}
