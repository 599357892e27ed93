//! Starts a replacement at the notice.
//!
//! Cluster API counts a Machine as a replica until it has gone. So the replicas are raised by the
//! number of deleting Machines, and lowered once the new ones exist: a deleting Machine is the first
//! that a MachineSet lets go, so it absorbs the decrement.

use super::Entry;
use super::crew::Crew;
use super::survey::Survey;
use crate::decide::{World, notice};
use crate::state::ledger::Ledger;

/// A Machine is being deleted for a notice, and its replacement does not exist yet.
pub fn is_called_for(world: World, survey: &Survey, crew: &Crew) -> bool {
    let leaving = crew.machines.iter().filter(|machine| machine.is_leaving());
    let mut nodes = leaving.filter_map(|machine| world.fleet.backed_node(machine));
    crew.group.scaling.counts_deleting
        && survey.pool_of(crew).is_some_and(|pool| pool.object.spec.replace_early)
        && crew.staying().count() < crew.group.ledger.base()
        && nodes.any(|node| notice::standing(node, world.clock).is_some())
}

pub fn next(world: World, survey: &Survey, crew: &Crew) -> Option<Entry> {
    let ledger = &crew.group.ledger;
    let has_pool = survey.pool_of(crew).is_some();
    let is_concerned = has_pool || (ledger.early > 0 && survey.has_every_pool);
    if !is_concerned || crew.obstacle(world.fleet).is_some() {
        return None;
    }
    let with = |early| Ledger { replicas: ledger.base() + early, early, ..ledger.clone() };

    let deleting = crew.machines.iter().filter(|machine| machine.is_leaving()).count();
    let is_needed = !ledger.overruled && is_called_for(world, survey, crew);
    let needed = if is_needed { deleting } else { 0 };
    if needed > ledger.early {
        // While a raise stands, the change that is not observed yet is our own.
        let may_raise = ledger.early > 0 || crew.is_observed();
        return may_raise.then(|| (with(needed), "replacements start early"));
    }
    if !crew.is_observed() {
        return None;
    }
    // Any lower, and the MachineSet would choose a Machine to delete. Those go by name instead.
    let surplus = crew.staying().count().saturating_sub(ledger.base());
    if needed.max(surplus) < ledger.early {
        return Some((with(needed.max(surplus)), "the early replacements exist"));
    }
    (!has_pool).then(|| (Ledger { early: 0, ..ledger.clone() }, "its SpotPool has gone"))
}

/// How many Machines too many a raise has left, since the old ones went before it was taken back.
pub fn surplus(crew: &Crew) -> usize {
    let ledger = &crew.group.ledger;
    if crew.staying().count() >= ledger.replicas { ledger.early } else { 0 }
}
