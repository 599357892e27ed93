//! Retirements that a person makes.

use lastcall::cloud::Cloud;
use serde_json::{Value, json};

use crate::harness::{
    Cluster, MachineApi, Spot, annotate, custom, in_seconds, is_cordoned, is_hooked, name, recipes,
    workload,
};

#[tokio::test]
async fn an_order_does_what_it_says_to_the_machine_it_meant() {
    let (cluster, pool) = Cluster::with_chart(MachineApi::OpenShift, json!({})).await;
    let _controller = cluster.start_controller(&["--max-retiring=100"]).await;
    let add = async |name| cluster.add(pool.spot(name, Cloud::Aws)).await;
    let order = async |spot: &Spot, mut spec: Value| {
        spec["nodeName"] = name(&spot.node).into();
        cluster.create(&custom("Retirement", name(&spot.node), spec)).await
    };
    let hold = async |spot: &Spot| {
        cluster.patch(&spot.node, annotate("lastcall.dev/do-not-disrupt", "true")).await
    };

    let deleting_it_while_it_waits_cancels_it = async {
        let spot = add("cancelled").await;
        hold(&spot).await;
        let retirement = order(&spot, json!({})).await;
        let waiting =
            cluster.retirement(&spot.node, "Waiting", "do-not-disrupt on Node cancelled").await;
        assert_eq!(waiting["status"].get("deadline"), None, "kubectl would print a null");
        cluster.cordoned(&spot.node).await;
        cluster.delete(&retirement).await;
        cluster.uncordoned(&spot.node).await;
        assert_eq!(cluster.get(&spot.machine).await, spot.machine);
    };
    let force_overrides_a_hold_and_only_a_deadline_a_budget = async {
        let spot = add("forced").await;
        hold(&spot).await;
        let protected = cluster.create(&workload(&spot, "protected", 2)).await;
        cluster.protect(&protected).await;
        let retirement = order(&spot, json!({"force": true})).await;
        cluster.retirement(&spot.node, "Draining", "PodDisruptionBudget").await;
        cluster.until(&spot.machine, "to be hooked", is_hooked).await;
        assert!(!cluster.is_deleted(&protected).await);

        cluster.patch(&retirement, json!({"spec": {"deadline": in_seconds(8)}})).await;
        cluster.finish_stopping(&protected).await;
        assert_eq!(
            cluster.retirement(&spot.node, "Done", "").await["status"]["pods"]["deleted"],
            1
        );
    };
    let a_later_node_of_the_same_name_is_safe = async {
        let first = add("reborn").await;
        let retirement = order(&first, json!({"notBefore": in_seconds(3600)})).await;
        cluster.retirement(&first.node, "Waiting", "").await;
        assert!(!is_cordoned(&cluster.get(&first.node).await));
        cluster.delete(&first.machine).await;
        cluster.finish_deleting(&first).await;
        let second = add("reborn").await;
        cluster.patch(&retirement, json!({"spec": {"notBefore": null}})).await;
        cluster.retirement(&first.node, "Done", "is gone").await;

        let stale = json!({"nodeName": "reborn", "uid": first.node["metadata"]["uid"]});
        let stale = cluster.create(&custom("Retirement", "stale", stale)).await;
        cluster.until(&stale, "to finish", |it| it["status"]["finishedAt"].is_string()).await;
        assert_eq!(cluster.get(&second.machine).await, second.machine);
        assert!(!is_cordoned(&cluster.get(&second.node).await));
    };
    let a_claim_of_preemption_is_not_believed = async {
        let spot = add("claimed").await;
        order(&spot, json!({"reason": "Preempted"})).await;
        cluster.retirement(&spot.node, "Withdrawn", "no notice").await;
        assert!(!cluster.is_deleted(&spot.machine).await);
    };
    let a_second_order_and_an_unknown_node_are_refused = async {
        let spot = add("twice").await;
        order(&spot, json!({"notBefore": in_seconds(3600)})).await;
        cluster.retirement(&spot.node, "Waiting", "").await;
        cluster.create(&custom("Retirement", "again", json!({"nodeName": "twice"}))).await;
        cluster.retirement(&spot.node, "Refused", "Retirement twice covers").await;

        let typo = cluster.create(&custom("Retirement", "typo", json!({"nodeName": "typo"}))).await;
        assert!(cluster.event(&typo, "DeletionRefused").await.contains("no Node typo"));
    };
    let a_machine_without_a_node_goes_by_its_own_name = async {
        let mut machine = pool.spot("nodeless", Cloud::Aws).machine;
        machine["status"] = json!({"phase": "Failed"});
        let machine = cluster.create(&machine).await;
        let target = json!({"namespace": "openshift-machine-api", "name": name(&machine)});
        cluster.create(&custom("Retirement", "nodeless", json!({"machine": target}))).await;
        cluster.deleted(&machine).await;
    };
    let an_unreadable_one_stops_no_other_and_the_recipe_works = async {
        let spec = json!({"nodeName": "x", "notBefore": "9999-12-31T23:59:59Z"});
        let unreadable = cluster.create(&custom("Retirement", "unreadable", spec)).await;
        assert!(cluster.event(&unreadable, "Unreadable").await.contains("its spec"));

        let recipe = recipes("retirement.md", "Retirement").remove(0);
        let spot =
            cluster.add(pool.spot(recipe["spec"]["nodeName"].as_str().unwrap(), Cloud::Aws)).await;
        cluster.create(&recipe).await;
        cluster.deleted(&spot.machine).await;
    };
    tokio::join!(
        deleting_it_while_it_waits_cancels_it,
        force_overrides_a_hold_and_only_a_deadline_a_budget,
        a_later_node_of_the_same_name_is_safe,
        a_claim_of_preemption_is_not_believed,
        a_second_order_and_an_unknown_node_are_refused,
        a_machine_without_a_node_goes_by_its_own_name,
        an_unreadable_one_stops_no_other_and_the_recipe_works,
    );
}

#[tokio::test]
async fn with_every_feature_off_it_needs_fewer_rights_refuses_orders_and_acts_on_notices() {
    let off =
        json!({"healthChecks": false, "retirementPolicies": false, "manualRetirements": false});
    let (cluster, pool) =
        Cluster::with_chart(MachineApi::Karpenter, json!({"features": off})).await;
    let disable = "--disable=health-checks,retirement-policies,manual-retirements";
    let _controller = cluster.start_controller(&[disable]).await;
    let spot = cluster.add(pool.spot("n1", Cloud::Aws)).await;
    cluster.create(&custom("Retirement", "order", json!({"nodeName": "n1"}))).await;
    cluster.retirement(&spot.node, "Refused", "Manual retirements are disabled").await;
    assert_eq!(cluster.get(&spot.machine).await, spot.machine);

    cluster.mark(&spot.node, 120).await;
    cluster.deleted(&spot.machine).await;
    cluster.retirement(&spot.node, "Done", "").await;
}
