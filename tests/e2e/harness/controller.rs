//! `lastcall-controller`, under the chart's own service account, and what it leaves in a cluster.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Cluster, MachineApi, NAMESPACE, Pool, Process, eventually, name};

/// As the audit log names it.
pub const CONTROLLER: &str = "system:serviceaccount:lastcall:lastcall-controller";

pub fn controller(kubeconfig: &Path) -> Command {
    let mut command = Process::command(env!("CARGO_BIN_EXE_lastcall-controller"));
    command.env("KUBECONFIG", kubeconfig).env("POD_NAMESPACE", NAMESPACE);
    command.env("LASTCALL_LISTEN", "127.0.0.1:0");
    command
}

/// So many seconds from now, as the API writes times.
pub fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap()
}

pub fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap_or_else(|| panic!("{value} is no time")).parse().unwrap()
}

/// The `Terminating` condition that an agent would write.
pub fn terminating(event: &str, warning: Duration) -> Value {
    let now = in_seconds(0);
    json!({
        "type": "Terminating",
        "status": "True",
        "reason": "TerminationRequested",
        "message": format!("cloud=aws event={event} deadline={} boot=first", now + warning),
        "lastTransitionTime": now,
    })
}

impl Cluster {
    /// A cluster of this test's own, with a machine API and the chart.
    pub async fn with_chart(api: MachineApi, values: Value) -> (Self, Pool) {
        let cluster = Self::start().await;
        let (pool, ()) = tokio::join!(cluster.install(api), cluster.install_chart(values));
        (cluster, pool)
    }

    pub async fn controller_command(&self) -> Command {
        controller(&self.service_account_kubeconfig(NAMESPACE, "lastcall-controller").await)
    }

    /// Returns once it is ready.
    pub async fn start_controller(&self, args: &[&str]) -> Process {
        let controller = Process::start(self.controller_command().await.args(args));
        controller.ready().await;
        controller
    }

    pub async fn set_condition(&self, node: &Value, condition: Value) {
        self.patch_status(node, json!({"conditions": [condition]})).await;
    }

    /// Gives the node a notice, and returns its deadline.
    pub async fn mark(&self, node: &Value, seconds: u64) -> Timestamp {
        let warning = Duration::from_secs(seconds);
        let condition = terminating("spot-terminate", warning);
        let deadline = time(&condition["lastTransitionTime"]) + warning;
        self.set_condition(node, condition).await;
        deadline
    }

    pub async fn unmark(&self, node: &Value) {
        self.set_condition(node, json!({"type": "Terminating", "$patch": "delete"})).await;
    }

    pub async fn deleted(&self, object: &Value) {
        eventually(&format!("the deletion of {}", name(object)), async || {
            self.is_deleted(object).await
        })
        .await;
    }

    /// Waits until the object passes `test`, and returns it.
    pub async fn until(&self, object: &Value, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{} {what}", name(object));
        eventually(&what, async || Some(self.get(object).await).filter(&test)).await
    }

    /// Waits for an Event about the object, and returns its message.
    pub async fn event(&self, about: &Value, reason: &str) -> String {
        let selector = format!("involvedObject.name%3D{},reason%3D{reason}", name(about));
        let path = format!("/api/v1/events?fieldSelector={selector}");
        eventually(&format!("the Event {reason} about {}", name(about)), async || {
            let events = self.try_call(http::Method::GET, &path, &Value::Null).await.unwrap();
            events["items"][0]["message"].as_str().map(str::to_owned)
        })
        .await
    }

    /// Those that are about this Node or Machine.
    pub async fn retirements_of(&self, target: &Value) -> Vec<Value> {
        let mut all = self.list("lastcall.dev/v1alpha1", "Retirement").await;
        all.retain(|it| {
            [&it["spec"]["nodeName"], &it["spec"]["machine"]["name"]]
                .contains(&&json!(name(target)))
        });
        all
    }

    /// Waits for a Retirement of this Node or Machine in `phase`, with `text` in its message.
    pub async fn retirement(&self, target: &Value, phase: &str, text: &str) -> Value {
        eventually(
            &format!("a Retirement of {} that is {phase}: {text:?}", name(target)),
            async || {
                self.retirements_of(target).await.into_iter().find(|retirement| {
                    let status = &retirement["status"];
                    status["phase"] == phase
                        && status["message"].as_str().is_some_and(|it| it.contains(text))
                })
            },
        )
        .await
    }

    /// Does what a kubelet does once a stopping pod's containers have ended, and returns the pod
    /// as it was while it stopped.
    pub async fn finish_stopping(&self, pod: &Value) -> Value {
        let stopping = self
            .until(pod, "to be stopping", |it| it["metadata"]["deletionTimestamp"].is_string())
            .await;
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let path =
            format!("/api/v1/namespaces/{namespace}/pods/{}?gracePeriodSeconds=0", name(pod));
        self.try_call(http::Method::DELETE, &path, &Value::Null).await.unwrap();
        stopping
    }

    /// Does what a machine API does once the cloud's machine has gone.
    pub async fn finish_deleting(&self, spot: &super::Spot) {
        self.deleted(&spot.machine).await;
        let release = json!({"metadata": {"finalizers": null}});
        if self.try_patch(&spot.node, "", release.clone()).await.is_ok() {
            self.delete(&spot.node).await;
        }
        self.patch(&spot.machine, release).await;
    }
}
