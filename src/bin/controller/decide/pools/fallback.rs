//! Borrows on-demand machines while a pool is short.
//!
//! What is borrowed only grows until the pool has been full for a while, so it cannot flap.

use std::time::Duration;

use lastcall::fleet::object::bounded;
use lastcall::resources::Span;

use super::Proposal;
use super::crew::{Crew, Obstacle};
use super::survey::{Pool, Survey};
use crate::decide::World;
use crate::state::stored::{SpotPool, readable};

/// A condition's time is rounded down to a second, and no wait may come out short.
const ROUNDING: Duration = Duration::from_secs(1);

/// The group that the pool borrows from, if it asks for one.
pub fn lender<'s, 'a>(
    survey: &'s Survey<'a>,
    pool: &Pool,
) -> Option<Result<&'s Crew<'a>, Obstacle>> {
    Some(survey.unclaimed(&pool.object.spec.fallback.as_ref()?.target_ref))
}

/// Why nothing can be added to the lender, if so.
pub fn obstacle(world: World, lender: &Crew) -> Option<Obstacle> {
    let meta = &lender.group.meta;
    if lender.group.autoscaled_from().is_some() {
        let message = format!(
            "the cluster autoscaler manages {meta}, and would remove what is added; take its \
             bounds off, or fall back with the autoscaler's priority expander"
        );
        return Some(Obstacle::new("Autoscaled", message));
    }
    let overruled = lender.group.ledger.overruled.then(|| {
        format!("someone has lowered the replicas of {meta}; none are added until the pool is full")
    });
    lender.obstacle(world.fleet).or(overruled.map(|message| Obstacle::new("Overruled", message)))
}

/// A pool that borrows from this lender is short.
pub fn is_called_for(survey: &Survey, lender: &Crew) -> bool {
    survey.accepted.iter().any(|pool| pool.shortfall > 0 && borrows_from(pool.object, lender))
}

pub fn next(world: World, survey: &Survey, lender: &Crew) -> Option<Proposal> {
    let mut ledger = lender.group.ledger.clone();
    if survey.has_every_pool {
        // A pool that no longer borrows here is struck off. Its machines become the group's own.
        let pools = readable(&survey.state?.all).filter(|pool| borrows_from(pool, lender));
        ledger.fallback.retain(|name, _| pools.clone().any(|pool| pool.meta.name == *name));
        if ledger != lender.group.ledger {
            return Some((ledger, "a SpotPool no longer falls back to it"));
        }
    }
    for pool in survey.accepted.iter().filter(|pool| borrows_from(pool.object, lender)) {
        let more = needed(world, pool).saturating_sub(ledger.added_by(pool.name()));
        if more > 0 && survey.pool_of(lender).is_none() && obstacle(world, lender).is_none() {
            *ledger.fallback.entry(pool.name().into()).or_default() += more;
            ledger.replicas += more;
        }
    }
    (ledger != lender.group.ledger).then_some((ledger, "a SpotPool is short"))
}

/// How many borrowed machines the pool can do without.
pub fn surplus(world: World, pool: &Pool, lender: &Crew) -> usize {
    let fallback = pool.object.spec.fallback.as_ref().filter(|_| pool.shortfall == 0);
    let added = lender.group.ledger.added_by(pool.name());
    let is_over = added > 0 && fallback.is_some_and(|it| has_lasted(world, pool, it.return_after));
    // A replica that never got its Machine must not be paid back with one of the lender's own.
    let unfilled = lender.group.replicas().saturating_sub(lender.staying().count());
    if is_over { added.saturating_sub(unfilled) } else { 0 }
}

/// How many replicas the pool has added, even if it is rejected now or its lender is.
pub fn borrowed(survey: &Survey, pool: &SpotPool) -> usize {
    let lender = || survey.state?.group(&pool.spec.fallback.as_ref()?.target_ref);
    lender().map_or(0, |lender| lender.ledger.added_by(&pool.meta.name))
}

fn needed(world: World, pool: &Pool) -> usize {
    let fallback = pool.object.spec.fallback.as_ref().filter(|_| pool.shortfall > 0);
    let Some(fallback) = fallback.filter(|it| has_lasted(world, pool, it.after)) else { return 0 };
    let max = fallback.max.map_or(usize::MAX, |max| max.try_into().unwrap_or(0));
    pool.shortfall.min(max)
}

/// The pool has been as it is now, short or full, for this long.
fn has_lasted(world: World, pool: &Pool, span: Span) -> bool {
    let since = bounded(pool.filled.last_transition_time.0);
    world.clock.reached(since + ROUNDING + span.0)
}

fn borrows_from(pool: &SpotPool, lender: &Crew) -> bool {
    pool.spec.fallback.as_ref().is_some_and(|fallback| lender.group.is(&fallback.target_ref))
}
