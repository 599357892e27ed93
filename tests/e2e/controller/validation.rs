//! The API server refuses bad objects, and names the field.

use serde_json::json;

use super::stage::Stage;
use crate::harness::{MachineApi, custom, recipes};

#[tokio::test]
async fn bad_values_and_contradictions_are_refused_by_name() {
    let stage = Stage::shared().await;
    let none = json!({"matchLabels": {"no": "node"}});
    let policy = |field: &str, value| {
        ("RetirementPolicy", json!({"nodeSelector": none, "expireAfter": "24h", field: value}))
    };
    let check = |field: &str, value| ("HealthCheck", json!({"selector": none, field: value}));
    let expression = |expression| check("selector", json!({"matchExpressions": [expression]}));
    let ready = |status| {
        check("unhealthyConditions", json!([{"type": "Ready", "status": status, "timeout": "5m"}]))
    };
    let retirement = |spec| ("Retirement", spec);
    let (first, second) = ("2030-01-01T00:00:00Z", "2030-01-02T00:00:00Z");
    let cases = [
        (policy("expireAfter", json!("1d")), "spec.expireAfter"),
        (policy("expireAfter", json!("")), "spec.expireAfter"),
        (policy("expireAfter", json!("-1h")), "spec.expireAfter"),
        (policy("expireAfter", json!("500ms")), "spec.expireAfter"),
        (policy("expireAfter", json!("99999999999h")), "spec.expireAfter"),
        (policy("minLifetime", json!(600)), "spec.minLifetime"),
        (policy("cordonAfter", json!("25h")), "cordonAfter must not be longer than expireAfter"),
        (policy("minLifetime", json!("25h")), "minLifetime must not be longer than expireAfter"),
        (policy("budget", json!("101%")), "spec.budget"),
        (policy("budget", json!(-1)), "spec.budget"),
        (policy("onRisk", json!("Panic")), "spec.onRisk"),
        (check("maxUnhealthy", json!("forty")), "spec.maxUnhealthy"),
        (check("drainTimeout", json!("0s")), "spec.drainTimeout"),
        (ready("True"), "every healthy node"),
        (ready("false"), "spec.unhealthyConditions[0].status"),
        (check("selector", json!({"matchLabels": {"a key": "a"}})), "spec.selector.matchLabels"),
        (check("selector", json!({"matchLabels": {"pool": "a b"}})), "spec.selector.matchLabels"),
        (expression(json!({"key": "pool", "operator": "In"})), "values must be given"),
        (expression(json!({"key": "pool", "operator": "Like", "values": ["a"]})), "[0].operator"),
        (("HealthCheck", json!({})), "spec.selector"),
        (retirement(json!({})), "either nodeName or machine"),
        (
            retirement(json!({"nodeName": "x", "machine": {"name": "x"}})),
            "either nodeName or machine",
        ),
        (retirement(json!({"nodeName": "x", "deadline": "tomorrow"})), "spec.deadline"),
        (
            retirement(json!({"nodeName": "x", "notBefore": second, "deadline": first})),
            "deadline must be later than notBefore",
        ),
    ];
    for ((kind, spec), named) in cases {
        let error = stage
            .try_create(&custom(kind, "bad", spec.clone()))
            .await
            .expect_err(&spec.to_string());
        assert!(error.to_string().contains(named), "{spec}: {error}");
    }

    let retirement =
        stage.create(&custom("Retirement", "fixed", json!({"nodeName": "no-such-node"}))).await;
    for (field, value) in [("nodeName", "another"), ("uid", "1"), ("reason", "Expired")] {
        let error =
            stage.try_patch(&retirement, "", json!({"spec": {field: value}})).await.unwrap_err();
        assert!(error.to_string().contains(&format!("{field} cannot be changed")), "{error}");
    }
}

#[tokio::test]
async fn the_rotation_recipe_is_accepted_and_read() {
    let stage = Stage::shared().await;
    let recipe = recipes("retirement.md", "RetirementPolicy").remove(0);
    let mut spot = stage.spot(MachineApi::ClusterApi, "rotated");
    spot.node["metadata"]["labels"]["pool"] = "workers".into();
    stage.add(spot).await;
    let policy = stage.create(&recipe).await;
    stage.until(&policy, "to select the node", |policy| policy["status"]["nodes"] == 1).await;
}
