//! What is done to a departing machine, in order: the Machine, the Node, the pods.

use std::sync::Arc;
use std::time::Duration;

use lastcall::fleet::Fleet;
use lastcall::fleet::node::{Mark, Node, Origin};
use lastcall::fleet::target::{Refusal, Target};

use super::departure::Departure;
use super::drain::{Obstacles, Schedule};
use super::{Action, Clock, Fence, Plan, PodWatch, Stop, World, course, notice};
use crate::state::node_pods::NodePods;

/// Under a notice each stage waits for the one before it, but for no longer than this after the
/// notice: a deletion or a cordon that keeps failing must not cost the pods their time.
const WAIT_FOR_DELETION: Duration = Duration::from_secs(2);
const WAIT_FOR_CORDON: Duration = Duration::from_secs(3);
const WAIT_FOR_PODS: Duration = Duration::from_secs(4);

/// A hook on another cluster's Machine is that cluster's lastcall's to lift, within any notice.
const LEAVE_OTHERS_HOOKS: Duration = Duration::from_mins(3);

pub fn awaits_deletion(world: World, departure: &Departure) -> bool {
    departure.target.deletable().is_some() && is_within(world, departure, WAIT_FOR_DELETION)
}

pub fn awaits_pods(world: World, departure: &Departure) -> bool {
    departure.pods.is_none() && is_within(world, departure, WAIT_FOR_PODS)
}

fn is_within(world: World, departure: &Departure, wait: Duration) -> bool {
    let notice = departure.notice().filter(|_| departure.target.present_node().is_some());
    notice.is_some_and(|mark| !world.clock.reached(mark.seen_at + wait))
}

pub fn drain(world: World, departure: &Departure) -> Option<Schedule> {
    // The record is about to be withdrawn, and gives no right to touch what has taken its place.
    let is_void = departure.record.is_some_and(|record| course::is_replaced(departure, record));
    departure.drain(world).filter(|_| !is_void || departure.mark.is_some())
}

pub fn execute(world: World, departure: &Departure, plan: &mut Plan) {
    let drain = drain(world, departure);
    let deadline = drain.and_then(|drain| drain.deadline);
    // A shrink deletes the Machine itself, at the right step.
    let shrinks = departure.awaits_shrink() || departure.shrunk_at().is_some();
    if !shrinks
        && let Some(action) = drain.and_then(|drain| voluntary_deletion(world, departure, drain))
    {
        plan.push_by(deadline, action);
    }
    release_machine(world, departure, drain, plan);

    let Some(node) = departure.target.node else { return };
    let is_present = node.gone_at.is_none();
    let change = fence(world, departure, node, drain.is_some());
    if is_present && change != Fence::default() {
        plan.push_by(deadline, Action::Fence { node: node.clone(), change, at: world.clock.now });
    }
    let is_fenced = change.cordon != Some(true) && change.exclusion != Some(true);
    let may_go_on = match departure.notice() {
        Some(_) => is_fenced || !is_within(world, departure, WAIT_FOR_CORDON),
        None => node.unschedulable || world.clock.passed(deadline),
    };
    // Pods that are known stay known while the record is open, since it reports on them.
    let keeps_pods = departure.pods.is_some()
        && (drain.is_some()
            || departure.record.is_some_and(|it| it.status.drain_started_at.is_some()));
    if keeps_pods || (is_present && may_go_on && (drain.is_some() || departure.is_admitted())) {
        plan.watch_pods.push(PodWatch { node: node.clone(), may_lag: departure.mark.is_some() });
    }
    if let (Some(drain), Some(pods)) = (drain, departure.pods)
        && is_present
        && may_go_on
        && !departure.awaits_shrink()
        && (is_fenced || departure.mark.is_some() || world.clock.passed(deadline))
    {
        stop_pods(world, departure, node, pods, drain, plan);
    }
}

/// The Machine goes at the start of the drain, so that its replacement can start too.
pub fn voluntary_deletion(world: World, departure: &Departure, drain: Schedule) -> Option<Action> {
    let machine = departure.target.deletable()?;
    let reason = departure.status()?.reason?;
    let is_clear = departure.target.present_node().is_none()
        || world.clock.passed(drain.deadline)
        || (departure.pods.is_some() && departure.holds(world, drain).is_empty());
    (departure.mark.is_none() && world.is_current() && is_clear)
        .then(|| notice::deletion(machine, reason, drain.deadline, world.settings, world.clock))
}

/// Lets the machine API get on: lifts our hook, and after the deadline ends its waiting.
fn release_machine(world: World, departure: &Departure, drain: Option<Schedule>, plan: &mut Plan) {
    let target = departure.target;
    let Some(machine) = target.present_machine() else { return };
    if target.refusal == Some(Refusal::OtherCluster)
        && !world.clock.passed(machine.deleted_at.map(|at| at + LEAVE_OTHERS_HOOKS))
    {
        return;
    }
    let deadline = drain.and_then(|drain| drain.deadline);
    let is_late = world.clock.passed(deadline);
    let all_stopping = target.present_node().is_none()
        || departure.pods.is_some_and(|pods| pods.running().next().is_none());

    let hook_has_purpose = match (drain, machine.is_leaving()) {
        (None, _) => false,
        (Some(_), false) => !is_late && target.refusal.is_none(),
        (Some(_), true) => !machine.api.hook_blocks() || !(is_late || all_stopping),
    };
    if machine.facts.hooked && !hook_has_purpose {
        plan.push_by(deadline, Action::Unhook(machine.clone()));
    }

    // On a machine that nobody is switching off, ending the drain would override the budgets.
    let keeps_budgets =
        world.settings.respect_budgets_always && !all_stopping && !is_real(departure.mark);
    if let Some(deadline) = deadline
        && is_late
        && machine.is_leaving()
        && !keeps_budgets
        && machine.facts.drain_limit.is_none_or(|limit| limit > deadline)
    {
        plan.push_by(Some(deadline), Action::SkipDrain { machine: machine.clone(), deadline });
    }
}

fn is_real(mark: Option<&Mark>) -> bool {
    mark.is_some_and(|mark| mark.origin != Origin::Drill)
}

fn fence(world: World, departure: &Departure, node: &Node, is_draining: bool) -> Fence {
    let was_ours =
        departure.is_admitted() || departure.status().is_some_and(|it| it.notice.is_some());
    let cordon =
        is_draining || departure.is_admitted() || (was_ours && departure.machine_is_leaving());
    // On a machine that still runs, this taint would let two nodes write to one volume.
    let is_down = is_real(departure.notice())
        && node.is_silent()
        && world.clock.passed(departure.mark.map(|mark| mark.deadline));
    let may_undo = !departure.machine_is_leaving() && world.is_listed();
    let change = |wanted: bool, is_set: bool, is_ours: bool| match wanted {
        true => (!is_set).then_some(true),
        false => (is_ours && may_undo).then_some(false),
    };
    let taint = world.settings.out_of_service_taint && is_down;
    Fence {
        cordon: change(cordon, node.unschedulable, node.cordoned_at.is_some()),
        exclusion: change(
            is_draining,
            node.is_excluded_from_load_balancers(),
            node.excluded_at.is_some(),
        ),
        out_of_service: change(taint, node.is_out_of_service(), node.has_our_taint()),
    }
}

fn stop_pods(
    world: World,
    departure: &Departure,
    node: &Node,
    pods: &NodePods,
    drain: Schedule,
    plan: &mut Plan,
) {
    let pause = world.settings.load_balancer_pause;
    let is_pausing =
        !pause.is_zero() && node.excluded_at.is_some_and(|at| !world.clock.reached(at + pause));
    let is_held = !departure.holds(world, drain).is_empty();
    let others_run = pods.running().nth(1).is_some();
    let cause = cause(departure, node);
    for pod in pods.running() {
        let goes_last = others_run && world.settings.is_own_pod(&pod.meta);
        let obstacles = Obstacles {
            should_wait: is_pausing || is_held || goes_last,
            is_blocked: pods.is_blocked(pod),
        };
        if let Some((how, grace)) = drain.stop(pod, obstacles, world.clock) {
            let (node, pod, cause) = (node.meta.uid.clone(), pod.clone(), cause.clone());
            plan.push_by(drain.deadline, Action::Stop(Stop { node, pod, how, grace, cause }));
        }
    }
}

fn cause(departure: &Departure, node: &Node) -> Arc<str> {
    let node = &node.meta;
    match (departure.mark, departure.record) {
        (Some(mark), _) if mark.origin == Origin::Drill => {
            format!("{node} is in a preemption drill")
        }
        (Some(Mark { event, deadline, .. }), _) => {
            format!("the cloud takes {node} back at {deadline:.0} ({event})")
        }
        (None, Some(record)) => {
            let reason = record.status.reason.unwrap_or_default();
            format!("{node} is being retired ({reason}); see {}", record.meta)
        }
        (None, None) => format!("{node} is being retired"),
    }
    .into()
}

/// What must be taken off when no controller will come back to do it.
pub fn leftovers(fleet: &Fleet, clock: &Clock) -> Plan {
    let hooks =
        fleet.machines().filter(|machine| machine.facts.hooked).cloned().map(Action::Unhook);
    let survivors = fleet.nodes().filter(|node| {
        let is_leaving = Target::of_node(fleet, node).machine.is_some_and(|it| it.is_leaving());
        let stays =
            fleet.feeds.are_listed() && !is_leaving && !is_real(notice::standing(node, clock));
        stays && node.has_our_changes()
    });
    let fences = survivors.map(|node| {
        let change = Fence {
            cordon: node.cordoned_at.map(|_| false),
            exclusion: node.excluded_at.map(|_| false),
            out_of_service: node.has_our_taint().then_some(false),
        };
        Action::Fence { node: node.clone(), change, at: clock.now }
    });
    let mut plan = Plan::default();
    hooks.chain(fences).for_each(|action| plan.push(action));
    plan
}
