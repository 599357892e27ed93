//! Checks the controller's rights when it starts, rather than in the 30 seconds of a notice.

use anyhow::{Context, ensure};
use futures::future::try_join_all;
use lastcall::api::ApiError;
use lastcall::fleet::node::NODE;
use lastcall::fleet::object::Kind;
use lastcall::fleet::pod::POD;
use serde_json::json;

use super::connection::{Call, Connection, Server};
use super::discovery::Apis;
use super::lease::{LEASE, LEASE_NAME};
use super::perform::EVENT;
use crate::options::{Feature, Options};
use crate::state::stored::{HEALTH_CHECK, POLICY, RETIREMENT};

const READ: &[&str] = &["list", "watch"];

#[derive(Clone, Copy)]
struct Rights<'a> {
    verbs: &'static [&'static str],
    kind: &'static Kind,
    subresource: Option<&'static str>,
    namespace: Option<&'a str>,
    name: Option<&'static str>,
    /// Without it, a Machine could be missed or left on a hook. Other gaps are only warned about,
    /// since a controller that does most of its job is better than none.
    is_vital: bool,
}

fn may(verbs: &'static [&'static str], kind: &'static Kind) -> Rights<'static> {
    Rights { verbs, kind, subresource: None, namespace: None, name: None, is_vital: false }
}

fn must(verbs: &'static [&'static str], kind: &'static Kind) -> Rights<'static> {
    Rights { is_vital: true, ..may(verbs, kind) }
}

fn may_patch_status(kind: &'static Kind) -> Rights<'static> {
    Rights { subresource: Some("status"), ..may(&["patch"], kind) }
}

pub async fn over_nodes(
    connection: &Connection,
    options: &Options,
    trouble: impl Fn(&ApiError),
) -> anyhow::Result<()> {
    let settings = options.settings(connection.nodes.client.default_namespace());
    let lease = Rights { namespace: Some(&settings.namespace), ..must(&["create"], &LEASE) };
    let mut rights = vec![must(READ, &NODE), may(&["patch"], &NODE)];
    if !options.clean_up {
        rights.extend([
            lease,
            Rights { verbs: &["get", "update"], name: Some(LEASE_NAME), ..lease },
            must(READ, &RETIREMENT),
            may(&["create", "delete"], &RETIREMENT),
            may_patch_status(&RETIREMENT),
            may_patch_status(&NODE),
            may(&["list", "watch", "delete"], &POD),
            may_patch_status(&POD),
            Rights { subresource: Some("eviction"), ..may(&["create"], &POD) },
            may(&["create"], &EVENT),
        ]);
        for (feature, kind) in
            [(Feature::HealthChecks, &HEALTH_CHECK), (Feature::RetirementPolicies, &POLICY)]
        {
            if options.has(feature) {
                rights.extend([must(READ, kind), may_patch_status(kind)]);
            }
        }
    }
    check(&connection.nodes, options, &rights, trouble, "grant them as the chart's RBAC does").await
}

pub async fn over_machines(
    connection: &Connection,
    options: &Options,
    apis: &Apis,
    trouble: impl Fn(&ApiError),
) -> anyhow::Result<()> {
    let mut rights = Vec::new();
    for api in apis {
        let namespace = options.machine_namespace.as_deref().filter(|_| api.is_namespaced());
        let verbs: &[_] = if options.clean_up { &["patch"] } else { &["patch", "delete"] };
        let on_machines = [must(READ, api.kind()), must(verbs, api.kind())];
        let all = on_machines.into_iter().chain(api.cluster_kind().map(|kind| must(READ, kind)));
        rights.extend(all.map(|rights| Rights { namespace, ..rights }));
    }
    let remedy =
        "grant them in the Machines' cluster, or narrow --machine-api or --machine-namespace";
    check(&connection.machines, options, &rights, trouble, remedy).await
}

async fn check(
    server: &Server,
    options: &Options,
    rights: &[Rights<'_>],
    trouble: impl Fn(&ApiError),
    remedy: &str,
) -> anyhow::Result<()> {
    let each =
        rights.iter().flat_map(|rights| rights.verbs.iter().map(move |verb| (*verb, rights)));
    let needed: Vec<_> = each.filter(|(verb, _)| !options.dry_run || READ.contains(verb)).collect();
    let reviews = needed.iter().map(|(verb, rights)| server.insist(review(verb, rights), &trouble));
    let reviews = try_join_all(reviews).await.context("cannot check the controller's rights")?;

    let missing =
        needed.iter().zip(reviews).filter(|(_, review)| review["status"]["allowed"] != true);
    let missing: Vec<_> = missing.map(|(right, _)| right).collect();
    let names = missing.iter().map(|(verb, Rights { kind, subresource, .. })| match subresource {
        Some(subresource) => format!("{verb} {kind}/{subresource}"),
        None => format!("{verb} {kind}"),
    });
    let names = names.collect::<Vec<_>>().join(", ");
    let problem = format!("the controller lacks the rights to {names}; {remedy}");
    ensure!(!missing.iter().any(|(_, rights)| rights.is_vital), problem);
    if !missing.is_empty() {
        tracing::warn!("{problem}");
    }
    Ok(())
}

fn review(verb: &str, rights: &Rights) -> Call {
    let attributes = json!({
        "verb": verb,
        "group": rights.kind.group,
        "resource": rights.kind.plural,
        "subresource": rights.subresource,
        "namespace": rights.namespace,
        "name": rights.name,
    });
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    Call::create(path.into(), json!({"spec": {"resourceAttributes": attributes}}))
}
