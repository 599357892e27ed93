//! Many notices at once.

use std::time::{Duration, Instant};

use http::Method;
use lastcall::cloud::Cloud;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::deletions::Deletions;
use crate::floor::{self, Floor, each};
use crate::harness::{Cluster, Pool, Spot, eventually, name, pod};
use crate::programs::{self, memory};
use crate::report::Report;

const STORMS: usize = 5;
const DRAINS: usize = 3;
/// The API server goes on tidying up after the writes and lists that come before a round.
const REST: Duration = Duration::from_secs(5);
const IMAGES: usize = 30;
const DRAINED_NODES: usize = 500;
const PODS_PER_NODE: usize = 20;

/// As large as a real Node, which is mostly its list of images.
async fn add_node(cluster: &Cluster, pool: &Pool, index: usize) -> Spot {
    let mut spot = pool.spot(&format!("n{index}"), Cloud::Aws);
    let image = |number: usize| {
        let name = format!("images.example/team/service-{number}");
        let names = [format!("{name}@sha256:{number:064}"), format!("{name}:v1.{number}.0")];
        json!({"names": names, "sizeBytes": 100_000_000 + number})
    };
    spot.node["status"]["images"] = (0..IMAGES).map(image).collect();
    let mut spot = cluster.add(spot).await;
    spot.node["status"].take();
    spot
}

/// A tenth of the fleet is marked. The rounds take turns, so that a drift weighs on all alike.
pub async fn measure_deletions(report: &mut Report) {
    for size in [500, 5000] {
        let (cluster, pool) = programs::cluster().await;
        let doomed = 0..size / 10;
        each(doomed.end..size, async |index| drop(add_node(&cluster, &pool, index).await)).await;
        let (mut times, mut peak) = ([Vec::new(), Vec::new(), Vec::new()], 0.0f64);
        for replicas in (0..times.len()).cycle().take(STORMS * times.len()) {
            let spots =
                each(doomed.clone(), async |index| add_node(&cluster, &pool, index).await).await;
            let controllers = programs::controllers(&cluster, replicas, &[]).await;
            let floor = Floor::connect(&cluster).await;
            let deletions = Deletions::watch(&cluster, &spots[0].machine).await;
            sleep(REST).await;

            let began = Instant::now();
            each(&spots, async |spot| match replicas {
                0 => floor.preempt(&cluster, spot).await,
                _ => floor::mark(&cluster, spot).await,
            })
            .await;
            times[replicas].push(deletions.last_of(spots.len()).await - began);

            for mut controller in controllers {
                all_are_done(&cluster, spots.len()).await;
                peak = peak.max(memory(&controller, "VmHWM"));
                controller.terminate().await;
            }
            each(&spots, async |spot| cluster.finish_deleting(spot).await).await;
            let retirements = "/apis/lastcall.dev/v1alpha1/retirements";
            cluster.try_call(Method::DELETE, retirements, &Value::Null).await.unwrap();
        }
        let [floor, one, two] = times;
        let label = format!("{} of {size} nodes deleted", doomed.end);
        report.add(format!("{label}, one replica"), one, floor.clone());
        report.add(format!("{label}, two replicas"), two, floor);
        println!("Peak memory of the controller at {size} nodes: {peak:.1} MiB");
    }
}

async fn all_are_done(cluster: &Cluster, count: usize) {
    eventually("every Retirement to be done", async || {
        sleep(Duration::from_millis(500)).await;
        let all = cluster.list("lastcall.dev/v1alpha1", "Retirement").await;
        all.iter().filter(|it| it["status"]["phase"] == "Done").count() == count
    })
    .await;
}

pub async fn measure_drains(report: &mut Report) {
    let (mut ours, mut floor, mut peak) = (Vec::new(), Vec::new(), 0.0f64);
    for _ in 0..DRAINS {
        let (cluster, _, pods) = busy_cluster().await;
        let client = Floor::connect(&cluster).await;
        let evictions = Deletions::watch(&cluster, &pods[0]).await;
        sleep(REST).await;
        let began = Instant::now();
        each(&pods, async |pod| client.evict(pod).await).await;
        floor.push(evictions.last_of(pods.len()).await - began);
        drop(cluster);

        let (cluster, spots, pods) = busy_cluster().await;
        let controllers = programs::controllers(&cluster, 1, &[]).await;
        let evictions = Deletions::watch(&cluster, &pods[0]).await;
        sleep(REST).await;
        let began = Instant::now();
        each(&spots, async |spot| floor::mark(&cluster, spot).await).await;
        ours.push(evictions.last_of(pods.len()).await - began);
        peak = peak.max(memory(&controllers[0], "VmHWM"));
    }
    report.add(format!("{DRAINED_NODES} nodes of {PODS_PER_NODE} pods drained"), ours, floor);
    println!("Peak memory of the controller in that drain: {peak:.1} MiB");
}

async fn busy_cluster() -> (Cluster, Vec<Spot>, Vec<Value>) {
    let (cluster, pool) = programs::cluster().await;
    let spots = each(0..DRAINED_NODES, async |index| add_node(&cluster, &pool, index).await).await;
    let pods = spots.iter().map(|spot| name(&spot.node)).flat_map(|node| {
        (0..PODS_PER_NODE).map(move |index| pod(&format!("default/p{index}-{node}"), node))
    });
    let pods: Vec<_> = pods.collect();
    each(&pods, async |pod| drop(cluster.create(pod).await)).await;
    (cluster, spots, pods)
}
