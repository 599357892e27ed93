//! The finishing line, the same for lastcall and the floor: a watch shows that a deletion has begun.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use kube::api::{
    Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, TypeMeta, WatchEvent,
    WatchParams,
};
use lastcall::runtime::call::Call;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::fleet::REST;
use crate::harness::Cluster;

/// After a rest, from the start of `writes` until `count` objects of this one's kind are going.
pub async fn time(
    cluster: &Cluster,
    like: &Value,
    count: usize,
    writes: impl Future<Output = ()>,
) -> Duration {
    let deletions = Deletions::watch(cluster, like).await;
    let began = after_a_rest(cluster).await;
    writes.await;
    deletions.last_of(count).await - began
}

/// With 5,000 nodes, a collection in the API server would add seconds to whichever round it met.
pub async fn after_a_rest(cluster: &Cluster) -> Instant {
    let call = Call::get("/debug/pprof/heap?gc=1".into()).within(Duration::from_mins(1));
    lastcall::runtime::api::send(&cluster.client, call).await.unwrap();
    sleep(REST).await;
    Instant::now()
}

pub struct Deletions {
    seen: watch::Receiver<HashMap<String, Instant>>,
    _watch: AbortOnDropHandle<()>,
}

impl Deletions {
    /// Of objects of this one's kind, from now on.
    pub async fn watch(cluster: &Cluster, like: &Value) -> Self {
        let types: TypeMeta = serde_json::from_value(like.clone()).unwrap();
        let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(types).unwrap());
        let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &resource);
        let list = api.list_metadata(&ListParams::default().limit(1)).await.unwrap();
        let mut version = list.metadata.resource_version.unwrap();
        let params = WatchParams::default();
        let mut events = api.watch_metadata(&params, &version).await.unwrap().boxed();
        let (tell, seen) = watch::channel(HashMap::new());
        let note = async move {
            loop {
                match events.try_next().await.unwrap() {
                    Some(WatchEvent::Modified(object)) => {
                        let meta = object.metadata;
                        version = meta.resource_version.unwrap();
                        if let Some(name) = meta.deletion_timestamp.and(meta.name) {
                            tell.send_modify(|it| _ = it.entry(name).or_insert_with(Instant::now));
                        }
                    }
                    Some(WatchEvent::Error(error)) => panic!("{error}"),
                    Some(_) => {}
                    // A busy API server ends a watch that it could not write to in time.
                    None => events = api.watch_metadata(&params, &version).await.unwrap().boxed(),
                }
            }
        };
        Self { seen, _watch: AbortOnDropHandle::new(tokio::spawn(note)) }
    }

    /// When the first began.
    pub async fn first(&self) -> Instant {
        self.all_of(1).await.into_iter().min().unwrap()
    }

    /// When the last of so many began.
    pub async fn last_of(&self, count: usize) -> Instant {
        self.all_of(count).await.into_iter().max().unwrap()
    }

    async fn all_of(&self, count: usize) -> Vec<Instant> {
        let mut seen = self.seen.clone();
        let all = timeout(Duration::from_mins(4), seen.wait_for(|seen| seen.len() >= count));
        all.await.expect("a deletion never came").unwrap().values().copied().collect()
    }
}
