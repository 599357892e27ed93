//! What a cloud can say about this machine.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use lastcall::cloud::Cloud;

/// A question that is put to the cloud on its own. Only an answer to it withdraws its signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Termination,
    HostMaintenance,
    /// Never answered with "no": it ends with the boot.
    PowerOff,
    Maintenance,
    Rebalance,
}

impl Topic {
    pub const ALL: [Self; 5] = [
        Self::Termination,
        Self::HostMaintenance,
        Self::PowerOff,
        Self::Maintenance,
        Self::Rebalance,
    ];

    pub fn is_advisory(self) -> bool {
        matches!(self, Self::Maintenance | Self::Rebalance)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    SpotTerminate,
    SpotStop,
    SpotHibernate,
    Preempt,
    Terminate,
    Preempted,
    HostMaintenance,
    PowerOff,
    Maintenance,
    Rebalance,
}

impl Event {
    pub fn of(cloud: Cloud) -> &'static [Self] {
        use Event::*;
        match cloud {
            Cloud::Aws => &[SpotTerminate, SpotStop, SpotHibernate, Maintenance, Rebalance],
            Cloud::Azure => &[Preempt, Terminate, Rebalance],
            Cloud::Gcp => &[Preempted, HostMaintenance, PowerOff, Maintenance],
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Cloud::ALL.into_iter().flat_map(Self::of).copied().find(|event| event.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::SpotTerminate => "spot-terminate",
            Self::SpotStop => "spot-stop",
            Self::SpotHibernate => "spot-hibernate",
            Self::Preempt => "preempt",
            Self::Terminate => "terminate",
            Self::Preempted => "preempted",
            Self::HostMaintenance => "host-maintenance",
            Self::PowerOff => "power-off",
            Self::Maintenance => "maintenance",
            Self::Rebalance => "rebalance",
        }
    }

    pub fn topic(self) -> Topic {
        match self {
            Self::SpotTerminate
            | Self::SpotStop
            | Self::SpotHibernate
            | Self::Preempt
            | Self::Terminate
            | Self::Preempted => Topic::Termination,
            Self::HostMaintenance => Topic::HostMaintenance,
            Self::PowerOff => Topic::PowerOff,
            Self::Maintenance => Topic::Maintenance,
            Self::Rebalance => Topic::Rebalance,
        }
    }

    pub fn at(self, time: Timestamp) -> Signal {
        Signal { event: self, due: Some(Due::Stated(time)) }
    }

    pub fn within(self, warning: Duration, now: Instant) -> Signal {
        Signal { event: self, due: Some(Due::Reckoned(now + warning)) }
    }

    pub fn undated(self) -> Signal {
        Signal { event: self, due: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signal {
    pub event: Event,
    pub due: Option<Due>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    /// The cloud named the time.
    Stated(Timestamp),
    /// We worked it out, on the monotonic clock, since the wall clock may be wrong.
    Reckoned(Instant),
}
