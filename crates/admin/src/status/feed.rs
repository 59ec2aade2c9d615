//! Watches the services that a status is about, and their children. It needs no rights outside
//! their namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::stream::{self, BoxStream, SelectAll, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use salver_api::{Kind, keys};
use salver_plan::{Key, Object};
use serde_json::{Value, json};

use crate::error::Doing;
use crate::{Error, Result, Session};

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

type Item = (usize, watcher::Result<Event<DynamicObject>>);

pub(super) struct Feed {
    pub objects: BTreeMap<Key, (Object, Value)>,
    /// For each watch: its kind, what it has given, and what it has yet to give again while it
    /// lists.
    sources: Vec<(Kind, BTreeSet<Key>, BTreeSet<Key>)>,
    events: SelectAll<BoxStream<'static, Item>>,
}

impl Feed {
    pub async fn start(session: &Session, namespace: &str, name: Option<&str>) -> Result<Feed> {
        let is = |label: &str| name.map_or(label.to_owned(), |name| format!("{label}={name}"));
        let of_llm = format!("{},{}", keys::OF_LLMS, is(keys::NAME_LABEL));
        let named = watcher::Config::default()
            .fields(&name.map_or(String::new(), |name| format!("metadata.name={name}")));
        let mut watches = Vec::from_iter(Kind::ROUTED.iter().map(|kind| (*kind, named.clone())));
        for kind in if name.is_some() { &DRAWN[..] } else { &LISTED } {
            let selectors = [
                is(keys::SERVICE_LABEL),
                is(keys::GRAPH_LABEL),
                of_llm.clone(),
            ];
            watches.extend(
                selectors.map(|labels| (*kind, watcher::Config::default().labels(&labels))),
            );
        }
        let sources = watches
            .iter()
            .map(|(kind, _)| (*kind, BTreeSet::new(), BTreeSet::new()))
            .collect();
        let events = stream::select_all(watches.into_iter().enumerate().map(
            |(index, (kind, config))| {
                let events =
                    watcher(session.api.watchable(kind, namespace), config).default_backoff();
                events.map(move |event| (index, event)).boxed()
            },
        ));
        let mut feed = Feed {
            objects: BTreeMap::new(),
            sources,
            events,
        };
        feed.fill().await.map(|()| feed)
    }

    /// A kind that the cluster lacks, or that the user may not list, is left out.
    async fn fill(&mut self) -> Result<()> {
        let (mut waiting, mut has_services, mut denial) =
            (BTreeSet::from_iter(0..self.sources.len()), false, None);
        while !waiting.is_empty()
            && let Some((index, event)) = self.events.next().await
        {
            let is_of_services = index < Kind::ROUTED.len();
            match event {
                Ok(event) => {
                    if matches!(event, Event::InitDone) {
                        waiting.remove(&index);
                        has_services |= is_of_services;
                    }
                    self.take(index, event);
                }
                Err(watcher::Error::InitialListFailed(error)) => {
                    let error = salver_operator::api::ApiError::from(error);
                    match error.code {
                        403 if is_of_services => denial = Some(error),
                        403 | 404 => {}
                        _ => {
                            return Err(error)
                                .doing(format!("list {}", self.sources[index].0.plural()));
                        }
                    }
                    waiting.remove(&index);
                }
                Err(_) => {}
            }
        }
        match denial {
            _ if has_services => Ok(()),
            Some(denial) => Err(Error::Input(denial.to_string())),
            None => Err(Error::NotInstalled),
        }
    }

    pub async fn changed(&mut self) {
        while let Some((index, event)) = self.events.next().await {
            if let Ok(event) = event {
                self.take(index, event);
                break;
            }
        }
        let end = tokio::time::Instant::now() + QUIET;
        while let Ok(Some((index, event))) = tokio::time::timeout_at(end, self.events.next()).await
        {
            event.into_iter().for_each(|event| self.take(index, event));
        }
    }

    fn take(&mut self, index: usize, event: Event<DynamicObject>) {
        let (kind, known, unlisted) = &mut self.sources[index];
        let mut gone = BTreeSet::new();
        match event {
            Event::Init => unlisted.clone_from(known),
            Event::InitApply(mut item) | Event::Apply(mut item) => {
                item.metadata.managed_fields = None;
                let (key, value) = (Key::of(*kind, &item.metadata), json!(item));
                unlisted.remove(&key);
                known.insert(key.clone());
                self.objects
                    .insert(key, (Object::new(*kind, value.clone()), value));
            }
            Event::Delete(item) => drop(gone.insert(Key::of(*kind, &item.metadata))),
            Event::InitDone => gone = std::mem::take(unlisted),
        }
        for key in gone {
            known.remove(&key);
            self.objects.remove(&key);
        }
    }
}
