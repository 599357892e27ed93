//! SpotPools and shrinks: all that bears on how many machines there are.
//!
//! A *group* is a MachineSet or a MachineDeployment, and a *crew* is a group with its Machines. A
//! group's *ledger* records what lastcall has done to its replicas. A pool's *lender* is the
//! on-demand group that it falls back to.
//!
//! * `survey` and `crew` put pools, groups and Machines together.
//! * `hints` and `nodes` keep a pool's capacity, labels and taints where they belong, and `overlay`
//!   lets them be taken off again.
//! * `early` and `fallback` raise replicas, and `shrink` lowers them by one named Machine. Each
//!   proposes the group's next ledger.
//! * `surplus` nominates the Machines that a raise has left over.
//! * `report` writes a pool's status and Events.

mod crew;
mod early;
mod fallback;
mod hints;
mod nodes;
mod overlay;
mod report;
mod shrink;
mod surplus;
mod survey;

pub use shrink::{Shrink, awaits_lists, prospect};
pub use surplus::nominate;
pub use survey::Survey;

use self::crew::Crew;
use super::departure::Departure;
use super::{Action, Plan, World};
use crate::state::ledger::Ledger;

pub fn keep(world: World, survey: &Survey, departures: &[Departure], plan: &mut Plan) {
    for crew in survey.crews() {
        let shrink = shrink::advance(world, crew, departures, plan);
        if let Some((ledger, why)) = next_ledger(world, survey, crew, shrink) {
            plan.push(Action::Scale { group: crew.group.meta.clone(), ledger, why });
        }
        let pool = survey.pool_of(crew);
        if pool.is_some() || survey.has_every_pool {
            hints::keep(survey, crew.group, pool, plan);
            nodes::keep(world, crew, pool, plan);
        }
    }
    report::all(world, survey, plan);
}

/// A ledger to write, and what for.
type Proposal = (Ledger, &'static str);

/// One change at a time, since each is decided on the version that it is written to.
fn next_ledger(
    world: World,
    survey: &Survey,
    crew: &Crew,
    shrink: Option<Proposal>,
) -> Option<Proposal> {
    let ledger = crew.group.ledger.clone();
    if crew.group.is_rescaled {
        return Some((ledger, "someone else has changed them"));
    }
    let is_wanted =
        || early::is_called_for(world, survey, crew) || fallback::is_called_for(survey, crew);
    if ledger.overruled && survey.has_every_pool && !is_wanted() {
        return Some((Ledger { overruled: false, ..ledger }, "the need for more is over"));
    }
    early::next(world, survey, crew).or(shrink).or_else(|| fallback::next(world, survey, crew))
}
