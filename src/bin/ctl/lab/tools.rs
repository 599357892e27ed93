//! Finds the Kubernetes programs that the demo and the tests run.

use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Tool {
    Etcd,
    KubeApiserver,
    Helm,
}

impl Tool {
    pub async fn find(self) -> anyhow::Result<PathBuf> {
        let folder = std::env::var_os("KUBEBUILDER_ASSETS")
            .context("set KUBEBUILDER_ASSETS to a folder that holds etcd and kube-apiserver")?;
        let name = self.to_possible_value().expect("no tool is hidden");
        Ok(PathBuf::from(folder).join(name.get_name()))
    }
}
