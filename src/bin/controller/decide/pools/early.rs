//! Starts a replacement at the notice.
//!
//! Cluster API counts a Machine as a replica until it has gone. So the replicas are raised by the
//! number of deleting Machines, and lowered once the new ones exist: a deleting Machine is the first
//! that a MachineSet lets go, so it absorbs the decrement.

use super::Proposal;
use super::crew::Crew;
use super::survey::Survey;
use crate::decide::{World, notice};
use crate::state::ledger::Ledger;

/// A Machine is being deleted for a notice, and its replacement does not exist yet.
pub fn is_called_for(world: World, survey: &Survey, crew: &Crew) -> bool {
    let mut nodes = crew.leaving().filter_map(|machine| world.fleet.backed_node(machine));
    crew.group.scaling.counts_deleting
        && survey.pool_of(crew).is_some_and(|pool| pool.object.spec.replace_early)
        && crew.staying().count() < crew.group.ledger.base()
        && nodes.any(|node| notice::standing(node, world.clock).is_some())
}

pub fn next(world: World, survey: &Survey, crew: &Crew) -> Option<Proposal> {
    let ledger = &crew.group.ledger;
    let has_pool = survey.pool_of(crew).is_some();
    let is_concerned = has_pool || (ledger.early > 0 && survey.has_every_pool);
    if !is_concerned || crew.obstacle(world.fleet).is_some() {
        return None;
    }
    let raised_by = |early| Ledger { replicas: ledger.base() + early, early, ..ledger.clone() };

    let is_needed = !ledger.overruled && is_called_for(world, survey, crew);
    let needed = if is_needed { crew.leaving().count() } else { 0 };
    if needed > ledger.early {
        // While a raise stands, the change that is not observed yet is our own.
        let may_raise = ledger.early > 0 || crew.is_observed();
        return may_raise.then(|| (raised_by(needed), "replacements start early"));
    }
    if !crew.is_observed() {
        return None;
    }
    // Any lower, and the MachineSet would choose a Machine to delete. Those go by name instead.
    let floor = needed.max(crew.staying().count().saturating_sub(ledger.base()));
    if floor < ledger.early {
        return Some((raised_by(floor), "the early replacements exist"));
    }
    // What is left of the raise becomes the group's own.
    (!has_pool).then(|| (Ledger { early: 0, ..ledger.clone() }, "its SpotPool has gone"))
}

/// How many Machines too many a raise has left, since the old ones went before it was taken back.
pub fn surplus(crew: &Crew) -> usize {
    let ledger = &crew.group.ledger;
    if crew.staying().count() >= ledger.replicas { ledger.early } else { 0 }
}
