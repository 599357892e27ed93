//! When a drain is called off, its released pods go back to their ReplicaSets, and what its pods
//! were told is taken back. Nothing else would ever end a released pod.

use std::sync::Arc;
use std::time::Duration;

use super::release_pods::RELEASE_WITHIN;
use super::step::{Drain, Progress};
use crate::cluster::node::Node;
use crate::cluster::pod::Pod;
use crate::cluster::stop_annotations::Told;
use crate::cluster::workload::Rollout;
use crate::planner::plan::{Action, NodeChange, Plan, PodEdit, PodWatch};
use crate::planner::retirement::headcount::Headcount;
use crate::planner::retirement::replace_first;
use crate::planner::world::{Answer, Inquiry, Pods, Stop, StopCause, World};
use crate::resources::PodOutcome;

/// A call has been given up on by then.
const CALL_ENDS_WITHIN: Duration = Duration::from_secs(40);

/// What a drain leaves behind when it ends with its pods still there.
#[derive(Default)]
pub struct Aftermath {
    /// What the pods that listen stay told.
    pub told: Told,
    /// The machine API drains the node, so a pod that went back would only lose its replacement.
    pub is_leaving: bool,
    /// No other controller has run lately, so no release by one can still be on its way.
    pub is_alone: bool,
}

/// In an emergency stop.
pub fn step(drain: Drain, plan: &mut Plan) -> Progress {
    if let Some((node, pods)) = drain.pods() {
        pods.released().for_each(|pod| put_back(drain.world, node, pods, pod, false, plan));
    }
    Progress::Done
}

pub fn restore_pods(world: World, node: &Arc<Node>, aftermath: &Aftermath, plan: &mut Plan) {
    let pods = world.leader.pods.get(&node.meta.uid);
    if node.released_pods_at.is_some() || pods.is_some_and(Pods::may_have_been_told) {
        plan.watch_pods.push(PodWatch { node: node.clone(), has_notice: false });
    }
    let Some(pods) = pods.filter(|pods| pods.mirror.is_current) else { return };
    for pod in pods.mirror.all().filter(|pod| !pods.is_stopping(pod)) {
        let told = if pod.listens && !pod.finished { &aftermath.told } else { &Told::default() };
        if pod.told != *told {
            plan.push(Action::change_pod(node, pod, PodEdit::Tell(told.clone()), world.clock));
        }
    }
    pods.released().for_each(|pod| put_back(world, node, pods, pod, aftermath.is_leaving, plan));

    let Some(marked_at) = node.released_pods_at else { return };
    let is_anothers = !aftermath.is_alone && Some(marked_at) < pods.mirror.listed_at;
    let may_land = (is_anothers || pods.may_be_releasing())
        && !world.clock.reached(marked_at + RELEASE_WITHIN + CALL_ENDS_WITHIN);
    if pods.released().next().is_none() && !may_land {
        let change = NodeChange { released_pods: Some(false), ..NodeChange::default() };
        plan.push(Action::ChangeNode { node: node.clone(), change, at: world.clock.now });
    }
}

/// A pod that cannot go back is stopped, once its ReplicaSet has gone or has replaced it.
fn put_back(
    world: World,
    node: &Node,
    pods: &Pods,
    pod: &Arc<Pod>,
    is_leaving: bool,
    plan: &mut Plan,
) {
    if replace_first::needs_new_answer(world, pod) {
        plan.inquiries.push(Inquiry(pod.clone()));
    }
    let is_refused = pods.writes_to(pod).is_some_and(|it| it.refusal.is_some());
    let (how, cause) = match replace_first::latest_answer(world, pod) {
        None => return,
        Some(Answer::Rollout(Rollout::Gone)) => (PodOutcome::Deleted, "its ReplicaSet has gone"),
        Some(Answer::Rollout(Rollout::Running { wanted, ready }))
            if (is_refused || is_leaving)
                && Headcount::of(world, *wanted, ready).is_surplus(node, pod) =>
        {
            (PodOutcome::Evicted, "it has been replaced")
        }
        Some(Answer::Rollout(Rollout::Running { .. })) if is_leaving => return,
        Some(_) => {
            let what = PodEdit::PutBack { for_good: false };
            return plan.push(Action::change_pod(node, pod, what, world.clock));
        }
    };
    let how = if pods.failure(pod).is_some() { how } else { PodOutcome::Evicted };
    let (node, grace) = (node.meta.uid.clone(), pod.grace);
    plan.push(Action::Stop(Stop {
        node,
        pod: pod.clone(),
        how,
        grace,
        cause: Arc::new(StopCause {
            text: cause.into(),
            labels: None,
            planned_at: world.clock.now,
        }),
        replacement: None,
    }));
}
