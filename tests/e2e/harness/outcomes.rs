//! Waiting for what the controller leaves in a cluster.

use http::Method;
use serde_json::{Value, json};

use super::{Cluster, eventually, is_cordoned, is_hooked, name};

impl Cluster {
    pub async fn deleted(&self, object: &Value) {
        let what = format!("the deletion of {}", name(object));
        eventually(&what, async || self.is_deleted(object).await).await;
    }

    /// Waits until the object passes `test`, and returns it.
    pub async fn until(&self, object: &Value, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{} {what}", name(object));
        eventually(&what, async || Some(self.get(object).await).filter(&test)).await
    }

    pub async fn cordoned(&self, node: &Value) {
        self.until(node, "to be cordoned", is_cordoned).await;
    }

    pub async fn uncordoned(&self, node: &Value) {
        self.until(node, "to be uncordoned", |node| !is_cordoned(node)).await;
    }

    pub async fn unhooked(&self, machine: &Value) {
        self.until(machine, "to lose its hook", |machine| !is_hooked(machine)).await;
    }

    /// Waits for an Event about the object, and returns its message.
    pub async fn event(&self, about: &Value, reason: &str) -> String {
        let selector = format!("involvedObject.name%3D{},reason%3D{reason}", name(about));
        let path = format!("/api/v1/events?fieldSelector={selector}");
        eventually(&format!("the Event {reason} about {}", name(about)), async || {
            let events = self.try_call(Method::GET, &path, &Value::Null).await.unwrap();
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
        let what = format!("a Retirement of {} that is {phase}: {text:?}", name(target));
        eventually(&what, async || {
            self.retirements_of(target).await.into_iter().find(|retirement| {
                let status = &retirement["status"];
                status["phase"] == phase
                    && status["message"].as_str().is_some_and(|it| it.contains(text))
            })
        })
        .await
    }
}
