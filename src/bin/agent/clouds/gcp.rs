//! Compute Engine's metadata server, through long polls.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::ETAG;
use http::{Method, Response, StatusCode};
use lastcall::cloud::Cloud;

use super::{ADVISORY_INTERVAL, Occasion, every, poll};
use crate::clock;
use crate::metadata::{Fault, Metadata, json};
use crate::reporter::{Reading, Reporter};
use crate::signal::{Event, Signal, Topic};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);
/// A long poll on a dead connection looks like a quiet one, so it must be short beside a notice.
const LONG_POLL: Duration = Duration::from_secs(5);
/// No value has this ETag, so the answer comes at once.
const NO_ETAG: &str = "0";

/// From the power button to the power cut.
const SHUTDOWN: Duration = Duration::from_secs(30);
/// Most machine series get an hour, some only this. Nothing in the reply tells which.
const HOST_MAINTENANCE_WARNING: Duration = Duration::from_secs(10 * 60);

pub struct Gcp {
    metadata: Metadata,
    notice_duration: Duration,
}

impl Gcp {
    pub fn new(metadata: Metadata, notice_duration: Duration) -> Self {
        Self { metadata, notice_duration }
    }

    pub async fn listen(&self, retry: Option<Duration>, reporter: &Reporter) -> Infallible {
        let retry = retry.unwrap_or(RETRY_INTERVAL);
        let report = |topic, reading| reporter.report(Cloud::Gcp, topic, reading);
        let preemptions = self.follow("preempted", retry, |value| {
            let warning = self.notice_duration + SHUTDOWN;
            report(Topic::Termination, value.and_then(|value| preempted(&value, warning)));
        });
        let host_maintenance = self.follow("maintenance-event", retry, |value| {
            report(Topic::HostMaintenance, value.and_then(|value| maintenance_event(&value)));
        });
        let advisories = poll(ADVISORY_INTERVAL, || async {
            match self.get("upcoming-maintenance", TIMEOUT).await {
                // Only some machine series have this key, and a 503 is routine.
                Err(Fault::Status(StatusCode::NOT_FOUND)) => report(Topic::Maintenance, Ok(None)),
                Err(Fault::Status(StatusCode::SERVICE_UNAVAILABLE)) => {}
                reply => report(Topic::Maintenance, reply.and_then(|reply| upcoming(reply.body()))),
            }
        });
        tokio::join!(biased; preemptions, host_maintenance, advisories).0
    }

    /// The power button ends the notice duration, however long that was.
    pub async fn termination(&self, occasion: Option<Occasion>) -> Reading {
        let notice = match occasion {
            Some(Occasion::PowerButton) => Duration::ZERO,
            Some(Occasion::Stop) | None => self.notice_duration,
        };
        preempted(self.get("preempted", TIMEOUT).await?.body(), notice + SHUTDOWN)
    }

    /// The ETag catches a change that falls between two requests.
    async fn follow(
        &self,
        key: &str,
        retry: Duration,
        report: impl Fn(Result<Bytes, Fault>),
    ) -> Infallible {
        let (mut etag, mut value) = (NO_ETAG.to_owned(), None);
        let mut pace = every(retry);
        pace.tick().await;
        loop {
            let seconds = LONG_POLL.as_secs();
            let query =
                format!("{key}?wait_for_change=true&last_etag={etag}&timeout_sec={seconds}");
            let reply = self.get(&query, LONG_POLL + TIMEOUT).await;
            etag = reply.as_ref().ok().and_then(etag_of).unwrap_or_else(|| NO_ETAG.into());
            let reply = reply.map(Response::into_body);
            // Only a first value or a change of a sound one skips the pause, or we might spin.
            let changed = reply.as_ref().is_ok_and(|new| {
                value.replace(new.clone()).as_ref() != Some(new) && etag != NO_ETAG
            });
            report(reply);
            if !changed {
                pace.tick().await;
            }
        }
    }

    async fn get(&self, key: &str, timeout: Duration) -> Result<Response<Bytes>, Fault> {
        let path = format!("/computeMetadata/v1/instance/{key}");
        self.metadata.ask(Method::GET, &path, &[("metadata-flavor", "Google")], timeout).await
    }
}

pub fn power_off() -> Signal {
    Event::PowerOff.within(SHUTDOWN, Instant::now())
}

fn etag_of(reply: &Response<Bytes>) -> Option<String> {
    let etag = reply.headers().get(ETAG).filter(|etag| etag.len() <= 256)?;
    Some(form_urlencoded::byte_serialize(etag.as_bytes()).collect())
}

fn preempted(value: &[u8], warning: Duration) -> Reading {
    match value.trim_ascii() {
        b"TRUE" => Ok(Some(Event::Preempted.within(warning, Instant::now()))),
        b"FALSE" => Ok(None),
        _ => Err(Fault::Garbled("TRUE or FALSE")),
    }
}

fn maintenance_event(value: &[u8]) -> Reading {
    match value.trim_ascii() {
        b"TERMINATE_ON_HOST_MAINTENANCE" => {
            Ok(Some(Event::HostMaintenance.within(HOST_MAINTENANCE_WARNING, Instant::now())))
        }
        b"NONE" | b"MIGRATE_ON_HOST_MAINTENANCE" => Ok(None),
        _ => Err(Fault::Garbled("a maintenance event")),
    }
}

fn upcoming(body: &[u8]) -> Reading {
    if matches!(body.trim_ascii(), b"" | b"NONE") {
        return Ok(None);
    }
    let (window, event) = (json(body)?, Event::Maintenance);
    Ok(match window["windowStartTime"].as_str().and_then(clock::parse) {
        Some(start) => Some(event.at(start)),
        None => window.get("maintenanceStatus").map(|_| event.undated()),
    })
}

#[cfg(test)]
mod tests {
    use super::super::mutations;
    use super::*;

    #[test]
    fn only_the_exact_words_raise_or_withdraw() {
        for value in mutations("TRUE").chain(mutations("FALSE")) {
            let raised = preempted(value.as_bytes(), SHUTDOWN).ok().map(|signal| signal.is_some());
            let expected = [("TRUE", true), ("FALSE", false)]
                .into_iter()
                .find_map(|(word, raised)| (value.trim() == word).then_some(raised));
            assert_eq!(raised, expected, "{value}");
        }
        let terminate = "TERMINATE_ON_HOST_MAINTENANCE";
        for value in mutations(terminate) {
            assert_eq!(maintenance_event(value.as_bytes()).is_ok(), value.trim() == terminate);
        }
    }

    #[test]
    fn a_maintenance_window_needs_no_end_and_is_never_more_than_an_advisory() {
        let reply = r#"{"maintenanceStatus":"PENDING","windowStartTime":"2026-03-03T09:00:00Z"}"#;
        let start = "2026-03-03T09:00:00Z".parse().unwrap();
        assert_eq!(upcoming(reply.as_bytes()), Ok(Some(Event::Maintenance.at(start))));
        for signal in mutations(reply).filter_map(|reply| upcoming(reply.as_bytes()).ok()?) {
            assert!(signal.event.topic().is_advisory());
        }
    }
}
