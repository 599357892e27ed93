//! Users who have just the rights that a command is said to need.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Cluster, NAMESPACE, named, recipes};

/// The kubeconfig of a new user who has this ClusterRole and no other.
pub async fn user_with_role(cluster: &Cluster, role: &str) -> PathBuf {
    let user = format!("holder-of-{role}");
    cluster.create(&named("v1", "ServiceAccount", &format!("{NAMESPACE}/{user}"))).await;
    let mut binding = named("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", &user);
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": role});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": user}]);
    cluster.create(&binding).await;
    cluster.service_account_kubeconfig(NAMESPACE, &user).await
}

pub async fn user_with_rules(cluster: &Cluster, name: &str, rules: Value) -> PathBuf {
    let mut role = named("rbac.authorization.k8s.io/v1", "ClusterRole", name);
    role["rules"] = rules;
    cluster.create(&role).await;
    user_with_role(cluster, name).await
}

/// The kubeconfig of a user with just the role that the manual gives for this command.
pub async fn user_of(cluster: &Cluster, command: &str) -> PathBuf {
    let roles = recipes("cli.md", "ClusterRole");
    let name = format!("lastcall-{command}");
    cluster.create(roles.iter().find(|role| role["metadata"]["name"] == name).unwrap()).await;
    user_with_role(cluster, &name).await
}
