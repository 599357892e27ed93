//! Counts one user's API requests, from the audit log.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::Cluster;

pub struct Requests<'a> {
    cluster: &'a Cluster,
    user: &'static str,
    counted: usize,
}

impl<'a> Requests<'a> {
    pub fn from_now(cluster: &'a Cluster, user: &'static str) -> Self {
        Self { cluster, user, counted: cluster.requests_by(user).len() }
    }

    /// Those since the last count, by verb and resource.
    pub fn count(&mut self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for request in self.cluster.requests_by(self.user).split_off(self.counted) {
            let text = |value: &Value| value.as_str().unwrap_or("discovery").to_owned();
            let mut kind =
                [&request["verb"], &request["objectRef"]["resource"]].map(text).join(" ");
            if text(&request["requestURI"]).contains("dryRun=") {
                kind += " (dry run)";
            }
            *counts.entry(kind).or_default() += 1;
            self.counted += 1;
        }
        counts
    }
}
