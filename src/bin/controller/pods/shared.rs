//! One watch of all pods for any number of nodes. Each node's pods are listed by themselves, and
//! the changes to those of other nodes are dropped as they come.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lastcall::cluster::object::{Object, Uid};
use lastcall::cluster::pod::{self, POD, Pod};
use lastcall::cluster::watches::WatchState;
use lastcall::cluster::{Change, News};
use lastcall::planner::{LeaderState, PodWatch};
use lastcall::runtime::api::ApiError;
use lastcall::runtime::backoff::Backoff;
use lastcall::runtime::call::Call;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::line::Line;
use super::splice::{Event, Splice};
use crate::connection::Server;
use crate::inbox::Mailer;
use crate::watch::{Item, Page, Raw, Source, Start, is_older, page};

const MOST_LISTS_AT_ONCE: usize = 8;
/// Such a list may have the API server read every pod from etcd.
const MOST_UNCACHED_LISTS: usize = 2;
const LIST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(2) };

type WirePod = Object<pod::Spec, pod::Status>;
type List = Result<Page<Item<WirePod>>, ApiError>;

pub struct SharedWatch {
    /// By its UID, each Node's name and whether it has had a notice.
    nodes: HashMap<Uid, (String, bool)>,
    inputs: mpsc::UnboundedSender<Input>,
    _task: AbortOnDropHandle<()>,
}

enum Input {
    Add { name: String, uid: Uid, has_notice: bool },
    Remove { name: String, uid: Uid },
    Watch(Box<Raw<WirePod>>),
}

impl SharedWatch {
    pub fn start(server: Server, mailer: Mailer<LeaderState>) -> Self {
        let (inputs, receiver) = mpsc::unbounded_channel();
        let to_sorter = inputs.clone();
        let watch = Source::new(&server, &POD)
            .follow_from_now(move |raw| _ = to_sorter.send(Input::Watch(raw.into())));
        let sorter = Sorter {
            server,
            mailer,
            nodes: HashMap::new(),
            to_list: Line::default(),
            start: None,
            last_change: None,
            is_current: false,
            lists_asked: 0,
        };
        let task = tokio::spawn(async { _ = tokio::join!(watch, sorter.run(receiver)) });
        Self { nodes: HashMap::new(), inputs, _task: AbortOnDropHandle::new(task) }
    }

    pub fn has(&self, node: &str) -> bool {
        self.nodes.contains_key(node)
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// For a node that it has, only a notice is news.
    pub fn add(&mut self, &PodWatch { ref node, has_notice }: &PodWatch) {
        if self.nodes.get(&node.meta.uid).is_none_or(|(_, had_notice)| has_notice && !had_notice) {
            let (name, uid) = (node.meta.name.clone(), node.meta.uid.clone());
            self.nodes.insert(uid.clone(), (name.clone(), has_notice));
            let _ = self.inputs.send(Input::Add { name, uid, has_notice });
        }
    }

    /// Returns whether any node is left.
    pub fn retain(&mut self, is_wanted: impl Fn(&Uid) -> bool) -> bool {
        for (uid, (name, _)) in self.nodes.extract_if(|uid, _| !is_wanted(uid)) {
            let _ = self.inputs.send(Input::Remove { name, uid });
        }
        !self.nodes.is_empty()
    }
}

/// Sorts the changes by node.
struct Sorter {
    server: Server,
    mailer: Mailer<LeaderState>,
    /// By name.
    nodes: HashMap<String, Node>,
    to_list: Line,
    start: Option<Start>,
    /// The version of the watch's latest pod.
    last_change: Option<String>,
    is_current: bool,
    lists_asked: u64,
}

#[derive(Default)]
struct Node {
    uid: Uid,
    has_notice: bool,
    may_lag: bool,
    splice: Splice,
    /// The number of the list that it waits for. Any earlier one may be too old.
    awaited_list: Option<u64>,
    failures: u32,
    has_unreadable_pod: bool,
}

impl Node {
    /// The version to ask the API server's cache for, or `None` if its pods must come from etcd.
    /// etcd's own version is no use for that: the cache does not reach it until some pod changes.
    fn cached_version<'a>(
        &self,
        start: &'a Start,
        last_change: Option<&'a str>,
    ) -> Option<&'a str> {
        // A list may have failed since it went to another API server, whose cache is at an older version.
        let version = last_change.or(start.cached.as_deref().filter(|_| self.failures == 0))?;
        (self.may_lag || !is_older(version, &start.stored)).then_some(version)
    }
}

impl Sorter {
    async fn run(mut self, mut inputs: mpsc::UnboundedReceiver<Input>) {
        let mut lists = FuturesUnordered::new();
        loop {
            while let Some(list) = self.next_list(lists.len()) {
                lists.push(list);
            }
            tokio::select! {
                Some(input) = inputs.recv() => self.take(input),
                Some((name, number, list)) = lists.next() => self.listed(name, number, list),
                else => return,
            }
        }
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Add { name, uid, has_notice } => match self.nodes.get_mut(&name) {
                Some(node) if node.uid == uid => {
                    node.has_notice = has_notice;
                    if self.to_list.has(&name) {
                        self.to_list.join(&name, has_notice);
                    }
                }
                _ => {
                    self.to_list.join(&name, has_notice);
                    let node = Node { uid, has_notice, may_lag: has_notice, ..Node::default() };
                    self.nodes.insert(name, node);
                }
            },
            Input::Remove { name, uid } => {
                if self.nodes.get(&name).is_some_and(|node| node.uid == uid) {
                    self.nodes.remove(&name);
                    self.to_list.leave(&name);
                }
            }
            Input::Watch(raw) => self.follow(*raw),
        }
    }

    fn follow(&mut self, raw: Raw<WirePod>) {
        match raw {
            Raw::Began(start) => {
                (self.start, self.last_change) = (Some(start), None);
                for (name, node) in &mut self.nodes {
                    self.to_list.join(name, node.has_notice);
                    node.splice.await_list();
                    node.awaited_list = None;
                }
            }
            Raw::State(state) => {
                self.is_current = state == WatchState::Current;
                self.nodes.values().for_each(|node| self.tell_state(node));
            }
            Raw::Event { object, is_gone } => {
                self.last_change.clone_from(&object.metadata.resource_version);
                let Some(node) = self.nodes.get_mut(&object.spec.node_name) else { return };
                let (uid, change) = (
                    node.uid.clone(),
                    node.splice.event(Event { pod: Pod::read(object), is_gone }),
                );
                self.tell(uid, change.into_iter().collect());
            }
        }
    }

    /// A list that is no older than the watch is served from the API server's cache, by its index.
    fn next_list(
        &mut self,
        under_way: usize,
    ) -> Option<impl Future<Output = (String, u64, List)> + use<>> {
        let name = self.to_list.first()?;
        let node = self.nodes.get(name)?;
        let version = node.cached_version(self.start.as_ref()?, self.last_change.as_deref());
        let places = if version.is_some() { MOST_LISTS_AT_ONCE } else { MOST_UNCACHED_LISTS };
        let name = (under_way < places).then(|| name.clone())?;
        self.to_list.leave(&name);
        let mut call = Call::get(POD.path(None))
            .query("fieldSelector", format!("spec.nodeName={name}").as_str())
            .within(LIST_TIMEOUT);
        if let Some(version) = version {
            call = call
                .query("resourceVersion", version)
                .query("resourceVersionMatch", "NotOlderThan");
        }
        self.lists_asked += 1;
        let (node, server, number) =
            (self.nodes.get_mut(&name)?, self.server.clone(), self.lists_asked);
        node.awaited_list = Some(number);
        let pause = node.failures.checked_sub(1).map(|earlier| RETRY.pause(earlier));
        Some(async move {
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
            }
            (name, number, server.send(call).await.and_then(|list| page(list.body())))
        })
    }

    fn listed(&mut self, name: String, number: u64, list: List) {
        let Some(node) = self.nodes.get_mut(&name).filter(|it| it.awaited_list == Some(number))
        else {
            return;
        };
        let Ok(Page { metadata, items }) = list else {
            node.failures = node.failures.saturating_add(1);
            return self.to_list.join(&name, node.has_notice);
        };
        (node.failures, node.has_unreadable_pod) = (0, items.iter().any(Result::is_err));
        // A later list must not go back behind this one.
        node.may_lag = false;
        let pods = items.into_iter().flatten().map(Pod::read).collect();
        let (uid, changes) = (node.uid.clone(), node.splice.list(metadata.version, pods));
        self.tell(uid.clone(), changes);
        // This says that the list is whole. Whether it is current follows, before the next plan.
        let now = self.server.time().now();
        self.mailer.send(move |state| state.set_pods_current(&uid, true, now));
        self.tell_state(&self.nodes[&name]);
    }

    fn tell(&self, node: Uid, changes: Vec<Change<Pod>>) {
        let now = self.server.time().now();
        self.mailer.send_news(move |state| {
            let news = changes.into_iter().map(|change| state.apply_pod(&node, change, now));
            news.fold(News::None, News::max)
        });
    }

    fn tell_state(&self, node: &Node) {
        let is_current = self.is_current && node.splice.is_listed() && !node.has_unreadable_pod;
        let (uid, now) = (node.uid.clone(), self.server.time().now());
        self.mailer.send(move |state| state.set_pods_current(&uid, is_current, now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_that_lags_will_do_under_a_notice_but_never_where_a_hold_could_be_overlooked() {
        // The cache's version at the start, where etcd's was 10, and that of the last change.
        for case @ (may_lag, failures, cached, last_change, version) in [
            (true, 0, Some("5"), None, Some("5")),
            (true, 0, Some("5"), Some("7"), Some("7")),
            (true, 1, Some("5"), None, None),
            (true, 0, None, None, None),
            (false, 0, Some("5"), None, None),
            (false, 0, Some("5"), Some("7"), None),
            (false, 1, Some("5"), Some("11"), Some("11")),
            (false, 0, Some("10"), None, Some("10")),
        ] {
            let start = Start { cached: cached.map(String::from), stored: "10".into() };
            let node = Node { may_lag, failures, ..Node::default() };
            assert_eq!(node.cached_version(&start, last_change), version, "{case:?}");
        }
    }
}
