//! What must be taken off when no controller will come back to do it.

use crate::cluster::Fleet;
use crate::cluster::node::{Node, Terminating};
use crate::planner::clock::Clock;
use crate::planner::drain::{self, Aftermath};
use crate::planner::plan::{Action, NodeChange, Plan, PodWatch};
use crate::planner::preemption;
use crate::planner::proofs::Target;
use crate::planner::world::World;

pub fn leftovers(fleet: &Fleet, clock: &Clock) -> Plan {
    let mut plan = Plan::default();
    for machine in fleet.hooked_machines() {
        plan.push(Action::Unhook(machine.clone()));
    }
    // Only the whole list of Machines shows that a node stays.
    for node in fleet.nodes().filter(|node| node.has_our_changes() && fleet.watches.are_listed()) {
        let is_leaving = Target::of_node(fleet, node).machine.is_some_and(|it| it.is_leaving());
        if !is_leaving && !preemption::standing(node, clock).is_some_and(Terminating::is_real) {
            let change = NodeChange::undo(node);
            if change != NodeChange::default() {
                plan.push(Action::ChangeNode { node: node.clone(), change, at: clock.now });
            }
        }
    }
    plan
}

/// Puts released pods back, and takes back what pods were told, on each node that lastcall has touched.
pub fn leftovers_on_pods(world: World) -> Plan {
    let mut plan = Plan::default();
    let is_known = |node: &Node| world.leader.pods.contains_key(&node.meta.uid);
    for node in world.fleet.nodes().filter(|node| node.has_our_changes() || is_known(node)) {
        plan.watch_pods.push(PodWatch { node: node.clone(), has_notice: false });
        drain::restore_pods(
            world,
            node,
            &Aftermath { is_alone: true, ..Aftermath::default() },
            &mut plan,
        );
    }
    plan
}

#[cfg(test)]
mod tests;
