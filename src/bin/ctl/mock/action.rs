//! What a request or a scenario can tell the mock to do, and which of that it accepts.

use std::net::{IpAddr, SocketAddr};

use anyhow::ensure;
use lastcall::cloud::Cloud;

use super::fault::Fault;
use super::notice::{Event, Notice};

#[derive(Debug, PartialEq)]
pub enum Action {
    Raise(Notice),
    /// One event, or all of them.
    Withdraw(Option<Event>),
    Break(Fault),
    Mend,
    RevokeTokens,
}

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
        let Some(event) = event else { return Ok(()) };
        let (cloud, events) = (self.cloud, Event::of(self.cloud));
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
