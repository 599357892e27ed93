//! The watches that every replica keeps: Nodes, Machines and Clusters.

use std::sync::Once;

use jiff::Timestamp;
use lastcall::api::ApiError;
use lastcall::fleet::Fleet;
use lastcall::fleet::feeds::Health;
use lastcall::fleet::machine::Machine;
use lastcall::fleet::node::{NODE, Node};
use lastcall::fleet::object::Kind;
use lastcall::machine_api::{CLUSTER_NAME_LABEL, MachineApi, read_cluster};
use tokio::task::JoinSet;

use super::connection::Connection;
use super::discovery::{self, MACHINE_APIS};
use super::inbox::Mailer;
use super::watch::{Seen, Source};
use super::{Ended, rights};
use crate::options::Options;

/// Notices come through the Nodes' watch, so a dead one must not go unseen for long.
const RENEW_NODES_SECONDS: u32 = 10;

/// Keeps the fleet up to date. Returns only when this connection has served its time, or with an
/// error that an operator must mend.
pub async fn watch_fleet(
    connection: Connection,
    options: Options,
    mailer: Mailer<Fleet>,
) -> anyhow::Result<Ended> {
    let set = |name: String, health| mailer.send(move |fleet| fleet.feeds.set(name, health));
    let trouble = |name: &'static str| {
        let logged = Once::new();
        move |error: &ApiError| {
            logged.call_once(|| tracing::warn!("cannot read {name} yet: {error}"));
            set(name.into(), Health::Failing(error.to_string()));
        }
    };
    set(MACHINE_APIS.into(), Health::Listing);
    set(NODE.to_string(), Health::Listing);

    let mut watches = JoinSet::new();
    rights::over_nodes(&connection, &options, trouble(NODE.plural)).await?;
    watches.spawn(watch_nodes(connection.clone(), mailer.clone()));

    // This comes second, so that a management cluster that is down keeps no node from its drain.
    let apis = discovery::find(&connection, &options, trouble(MACHINE_APIS)).await?;
    discovery::announce(&apis, &options)?;
    rights::over_machines(&connection, &options, &apis, trouble(MACHINE_APIS)).await?;
    for api in apis.iter().copied() {
        let source = |kind: &'static Kind| {
            set(kind.to_string(), Health::Listing);
            let namespace = options.machine_namespace.clone().filter(|_| api.is_namespaced());
            Source { namespace, ..Source::new(&connection.machines, kind) }
        };
        let mut machines = source(api.kind());
        if let Some(kind) = api.cluster_kind() {
            watches.spawn(watch_clusters(source(kind), mailer.clone()));
            machines.config.label_selector =
                options.cluster_name.as_ref().map(|name| format!("{CLUSTER_NAME_LABEL}={name}"));
        }
        watches.spawn(watch_machines(machines, api, mailer.clone()));
    }
    let has_machine_api = !apis.is_empty();
    let scalings = apis.iter().filter_map(|api| api.scaling()).collect();
    mailer.send(move |fleet| (fleet.has_machine_api, fleet.scalings) = (has_machine_api, scalings));
    set(MACHINE_APIS.into(), Health::Current);

    Ok(Ended::Outdated(discovery::change(&connection, &options, &apis).await))
}

async fn watch_nodes(connection: Connection, mailer: Mailer<Fleet>) {
    let mut source = Source::new(&connection.nodes, &NODE);
    source.config.timeout = Some(RENEW_NODES_SECONDS);
    let read = |object| {
        let node = Node::read(object, Timestamp::now());
        connection.metrics.expect_preemptions(&node);
        node
    };
    let set = |health| mailer.send(|fleet| fleet.feeds.set(NODE.to_string(), health));
    let tell = |seen: Seen<_>| match seen.map(read) {
        Seen::Change(change) => {
            mailer.send_if_news(|fleet| fleet.apply_node(change, Timestamp::now()));
        }
        Seen::Health(health) => set(health),
        Seen::NoSuchKind => set(not_served()),
    };
    source.watch(tell).await;
}

async fn watch_machines(source: Source, api: &'static dyn MachineApi, mailer: Mailer<Fleet>) {
    let read = |object| Machine::read(api, object, Timestamp::now());
    let apply = move |fleet: &mut Fleet, seen| match seen {
        Seen::Change(change) => fleet.apply_machine(change, Timestamp::now()),
        Seen::Health(health) => fleet.feeds.set(api.kind().to_string(), health),
        Seen::NoSuchKind => fleet.feeds.set(api.kind().to_string(), not_served()),
    };
    mailer.mirror(source, read, apply).await;
}

async fn watch_clusters(source: Source, mailer: Mailer<Fleet>) {
    let kind = source.kind;
    let apply = move |fleet: &mut Fleet, seen| match seen {
        Seen::Change(change) => fleet.apply_cluster(change),
        Seen::Health(health) => fleet.feeds.set(kind.to_string(), health),
        // A Cluster that is missing is not paused.
        Seen::NoSuchKind => fleet.feeds.set(kind.to_string(), Health::Current),
    };
    mailer.mirror(source, |object| read_cluster(kind, &object), apply).await;
}

fn not_served() -> Health {
    Health::Failing("the API server does not serve them".into())
}
