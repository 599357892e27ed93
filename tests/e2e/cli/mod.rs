//! The cluster commands of `lastcall`, as a person runs them.

mod doctor;
mod drill;
mod habits;
mod retire;
mod stage;
mod status;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{CHECKOUT, Cluster, LASTCALL, NAMESPACE, Process, eventually, named, pod};

/// A command that has ended.
#[derive(Debug)]
struct Ran {
    code: i32,
    /// Standard output and error.
    text: String,
}

impl Ran {
    #[track_caller]
    fn expect(self, code: i32, texts: &[&str]) -> Self {
        assert_eq!(self.code, code, "{}", self.text);
        for text in texts {
            assert!(self.text.contains(text), "no {text:?} in:\n{}", self.text);
        }
        self
    }

    #[track_caller]
    fn lacks(self, text: &str) -> Self {
        assert!(!self.text.contains(text), "{text:?} in:\n{}", self.text);
        self
    }

    /// With one space between the columns of a table.
    fn squeezed(self) -> Self {
        let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        Self { text: self.text.lines().map(squeeze).collect(), ..self }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}:\n{}", self.text))
    }
}

fn lastcall(kubeconfig: &Path, args: &[&str]) -> Command {
    let mut command = Process::command(LASTCALL);
    command.env("KUBECONFIG", kubeconfig).args(args);
    command
}

fn start(kubeconfig: &Path, args: &[&str]) -> Process {
    Process::start(&mut lastcall(kubeconfig, args))
}

async fn run(kubeconfig: &Path, args: &[&str]) -> Ran {
    finish(start(kubeconfig, args)).await
}

async fn finish(mut process: Process) -> Ran {
    let code = process.exited().await.code().expect("no signal ends it");
    Ran { code, text: process.output() }
}

async fn printed(process: &Process, text: &str) {
    eventually(&format!("the output {text:?}"), async || process.output().contains(text)).await;
}

/// The kubeconfig of a new user who has this ClusterRole and no other.
async fn user_with_role(cluster: &Cluster, role: &str) -> PathBuf {
    let user = format!("holder-of-{role}");
    cluster.create(&named("v1", "ServiceAccount", &format!("{NAMESPACE}/{user}"))).await;
    let mut binding = named("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", &user);
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": role});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": user}]);
    cluster.create(&binding).await;
    cluster.service_account_kubeconfig(NAMESPACE, &user).await
}

async fn user_with_rules(cluster: &Cluster, name: &str, rules: Value) -> PathBuf {
    let mut role = named("rbac.authorization.k8s.io/v1", "ClusterRole", name);
    role["rules"] = rules;
    cluster.create(&role).await;
    user_with_role(cluster, name).await
}

/// The kubeconfig of a user with just the role that the manual gives for this command.
async fn user_of(cluster: &Cluster, command: &str) -> PathBuf {
    let page = std::fs::read_to_string(format!("{CHECKOUT}/docs/cli.md")).unwrap();
    let yaml = page.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let roles: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    let name = format!("lastcall-{command}");
    cluster.create(roles.iter().find(|role| role["metadata"]["name"] == name).unwrap()).await;
    user_with_role(cluster, &name).await
}

/// Not created yet.
fn agent_pod(node: &str, is_ready: bool) -> Value {
    let mut pod = pod(&format!("{NAMESPACE}/agent-{node}"), node);
    pod["metadata"]["labels"] =
        json!({"app.kubernetes.io/name": "lastcall", "app.kubernetes.io/component": "agent"});
    pod["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true},
    ]);
    pod["status"]["conditions"][0]["status"] = if is_ready { "True" } else { "False" }.into();
    pod
}

/// Creates `default/NAME`. If it `is_protected`, a PodDisruptionBudget of that name holds it.
async fn workload(
    cluster: &Cluster,
    name: &str,
    node: &str,
    grace: u32,
    is_protected: bool,
) -> Value {
    let mut pod = pod(&format!("default/{name}"), node);
    pod["metadata"]["labels"] = json!({"app": name});
    pod["spec"]["terminationGracePeriodSeconds"] = grace.into();
    if is_protected {
        let mut budget = named("policy/v1", "PodDisruptionBudget", &format!("default/{name}"));
        budget["spec"] = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": name}}});
        budget["status"] =
            json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1});
        cluster.create(&budget).await;
    }
    cluster.create(&pod).await
}

async fn elected(cluster: &Cluster) {
    let lease = named("coordination.k8s.io/v1", "Lease", &format!("{NAMESPACE}/lastcall"));
    eventually("a leader", async || cluster.find(&lease).await.is_some()).await;
}
