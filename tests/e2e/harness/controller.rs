//! `lastcall-controller`, under the chart's own service account.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Cluster, NAMESPACE, Process, named};

/// As the audit log names it.
pub const CONTROLLER: &str = "system:serviceaccount:lastcall:lastcall-controller";

pub fn controller(kubeconfig: &Path) -> Command {
    let mut command = Process::command(env!("CARGO_BIN_EXE_lastcall-controller"));
    command.env("KUBECONFIG", kubeconfig).env("POD_NAMESPACE", NAMESPACE);
    command.env("LASTCALL_LISTEN", "127.0.0.1:0");
    command
}

/// The address of the Lease that the leader holds.
pub fn lease() -> Value {
    named("coordination.k8s.io/v1", "Lease", &format!("{NAMESPACE}/lastcall"))
}

impl Cluster {
    pub async fn controller_kubeconfig(&self) -> PathBuf {
        self.service_account_kubeconfig(NAMESPACE, "lastcall-controller").await
    }

    pub async fn controller_command(&self) -> Command {
        controller(&self.controller_kubeconfig().await)
    }

    /// Returns once it is ready.
    pub async fn start_controller(&self, args: &[&str]) -> Process {
        let controller = Process::start(self.controller_command().await.args(args));
        controller.ready().await;
        controller
    }
}
