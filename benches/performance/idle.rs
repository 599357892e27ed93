//! What the programs cost while nothing happens, and in requests when something does.

use std::collections::BTreeMap;
use std::time::Duration;

use lastcall::cloud::Cloud;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::{CONTROLLER, Cluster, Mock, Process, eventually, pod};
use crate::programs::{self, cpu_time, memory};

const AGENT: &str = "system:serviceaccount:lastcall:lastcall-agent";
const MINUTES: u64 = 2;
const PODS: usize = 20;

pub async fn measure() {
    for program in ["lastcall-agent", "lastcall-controller"] {
        let bytes = programs::release_binary(program).metadata().unwrap().len();
        println!("Size of {program}: {:.2} MB", bytes as f64 / 1e6);
    }

    let (cluster, pool) = programs::cluster().await;
    let controllers = programs::controllers(&cluster, 2, &[]).await;
    let mut nodes = Vec::new();
    for cloud in Cloud::ALL {
        let spot = cluster.add(pool.spot(cloud.name(), cloud)).await;
        let mock = Mock::start(cloud).await;
        let agent = Process::start(&mut programs::agent(&cluster, cloud.name(), &mock).await);
        agent.ready().await;
        nodes.push((cloud, spot, mock, agent));
    }
    let mut pods = Vec::new();
    for index in 0..PODS {
        pods.push(cluster.create(&pod(&format!("default/p{index}"), Cloud::Aws.name())).await);
    }

    let agents = nodes.iter().map(|(cloud, .., agent)| (format!("agent on {cloud}"), agent));
    let programs: Vec<_> = agents.chain([("leading controller".into(), &controllers[0])]).collect();
    let before: Vec<_> = programs.iter().map(|(_, program)| cpu_time(program)).collect();
    let (by_agents, by_controllers) =
        (Requests::from_now(&cluster, AGENT), Requests::from_now(&cluster, CONTROLLER));
    let period = Duration::from_mins(MINUTES);
    sleep(period).await;
    for ((label, program), before) in programs.iter().zip(before) {
        let millicores = 1000.0 * (cpu_time(program) - before).div_duration_f64(period);
        println!("Idle {label}: {millicores:.2} millicores");
    }
    println!("Requests in {MINUTES} idle minutes, three agents: {:?}", by_agents.so_far());
    println!("Requests in {MINUTES} idle minutes, two controllers: {:?}", by_controllers.so_far());

    let (by_agents, by_controllers) =
        (Requests::from_now(&cluster, AGENT), Requests::from_now(&cluster, CONTROLLER));
    let (_, spot, mock, _) = &nodes[Cloud::Aws as usize];
    mock.raise(json!({})).await;
    for pod in &pods {
        cluster.finish_stopping(pod).await;
    }
    cluster.event(&spot.node, "Drained").await;
    cluster.finish_deleting(spot).await;
    cluster.retirement(&spot.node, "Done", "is gone").await;
    eventually("the last Event", async || by_controllers.so_far()["create events"] >= PODS + 3)
        .await;
    println!("Requests for a preemption with {PODS} pods, the agent: {:?}", by_agents.so_far());
    println!("Requests for that preemption, two controllers: {:?}", by_controllers.so_far());

    for (cloud, spot, mock, agent) in &nodes {
        mock.raise(json!({})).await;
        cluster.deleted(&spot.machine).await;
        agent.get("/metrics").await;
        let (peak, own) = (memory(agent, "VmHWM"), memory(agent, "RssAnon"));
        println!(
            "Peak memory of the agent on {cloud}: {peak:.2} MiB, with {own:.2} MiB not shared"
        );
    }
}

/// From the audit log.
struct Requests<'a> {
    cluster: &'a Cluster,
    user: &'static str,
    earlier: usize,
}

impl<'a> Requests<'a> {
    fn from_now(cluster: &'a Cluster, user: &'static str) -> Self {
        Self { cluster, user, earlier: cluster.requests_by(user).len() }
    }

    fn so_far(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for request in &self.cluster.requests_by(self.user)[self.earlier..] {
            let text = |value: &Value| value.as_str().unwrap_or("discovery").to_owned();
            let kind = [&request["verb"], &request["objectRef"]["resource"]].map(text).join(" ");
            *counts.entry(kind).or_default() += 1;
        }
        counts
    }
}
