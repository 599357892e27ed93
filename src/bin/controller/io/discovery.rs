//! Finds out which machine APIs the cluster serves.

use std::time::Duration;

use anyhow::{Context, bail};
use clap::ValueEnum;
use http::StatusCode;
use lastcall::api::ApiError;
use lastcall::machine_api::{ClusterApi, Karpenter, MachineApi, OpenShift};

use super::connection::{Call, Connection};
use crate::options::{ApiChoice, Options};

pub type Apis = Vec<&'static dyn MachineApi>;

pub const MACHINE_APIS: &str = "the machine APIs";

/// Each API's versions, the preferred one first.
const KNOWN: [(ApiChoice, &[&dyn MachineApi]); 3] = [
    (ApiChoice::ClusterApi, &[&ClusterApi::V1BETA2, &ClusterApi::V1BETA1]),
    (ApiChoice::Openshift, &[&OpenShift]),
    (ApiChoice::Karpenter, &[&Karpenter]),
];

const LOOK_AGAIN_EVERY: Duration = Duration::from_mins(1);
/// Until one is found, every notice goes without its deletion.
const LOOK_FOR_THE_FIRST_EVERY: Duration = Duration::from_secs(15);

pub async fn find(
    connection: &Connection,
    options: &Options,
    trouble: impl Fn(&ApiError),
) -> anyhow::Result<Apis> {
    let mut found = Apis::new();
    for (choice, versions) in KNOWN {
        for api in
            versions.iter().filter(|_| [choice, ApiChoice::Auto].contains(&options.machine_api))
        {
            let call = Call::get(format!("/apis/{}", api.kind().api_version()));
            let group = match connection.machines.insist(call, &trouble).await {
                Err(error) if error.is(StatusCode::NOT_FOUND) => continue,
                answer => answer.context("cannot look for the machine APIs")?,
            };
            let mut resources = group["resources"].as_array().into_iter().flatten();
            if resources.any(|resource| resource["name"] == api.kind().plural) {
                found.push(*api);
                break;
            }
        }
    }
    Ok(found)
}

/// Says what was found, or why that will not do.
pub fn announce(apis: &Apis, options: &Options) -> anyhow::Result<()> {
    match (apis.as_slice(), options.machine_api) {
        ([], ApiChoice::None) => tracing::info!("draining nodes, and deleting no machine"),
        ([], ApiChoice::Auto) if options.machine_kubeconfig.is_none() => tracing::warn!(
            "found no machine API, so nodes are drained and no machine is deleted; pass \
             --machine-api none if that is meant, or --machine-kubeconfig if the Machines live elsewhere"
        ),
        ([], choice) => bail!(
            "the cluster serves no Machines for --machine-api {}; install that API, name the \
             cluster that has it with --machine-kubeconfig, or pass --machine-api none",
            choice.to_possible_value().unwrap_or_default().get_name()
        ),
        (apis, _) => {
            for kind in apis.iter().map(|api| api.kind()) {
                tracing::info!(version = kind.version, "found {kind}");
            }
        }
    }
    Ok(())
}

/// Waits until the connection no longer fits the cluster, and says what has changed.
pub async fn change(connection: &Connection, options: &Options, apis: &Apis) -> &'static str {
    let kinds = |apis: &Apis| apis.iter().map(|api| api.kind()).collect::<Vec<_>>();
    let period = if apis.is_empty() { LOOK_FOR_THE_FIRST_EVERY } else { LOOK_AGAIN_EVERY };
    loop {
        tokio::time::sleep(period).await;
        if connection.nodes.has_new_kubeconfig() || connection.machines.has_new_kubeconfig() {
            return "a kubeconfig";
        }
        if let Ok(Ok(now)) = tokio::time::timeout(period, find(connection, options, |_| {})).await
            && kinds(&now) != kinds(apis)
        {
            return MACHINE_APIS;
        }
    }
}
