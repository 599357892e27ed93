//! The nominator for broken machines.

use lastcall::fleet::machine::Machine;
use lastcall::fleet::node::Node;
use lastcall::fleet::target::Target;
use lastcall::resources::{HealthCheckSpec, HealthCheckStatus};

use super::conditions::{condition, continuing};
use super::departure::Repair;
use super::{Action, Event, Plan, World};
use crate::state::stored::{HealthCheck, readable};

enum Health {
    Good,
    /// Starting, leaving, or within a timeout.
    Unsettled,
    Bad(String),
}

/// A Machine that several checks find unhealthy is repaired on the terms of the first by name.
pub fn nominate<'a>(world: World<'a>, plan: &mut Plan) -> Vec<(Target<'a>, Repair)> {
    let mut repairs = Vec::new();
    if !world.is_listed() || world.term.health_checks.is_empty() {
        return repairs;
    }
    let is_ours = world.fleet.membership();
    let not_ready = world.fleet.nodes().filter(|node| !node.is_ready()).count();
    let is_outage = not_ready * 2 > world.fleet.nodes().len();

    for check in readable(&world.term.health_checks) {
        let selected = world.fleet.machines().filter(|machine| {
            is_ours(machine) && !machine.skipped && check.spec.selector.matches(&machine.labels)
        });
        let examined: Vec<_> =
            selected.map(|it| (it, examine(world, &check.spec, it, plan))).collect();
        let healthy = examined
            .iter()
            .filter(|(it, health)| matches!(health, Health::Good) && !it.is_leaving());
        if !report(world, check, examined.len(), healthy.count(), is_outage, plan) {
            continue;
        }
        for (machine, health) in examined {
            let Health::Bad(symptom) = health else { continue };
            let target = Target::of_machine(world.fleet, machine);
            if !target.is_left_alone() {
                let nominator = format!("HealthCheck/{}", check.meta.name);
                let drain_timeout = check.spec.drain_timeout.0;
                repairs.push((target, Repair { nominator, symptom, drain_timeout }));
            }
        }
    }
    repairs
}

fn examine(world: World, spec: &HealthCheckSpec, machine: &Machine, plan: &mut Plan) -> Health {
    if machine.facts.failed {
        return Health::Bad("its Machine has failed".into());
    }
    let Some(node_name) = &machine.facts.node_name else {
        let timeout = spec.node_startup_timeout;
        return match !timeout.0.is_zero() && world.clock.reached(machine.meta.created + timeout.0) {
            true => Health::Bad(format!("it has no Node after {timeout}")),
            false => Health::Unsettled,
        };
    };
    let is_gone = match world.fleet.node(node_name) {
        Some(node) if machine.backs(node) => return examine_node(world, spec, node),
        // Its name has gone to another Machine's Node. Any other mismatch proves nothing.
        Some(node) => Target::of_node(world.fleet, node).machine.is_some(),
        None if machine.is_leaving() => false,
        None if world.term.missing_nodes.contains(&machine.meta.uid) => true,
        // The Machine's cache may simply be ahead of the Node's.
        None => {
            let (machine, node_name) = (machine.meta.uid.clone(), node_name.clone());
            plan.push(Action::ConfirmMissing { machine, node_name });
            false
        }
    };
    if is_gone { Health::Bad("its Node is gone".into()) } else { Health::Unsettled }
}

fn examine_node(world: World, spec: &HealthCheckSpec, node: &Node) -> Health {
    let mut health = Health::Good;
    for rule in &spec.unhealthy_conditions {
        let Some(found) = node.condition(&rule.kind).filter(|it| it.status == rule.status) else {
            continue;
        };
        if world.clock.passed(found.since.map(|since| since + rule.timeout.0)) {
            return Health::Bad(format!(
                "{} has been {} for {}",
                rule.kind, rule.status, rule.timeout
            ));
        }
        health = Health::Unsettled;
    }
    health
}

/// Writes the check's status, and returns whether it may nominate.
fn report(
    world: World,
    check: &HealthCheck,
    expected: usize,
    healthy: usize,
    is_outage: bool,
    plan: &mut Plan,
) -> bool {
    let limit = check.spec.max_unhealthy;
    let room = limit.of(expected).checked_sub(expected - healthy).filter(|_| !is_outage);
    let (reason, message) = match room {
        Some(_) => ("Allowed", String::new()),
        None if is_outage => (
            "ClusterOutage",
            "Retiring nothing: over half of all nodes are not Ready, which is no one machine's fault".into(),
        ),
        None => (
            "TooManyUnhealthy",
            format!("Retiring nothing: {} of {expected} Machines are not healthy, and maxUnhealthy is {limit}", expected - healthy),
        ),
    };
    let allowed = condition("RemediationAllowed", room.is_some(), reason, message, world.clock.now);
    let allowed = continuing(allowed, &check.status.conditions, check.generation);
    if room.is_none() && check.status.conditions.contains(&allowed) {
        let event = Event::warning(&check.meta, reason, allowed.message.clone());
        plan.announce(event.once_per(allowed.last_transition_time.0));
    }
    let number = |count: usize| count.try_into().unwrap_or(i32::MAX);
    let status = HealthCheckStatus {
        expected_machines: number(expected),
        current_healthy: number(healthy),
        remediations_allowed: number(room.unwrap_or(0)),
        conditions: vec![allowed],
    };
    if status != check.status {
        plan.push(Action::Report { object: check.meta.clone(), status: serde_json::json!(status) });
    }
    room.is_some()
}
