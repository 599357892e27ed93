//! The release binaries, as the chart runs them.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::fleet::add_agent_pod;
use crate::harness::{self, Cluster, MachineApi, Mock, Pool, Process, Spot, name};
use crate::usage::peak_memory;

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
pub async fn agent_credentials(cluster: &Cluster, spot: &Spot) -> PathBuf {
    cluster.pod_kubeconfig(&add_agent_pod(cluster, spot).await).await
}

pub async fn agent(cluster: &Cluster, spot: &Spot, mock: &Mock) -> Command {
    released(&harness::agent(name(&spot.node), &agent_credentials(cluster, spot).await, mock))
}

/// The chart's two replicas.
pub struct Controllers {
    pub leader: Process,
    pub follower: Process,
}

impl Controllers {
    /// Returns once both are ready.
    pub async fn start(cluster: &Cluster, args: &[&str]) -> Self {
        let mut command = released(&cluster.controller_command().await);
        let leader = Process::start(command.args(args));
        leader.logged("now leading").await;
        let follower = Process::start(&mut command);
        tokio::join!(leader.ready(), follower.ready());
        Self { leader, follower }
    }

    /// Of the larger, in MiB.
    pub fn peak_memory(&self) -> f64 {
        peak_memory(&self.leader).max(peak_memory(&self.follower))
    }

    /// Frees the Lease for the next pair.
    pub async fn stop(mut self) {
        self.follower.terminate().await;
        self.leader.terminate().await;
    }
}
