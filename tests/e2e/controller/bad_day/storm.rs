//! More nodes than the controller may open files, and more evictions than one budget can take at once.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::json;

use super::admission::drain_while_cordons_hang;
use super::{CAPI, add_nodes, all_stopping, assert_all_unharmed, give_notices, leads};
use crate::harness::{CONTROLLER, Cluster, Process, is_stopping, named, patiently, workload};

async fn drain_with_few_files(nodes: usize, most_files: u64) {
    let (cluster, pool) = Cluster::with_chart(CAPI, json!({})).await;
    let spots = add_nodes(&cluster, &pool, "n", (nodes, 1, 30)).await;
    // All before the controller starts, so that it meets them at once however slow the marking is.
    let deadlines = give_notices(&cluster, &spots, 1200).await;
    let controller = Process::start(&mut cluster.controller_command().await);
    let limit = Rlimit { current: Some(most_files), maximum: Some(most_files) };
    prlimit(Some(controller.id()), Resource::Nofile, limit).unwrap();

    let (began, peak) = (Instant::now(), Cell::new(0));
    let count_files = async {
        let folder = format!("/proc/{}/fd", controller.id().as_raw_pid());
        loop {
            peak.set(peak.get().max(fs::read_dir(&folder).unwrap().count()));
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let drain = async {
        assert_all_unharmed(&all_stopping(&cluster).await, nodes, &deadlines);
        cluster.deleted(&spots[nodes - 1].machine).await;
        cluster.retirement(&spots[nodes - 1].node, "Draining", "1 pod to stop").await;
    };
    tokio::select! {
        () = patiently(drain) => {}
        () = count_files => {}
    }
    println!("{nodes} nodes: drained in {:.1?}, with {} open files", began.elapsed(), peak.get());
    assert!(cluster.list(CAPI.api_version(), "Machine").await.iter().all(is_stopping));
    assert!((peak.get() as u64) < most_files, "{} open files", peak.get());
    assert!(!controller.output().contains("Too many open files"));
}

/// When every kind of call is slow at once, the queues' places and the watches come to about 300.
#[tokio::test]
async fn four_hundred_nodes_are_drained_with_384_open_files() {
    drain_with_few_files(400, 384).await;
}

#[tokio::test]
async fn many_nodes_share_one_watch_and_are_drained_though_no_pod_changes() {
    let (cluster, pool) = Cluster::with_chart(CAPI, json!({})).await;
    let spots = add_nodes(&cluster, &pool, "n", (40, 0, 0)).await;
    give_notices(&cluster, &spots, 1200).await;
    let _controller = cluster.start_controller(&[]).await;
    for spot in &spots {
        cluster.unhooked(&spot.machine).await;
        cluster.event(&spot.node, "Drained").await;
    }
    let requests = cluster.requests_by(CONTROLLER);
    let by_node = requests.iter().filter(|it| it["requestURI"].to_string().contains("nodeName"));
    let verbs: HashSet<_> = by_node.map(|it| it["verb"].as_str().unwrap()).collect();
    assert_eq!(verbs, ["list"].into());
}

#[tokio::test]
#[ignore = "takes minutes: make test-storm"]
async fn two_thousand_nodes_are_drained_with_1024_open_files() {
    drain_with_few_files(2000, 1024).await;
}

#[tokio::test]
#[ignore = "needs a machine to itself: make test-storm"]
async fn a_hundred_nodes_whose_cordons_hang_are_drained_within_thirty_seconds() {
    drain_while_cordons_hang(100, 3, 30).await;
}

/// Each eviction writes the budget's status, and one that loses that race sleeps for 500 ms:
/// <https://github.com/kubernetes/kubernetes/blob/master/pkg/registry/core/pod/storage/eviction.go>
#[tokio::test]
#[ignore = "needs a machine to itself: make test-storm"]
async fn five_hundred_pods_under_one_generous_budget_are_all_evicted() {
    let (cluster, pool) = Cluster::with_chart(CAPI, json!({})).await;
    let spots = add_nodes(&cluster, &pool, "n", (25, 0, 0)).await;
    // With their status, since no budget is asked about a pod that is Pending.
    stream::iter(spots.iter().flat_map(|spot| (0..20).map(move |index| (spot, index))))
        .for_each_concurrent(16, async |(spot, index)| {
            cluster.create(&workload(spot, &format!("p{index}"), 30)).await;
        })
        .await;
    let mut budget = named("policy/v1", "PodDisruptionBudget", "default/generous");
    budget["spec"] = json!({"minAvailable": 0, "selector": {}});
    cluster.create(&budget).await;
    let _disruption = cluster.start_controller_manager("disruption").await;
    cluster.until(&budget, "to allow all", |it| it["status"]["disruptionsAllowed"] == 500).await;
    let controller = cluster.start_controller(&[]).await;
    leads(&controller).await;

    let began = Instant::now();
    let deadlines = give_notices(&cluster, &spots, 120).await;
    let pods = all_stopping(&cluster).await;
    let unanswered = controller.metric(r#"lastcall_api_errors_total{kind="unanswered"}"#).await;
    println!("one budget: evicted in {:.1?}; {unanswered:?} calls timed out", began.elapsed());
    assert_all_unharmed(&pods, 500, &deadlines);
}
