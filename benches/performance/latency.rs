//! One notice, from the cloud to the Machine's deletion.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use lastcall::cloud::Cloud;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::deletions::Deletions;
use crate::floor::Floor;
use crate::harness::{Api, Cluster, Mock, Process, Spot, name};
use crate::programs;
use crate::report::Report;

const TRIALS: usize = 41;
/// Before each trial, lastcall's and the floor's alike, so that both find the machine at rest.
const REST: Duration = Duration::from_millis(300);

pub async fn measure(report: &mut Report) {
    let (cluster, pool) = programs::cluster().await;
    let mut random = fastrand::Rng::with_seed(8);
    let add = async |name: String, cloud| cluster.add(pool.spot(&name, cloud)).await;
    let (mut from_reply, mut floor) = (Vec::new(), Vec::new());
    for cloud in Cloud::ALL {
        let mut controller = programs::controllers(&cluster, 1, &[]).await.remove(0);
        let mut from_notice = Vec::new();
        for trial in 0..TRIALS {
            let spot = add(format!("{cloud}-{trial}"), cloud).await;
            // A whole number of every cloud's poll intervals.
            let delay = Duration::from_secs_f64(random.f64());
            let (noticed, replied, deleted) = preempt(&cluster, &spot, cloud, delay).await;
            from_notice.push(deleted - noticed);
            from_reply.push(deleted - replied);
        }
        report.add(format!("Notice to deletion, {cloud}"), from_notice, Vec::new());

        controller.terminate().await;
        for trial in 0..TRIALS {
            let spot = add(format!("bare-{cloud}-{trial}"), cloud).await;
            floor.push(write_bare(&cluster, &spot).await);
        }
    }
    report.add("Metadata reply to deletion".into(), from_reply, floor);
}

async fn preempt(
    cluster: &Cluster,
    spot: &Spot,
    cloud: Cloud,
    delay: Duration,
) -> (Instant, Instant, Instant) {
    let mock = Mock::start(cloud).await;
    let tap = Tap::start(&mock).await;
    let mut agent = programs::agent(cluster, name(&spot.node), &mock).await;
    let agent = Process::start(agent.env("LASTCALL_METADATA_URL", &tap.url));
    agent.ready().await;
    let deletions = Deletions::watch(cluster, &spot.machine).await;
    sleep(REST + delay).await;

    let noticed = Instant::now();
    mock.raise(json!({})).await;
    let deleted = deletions.last_of(1).await;
    cluster.finish_deleting(spot).await;
    cluster.retirement(&spot.node, "Done", "is gone").await;
    (noticed, *tap.replied_at.get().unwrap(), deleted)
}

async fn write_bare(cluster: &Cluster, spot: &Spot) -> Duration {
    let agent = Api::connect(&programs::agent_credentials(cluster, name(&spot.node)).await).await;
    agent.patch_status(&spot.node, json!({})).await;
    let floor = Floor::connect(cluster).await;
    let deletions = Deletions::watch(cluster, &spot.machine).await;
    sleep(REST).await;

    let began = Instant::now();
    floor.preempt(&agent, spot).await;
    let took = deletions.last_of(1).await - began;
    cluster.finish_deleting(spot).await;
    took
}

/// Between the agent and the mock, to see when the reply with the notice passes.
struct Tap {
    url: String,
    replied_at: Arc<OnceLock<Instant>>,
    _server: AbortOnDropHandle<()>,
}

impl Tap {
    async fn start(mock: &Mock) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (mock, replied_at) = (mock.url.replace("http://", ""), Arc::new(OnceLock::new()));
        let noted = replied_at.clone();
        let server = tokio::spawn(async move {
            while let Ok((agent, _)) = listener.accept().await {
                tokio::spawn(relay(agent, TcpStream::connect(&mock).await.unwrap(), noted.clone()));
            }
        });
        Self { url, replied_at, _server: AbortOnDropHandle::new(server) }
    }
}

async fn relay(mut agent: TcpStream, mut mock: TcpStream, replied_at: Arc<OnceLock<Instant>>) {
    let ((mut from_agent, mut to_agent), (mut from_mock, mut to_mock)) =
        (agent.split(), mock.split());
    let replies = async {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from_mock.read(&mut buffer).await {
            let reply = String::from_utf8_lossy(&buffer[..length]);
            if [r#""terminate""#, r#""Preempt""#, "TRUE"].iter().any(|word| reply.contains(word)) {
                replied_at.get_or_init(Instant::now);
            }
            let _ = to_agent.write_all(&buffer[..length]).await;
        }
    };
    tokio::select! {
        _ = copy(&mut from_agent, &mut to_mock) => {}
        () = replies => {}
    }
}
