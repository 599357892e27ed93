//! What the mock knows, and how each action changes it.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;

use jiff::Timestamp;
use lastcall::cloud::Cloud;

use super::action::Action;
use super::fault::Fault;
use super::notice::{Raised, is_among};

/// No client may grow the mock without end.
const MOST_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct State {
    /// Rises with every action.
    pub version: u64,
    notices: Vec<Raised>,
    fault: Option<Fault>,
    /// AWS session tokens and their expiry, oldest first.
    tokens: VecDeque<(String, Timestamp)>,
    tokens_issued: u64,
    /// How often each `METHOD /path` was asked for.
    pub requests: BTreeMap<String, u64>,
}

impl State {
    pub fn apply(&mut self, action: Action, cloud: Cloud, now: Timestamp) {
        self.version += 1;
        match action {
            Action::Raise(notice) => {
                let new = notice.raise(self.version, cloud, now);
                tracing::info!(event = %new.event, deadline = %new.deadline, "notice raised");
                self.notices.retain(|old| {
                    (old.event, &old.asked.clients, &old.asked.resources)
                        != (new.event, &new.asked.clients, &new.asked.resources)
                });
                self.notices.insert(0, new);
                self.notices.truncate(MOST_REMEMBERED);
            }
            Action::Withdraw(event) => {
                tracing::info!(event = event.map(tracing::field::display), "notice withdrawn");
                self.notices.retain(|notice| event.is_some_and(|event| event != notice.event));
            }
            Action::Break(fault) => {
                tracing::info!(kind = ?fault.kind, "fault set");
                self.fault = Some(fault);
            }
            Action::Mend => {
                tracing::info!("fault cleared");
                self.fault = None;
            }
            Action::RevokeTokens => {
                tracing::info!("tokens revoked");
                self.tokens.clear();
            }
        }
    }

    /// The notices that `client` sees, newest first.
    pub fn notices(&self, client: IpAddr) -> impl Iterator<Item = &Raised> {
        self.notices.iter().filter(move |notice| is_among(&notice.asked.clients, client))
    }

    /// Azure: an event that a VM acknowledges is under way.
    pub fn start_notices(&mut self, chosen: impl Fn(&Raised) -> bool) {
        self.version += 1;
        for notice in self.notices.iter_mut().filter(|notice| chosen(notice)) {
            notice.asked.started = true;
        }
    }

    /// The fault that strikes this request, which uses up one of its `times`.
    pub fn strike(&mut self, client: IpAddr, target: &str) -> Option<Fault> {
        let fault = self.fault.as_mut().filter(|fault| fault.strikes(client, target))?;
        fault.times = fault.times.map(|times| times - 1);
        Some(fault.clone())
    }

    pub fn issue_token(&mut self, now: Timestamp, expiry: Timestamp) -> String {
        self.tokens_issued += 1;
        let token = format!("mock-{:x}-{}==", now.as_nanosecond(), self.tokens_issued);
        if self.tokens.len() == MOST_REMEMBERED {
            self.tokens.pop_front();
        }
        self.tokens.push_back((token.clone(), expiry));
        token
    }

    pub fn accepts_token(&self, token: &str, now: Timestamp) -> bool {
        self.tokens.iter().any(|(issued, expiry)| issued == token && now < *expiry)
    }

    pub fn count(&mut self, request: String) {
        if self.requests.len() < MOST_REMEMBERED || self.requests.contains_key(&request) {
            *self.requests.entry(request).or_default() += 1;
        }
    }
}
