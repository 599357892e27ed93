//! Every decision, as a plain function of state and time. Nothing in here does any I/O.
//!
//! A plan lists what is still to be done, not what to do about a change. It is made again and again
//! until the watches show each step done, so a lost call or a crash only means a step comes twice.
//!
//! * [`notice::deletions`] is the short way from a notice to a deleted Machine, on every replica.
//! * [`lead`] is all the rest: `health` and `policy` nominate, `course` and `slots` decide whose
//!   turn it is, `executor` acts through `fence` and `stop`, and `record` and `announce` tell.
//!   `pools` keeps the number of machines right.

mod action;
mod announce;
mod census;
mod conditions;
mod course;
mod departure;
mod departures;
mod event;
mod executor;
mod fence;
mod health;
mod holds;
mod leftovers;
mod news;
pub mod notice;
mod plan;
mod policy;
mod pools;
mod record;
mod slots;
mod status;
mod stop;

use std::time::Duration;

pub use action::{Action, Priority, hash};
pub use census::{Census, census};
pub use departure::reason_label;
pub use event::{Count, Event};
pub use fence::Fence;
pub use lastcall::clock::Clock;
use lastcall::fleet::Fleet;
use lastcall::fleet::object::Meta;
use lastcall::resources::Amount;
use lastcall::{clock, drain};
pub use leftovers::leftovers;
pub use news::{News, WebhookFormat};
pub use plan::{Plan, PodWatch, Step};
pub use stop::Stop;

use crate::state::term::Term;

#[derive(Clone, Debug)]
pub struct Settings {
    pub max_retiring: Amount,
    pub respect_budgets_always: bool,
    pub load_balancer_pause: Duration,
    pub out_of_service_taint: bool,
    pub keep_retirements: Duration,
    pub manual_retirements: bool,
    /// Only one Cluster's objects are watched.
    pub has_cluster_name: bool,
    pub spot_labels: Vec<(String, String)>,
    pub namespace: String,
    pub pod_name: Option<String>,
}

impl Settings {
    fn is_own_pod(&self, pod: &Meta) -> bool {
        self.pod_name.as_ref() == Some(&pod.name) && pod.namespace.as_ref() == Some(&self.namespace)
    }
}

/// All that the leader's decisions depend on.
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub fleet: &'a Fleet,
    pub term: &'a Term,
    pub settings: &'a Settings,
    pub clock: &'a Clock,
}

impl World<'_> {
    /// A notice is acted on whatever the state of the watches. Nothing voluntary is: a node that
    /// looks broken in a stale cache may long since have recovered.
    fn is_current(&self) -> bool {
        self.fleet.feeds.are_current() && self.term.feeds.are_current()
    }

    /// What is not in the caches does not exist, or has only just begun to.
    fn is_listed(&self) -> bool {
        self.fleet.feeds.are_listed() && self.term.feeds.are_listed()
    }
}

pub fn lead(world: World) -> Plan {
    let mut plan = Plan::default();
    let repairs = health::nominate(world, &mut plan);
    let survey = pools::Survey::take(world);
    let departures = departures::gather(world, repairs, &survey, &mut plan);
    let mut slots = slots::Slots::count(world, &departures);
    policy::report(world, &slots, &mut plan);
    for departure in &departures {
        if executor::awaits_deletion(world, departure) || pools::awaits_lists(world, departure) {
            executor::pause(world, departure, &mut plan);
            continue;
        }
        executor::execute(world, departure, &mut plan);
        if !executor::awaits_pods(world, departure) {
            record::keep(world, departure, &mut slots, &mut plan);
            announce::departure(world, departure, &mut plan);
        }
    }
    pools::keep(world, &survey, &departures, &mut plan);
    notice::clear_lapsed(world, &mut plan);
    record::remove_old(world, &mut plan);
    announce::the_rest(world, &mut plan);
    plan
}
