//! Memory, sockets and the number of series level off. Panics if they do not.

use std::time::Duration;

use lastcall::cloud::Cloud;
use serde_json::json;
use tokio::time::interval;

use crate::fleet::{add_node, mark};
use crate::harness::{Cluster, Mock, Pool, Process, pod};
use crate::programs::{self, Controllers};
use crate::report::median;
use crate::usage::{own_memory, sockets};

const SAMPLES: u64 = 20;
const POLLS: u64 = 100_000;
const NODES: u64 = 2000;
/// A steady flow. The heap keeps the size of its largest burst, so bursts would hide a leak, or
/// look like one.
const NODE_EVERY: Duration = Duration::from_millis(500);

#[derive(Debug)]
struct Sample {
    kib: usize,
    sockets: usize,
    series: usize,
}

pub async fn run() {
    let (cluster, pool) = programs::cluster().await;
    let (agent, [leader, follower]) = tokio::join!(poll(&cluster, &pool), churn(&cluster, &pool));
    let programs = [("agent", agent), ("leader", leader), ("follower", follower)];
    for (program, samples) in &programs {
        println!("Soak of the {program}: {samples:?}");
    }
    for (program, samples) in &programs {
        // A controller remembers a node for up to six minutes, which is most of the first two fifths.
        let fifths: Vec<_> = samples.chunks(samples.len() / 5).map(Sample::median).collect();
        let (middle, last) = (&fifths[2], &fifths[4]);
        println!("The {program} in the middle: {middle:?}, and at the end: {last:?}");
        assert!(last.kib * 100 <= middle.kib * 103, "the {program}'s memory still grows");
        assert!(last.sockets <= middle.sockets + 2, "the {program} leaks sockets");
        assert_eq!(last.series, middle.series, "the {program} has ever more series");
    }
}

async fn poll(cluster: &Cluster, pool: &Pool) -> Vec<Sample> {
    let spot = add_node(cluster, pool, "polling", Cloud::Aws).await;
    let mock = Mock::start(Cloud::Aws).await;
    let mut agent = programs::agent(cluster, &spot, &mock).await;
    let agent = Process::start(agent.arg("--poll-interval=5ms"));
    let faults = [
        json!({"kind": "reply", "status": 500, "times": 10}),
        json!({"kind": "reset", "times": 10}),
        json!({"kind": "garbled", "times": 10}),
        json!({"kind": "endless", "times": 1}),
    ];
    let (mut samples, mut rounds) = (Vec::new(), 0);
    for sample in 1..=SAMPLES {
        while mock.requests("instance-action").await < POLLS * sample / SAMPLES {
            mock.fail(faults[rounds % faults.len()].clone()).await;
            mock.clear("tokens").await;
            mock.asked("instance-action", 30).await;
            rounds += 1;
        }
        // Rare, since each costs a whole timeout.
        mock.fail(json!({"kind": "hang", "times": 1})).await;
        mock.asked("instance-action", 30).await;
        samples.push(Sample::of(&agent).await);
    }

    let errors = agent.metric("lastcall_agent_metadata_errors_total").await.unwrap() as usize;
    let tokens = mock.requests("token").await as usize;
    println!("The agent met {errors} faults, and asked for {tokens} tokens");
    assert!(errors >= rounds && tokens >= rounds, "the faults did not strike");
    assert!(!cluster.is_deleted(&spot.machine).await, "a fault was taken for a notice");
    mock.raise(json!({})).await;
    cluster.finish_deleting(&spot).await;
    samples
}

async fn churn(cluster: &Cluster, pool: &Pool) -> [Vec<Sample>; 2] {
    let controllers = Controllers::start(cluster, &["--keep-retirements=10s"]).await;
    let (mut leader, mut follower, mut turns) = (Vec::new(), Vec::new(), interval(NODE_EVERY));
    for number in 1..=NODES {
        turns.tick().await;
        let node = format!("n{number}");
        let spot = add_node(cluster, pool, &node, Cloud::Aws).await;
        let pod = cluster.create(&pod(&format!("default/{node}"), &node)).await;
        mark(cluster, &spot).await;
        cluster.finish_stopping(&pod).await;
        cluster.finish_deleting(&spot).await;
        if number % (NODES / SAMPLES) == 0 {
            leader.push(Sample::of(&controllers.leader).await);
            follower.push(Sample::of(&controllers.follower).await);
        }
    }
    [leader, follower]
}

impl Sample {
    async fn of(program: &Process) -> Self {
        let sockets = sockets(program);
        let (_, metrics) = program.get("/metrics").await;
        let series = metrics.lines().filter(|line| !line.starts_with('#')).count();
        Self { kib: (own_memory(program) * 1024.0) as usize, sockets, series }
    }

    fn median(samples: &[Self]) -> Self {
        Self {
            kib: median(samples.iter().map(|it| it.kib)),
            sockets: median(samples.iter().map(|it| it.sockets)),
            series: median(samples.iter().map(|it| it.series)),
        }
    }
}
