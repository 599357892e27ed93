//! The Node is not trusted: what is not deleted, and how an operator learns why.

use std::time::Duration;

use lastcall::cloud::Cloud;
use serde_json::json;

use super::stage::Stage;
use crate::harness::{
    Cluster, MachineApi, Spot, advisory, grace_given, in_seconds, is_cordoned, is_stopping, name,
    terminating, time, workload,
};

const CAPI: MachineApi = MachineApi::ClusterApi;

/// The Machine stays as it is, and the node is drained all the same.
async fn assert_refused(cluster: &Cluster, spot: Spot, why: &str) -> Spot {
    let spot = cluster.add(spot).await;
    let pod = cluster.create(&workload(&spot, "web", 30)).await;
    cluster.mark(&spot.node, 120).await;

    let message = cluster.event(&spot.node, "DeletionRefused").await;
    assert!(message.contains(why), "{message}");
    cluster.finish_stopping(&pod).await;
    cluster.retirement(&spot.node, "Refused", why).await;
    assert_eq!(cluster.get(&spot.machine).await, spot.machine);
    spot
}

async fn assert_left_alone(stage: &Stage, spot: Spot, why: &str) {
    let spot = stage.add(spot).await;
    let pod = stage.create(&workload(&spot, "web", 30)).await;
    stage.mark(&spot.node, 120).await;

    let message = stage.event(&spot.node, "DeletionRefused").await;
    assert!(message.contains(why), "{message}");
    stage.retirement(&spot.node, "Refused", why).await;
    assert_eq!(stage.get(&spot.machine).await, spot.machine);
    assert!(!is_cordoned(&stage.get(&spot.node).await));
    assert!(!is_stopping(&stage.get(&pod).await));
}

#[tokio::test]
async fn the_control_plane_is_left_wholly_alone() {
    let stage = Stage::shared().await;
    let mut by_machine = stage.spot(CAPI, "control-machine");
    by_machine.machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"] = "".into();
    let mut by_role = stage.spot(MachineApi::OpenShift, "control-role");
    by_role.machine["metadata"]["labels"]["machine.openshift.io/cluster-api-machine-role"] =
        "master".into();
    let mut by_node = stage.spot(MachineApi::OpenShift, "control-node");
    by_node.node["metadata"]["labels"]["node-role.kubernetes.io/control-plane"] = "".into();
    for spot in [by_machine, by_role, by_node] {
        assert_left_alone(&stage, spot, "control plane").await;
    }
}

#[tokio::test]
async fn a_machine_annotated_skip_is_left_wholly_alone() {
    let stage = Stage::shared().await;
    for api in MachineApi::CURRENT {
        let mut spot = stage.spot(api, "skipped");
        spot.machine["metadata"]["annotations"] = json!({"lastcall.dev/skip": ""});
        assert_left_alone(&stage, spot, "lastcall.dev/skip").await;
    }
}

#[tokio::test]
async fn a_machine_that_nothing_would_replace_stays() {
    let stage = Stage::shared().await;
    for api in MachineApi::CURRENT {
        let mut spot = stage.spot(api, "ownerless");
        // An owner that is neither a controller nor a NodePool replaces nothing.
        spot.machine["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "1"}]);
        assert_refused(&stage, spot, "no owner").await;
    }
}

#[tokio::test]
async fn a_paused_machine_stays_until_it_is_resumed() {
    let stage = Stage::shared().await;
    let mut spot = stage.spot(CAPI, "paused");
    spot.machine["metadata"]["annotations"] = json!({"cluster.x-k8s.io/paused": ""});
    let spot = assert_refused(&stage, spot, "paused").await;

    stage.patch(&spot.machine, json!({"metadata": {"annotations": null}})).await;
    stage.deleted(&spot.machine).await;
    stage.retirement(&spot.node, "Done", "").await;
}

#[tokio::test]
async fn a_paused_cluster_pauses_its_machines_and_a_missing_one_does_not() {
    let stage = Stage::shared().await;
    let mut cluster = CAPI.named("Cluster", "frozen");
    cluster["spec"] = json!({"paused": true});
    let cluster = stage.create(&cluster).await;
    let mut spot = stage.spot(CAPI, "paused-cluster");
    spot.machine["spec"]["clusterName"] = "frozen".into();
    let spot = assert_refused(&stage, spot, "paused").await;

    stage.delete(&cluster).await;
    stage.deleted(&spot.machine).await;
}

#[tokio::test]
async fn a_node_with_anothers_provider_id_deletes_neither_machine() {
    let stage = Stage::shared().await;
    for api in MachineApi::CURRENT {
        let victim = stage.add_spot(api, "victim").await;
        let mut liar = stage.spot(api, "liar");
        liar.node["spec"] = victim.node["spec"].clone();
        assert_refused(&stage, liar, "do not both match").await;
        assert_eq!(stage.get(&victim.machine).await, victim.machine);
    }
}

#[tokio::test]
async fn a_reference_to_an_earlier_node_of_the_same_name_is_no_match() {
    let stage = Stage::shared().await;
    let mut spot = stage.spot(MachineApi::OpenShift, "earlier-uid");
    spot.machine["status"]["nodeRef"]["uid"] = "an-earlier-node".into();
    assert_refused(&stage, spot, "do not both match").await;
}

#[tokio::test]
async fn a_node_that_two_machines_claim_deletes_neither_until_one_is_leaving() {
    let stage = Stage::shared().await;
    for api in MachineApi::CURRENT {
        let spot = stage.spot(api, "claimed-twice");
        let mut twin = spot.machine.clone();
        twin["metadata"]["name"] = format!("twin-{}", name(&twin)).into();
        let twin = stage.create(&twin).await;
        let spot = assert_refused(&stage, spot, "ambiguous").await;
        assert!(!stage.is_deleted(&twin).await);

        stage.delete(&twin).await;
        stage.deleted(&spot.machine).await;
    }
}

#[tokio::test]
async fn azures_provider_ids_match_whatever_their_case() {
    let stage = Stage::shared().await;
    let mut spot = stage.pool(CAPI).spot("mixed-case", Cloud::Azure);
    let id = spot.node["spec"]["providerID"].as_str().unwrap();
    spot.machine["spec"]["providerID"] = id.replace("/g/", "/G/").into();
    let spot = stage.add(spot).await;
    stage.mark(&spot.node, 30).await;
    stage.deleted(&spot.machine).await;
}

#[tokio::test]
async fn only_a_standing_true_condition_deletes() {
    let stage = Stage::shared().await;
    let notice = || terminating("spot-terminate", Duration::from_mins(2));
    let mut unfilled = stage.spot(CAPI, "unfilled").machine;
    unfilled["status"] = json!({"phase": "Provisioning"});
    let unfilled = stage.create(&unfilled).await;

    let false_condition = stage.add_spot(CAPI, "false-condition").await;
    let mut condition = notice();
    condition["status"] = "False".into();
    stage.set_condition(&false_condition.node, condition).await;

    let at_risk = stage.add_spot(CAPI, "advisory").await;
    stage.set_condition(&at_risk.node, advisory(0)).await;

    let stale = stage.add_spot(CAPI, "stale").await;
    stage
        .patch_status(
            &stale.node,
            json!({"conditions": [notice()], "nodeInfo": {"bootID": "second"}}),
        )
        .await;

    assert!(stage.event(&at_risk.node, "InterruptionRisk").await.contains("rebalance"));
    assert!(stage.event(&stale.node, "StaleNotice").await.contains("booted since"));
    assert_eq!(stage.get(&unfilled).await, unfilled);
    for spot in [false_condition, at_risk, stale] {
        assert_eq!(stage.get(&spot.machine).await, spot.machine);
        assert!(!is_cordoned(&stage.get(&spot.node).await));
    }
}

#[tokio::test]
async fn a_node_with_absurd_times_harms_only_itself() {
    let stage = Stage::shared().await;
    let spot = stage.add_spot(CAPI, "absurd").await;
    let mut pod = workload(&spot, "web", 30);
    pod["spec"]["terminationGracePeriodSeconds"] = i64::MAX.into();
    let pod = stage.create(&pod).await;
    let mut condition = terminating("spot-terminate", Duration::ZERO);
    condition["message"] = "cloud=aws event=spot-terminate deadline=9999-12-30T00:00:00Z".into();
    condition["lastTransitionTime"] = "9999-12-31T23:59:59Z".into();
    stage.set_condition(&spot.node, condition).await;

    stage.finish_stopping(&pod).await;
    let retirement = stage.retirement(&spot.node, "Done", "").await;
    assert!(time(&retirement["status"]["deadline"]) > in_seconds(3600));
}

#[tokio::test]
async fn a_notice_outlives_its_node_unless_the_machine_registers_again() {
    let stage = Stage::shared().await;
    let paused = async |name| {
        let mut spot = stage.spot(MachineApi::ClusterApi, name);
        spot.machine["metadata"]["annotations"] = json!({"cluster.x-k8s.io/paused": ""});
        let spot = stage.add(spot).await;
        stage.mark(&spot.node, 0).await;
        stage.retirement(&spot.node, "Refused", "paused").await;
        stage.delete(&spot.node).await;
        stage.retirement(&spot.node, "Refused", "The Node is gone").await;
        spot
    };
    let (back, gone) = (paused("back").await, paused("gone").await);
    let node = stage.create(&stage.spot(MachineApi::ClusterApi, "back").node).await;
    let pod = stage.create(&workload(&back, "web", 60)).await;
    for spot in [&back, &gone] {
        stage.patch(&spot.machine, json!({"metadata": {"annotations": null}})).await;
    }
    stage.deleted(&gone.machine).await;
    assert!(!stage.is_deleted(&back.machine).await);

    stage.mark(&node, 120).await;
    assert_eq!(grace_given(&stage.finish_stopping(&pod).await), 60);
}
