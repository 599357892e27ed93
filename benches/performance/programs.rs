//! The release binaries, with the chart's credentials, and what the kernel says that they use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::harness::{self, Cluster, MachineApi, Mock, NAMESPACE, Pool, Process, pod};

pub async fn cluster() -> (Cluster, Pool) {
    Cluster::with_chart(MachineApi::ClusterApi, json!({})).await
}

pub fn release_binary(name: impl AsRef<Path>) -> PathBuf {
    Path::new(&std::env::var("RELEASE_BINARIES").expect("run this through `make bench`")).join(name)
}

/// The same settings, for the program as it ships.
fn released(built: &Command) -> Command {
    let program = release_binary(Path::new(built.get_program()).file_name().unwrap());
    let mut command = Command::new(program);
    command.env_clear().envs(built.get_envs().filter_map(|(key, value)| Some((key, value?))));
    command
}

/// The token of an agent's pod on this node, under the admission policy.
pub async fn agent_credentials(cluster: &Cluster, node: &str) -> PathBuf {
    let mut pod = pod(&format!("{NAMESPACE}/agent-{node}"), node);
    pod["spec"]["serviceAccountName"] = "lastcall-agent".into();
    pod["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true},
    ]);
    cluster.pod_kubeconfig(&cluster.create(&pod).await).await
}

pub async fn agent(cluster: &Cluster, node: &str, mock: &Mock) -> Command {
    released(&harness::agent(node, &agent_credentials(cluster, node).await, mock))
}

/// Returns once each is ready, and the first leads.
pub async fn controllers(cluster: &Cluster, count: usize, args: &[&str]) -> Vec<Process> {
    let mut command = released(&cluster.controller_command().await);
    command.args(args);
    let mut replicas = Vec::new();
    for _ in 0..count {
        replicas.push(Process::start(&mut command));
        replicas[0].logged("now leading").await;
        replicas.last().unwrap().ready().await;
    }
    replicas
}

fn proc_file(process: &Process, file: &str) -> PathBuf {
    format!("/proc/{}/{file}", process.id().as_raw_pid()).into()
}

/// In MiB. `field` is one of `/proc/PID/status`, such as `VmHWM`.
pub fn memory(process: &Process, field: &str) -> f64 {
    let status = fs::read_to_string(proc_file(process, "status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Both programs work on one thread.
pub fn cpu_time(process: &Process) -> Duration {
    let schedule = fs::read_to_string(proc_file(process, "schedstat")).unwrap();
    Duration::from_nanos(schedule.split_whitespace().next().unwrap().parse().unwrap())
}

pub fn sockets(process: &Process) -> usize {
    let files = fs::read_dir(proc_file(process, "fd")).unwrap();
    let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}
