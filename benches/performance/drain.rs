//! A whole fleet of busy nodes is marked at once. The time runs until the last pod's eviction.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::deletions::{Deletions, after_a_rest};
use crate::fleet::{Fleet, all_are_done, each, give_notices};
use crate::floor::Floor;
use crate::harness::Cluster;
use crate::programs::{Build, Controllers, builds};
use crate::report::{Report, rounds};
use crate::usage::{api_servers_cpu_time, cpu_time, most_open_files};

pub const SIZES: [usize; 2] = [500, 2000];
const PODS: usize = 10_000;
/// As many as the leader sends.
const EVICTIONS_AT_ONCE: usize = 48;

pub async fn measure(report: &mut Report, sizes: &[usize]) {
    for &nodes in sizes {
        let mut all: Vec<_> = builds().into_iter().map(|build| (build, Vec::new())).collect();
        let mut floor = Vec::new();
        // The larger is for its memory and its open files, which vary little.
        for _ in rounds(if nodes == SIZES[0] { 3 } else { 1 }) {
            floor.push(evict_bare(nodes).await);
            for (build, times) in &mut all {
                times.push(drain(build, nodes).await);
            }
        }
        for (build, times) in all {
            let label = format!("{nodes} nodes of {} pods drained{}", PODS / nodes, build.suffix);
            report.add(label, times, floor.clone());
        }
    }
}

async fn evict_bare(nodes: usize) -> Duration {
    let (fleet, pods) = busy_fleet(nodes).await;
    let (cluster, _churn) = (&fleet.cluster, fleet.churn());
    let client = Floor::connect(cluster, EVICTIONS_AT_ONCE).await;
    let evictions = Deletions::watch(cluster, &pods[0]).await;
    let (began, server_before) = start(cluster).await;

    client.evict(&pods).await;
    let took = evictions.last_of(pods.len()).await - began;
    let server = api_servers_cpu_time(cluster).await - server_before;
    println!(
        "{nodes} nodes, bare: last eviction after {took:.2?}; the API server took {server:.1?} of CPU"
    );
    took
}

async fn drain(build: &Build, nodes: usize) -> Duration {
    let (fleet, pods) = busy_fleet(nodes).await;
    let (cluster, _churn) = (&fleet.cluster, fleet.churn());
    let controllers = Controllers::start(build, cluster, &[]).await;
    fleet.is_governed().await;
    let machines = Deletions::watch(cluster, &fleet.spots[0].machine).await;
    let evictions = Deletions::watch(cluster, &pods[0]).await;
    let (began, server_before) = start(cluster).await;
    let cpu_before = cpu_time(&controllers.leader);

    let (files, (ended, cpu, server)) = most_open_files(&controllers.leader, async {
        give_notices(cluster, &fleet.spots).await;
        let ended = evictions.last_of(pods.len()).await;
        let cpu = cpu_time(&controllers.leader) - cpu_before;
        let server = api_servers_cpu_time(cluster).await - server_before;
        // The records and Events come last, and take memory too.
        each(&pods, async |pod| drop(cluster.finish_stopping(pod).await)).await;
        all_are_done(cluster, nodes).await;
        (ended, cpu, server)
    })
    .await;
    println!(
        "{nodes} nodes{}: first eviction after {:.2?}, last deletion after {:.2?}, last eviction \
         after {:.2?}; the API server took {server:.1?} of CPU; the leader took {cpu:.1?}, {:.1} MiB \
         and {files} open files",
        build.suffix,
        evictions.first().await - began,
        machines.last_of(nodes).await - began,
        ended - began,
        controllers.peak_memory(),
    );
    ended - began
}

/// After a rest: the time, and the API server's CPU time.
async fn start(cluster: &Cluster) -> (Instant, Duration) {
    after_a_rest(cluster).await;
    let server = api_servers_cpu_time(cluster).await;
    (Instant::now(), server)
}

async fn busy_fleet(nodes: usize) -> (Fleet, Vec<Value>) {
    let fleet = Fleet::of(nodes).await;
    let pods = fleet.add_pods(&fleet.spots, PODS / nodes).await;
    (fleet, pods)
}
