//! EC2's instance metadata service, through IMDSv2.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Method, StatusCode};
use lastcall::cloud::Cloud;

use super::{ADVISORY_INTERVAL, poll};
use crate::clock;
use crate::metadata::{Fault, Metadata, json, word};
use crate::reporter::{Reading, Reporter};
use crate::signal::{Event, Topic};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(2);
const SPOT_WARNING: Duration = Duration::from_secs(120);

const TOKEN: &str = "x-aws-ec2-metadata-token";
const TOKEN_TTL: (&str, &str) = ("x-aws-ec2-metadata-token-ttl-seconds", "21600");
/// Well within the token's life, so that one failed renewal does no harm.
const TOKEN_RENEWAL: Duration = Duration::from_secs(60 * 60);

const INSTANCE_ACTION: &str = "/latest/meta-data/spot/instance-action";
const REBALANCE: &str = "/latest/meta-data/events/recommendations/rebalance";
const MAINTENANCE: &str = "/latest/meta-data/events/maintenance/scheduled";

pub struct Aws {
    metadata: Metadata,
    token: Mutex<Option<String>>,
}

impl Aws {
    pub fn new(metadata: Metadata) -> Self {
        Self { metadata, token: Mutex::default() }
    }

    pub async fn listen(&self, interval: Option<Duration>, reporter: &Reporter) -> Infallible {
        let report = |topic, reading| reporter.report(Cloud::Aws, topic, reading);
        let terminations = poll(interval.unwrap_or(POLL_INTERVAL), || async {
            report(Topic::Termination, self.termination().await);
        });
        let advisories = poll(ADVISORY_INTERVAL, || async {
            report(Topic::Rebalance, self.read(REBALANCE, rebalance).await);
            report(Topic::Maintenance, self.read(MAINTENANCE, maintenance).await);
        });
        let renewals = async {
            loop {
                tokio::time::sleep(TOKEN_RENEWAL).await;
                let _ = self.new_token().await;
            }
        };
        tokio::select! {
            biased;
            never = terminations => never,
            never = advisories => never,
            never = renewals => never,
        }
    }

    pub async fn termination(&self) -> Reading {
        self.read(INSTANCE_ACTION, |body| instance_action(body, Instant::now())).await
    }

    /// Only a 404 for the item itself means "no signal": one for the token is a fault.
    async fn read(&self, path: &str, parse: fn(&[u8]) -> Reading) -> Reading {
        let token = self.token().clone();
        let mut reply = match token {
            Some(token) => self.get(path, &token).await,
            None => Err(Fault::Status(StatusCode::UNAUTHORIZED)),
        };
        if let Err(Fault::Status(StatusCode::UNAUTHORIZED | StatusCode::BAD_REQUEST)) = reply {
            reply = self.get(path, &self.new_token().await?).await;
        }
        match reply {
            Err(Fault::Status(StatusCode::NOT_FOUND)) => Ok(None),
            reply => parse(&reply?),
        }
    }

    async fn get(&self, path: &str, token: &str) -> Result<Bytes, Fault> {
        Ok(self.metadata.ask(Method::GET, path, &[(TOKEN, token)], TIMEOUT).await?.into_body())
    }

    async fn new_token(&self) -> Result<String, Fault> {
        let headers = [TOKEN_TTL, ("content-length", "0")];
        let reply =
            match self.metadata.ask(Method::PUT, "/latest/api/token", &headers, TIMEOUT).await {
                Err(Fault::Timeout(_)) => return Err(Fault::TokenTimeout),
                reply => reply?,
            };
        let token = word(reply.body(), "a token")?;
        Ok(self.token().insert(token.into()).clone())
    }

    fn token(&self) -> MutexGuard<'_, Option<String>> {
        self.token.lock().expect("nothing panics under this lock")
    }
}

/// A time that is past or unreadable does not void the notice.
fn instance_action(body: &[u8], now: Instant) -> Reading {
    let notice = json(body)?;
    let (event, warning) = match notice["action"].as_str() {
        Some("terminate") => (Event::SpotTerminate, SPOT_WARNING),
        Some("stop") => (Event::SpotStop, SPOT_WARNING),
        Some("hibernate") => (Event::SpotHibernate, Duration::ZERO),
        _ => return Err(Fault::Garbled("an instance action")),
    };
    let time = notice["time"].as_str().and_then(clock::parse);
    Ok(Some(time.map_or(event.within(warning, now), |time| event.at(time))))
}

fn rebalance(body: &[u8]) -> Reading {
    json(body)?.get("noticeTime").ok_or(Fault::Garbled("a rebalance recommendation"))?;
    Ok(Some(Event::Rebalance.undated()))
}

fn maintenance(body: &[u8]) -> Reading {
    let events = json(body)?;
    let events = events.as_array().ok_or(Fault::Garbled("a list of events"))?;
    let soonest = events
        .iter()
        .filter(|event| event["State"] == "active")
        .map(|event| event["NotBefore"].as_str().and_then(clock::parse))
        .min();
    let event = Event::Maintenance;
    Ok(soonest.map(|start| start.map_or(event.undated(), |start| event.at(start))))
}

#[cfg(test)]
mod tests {
    use super::super::mutations;
    use super::*;

    #[test]
    fn no_damage_to_a_notice_reads_as_a_withdrawal_or_as_another_action() {
        for reply in mutations(r#"{"action":"stop","time":"2026-03-03T10:02:00Z"}"#) {
            match instance_action(reply.as_bytes(), Instant::now()) {
                Ok(signal) => {
                    assert!(reply.contains(r#""stop""#), "{reply}");
                    assert_eq!(signal.unwrap().event, Event::SpotStop);
                }
                Err(fault) => assert!(matches!(fault, Fault::Garbled(_)), "{reply}"),
            }
        }
    }

    #[test]
    fn an_unreadable_time_gives_the_usual_warning() {
        let now = Instant::now();
        let signal = instance_action(br#"{"action":"terminate","time":7}"#, now);
        assert_eq!(signal, Ok(Some(Event::SpotTerminate.within(SPOT_WARNING, now))));
    }

    #[test]
    fn only_active_maintenance_counts() {
        let reply = r#"[{"NotBefore":"1 Mar 2026 09:00:00 GMT","State":"canceled"},
                        {"NotBefore":"3 Mar 2026 09:00:00 GMT","State":"active"}]"#;
        let start = "2026-03-03T09:00:00Z".parse().unwrap();
        assert_eq!(maintenance(reply.as_bytes()), Ok(Some(Event::Maintenance.at(start))));
        for reply in mutations(reply) {
            let raised = matches!(maintenance(reply.as_bytes()), Ok(Some(_)));
            assert!(!raised || reply.contains(r#""active""#), "{reply}");
        }
    }
}
