//! The steps of a preemption, as watches on the API server report them.

use std::fmt::Debug;

use anyhow::{Context, bail};
use futures::stream::{LocalBoxStream, SelectAll};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::{Api, Client};
use lastcall::notice::TERMINATING;
use serde::de::DeserializeOwned;

use super::objects::{DOOMED, POD, machines};

/// Yields its description when it has happened.
type Step = LocalBoxStream<'static, anyhow::Result<String>>;

pub struct Timeline(SelectAll<Step>);

impl Timeline {
    /// Every watch is open on return, so that no time measured afterwards includes opening one.
    pub async fn watch(client: &Client) -> anyhow::Result<Self> {
        let (nodes, pods) = (Api::all(client.clone()), Api::default_namespaced(client.clone()));
        Ok(Self(SelectAll::from_iter([
            step(&nodes, DOOMED, marked).await?,
            step(&machines(client), DOOMED, deleted).await?,
            step(&nodes, DOOMED, cordoned).await?,
            step(&pods, POD, stopping).await?,
        ])))
    }

    /// `None` once every step has happened.
    pub async fn next(&mut self) -> anyhow::Result<Option<String>> {
        self.0.try_next().await
    }
}

async fn step<K: Clone + Debug + DeserializeOwned + 'static>(
    api: &Api<K>,
    name: &str,
    describe: fn(K) -> Option<String>,
) -> anyhow::Result<Step> {
    let now = api.list(&ListParams::default()).await?.metadata.resource_version;
    let only = WatchParams::default().fields(&format!("metadata.name={name}"));
    let mut events = api.watch(&only, &now.unwrap_or_default()).await?.boxed_local();
    let happened = async move {
        loop {
            match events.try_next().await?.context("the API server ended a watch")? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    if let Some(description) = describe(object) {
                        return Ok(description);
                    }
                }
                WatchEvent::Error(status) => bail!("a watch failed: {status}"),
                WatchEvent::Deleted(_) | WatchEvent::Bookmark(_) => {}
            }
        }
    };
    Ok(futures::stream::once(happened).boxed_local())
}

fn marked(node: Node) -> Option<String> {
    let mut conditions = node.status?.conditions?.into_iter();
    let message = conditions.find(|condition| condition.type_ == TERMINATING)?.message?;
    let notice = message.split(" boot=").next()?;
    Some(format!("The agent marks its Node {TERMINATING}: {notice}"))
}

fn deleted(machine: DynamicObject) -> Option<String> {
    machine.metadata.deletion_timestamp?;
    Some(format!("The controller deletes the Machine {DOOMED}"))
}

fn cordoned(node: Node) -> Option<String> {
    node.spec?.unschedulable?.then(|| "The controller cordons the Node".into())
}

fn stopping(pod: Pod) -> Option<String> {
    let grace = pod.metadata.deletion_grace_period_seconds?;
    Some(format!("The controller evicts {POD}, with the {grace} s that fit before the deadline"))
}
