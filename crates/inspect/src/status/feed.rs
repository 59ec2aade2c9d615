//! Watches the services that a status is about, and their children. It needs no rights outside
//! their namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::stream::{self, BoxStream, SelectAll, StreamExt};
use salver_api::{Kind, keys};
use salver_cluster::parse::without_managed_fields;
use salver_cluster::watch::{Event, Watch};
use salver_cluster::{Client, Collection};
use salver_plan::Key;
use tokio::time::{Instant, timeout_at};

use super::member::Member;
use crate::error::{Doing, Error, Result};

/// The children that a table of services needs, and those that one service's tree does.
const LISTED: [Kind; 3] = [
    Kind::Deployment,
    Kind::LeaderWorkerSet,
    Kind::KnativeService,
];
const DRAWN: [Kind; 11] = [
    Kind::Ingress,
    Kind::HttpRoute,
    Kind::VirtualService,
    Kind::InferencePool,
    Kind::Service,
    Kind::Deployment,
    Kind::LeaderWorkerSet,
    Kind::KnativeService,
    Kind::HorizontalPodAutoscaler,
    Kind::ScaledObject,
    Kind::Pod,
];
/// Changes come in bursts.
const QUIET: Duration = Duration::from_millis(200);

/// Which watch an event is from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    index: usize,
    kind: Kind,
}

pub(super) struct Feed {
    members: BTreeMap<Key, Member>,
    events: SelectAll<BoxStream<'static, (Source, Event)>>,
    /// The watches that have failed since their last list, each with the cause.
    stale: BTreeMap<Source, String>,
}

fn collections(namespace: &str, name: Option<&str>) -> Vec<(Kind, Collection)> {
    let by_name = name.map_or(String::new(), |name| format!("metadata.name={name}"));
    let services = Kind::ROUTED
        .iter()
        .map(|&kind| (kind, Collection::of(kind, namespace).fields(&by_name)));
    let term = |label: &str| name.map_or(label.to_owned(), |name| format!("{label}={name}"));
    let selectors = [
        term(keys::SERVICE_LABEL),
        term(keys::GRAPH_LABEL),
        format!("{},{}", keys::OF_LLMS, term(keys::NAME_LABEL)),
    ];
    let kinds = if name.is_some() { &DRAWN[..] } else { &LISTED };
    let children = kinds.iter().flat_map(|&kind| {
        let labelled =
            move |labels: &String| (kind, Collection::of(kind, namespace).labels(labels));
        selectors.iter().map(labelled)
    });
    services.chain(children).collect()
}

impl Feed {
    pub async fn start(client: &Client, namespace: &str, name: Option<&str>) -> Result<Feed> {
        let mut sources = BTreeSet::new();
        let collections = collections(namespace, name).into_iter().enumerate();
        let watches = collections.map(|(index, (kind, collection))| {
            let source = Source { index, kind };
            sources.insert(source);
            let events = Watch::new(client, collection).into_stream();
            events.map(move |event| (source, event)).boxed()
        });
        let mut feed = Feed {
            members: BTreeMap::new(),
            events: stream::select_all(watches),
            stale: BTreeMap::new(),
        };
        feed.fill(sources).await?;
        Ok(feed)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    /// Waits for each watch's first list. A kind that the cluster lacks, or that the user may not
    /// list, is left out.
    async fn fill(&mut self, mut unlisted: BTreeSet<Source>) -> Result<()> {
        let mut has_services = false;
        let mut denial = None;
        while !unlisted.is_empty()
            && let Some((source, event)) = self.events.next().await
        {
            let is_of_services = Kind::ROUTED.contains(&source.kind);
            match event {
                Event::Synced { is_served } => {
                    unlisted.remove(&source);
                    has_services |= is_of_services && is_served;
                }
                Event::Stale(error) if unlisted.remove(&source) => {
                    if !error.is_forbidden() {
                        return Err(error).doing(format!("list {}", source.kind.plural()));
                    }
                    if is_of_services {
                        denial = Some(error);
                    }
                }
                event => self.record(source, event),
            }
        }
        match denial {
            _ if has_services => Ok(()),
            Some(denial) => Err(Error::Input(denial.to_string())),
            None => Err(Error::NotInstalled),
        }
    }

    pub async fn changed(&mut self) {
        while let Some((source, event)) = self.events.next().await {
            let (is_failure, failures) = (matches!(event, Event::Stale(_)), self.stale.len());
            self.record(source, event);
            if !is_failure || self.stale.len() > failures {
                break;
            }
        }
        let end = Instant::now() + QUIET;
        while let Ok(Some((source, event))) = timeout_at(end, self.events.next()).await {
            self.record(source, event);
        }
    }

    pub fn stale_cause(&self) -> Option<&str> {
        self.stale.values().next().map(String::as_str)
    }

    fn record(&mut self, source: Source, event: Event) {
        let kind = source.kind;
        match event {
            Event::Applied(object) => {
                if let Ok(value) = without_managed_fields(object.json().as_bytes()) {
                    let member = Member::new(kind, value);
                    self.members.insert(member.key.clone(), member);
                }
            }
            Event::Deleted { name, .. } => {
                self.members
                    .remove(&Key::new(kind, name.namespace(), name.name()));
            }
            Event::Synced { .. } => drop(self.stale.remove(&source)),
            Event::Stale(error) if error.is_forbidden() => {}
            Event::Stale(error) => drop(self.stale.insert(source, error.to_string())),
        }
    }
}
