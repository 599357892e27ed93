//! Objects as the API server would send them.

use jiff::Timestamp;
use lastcall::fleet::object::Object;
use lastcall::fleet::pod::Pod;
use serde::Deserialize;
use serde_json::{Value, json};

/// So many seconds into a test.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub fn pod(name: &str, node: &str, grace: i64) -> Value {
    json!({
        "metadata": {"namespace": "default", "name": name, "uid": format!("pod-{name}")},
        "spec": {"nodeName": node, "terminationGracePeriodSeconds": grace},
        "status": {"phase": "Running", "startTime": at(0)},
    })
}

pub fn read_pod(pod: &Value) -> Pod {
    Pod::read(Object::deserialize(pod).unwrap())
}
