//! The leader's watches of the pods of departing nodes.
//!
//! While few are watched, a node gets a watch of its own, which costs the API server least. Otherwise
//! it joins one watch of the whole cluster, so that a storm takes no more connections.

mod line;
mod shared;
mod splice;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lastcall::cluster::Fleet;
use lastcall::cluster::object::Uid;
use lastcall::cluster::pod::{POD, Pod};
use lastcall::cluster::watches::WatchState;
use lastcall::planner::{LeaderState, PodWatch};
use tokio_util::task::AbortOnDropHandle;

use self::shared::SharedWatch;
use crate::connection::Server;
use crate::inbox::Mailer;
use crate::watch::{Seen, Source};

const MOST_OWN_WATCHES: usize = 24;

pub struct PodWatches {
    server: Server,
    mailer: Mailer<LeaderState>,
    /// By the UID of their Node.
    own: HashMap<Uid, AbortOnDropHandle<()>>,
    shared: Option<SharedWatch>,
}

impl PodWatches {
    pub fn new(server: Server, mailer: Mailer<LeaderState>) -> Self {
        Self { server, mailer, own: HashMap::new(), shared: None }
    }

    pub fn start(&mut self, wanted: &[PodWatch], state: &mut LeaderState) {
        let uids = wanted.iter().map(|watch| &watch.node.meta.uid);
        let new: HashSet<_> = uids.filter(|uid| !self.has(uid)).collect();
        // If some must share, all do, since the shared watch brings their changes anyway.
        let are_few = self.len() + new.len() <= MOST_OWN_WATCHES;
        for uid in new {
            state.pods.entry(uid.clone()).or_default();
        }
        for watch in wanted {
            let uid = &watch.node.meta.uid;
            if are_few && !self.has(uid) {
                self.own
                    .insert(uid.clone(), AbortOnDropHandle::new(tokio::spawn(self.watch(watch))));
            } else if !self.own.contains_key(uid) {
                let start = || SharedWatch::start(self.server.clone(), self.mailer.clone());
                self.shared.get_or_insert_with(start).add(watch);
            }
        }
    }

    pub fn keep_only(&mut self, nodes: &HashSet<Uid>, fleet: &Fleet, state: &mut LeaderState) {
        state.pods.retain(|uid, _| nodes.contains(uid));
        // The name of a Node that has gone may be another's by now.
        let is_wanted = |uid: &Uid| nodes.contains(uid) && fleet.gone_node(uid).is_none();
        self.own.retain(|uid, _| is_wanted(uid));
        self.shared.take_if(|shared| !shared.retain(is_wanted));
    }

    fn has(&self, node: &str) -> bool {
        self.own.contains_key(node) || self.shared.as_ref().is_some_and(|it| it.has(node))
    }

    fn len(&self) -> usize {
        self.own.len() + self.shared.as_ref().map_or(0, SharedWatch::len)
    }

    fn watch(&self, PodWatch { node, has_notice }: &PodWatch) -> impl Future<Output = ()> + use<> {
        let mut source = Source::new(&self.server, &POD);
        source.config = source.config.fields(&format!("spec.nodeName={}", node.meta.name));
        // With a limit, the API server would read every pod of the cluster from etcd for each node.
        source.config.page_size = None;
        if *has_notice {
            source.config = source.config.any_semantic();
        }
        let (server, mailer) = (self.server.clone(), self.mailer.clone());
        let node: Arc<str> = node.meta.uid.as_str().into();
        source.watch(move |seen: Seen<_>| {
            let (seen, node, now) = (seen.map(Pod::read), node.clone(), server.time().now());
            match seen {
                Seen::Change(change) => {
                    mailer.send_news(move |it| it.apply_pod(&node, change, now))
                }
                Seen::State(new) => mailer
                    .send(move |it| it.set_pods_current(&node, new == WatchState::Current, now)),
                Seen::NoSuchKind => {}
            }
        })
    }
}
