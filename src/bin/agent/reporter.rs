//! Where the outcome of every metadata read goes: to the writer, the metrics and the log.

use std::time::Instant;

use lastcall::cloud::Cloud;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::health::Health;
use crate::heard::Heard;
use crate::metadata::Fault;
use crate::signal::{Signal, Topic};

/// `Ok(None)` is the cloud's own word that there is no signal. An error says nothing either way.
pub type Reading = Result<Option<Signal>, Fault>;

pub struct Reporter {
    heard: watch::Sender<Heard>,
    health: [Health; Topic::ALL.len()],
    notices: Family<[(&'static str, &'static str); 2], Counter>,
    errors: Counter,
    last_poll: Gauge,
}

impl Reporter {
    pub fn new(metrics: &mut Registry) -> Self {
        let reporter = Self {
            heard: watch::Sender::default(),
            health: Topic::ALL.map(|topic| Health::new(duty(topic))),
            notices: Family::default(),
            errors: Counter::default(),
            last_poll: Gauge::default(),
        };
        metrics.register("notices", "Notices and advisories heard", reporter.notices.clone());
        metrics.register("metadata_errors", "Failed metadata reads", reporter.errors.clone());
        metrics.register(
            "last_poll_timestamp_seconds",
            "When the cloud last said whether there is a termination notice",
            reporter.last_poll.clone(),
        );
        reporter
    }

    pub fn subscribe(&self) -> watch::Receiver<Heard> {
        self.heard.subscribe()
    }

    /// Readiness rests on the termination poll alone.
    pub fn health(&self) -> &Health {
        &self.health[Topic::Termination as usize]
    }

    /// The series exists from the first call on.
    pub fn notices(&self, cloud: Cloud, event: &'static str) -> Counter {
        self.notices.get_or_create(&[("cloud", cloud.name()), ("event", event)]).clone()
    }

    pub fn report(&self, cloud: Cloud, topic: Topic, reading: Reading) {
        let (health, now) = (&self.health[topic as usize], Instant::now());
        match reading {
            Ok(signal) => self.hear(cloud, topic, signal, now),
            // Some idle Azure VMs always answer so. It withdraws nothing, but is not blindness.
            Err(Fault::Empty) if cloud == Cloud::Azure => {
                self.errors.inc();
                health.remark("Azure sent an empty list of events, which withdraws nothing", now);
            }
            Err(fault) => return self.failed(topic, &fault.to_string()),
        }
        health.succeeded();
        if topic == Topic::Termination {
            self.last_poll.set(jiff::Timestamp::now().as_second());
        }
    }

    pub fn failed(&self, topic: Topic, problem: &str) {
        self.errors.inc();
        self.health[topic as usize].failed(problem, Instant::now());
    }

    fn hear(&self, cloud: Cloud, topic: Topic, signal: Option<Signal>, now: Instant) {
        let before = self.heard.borrow().raised(topic).map(|raised| raised.signal.event);
        self.heard.send_if_modified(|heard| heard.hear(cloud, topic, signal, now));
        match (before, signal.map(|signal| signal.event)) {
            (before, Some(event)) if before != Some(event) => {
                self.notices(cloud, event.name()).inc();
                tracing::info!(%cloud, event = event.name(), "heard a notice");
            }
            (Some(event), None) => {
                tracing::info!(%cloud, event = event.name(), "the notice was withdrawn");
            }
            _ => {}
        }
    }
}

fn duty(topic: Topic) -> &'static str {
    match topic {
        Topic::Termination | Topic::PowerOff => "read the metadata",
        Topic::HostMaintenance => "read host maintenance",
        Topic::Maintenance => "read scheduled maintenance",
        Topic::Rebalance => "read rebalance recommendations",
    }
}
