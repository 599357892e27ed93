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
        let controllers = "daemonset,deployment,replicaset,root-ca-cert-publisher";
        [self.start_controller_manager(controllers).await, self.run("kube-scheduler", &[]).await]
    }

    /// Only the given controllers, with commas between them.
    pub async fn start_controller_manager(&self, controllers: &str) -> Process {
        let controllers = format!("--controllers={controllers}");
        // The default is a system folder, which it would create.
        let plugins = "--flex-volume-plugin-dir=plugins";
        self.run("kube-controller-manager", &[&controllers, plugins, "--root-ca-file=ca.crt"]).await
    }

    async fn run(&self, name: &str, args: &[&str]) -> Process {
        let mut command = Command::new(tool(name).await);
        command.current_dir(self.folder()).arg("--kubeconfig").arg(self.kubeconfig());
        Process::start(command.args(["--leader-elect=false", "--secure-port=0"]).args(args))
    }
}
