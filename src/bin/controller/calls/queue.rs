//! Which step of the latest plan begins when: a bounded number at once, none twice, and never so
//! that calls which hang or fail starve those that would work. It does no I/O and reads no clock.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use lastcall::planner::Priority;
use tokio::time::Instant;

/// A kind of call of which none has ended for this long has stalled.
const STALLED_AFTER: Duration = Duration::from_millis(500);

/// Between two records, or two Events, that go out beside a more urgent backlog. Even one place
/// would take a fifth of a busy API server's time, since a record costs it several evictions.
const TRICKLE_EVERY: Duration = Duration::from_millis(200);

/// How many calls of a kind may be under way. Each takes a connection, so the open files grow with
/// these and not with the fleet.
struct Places {
    most: usize,
    /// While any pod's call waits or is under way. An overloaded server answers in bursts, and in each
    /// gap a backlog seems to have stalled, so records would take all their places.
    beside_pods: usize,
    /// While a more urgent kind has a backlog.
    behind_a_backlog: usize,
    /// While Machines are being deleted, for which their replacements wait.
    beside_deletions: usize,
}

fn places(kind: Priority) -> Places {
    let (most, beside_pods, behind_a_backlog, beside_deletions) = match kind {
        Priority::MachineDeletion | Priority::PodDeletion => (32, 32, 32, 32),
        Priority::MachineChange => (16, 16, 16, 1),
        Priority::NodeChange => (32, 32, 32, 1),
        // Or a pod could be scheduled back onto a node whose cordon still waits.
        Priority::Eviction => (48, 48, 0, 8),
        Priority::PodChange => (24, 24, 8, 8),
        Priority::Record => (16, 6, 1, 0),
        Priority::Event => (8, 2, 1, 0),
        Priority::PodEvent => (16, 2, 0, 0),
    };
    Places { most, beside_pods, behind_a_backlog, beside_deletions }
}

pub struct Entry<T> {
    /// The same in every plan that asks for the same thing.
    pub key: u64,
    pub kind: Priority,
    pub deadline: Option<Timestamp>,
    pub step: T,
}

/// What has come of a step's earlier tries.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tries {
    pub failed: u32,
    /// How many of those got no answer.
    pub unanswered: u32,
}

pub enum Order<T> {
    Begin(Entry<T>, Tries),
    /// Give up on this call. Its place has gone to another.
    Abandon(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Worked,
    Refused,
    Unanswered,
}

pub struct Queue<T> {
    lanes: BTreeMap<Priority, Lane<T>>,
    history: HashMap<u64, History>,
    /// It uses only one in this many of the places.
    pub divisor: usize,
    pub yields_to_deletions: bool,
    /// Of the API server, when nothing hangs.
    pub round_trip: Duration,
    /// When the latest call that it has answered was sent, by this queue or anyone else.
    pub answered_up_to: Option<Instant>,
}

struct Lane<T> {
    waiting: VecDeque<(Entry<T>, Tries)>,
    /// Each with when it began, the oldest first.
    running: Vec<(u64, Instant)>,
    /// When a call last got an answer, or began with none under way.
    moved_at: Instant,
    /// How long the last call that worked took.
    took: Duration,
}

#[derive(Default)]
struct History {
    tries: Tries,
    is_running: bool,
    /// `None` is never.
    again_at: Option<Instant>,
}

impl<T> Queue<T> {
    pub fn new(divisor: usize) -> Self {
        Self {
            lanes: BTreeMap::new(),
            history: HashMap::new(),
            divisor,
            yields_to_deletions: false,
            round_trip: Duration::ZERO,
            answered_up_to: None,
        }
    }

    /// Drops the steps that have not begun, but for Events.
    pub fn clear(&mut self) {
        let others = self.lanes.iter_mut().filter(|(kind, _)| **kind != Priority::Event);
        others.for_each(|(_, lane)| lane.waiting = VecDeque::new());
    }

    /// Replaces the steps that have not begun. Returns when the first of those that must rest is due.
    pub fn replace(
        &mut self,
        plan: impl IntoIterator<Item = Entry<T>>,
        now: Instant,
    ) -> Option<Instant> {
        let (mut planned, mut next) = (HashSet::new(), None);
        self.clear();
        // An Event may tell of a moment that passes while it waits, and still gets its first try.
        let events = self.lanes.get_mut(&Priority::Event).map(|it| std::mem::take(&mut it.waiting));
        let untried = events.into_iter().flatten().filter(|(_, tries)| tries.failed == 0);
        for entry in plan
            .into_iter()
            .chain(untried.map(|(entry, _)| entry))
            .filter(|entry| planned.insert(entry.key))
        {
            let fresh = History { again_at: Some(now), ..History::default() };
            let history = self.history.get(&entry.key).unwrap_or(&fresh);
            match history.again_at.filter(|_| !history.is_running) {
                Some(at) if at <= now => {
                    let lane = self.lanes.entry(entry.kind).or_insert_with(|| Lane::new(now));
                    lane.waiting.push_back((entry, history.tries));
                }
                Some(at) => next = Some(next.unwrap_or(at).min(at)),
                None => {}
            }
        }
        self.history.retain(|key, history| history.is_running || planned.contains(key));
        for lane in self.lanes.values_mut() {
            lane.waiting.make_contiguous().sort_by_cached_key(|(entry, tries)| {
                (tries.unanswered, tries.failed > 0, entry.deadline.unwrap_or(Timestamp::MAX))
            });
        }
        next
    }

    /// What to do now.
    pub fn orders(&mut self, now: Instant) -> Vec<Order<T>> {
        let (mut orders, mut must_yield) = (Vec::new(), false);
        let is_at_work = |lane: &Lane<T>| !lane.waiting.is_empty() || !lane.running.is_empty();
        let pods_wait = [Priority::PodDeletion, Priority::Eviction, Priority::PodChange]
            .iter()
            .any(|kind| self.lanes.get(kind).is_some_and(is_at_work));
        for (kind, lane) in &mut self.lanes {
            let Places { most, beside_pods, behind_a_backlog, beside_deletions } = places(*kind);
            let most = if pods_wait { beside_pods } else { most };
            let mut places = if must_yield { behind_a_backlog } else { most };
            // While pods are stopped, their replacements must not land on nodes that are leaving too.
            if self.yields_to_deletions && !(*kind == Priority::NodeChange && pods_wait) {
                places = places.min(beside_deletions);
            }
            let (has_all_places, places) =
                (places == most && !must_yield, places.div_ceil(self.divisor));
            if lane.running.len() >= places
                && has_all_places
                && lane.is_overtaken(self.answered_up_to)
            {
                orders.extend(lane.make_room(now, self.round_trip).into_iter().map(Order::Abandon));
            }
            let must_rest = must_yield && behind_a_backlog == 1 && lane.has_just_worked(now);
            while lane.running.len() < places
                && !must_rest
                && let Some((entry, tries)) = lane.waiting.pop_front()
            {
                if lane.running.is_empty() {
                    lane.moved_at = now;
                }
                lane.running.push((entry.key, now));
                self.history.entry(entry.key).or_default().is_running = true;
                orders.push(Order::Begin(entry, tries));
            }
            // Calls to Machines may go to another cluster, and are then in nobody's way.
            must_yield |=
                *kind > Priority::MachineChange && lane.has_backlog() && lane.is_moving(now);
        }
        orders
    }

    /// Notes the end of a call. Its step is due again at `again_at`, if a plan still has it then.
    pub fn finish(
        &mut self,
        key: u64,
        kind: Priority,
        ending: Ending,
        again_at: Option<Instant>,
        now: Instant,
    ) {
        let history = self.history.entry(key).or_default();
        history.tries.failed += u32::from(ending != Ending::Worked);
        history.tries.unanswered =
            if ending == Ending::Unanswered { history.tries.unanswered + 1 } else { 0 };
        (history.is_running, history.again_at) = (false, again_at);

        let Some(lane) = self.lanes.get_mut(&kind) else { return };
        let Some(index) = lane.running.iter().position(|(running, _)| *running == key) else {
            return;
        };
        let (_, began_at) = lane.running.remove(index);
        if ending != Ending::Unanswered {
            lane.moved_at = now;
        }
        // A refusal may come from a webhook that has hung until its timeout.
        if ending == Ending::Worked {
            lane.took = now - began_at;
        }
    }

    /// When [`Self::orders`] may have more to say, though no call has ended.
    pub fn alarm(&self, now: Instant) -> Option<Instant> {
        let waiting = self.lanes.values().filter(|lane| !lane.waiting.is_empty());
        let alarms = waiting
            .flat_map(|lane| [Some(lane.moved_at + STALLED_AFTER), lane.hangs_at(self.round_trip)]);
        alarms.flatten().filter(|at| *at > now).min()
    }

    /// Until when first tries of this kind or a more urgent one count as being on their way.
    pub fn busy_until(&self, kind: Priority) -> Option<Instant> {
        let is_first_try =
            |(key, _): &(u64, _)| self.history.get(key).is_some_and(|it| it.tries.failed == 0);
        let lanes = self.lanes.range(..=kind).map(|(_, lane)| lane);
        let busy = lanes.filter(|lane| lane.has_backlog() || lane.running.iter().any(is_first_try));
        busy.map(|lane| lane.moved_at + STALLED_AFTER).max()
    }

    pub fn has_backlog(&self, kind: Priority) -> bool {
        self.lanes.get(&kind).is_some_and(Lane::has_backlog)
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.values().all(|lane| lane.waiting.is_empty() && lane.running.is_empty())
    }
}

impl<T> Lane<T> {
    fn new(now: Instant) -> Self {
        Self { waiting: VecDeque::new(), running: Vec::new(), moved_at: now, took: Duration::ZERO }
    }

    /// First tries wait for a place.
    fn has_backlog(&self) -> bool {
        self.waiting.front().is_some_and(|(_, tries)| tries.failed == 0)
    }

    fn has_just_worked(&self, now: Instant) -> bool {
        !self.took.is_zero() && now < self.moved_at + TRICKLE_EVERY
    }

    fn is_moving(&self, now: Instant) -> bool {
        !self.running.is_empty() && now < self.moved_at + STALLED_AFTER
    }

    /// Until a later call is answered, the whole server may be slow. Calls that were abandoned
    /// then would only come again, each over a new connection.
    fn is_overtaken(&self, answered_up_to: Option<Instant>) -> bool {
        self.running.last().is_some_and(|(_, youngest)| answered_up_to > Some(*youngest))
    }

    /// From when all calls that are under way seem to hang.
    fn hangs_at(&self, round_trip: Duration) -> Option<Instant> {
        let (_, youngest) = self.running.last()?;
        Some(self.moved_at.max(*youngest) + STALLED_AFTER.max(self.took.max(round_trip) * 2))
    }

    /// Gives the places of hanging calls to steps that have never hung. The older half run on, so
    /// that calls which are only slow get their answer, and teach the lane how long to wait.
    fn make_room(&mut self, now: Instant, round_trip: Duration) -> Vec<u64> {
        if self.hangs_at(round_trip).is_none_or(|at| now < at) {
            return Vec::new();
        }
        let hopeful = self.waiting.iter().take_while(|(_, tries)| tries.unanswered == 0);
        let kept = self.running.len() - hopeful.take(self.running.len() / 2).count();
        self.running.drain(kept..).map(|(key, _)| key).collect()
    }
}

#[cfg(test)]
mod tests;
