//! The cluster commands of `lastcall`, as a person runs them.

mod retire;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Cluster, LASTCALL, NAMESPACE, Process, eventually, named};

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
