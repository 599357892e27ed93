//! What the API server was asked, in its own words.

use std::fs;

use serde_json::Value;

use super::Cluster;
use super::process::json_lines;

impl Cluster {
    /// The audit events of `user`, in order of arrival, with `verb`, `objectRef`, `requestURI`,
    /// `requestObject` and `responseStatus`. An event is logged just after its answer is sent.
    pub fn requests_by(&self, user: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.folder().join("audit.log")).unwrap();
        let mut events = json_lines(&log);
        // A watch is logged when it starts and when it ends, anything else only when it ends.
        events.retain(|event| {
            event["user"]["username"] == user
                && (event["verb"] == "watch") == (event["stage"] == "ResponseStarted")
        });
        events.sort_by_cached_key(|event| event["requestReceivedTimestamp"].to_string());
        events
    }

    /// Those of [`Self::requests_by`] that try to change something. Dry runs do not.
    pub fn writes_by(&self, user: &str) -> Vec<Value> {
        let mut events = self.requests_by(user);
        events.retain(|event| {
            !matches!(event["verb"].as_str(), Some("get" | "list" | "watch"))
                && !event["requestURI"].as_str().unwrap().contains("dryRun=")
        });
        events
    }
}
