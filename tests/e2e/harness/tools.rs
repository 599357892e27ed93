//! Kubernetes' own programs.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::{Cluster, LASTCALL, Process};

/// The path of a program, which is downloaded if need be.
pub async fn tool(name: &str) -> PathBuf {
    let mut which = tokio::process::Command::new(LASTCALL);
    let which = which.args(["lab", "which", name]).stdout(Stdio::piped());
    let output = which.spawn().unwrap().wait_with_output().await.unwrap();
    assert!(output.status.success(), "no {name}: see the error above");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

impl Cluster {
    /// Starts what turns DaemonSets and Deployments into pods on nodes, and nothing that deletes.
    pub async fn start_scheduling(&self) -> [Process; 2] {
        let start = async |name, args: &[&str]| {
            let mut command = Command::new(tool(name).await);
            command.current_dir(self.folder()).arg("--kubeconfig").arg(self.kubeconfig());
            Process::start(command.args(["--leader-elect=false", "--secure-port=0"]).args(args))
        };
        let controllers = "--controllers=daemonset,deployment,replicaset,root-ca-cert-publisher";
        // The default is a system folder, which it would create.
        let plugins = "--flex-volume-plugin-dir=plugins";
        [
            start("kube-controller-manager", &[controllers, plugins, "--root-ca-file=ca.crt"])
                .await,
            start("kube-scheduler", &[]).await,
        ]
    }
}
