//! One module for each cloud turns its replies into signals.

mod aws;
mod azure;
mod gcp;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use lastcall::cloud::Cloud;
use tokio::time::{Interval, MissedTickBehavior, sleep, timeout};

use self::aws::Aws;
use self::azure::Azure;
use self::gcp::Gcp;
use crate::args::Args;
use crate::metadata::{Fault, Metadata};
use crate::reporter::{Reading, Reporter};
use crate::signal::{Event, Topic};

/// Advisories have loops of their own, so a slow one never holds up a termination poll.
const ADVISORY_INTERVAL: Duration = Duration::from_secs(10);

/// The tries of an extra read, by their timeouts.
const EXTRA_READS: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
const EXTRA_READ_PAUSE: Duration = Duration::from_millis(200);

/// Why the cloud is asked out of turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    PowerButton,
    Stop,
}

pub struct Service {
    cloud: Cloud,
    protocol: Protocol,
    poll_interval: Option<Duration>,
    reporter: Arc<Reporter>,
}

enum Protocol {
    Aws(Aws),
    Azure(Azure),
    Gcp(Gcp),
}

impl Service {
    pub fn new(cloud: Cloud, args: &Args, reporter: Arc<Reporter>) -> Self {
        let metadata = Metadata::new(args.metadata_url.clone());
        let protocol = match cloud {
            Cloud::Aws => Protocol::Aws(Aws::new(metadata)),
            Cloud::Azure => Protocol::Azure(Azure::new(metadata)),
            Cloud::Gcp => Protocol::Gcp(Gcp::new(metadata, args.gcp_notice_duration)),
        };
        Self { cloud, protocol, poll_interval: args.poll_interval, reporter }
    }

    /// Succeeds if the service speaks this cloud's protocol.
    pub async fn probe(&self) -> Result<Cloud, Fault> {
        match &self.protocol {
            Protocol::Aws(aws) => aws.termination().await.map(drop),
            // Its events may take minutes to answer.
            Protocol::Azure(azure) => azure.vm_name().await.map(drop),
            Protocol::Gcp(gcp) => gcp.termination(None).await.map(drop),
        }
        .map(|()| self.cloud)
    }

    pub async fn listen(&self) -> Infallible {
        let (cloud, reporter) = (self.cloud, &*self.reporter);
        tracing::info!(%cloud, "listening for notices");
        for event in Event::of(cloud) {
            reporter.notices(cloud, event.name());
        }
        match &self.protocol {
            Protocol::Aws(aws) => aws.listen(self.poll_interval, reporter).await,
            Protocol::Azure(azure) => azure.listen(self.poll_interval, reporter).await,
            Protocol::Gcp(gcp) => gcp.listen(self.poll_interval, reporter).await,
        }
    }

    pub async fn read_now(&self, occasion: Occasion) {
        let mut is_down = true;
        for limit in EXTRA_READS {
            let reading = timeout(limit, self.termination(occasion)).await;
            let reading = reading.unwrap_or(Err(Fault::Timeout(limit)));
            let answered = reading.is_ok();
            is_down &= reading.as_ref().is_err_and(Fault::is_outage);
            self.reporter.report(self.cloud, Topic::Termination, reading);
            if answered {
                return;
            }
            sleep(EXTRA_READ_PAUSE).await;
        }
        // By default this button is all the warning that GCP gives, and the machine is going down.
        if is_down && occasion == Occasion::PowerButton && self.cloud == Cloud::Gcp {
            self.reporter.report(self.cloud, Topic::PowerOff, Ok(Some(gcp::power_off())));
        }
    }

    async fn termination(&self, occasion: Occasion) -> Reading {
        match &self.protocol {
            Protocol::Aws(aws) => aws.termination().await,
            Protocol::Azure(azure) => azure.termination(&self.reporter).await,
            Protocol::Gcp(gcp) => gcp.termination(Some(occasion)).await,
        }
    }
}

/// Ticks at once, and never makes up for lost ticks with a burst.
fn every(period: Duration) -> Interval {
    let mut interval = tokio::time::interval(period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}

async fn poll<F: Future<Output = ()>>(period: Duration, read: impl Fn() -> F) -> Infallible {
    let mut interval = every(period);
    loop {
        interval.tick().await;
        read().await;
    }
}

/// Damaged copies of a true reply, for the parsers' property tests.
#[cfg(test)]
fn mutations(reply: &str) -> impl Iterator<Item = String> {
    let mut random = fastrand::Rng::with_seed(1);
    let scraps = ["", "\"", "null", "[]", "{}", "-", "9999999999", "é", ",", ":", "\0", " "];
    (0..20_000).map(move |_| {
        let start = random.usize(..reply.len());
        let end = reply.len().min(start + random.usize(..12));
        [&reply[..start], scraps[random.usize(..scraps.len())], &reply[end..]].concat()
    })
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// What an extra read makes of a service that answers everything with this status and a page.
    async fn hear(cloud: Cloud, occasion: Occasion, status: u16) -> Option<Event> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("--metadata-url=http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let _ = stream.read(&mut [0; 1024]).await;
                let reply = format!("HTTP/1.0 {status} Status\r\n\r\n<html>");
                let _ = stream.write_all(reply.as_bytes()).await;
            }
        });
        let reporter = Arc::new(Reporter::new(&mut Default::default()));
        let args = Args::parse_from(["lastcall-agent", "--node-name=n1", &url]);
        Service::new(cloud, &args, reporter.clone()).read_now(occasion).await;
        reporter.subscribe().borrow().termination().map(|raised| raised.signal.event)
    }

    #[tokio::test]
    async fn only_gcps_power_button_with_the_service_down_is_a_notice_without_the_clouds_word() {
        let mut cases = tokio::task::JoinSet::new();
        for cloud in Cloud::ALL {
            for occasion in [Occasion::PowerButton, Occasion::Stop] {
                for status in [200, 404, 503] {
                    let marks =
                        (cloud, occasion, status) == (Cloud::Gcp, Occasion::PowerButton, 503);
                    cases.spawn(async move {
                        let heard = hear(cloud, occasion, status).await;
                        assert_eq!(heard, marks.then_some(Event::PowerOff), "{cloud}, {status}");
                    });
                }
            }
        }
        cases.join_all().await;
    }
}
