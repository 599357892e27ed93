//! The leader's two plans. Each retiree's Machine, Node and pods belong to one of them at a time.

use std::collections::HashSet;

use crate::cluster::object::Uid;
use crate::machine_api;
use crate::planner::drain::delete_machine::{self, Planned};
use crate::planner::drain::{self, Progress};
use crate::planner::nominate::{health, policy};
use crate::planner::pause;
use crate::planner::plan::{Plan, PodWatch};
use crate::planner::pools::{self, Overview};
use crate::planner::preemption;
use crate::planner::proofs::{Proof, Proofs};
use crate::planner::report::gauges::{LastTurns, Stopped};
use crate::planner::report::{drain_rules, events, pod_events, record};
use crate::planner::retirement::{self, Decision, Gathering, Lane, Retiree, Slots, Stage};
use crate::planner::world::World;
use crate::resources::Reason;

#[derive(Debug, Default)]
pub struct Departures {
    pub plan: Plan,
    /// A notice has yet to reach its first eviction, so a review would get in its way.
    pub is_urgent: bool,
}

#[derive(Debug, Default)]
pub struct Review {
    pub plan: Plan,
    /// The Nodes whose pods are still needed. Those of any other are to be forgotten.
    pub keep_pods: HashSet<Uid>,
    pub stopped: Stopped,
}

/// Drains the machines that have a notice, or are past the point of no return.
pub fn departures(world: World) -> Departures {
    let mut all = Gathering::of_notices(world);
    if world.is_listed() {
        let related: Vec<_> = all.related_records().collect();
        all.add_records(related.into_iter().chain(world.resources().retirements.draining()));
        // With no Machine to delete, a drain goes on only while its policy still calls for it.
        for retiree in all.retirees().filter(|it| it.target.machine.is_none()) {
            retiree.request =
                retiree.target.present_node().and_then(|node| policy::request(world, node));
        }
    }
    let Departures { mut plan, mut is_urgent } = Departures::default();
    let proofs = Proofs::new(world.fleet, world.resources(), world.settings);
    for retiree in all.finish(&proofs).iter().filter(|it| it.is_departing()) {
        let progress = drain_and_delete(world, retiree, on_notice(world, retiree), &mut plan);
        // Under a notice, the record and the Events wait until the evictions are on their way.
        if progress == Progress::Waiting && retiree.notice.is_some() {
            is_urgent = true;
            continue;
        }
        match (Decision::on_notice(retiree), retiree.record) {
            (Some(decision), Some(record)) => {
                record::update(world, retiree, record, &decision, &mut plan)
            }
            (Some(_), None) => _ = record::create(world, retiree, &mut plan),
            (None, _) => {}
        }
        events::about(world, retiree, &mut plan);
    }
    preemption::remove_lapsed(world.fleet, world.clock, &mut plan);
    pod_events::of_stops(world, &mut plan);
    pause::restrain(world.fleet, world.clock, &mut plan);
    Departures { plan, is_urgent }
}

/// Looks at the whole fleet. Only this plan deletes a Machine that has no notice.
pub fn review(world: World) -> Review {
    let mut review = Review::default();
    if !world.is_listed() {
        review.keep_pods = world.leader.pods.keys().cloned().collect();
        return review;
    }
    let proofs = Proofs::new(world.fleet, world.resources(), world.settings);
    let overview = Overview::take(world);
    let retirees = gather(world, &proofs, &overview, &mut review.plan);
    let mut slots = Slots::count(world, &retirees);
    policy::report(world, &slots, &mut review.plan);
    drain_rules::report(world, &mut review.plan);

    let last_turns = LastTurns::of(world, &retirees);
    for retiree in &retirees {
        let decision = take_turn(world, retiree, &proofs, &mut slots, &mut review.plan);
        if let Some(Decision::Queue(wait)) = &decision {
            review.stopped.note(retiree, wait, &last_turns);
        }
        if !retiree.is_departing() {
            let deletion = without_notice(world, retiree, &proofs, &slots);
            drain_and_delete(world, retiree, deletion, &mut review.plan);
            events::about(world, retiree, &mut review.plan);
        }
        review.keep_pods.extend(
            retiree.target.node.filter(|_| reports_on_pods(retiree)).map(|it| it.meta.uid.clone()),
        );
    }
    review.keep_pods.extend(review.plan.watch_pods.iter().map(|it| it.node.meta.uid.clone()));

    pools::keep(world, &overview, &retirees, &proofs, &slots, &mut review.plan);
    record::remove_old(world, &slots, &mut review.plan);
    events::about_the_fleet(world, &mut review.plan);
    pause::restrain(world.fleet, world.clock, &mut review.plan);
    review
}

pub(super) fn gather<'a>(
    world: World<'a>,
    proofs: &Proofs,
    overview: &Overview<'a>,
    plan: &mut Plan,
) -> Vec<Retiree<'a>> {
    let mut all = Gathering::of_notices(world);
    all.add_all_that_are_under_way();
    for (target, repair) in health::nominate(world, proofs, plan) {
        all.add(target).repair.get_or_insert(repair);
    }
    for (target, request) in
        policy::nominate(world, proofs).chain(pools::nominate(world, overview, proofs))
    {
        all.add(target).request = Some(request);
    }
    all.add_records(world.resources().retirements.all());
    for (record, phase, message) in all.rejected.drain(..).filter(|_| world.is_current()) {
        record::close(world, record, phase, message, plan);
    }
    let mut retirees = all.finish(proofs);
    for retiree in &mut retirees {
        retiree.shrink = pools::prospect(world, overview, retiree);
    }
    retirees
}

/// Makes the Retirement of a machine with no notice, or writes what it does next.
fn take_turn<'r, 'a: 'r>(
    world: World<'a>,
    retiree: &'r Retiree<'a>,
    proofs: &Proofs<'a>,
    slots: &mut Slots<'a>,
    plan: &mut Plan,
) -> Option<Decision<'r>> {
    let Some(record) = retiree.record else {
        let is_new = retiree.notice.is_none() && record::create(world, retiree, plan);
        // Or the slot would go to whichever record is made first, and not to the oldest node.
        if is_new && retiree.repair.is_none() && retiree.target.refusal.is_none() {
            let _ = slots.take(retiree, Lane::Voluntary);
        }
        return None;
    };
    let decision = retirement::decide(world, retiree, record, proofs, slots)?;
    record::update(world, retiree, record, &decision, plan);
    let is_in_line = decision.needs_pods()
        && (matches!(retiree.stage, Stage::InService) || matches!(decision, Decision::Queue(_)));
    if let Some(node) = retiree.target.present_node().filter(|_| is_in_line) {
        plan.watch_pods.push(PodWatch { node: node.clone(), has_notice: false });
    }
    Some(decision)
}

fn drain_and_delete(
    world: World,
    retiree: &Retiree,
    deletion: Option<(Proof, Reason)>,
    plan: &mut Plan,
) -> Progress {
    let first_step = plan.steps.len();
    let progress = drain::plan(world, retiree, plan);
    if let Some(deletion) = deletion {
        delete_machine::plan(world, retiree, Planned { progress, first_step }, deletion, plan);
    }
    progress
}

/// Where a hook holds the machine API's own drain back, every replica has deleted the Machine already.
fn on_notice(world: World, retiree: &Retiree) -> Option<(Proof, Reason)> {
    retiree.notice.and(retiree.target.machine).filter(|it| !machine_api::of(it).hook_blocks())?;
    Some((Proof::on_notice(world.fleet, retiree.target)?, Reason::Preempted))
}

/// A shrink deletes its Machine itself, once the replicas are lowered.
fn without_notice(
    world: World,
    retiree: &Retiree,
    proofs: &Proofs,
    slots: &Slots,
) -> Option<(Proof, Reason)> {
    let reason = retiree.status()?.reason.filter(|_| !retiree.awaits_shrink())?;
    Some((retirement::proof(world, retiree, proofs, slots)?, reason))
}

/// What has been done to the pods is forgotten with them, so they are kept while a record needs that.
fn reports_on_pods(retiree: &Retiree) -> bool {
    retiree.is_departing()
        || matches!(retiree.stage, Stage::Unknown)
        || retiree.status().is_some_and(|status| status.drain_started_at.is_some())
}

#[cfg(test)]
mod tests;
