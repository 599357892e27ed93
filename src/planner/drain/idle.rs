//! A machine that lastcall is not draining keeps the cordon that its stage calls for, and loses the rest.

use std::time::Duration;

use super::put_back::{Aftermath, restore_pods};
use super::tell_pods;
use crate::cluster::node::Node;
use crate::cluster::stop_annotations::Told;
use crate::planner::plan::{Action, NodeChange, Plan, PodWatch};
use crate::planner::proofs::Refusal;
use crate::planner::retirement::{Cause, Retiree, Stage};
use crate::planner::world::World;
use crate::resources::RetirementStatus;

/// A hook on another cluster's Machine is for that cluster's lastcall to lift, within any notice.
const LEAVE_OTHERS_HOOKS: Duration = Duration::from_mins(3);

pub fn plan(world: World, retiree: &Retiree, plan: &mut Plan) {
    let target = retiree.target;
    if let Some(machine) = target.present_machine().filter(|it| it.facts.hooked)
        && !matches!(retiree.stage, Stage::Unknown)
        && (target.refusal != Some(Refusal::OtherCluster)
            || world.clock.passed(machine.deleted_at.map(|at| at + LEAVE_OTHERS_HOOKS)))
    {
        plan.push(Action::Unhook(machine.clone()));
    }
    let Some(node) = target.present_node() else { return };
    let change = change(world, retiree, node);
    if change != NodeChange::default() {
        plan.push(Action::ChangeNode { node: node.clone(), change, at: world.clock.now });
    }
    // An earlier leader may have told its pods of a drain that is now called off.
    let is_called_off = change.cordon == Some(false) || change.exclusion == Some(false);
    if is_called_off || (matches!(retiree.stage, Stage::Cordoned) && node.unschedulable) {
        plan.watch_pods.push(PodWatch { node: node.clone(), has_notice: false });
    }
    let deadline = retiree.status().and_then(RetirementStatus::deadline_in_force);
    let told = match retiree.stage {
        Stage::Unknown => return,
        // A job that holds the node can save its work before the deadline ends that hold.
        Stage::Cordoned if deadline.is_some() => tell_pods::what(retiree, deadline),
        _ => Told::default(),
    };
    let is_leaving = target.present_machine().is_some_and(|it| it.is_leaving());
    restore_pods(world, node, &Aftermath { told, is_leaving, is_alone: false }, plan);
}

fn change(world: World, retiree: &Retiree, node: &Node) -> NodeChange {
    // The taint evicts every pod, so it comes off a machine that runs again, even one that is deleted.
    let out_of_service = (node.has_our_taint() && !node.is_silent()).then_some(false);
    let least = NodeChange { out_of_service, ..NodeChange::default() };
    // Only the whole mirror shows that the node stays, and a deletion cannot be taken back.
    let may_undo = world.is_listed() && !retiree.is_machine_deleted();
    let undo = if may_undo { NodeChange::undo(node) } else { least };
    let was_ours =
        retiree.status().is_some_and(|it| it.admitted_at.is_some() || it.notice.is_some());
    match retiree.stage {
        Stage::Cordoned | Stage::CalledOff(Cause::Request | Cause::Repair) => undo.cordoning(node),
        Stage::Deleted if was_ours => least.cordoning(node),
        Stage::Unknown => least,
        _ => undo,
    }
}

#[cfg(test)]
mod tests;
