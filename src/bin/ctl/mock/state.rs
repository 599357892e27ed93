//! What the mock knows, and the actions that change it.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};

use anyhow::ensure;
use jiff::Timestamp;
use lastcall::cloud::Cloud;

use super::fault::Fault;
use super::notice::{Event, Notice, Raised, is_among};

/// No client may grow the mock without end.
const MOST_REMEMBERED: usize = 10_000;

#[derive(Debug, PartialEq)]
pub enum Action {
    Raise(Notice),
    /// One event, or all of them.
    Withdraw(Option<Event>),
    Break(Fault),
    Mend,
    RevokeTokens,
}

/// Which actions this mock accepts.
#[derive(Clone, Copy)]
pub struct Rules {
    pub cloud: Cloud,
    on_loopback: bool,
}

impl Rules {
    pub fn new(cloud: Cloud, address: SocketAddr) -> Self {
        Self { cloud, on_loopback: address.ip().to_canonical().is_loopback() }
    }

    pub fn check(self, action: &Action) -> anyhow::Result<()> {
        match action {
            Action::Raise(notice) => {
                ensure!(
                    notice.warning.is_none() || notice.deadline.is_none(),
                    "give either `warning` or `deadline`, not both"
                );
                ensure!(
                    self.cloud == Cloud::Azure || (notice.resources.is_none() && !notice.started),
                    "`resources` and `started` need --cloud azure"
                );
                self.check_event(notice.event)?;
                self.check_clients(&notice.clients)
            }
            Action::Withdraw(event) => self.check_event(*event),
            // A fault's body can spell a notice, so it is held to the same rule.
            Action::Break(fault) => fault.check().and(self.check_clients(&fault.clients)),
            Action::Mend | Action::RevokeTokens => Ok(()),
        }
    }

    fn check_event(self, event: Option<Event>) -> anyhow::Result<()> {
        let (cloud, events) = (self.cloud, Event::of(self.cloud));
        let event = event.unwrap_or(events[0]);
        ensure!(
            events.contains(&event),
            "{cloud} has no event {event}; change --cloud, or use one of {}",
            events.iter().map(Event::to_string).collect::<Vec<_>>().join(", ")
        );
        Ok(())
    }

    fn check_clients(self, clients: &[IpAddr]) -> anyhow::Result<()> {
        ensure!(
            self.on_loopback || !clients.is_empty(),
            "this mock is not on loopback, so a whole fleet may be asking it; \
             list the IP addresses that are meant in `clients`"
        );
        Ok(())
    }
}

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
