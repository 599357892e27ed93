use std::ops::Range;

use Priority::*;

use super::*;

const KINDS: [Priority; 9] = [
    MachineDeletion,
    MachineChange,
    PodDeletion,
    NodeChange,
    Eviction,
    PodChange,
    Record,
    Event,
    PodEvent,
];

/// Time is in milliseconds, and a step is its key.
struct Bench {
    queue: Queue<()>,
    start: Instant,
    plan: Vec<(Priority, u64)>,
    server_answers_others: bool,
}

impl Bench {
    fn with(kinds: &[(Priority, Range<u64>)]) -> Self {
        let steps = kinds.iter().flat_map(|(kind, keys)| keys.clone().map(|key| (*kind, key)));
        Self {
            queue: Queue::new(1),
            start: Instant::now(),
            plan: steps.collect(),
            server_answers_others: true,
        }
    }

    fn at(&self, millis: u64) -> Instant {
        self.start + Duration::from_millis(millis)
    }

    /// Plans anew, and returns what begins and what is abandoned.
    fn work(&mut self, millis: u64) -> (Vec<u64>, Vec<u64>) {
        self.queue.answered_up_to = self.server_answers_others.then(|| self.at(millis));
        let entry = |&(kind, key): &_| Entry { key, kind, deadline: None, step: () };
        self.queue.replace(self.plan.iter().map(entry), self.at(millis));
        let (mut begun, mut abandoned) = (Vec::new(), Vec::new());
        for order in self.queue.orders(self.at(millis)) {
            match order {
                Order::Begin(entry, _) => begun.push(entry.key),
                Order::Abandon(key) => abandoned.push(key),
            }
        }
        self.end(abandoned.clone(), Ending::Unanswered, millis, Some(millis));
        (begun, abandoned)
    }

    fn end(
        &mut self,
        keys: impl IntoIterator<Item = u64>,
        ending: Ending,
        millis: u64,
        again: Option<u64>,
    ) {
        for key in keys {
            let (kind, _) = self.plan.iter().find(|(_, it)| *it == key).unwrap();
            self.queue.finish(key, *kind, ending, again.map(|at| self.at(at)), self.at(millis));
        }
    }
}

fn keys<const N: usize>(ranges: [Range<u64>; N]) -> Vec<u64> {
    ranges.into_iter().flatten().collect()
}

#[test]
fn a_step_begins_once_and_again_only_when_its_rest_is_over() {
    for (again, begins_at_200) in [(Some(200), true), (Some(201), false), (None, false)] {
        let mut bench = Bench::with(&[(Eviction, 0..1), (Eviction, 0..1)]);
        assert_eq!(bench.work(0).0, [0]);
        assert!(bench.work(10).0.is_empty());
        bench.end([0], Ending::Refused, 20, again);
        assert_eq!(bench.work(200).0.len(), usize::from(begins_at_200), "{again:?}");
    }
}

#[test]
fn first_tries_go_before_retries_and_the_nearest_deadline_first() {
    let (mut queue, now) = (Queue::new(1), Instant::now());
    let plan = || {
        [(1, Some(1)), (2, Some(1)), (3, None), (4, Some(9)), (5, Some(8))].map(|(key, second)| {
            let deadline = second.map(|second| Timestamp::from_second(second).unwrap());
            Entry { key, kind: Eviction, deadline, step: () }
        })
    };
    queue.finish(1, Eviction, Ending::Unanswered, Some(now), now);
    queue.finish(2, Eviction, Ending::Refused, Some(now), now);
    queue.replace(plan(), now);
    let key = |order| if let Order::Begin(entry, _) = order { entry.key } else { 0 };
    assert_eq!(queue.orders(now).into_iter().map(key).collect::<Vec<_>>(), [5, 4, 3, 2, 1]);
}

#[test]
fn a_kind_of_call_that_hangs_starves_no_other() {
    for hanging in KINDS {
        for other in KINDS.into_iter().filter(|other| *other != hanging) {
            let mut bench = Bench::with(&[(hanging, 0..1000), (other, 1000..1001)]);
            let begun = [bench.work(0).0, bench.work(500).0].concat();
            assert!(begun.contains(&1000), "{other:?} behind {hanging:?}");
        }
    }
}

#[test]
fn less_urgent_kinds_yield_to_a_backlog_that_moves_but_records_never_stop() {
    let kinds =
        [(NodeChange, 0..100), (Eviction, 100..200), (Record, 200..300), (PodEvent, 300..400)];
    let mut bench = Bench::with(&kinds);
    assert_eq!(bench.work(0).0, keys([0..32, 200..201]));
    bench.end(0..32, Ending::Worked, 400, None);
    assert_eq!(bench.work(800).0, keys([32..64, 0..0]));
    assert_eq!(bench.queue.alarm(bench.at(800)), Some(bench.at(1300)));
}

#[test]
fn records_trickle_beside_a_backlog_and_flow_once_the_last_eviction_has_ended() {
    let mut bench = Bench::with(&[(Eviction, 0..50), (Record, 100..200)]);
    assert_eq!(bench.work(0).0, keys([0..48, 100..101]));
    bench.end([100], Ending::Worked, 10, None);
    assert_eq!([bench.work(209).0, bench.work(210).0], [vec![], vec![101]]);
    bench.end([0, 1, 101], Ending::Worked, 220, None);
    assert_eq!(bench.work(220).0, keys([48..50, 102..108]));
    bench.end(2..50, Ending::Worked, 230, None);
    assert_eq!(bench.work(230).0, keys([108..118, 0..0]));
}

#[test]
fn an_event_that_has_had_no_place_outlasts_its_plan_and_no_other_step_does() {
    let mut bench = Bench::with(&[(Record, 0..1), (Event, 1..2)]);
    bench.queue.yields_to_deletions = true;
    assert!(bench.work(0).0.is_empty());
    (bench.plan, bench.queue.yields_to_deletions) = (Vec::new(), false);
    assert_eq!([bench.work(10).0, bench.work(20).0], [vec![1], vec![]]);
}

#[test]
fn beside_deletions_cordons_hurry_only_for_evictions_and_none_overtakes_them() {
    let begun = |kinds: &[_]| {
        let mut bench = Bench::with(kinds);
        bench.queue.yields_to_deletions = true;
        bench.work(0).0
    };
    assert_eq!(begun(&[(NodeChange, 0..100), (Record, 200..300)]), [0]);
    assert_eq!(begun(&[(NodeChange, 0..100), (Eviction, 100..200)]), keys([0..32, 0..0]));
    assert_eq!(begun(&[(NodeChange, 0..10), (Eviction, 100..200)]), keys([0..10, 100..108]));
}

#[test]
fn calls_that_hang_give_way_to_those_that_have_not_been_tried() {
    let mut bench = Bench::with(&[(Eviction, 0..61)]);
    assert_eq!(bench.work(0), (keys([0..48, 0..0]), vec![]));
    assert_eq!(bench.work(499), (vec![], vec![]));
    assert_eq!(bench.work(500), (keys([48..61, 0..0]), keys([35..48, 0..0])));
    // Those that have hung take nobody's place.
    assert_eq!(bench.work(2000), (vec![], vec![]));
}

#[test]
fn calls_that_are_only_slow_are_waited_for() {
    let mut slow_server = Bench::with(&[(Eviction, 0..200)]);
    slow_server.queue.round_trip = Duration::from_secs(3);
    slow_server.work(0);
    assert_eq!(slow_server.work(5999), (vec![], vec![]));

    let mut suddenly_slow = Bench::with(&[(Eviction, 0..200)]);
    suddenly_slow.server_answers_others = false;
    suddenly_slow.work(0);
    assert_eq!(suddenly_slow.work(4000), (vec![], vec![]));

    let mut slow_webhook = Bench::with(&[(Eviction, 0..200)]);
    slow_webhook.work(0);
    assert_eq!(slow_webhook.work(500).1, keys([24..48, 0..0]));
    slow_webhook.end(0..24, Ending::Worked, 900, None);
    assert_eq!(slow_webhook.work(900).0.len(), 24);
    assert_eq!(slow_webhook.work(2699), (vec![], vec![]));
}

#[test]
fn calls_that_hang_until_they_are_refused_still_give_way() {
    let mut bench = Bench::with(&[(Eviction, 0..48)]);
    bench.work(0);
    bench.end(0..48, Ending::Refused, 10_000, Some(10_000));
    assert_eq!(bench.work(10_000).0.len(), 48);
    bench.plan.push((Eviction, 48));
    assert_eq!(bench.work(10_500), (vec![48], vec![47]));
}

#[test]
fn records_that_hang_give_way_even_beside_evictions_that_hang() {
    for (divisor, begun, abandoned) in [(1, 106..109, 103..106), (4, 102..103, 101..102)] {
        let mut bench = Bench::with(&[(Eviction, 0..1), (Record, 100..200)]);
        bench.queue.divisor = divisor;
        bench.work(0);
        assert_eq!(bench.work(500), (keys([begun]), keys([abandoned])), "{divisor}");
    }
}

#[test]
fn the_calls_under_way_are_bounded_whatever_the_plan() {
    let (mut bench, mut under_way) = (Bench::with(&[]), 0);
    bench.server_answers_others = false;
    // The least urgent come first, and so get all their places.
    for (second, kind) in (0..).zip(KINDS.into_iter().rev()) {
        bench.plan.extend((second * 2000..(second + 1) * 2000).map(|key| (kind, key)));
        under_way += bench.work(second * 1000).0.len();
    }
    assert_eq!(under_way, 224);
    bench.server_answers_others = true;
    for millis in (10_000..15_000).step_by(250) {
        let (begun, abandoned) = bench.work(millis);
        assert!(begun.len() <= abandoned.len(), "{millis}");
    }
}
