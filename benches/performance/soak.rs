//! Memory, sockets and the number of series level off. Panics if they do not.

use std::time::Duration;

use lastcall::cloud::Cloud;
use serde_json::json;
use tokio::time::{interval, sleep};

use crate::floor::{each, mark};
use crate::harness::{Cluster, Mock, Pool, Process, pod};
use crate::programs::{self, memory, sockets};

const SAMPLES: usize = 10;
const POLLS: u64 = 100_000;
const NODES: usize = 1000;
/// The controller remembers a node for up to six minutes, so only later waves can show a level.
const WAVE_EVERY: Duration = Duration::from_secs(80);

#[derive(Debug)]
struct Sample {
    /// Without the pages of the binary, which the kernel may take back and so hide a leak.
    mib: f64,
    sockets: usize,
    series: usize,
}

pub async fn run() {
    let (cluster, pool) = programs::cluster().await;
    let (agent, controller) = tokio::join!(poll(&cluster, &pool), churn(&cluster, &pool));
    for (program, samples) in [("agent", agent), ("controller", controller)] {
        println!("Soak of the {program}: {samples:.2?}");
        let (earlier, last) = (&samples[SAMPLES * 7 / 10 - 1], &samples[SAMPLES - 1]);
        assert!(last.mib <= earlier.mib * 1.03, "the {program}'s memory still grows");
        assert!(last.sockets <= earlier.sockets + 2, "the {program} leaks sockets");
        assert_eq!(last.series, earlier.series, "the {program} has ever more series");
    }
}

async fn sample(program: &Process) -> Sample {
    let sockets = sockets(program);
    let (_, metrics) = program.get("/metrics").await;
    let series = metrics.lines().filter(|line| !line.starts_with('#')).count();
    Sample { mib: memory(program, "RssAnon"), sockets, series }
}

async fn poll(cluster: &Cluster, pool: &Pool) -> Vec<Sample> {
    let spot = cluster.add(pool.spot("polling", Cloud::Aws)).await;
    let mock = Mock::start(Cloud::Aws).await;
    let mut agent = programs::agent(cluster, "polling", &mock).await;
    let agent = Process::start(agent.arg("--poll-interval=5ms"));
    let faults = [
        json!({"kind": "reply", "status": 500, "times": 10}),
        json!({"kind": "reset", "times": 10}),
        json!({"kind": "garbled", "times": 10}),
        json!({"kind": "endless", "times": 1}),
    ];
    let mut samples = Vec::new();
    for fault in faults.iter().cycle() {
        mock.fail(fault.clone()).await;
        mock.clear("tokens").await;
        sleep(Duration::from_millis(200)).await;
        let polls = mock.requests("instance-action").await;
        if polls / (POLLS / SAMPLES as u64) > samples.len() as u64 {
            samples.push(sample(&agent).await);
        }
        if samples.len() == SAMPLES {
            break;
        }
    }
    assert!(!cluster.is_deleted(&spot.machine).await, "a fault was taken for a notice");
    samples
}

async fn churn(cluster: &Cluster, pool: &Pool) -> Vec<Sample> {
    let controller = programs::controllers(cluster, 1, &["--keep-retirements=10s"]).await.remove(0);
    let (mut samples, mut waves) = (Vec::new(), interval(WAVE_EVERY));
    waves.tick().await;
    for wave in 0..SAMPLES {
        each(0..NODES / SAMPLES, async |index| {
            let node = format!("n{wave}-{index}");
            let spot = cluster.add(pool.spot(&node, Cloud::Aws)).await;
            let pod = cluster.create(&pod(&format!("default/{node}"), &node)).await;
            mark(cluster, &spot).await;
            cluster.finish_stopping(&pod).await;
            cluster.finish_deleting(&spot).await;
        })
        .await;
        waves.tick().await;
        samples.push(sample(&controller).await);
    }
    samples
}
