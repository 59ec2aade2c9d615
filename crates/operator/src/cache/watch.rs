//! Keeps the cache current: a watch for each kind, including the kinds that a cluster may gain
//! later.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::PartialObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use salver_api::{Kind, gateway, keys};
use salver_plan::Object;
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::trimmed;
use crate::lean::Unparsed;
use crate::{Operator, backoff, with_home};

/// Which of a kind's objects a watch covers.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    All,
    /// Those with this label, and with this value if one is given.
    Labelled(&'static str, Option<&'static str>),
    /// All in the operator's namespace. The other watches of ConfigMaps leave that namespace out.
    Home,
}

/// The kinds of which a service may refer to any object.
const REFERRED_TO: [Kind; 5] = [
    Kind::NetworkPolicy,
    Kind::Gateway,
    Kind::HttpRoute,
    Kind::InferencePool,
    Kind::ServiceAccount,
];

/// Secrets are not watched. Kubernetes makes an EndpointSlice with the labels of each Service,
/// which no plan reads.
const APART: [Kind; 2] = [Kind::Secret, Kind::EndpointSlice];

/// The model caches span the cluster, so an operator that is limited to some namespaces does
/// without them.
fn is_for_caches(kind: Kind, scope: Scope) -> bool {
    Kind::OF_CACHES.contains(&kind)
        || scope == Scope::Labelled(keys::PART_OF_CACHE.0, Some(keys::PART_OF_CACHE.1))
}

/// Every watch that the operator keeps.
fn watches() -> Vec<(Kind, Scope)> {
    let mut watches: Vec<_> = Kind::OURS
        .iter()
        .chain(&REFERRED_TO)
        .chain(&[Kind::Node])
        .map(|kind| (*kind, Scope::All))
        .collect();
    for (owner, scope) in [
        (
            Kind::InferenceService,
            Scope::Labelled(keys::SERVICE_LABEL, None),
        ),
        (Kind::Graph, Scope::Labelled(keys::GRAPH_LABEL, None)),
        (
            Kind::LlmService,
            Scope::Labelled(keys::PART_OF_LLM.0, Some(keys::PART_OF_LLM.1)),
        ),
    ] {
        let children = owner
            .children()
            .iter()
            .filter(|kind| !REFERRED_TO.contains(kind) && !APART.contains(kind));
        watches.extend(children.chain(&[Kind::Pod]).map(|kind| (*kind, scope)));
    }
    let of_caches = BTreeSet::from_iter(Kind::OF_CACHES.iter().flat_map(|owner| owner.children()));
    let scope = Scope::Labelled(keys::PART_OF_CACHE.0, Some(keys::PART_OF_CACHE.1));
    watches.extend(
        of_caches
            .into_iter()
            .filter(|kind| !Kind::OURS.contains(kind))
            .map(|kind| (*kind, scope)),
    );
    watches.extend([
        (Kind::Service, Scope::Labelled(keys::GATEWAY_LABEL, None)),
        (Kind::ConfigMap, Scope::Home),
    ]);
    let slices = [gateway::OUR_SLICE, (gateway::SLICE_OF, gateway::NAME)];
    watches.extend(
        slices.map(|(label, value)| (Kind::EndpointSlice, Scope::Labelled(label, Some(value)))),
    );
    watches
}

/// Returns once every kind has been listed, or found absent.
pub(crate) async fn watch_all(operator: &Arc<Operator>, tasks: &mut JoinSet<()>) {
    let (crds_changed, crds) = watch::channel(());
    tasks.spawn_on(watch_crds(operator.clone(), crds_changed), &operator.worker);
    let (starting, mut all_started) = mpsc::channel::<()>(1);
    let (served, home) = (
        &operator.options.namespaces,
        &operator.options.installation.namespace,
    );
    for (kind, scope) in watches()
        .into_iter()
        .filter(|(kind, scope)| served.is_empty() || !is_for_caches(*kind, *scope))
    {
        let namespaces = match scope {
            Scope::Home => BTreeSet::from([home.as_str()]),
            _ if served.is_empty() || !kind.is_namespaced() => BTreeSet::from([""]),
            _ => with_home(served, home),
        };
        for namespace in namespaces.into_iter().map(str::to_owned) {
            let feed = feed(
                operator.clone(),
                kind,
                scope,
                namespace,
                crds.clone(),
                starting.clone(),
            );
            tasks.spawn_on(feed, &operator.worker);
        }
    }
    drop(starting);
    all_started.recv().await;
}

async fn watch_crds(operator: Arc<Operator>, changed: watch::Sender<()>) {
    let api =
        kube::Api::<PartialObjectMeta<CustomResourceDefinition>>::all(operator.api.client.clone());
    let mut events = watcher(api, watcher::Config::default().page_size(50))
        .default_backoff()
        .boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(_) | Event::InitDone) => changed.send_replace(()),
            Ok(_) => {}
            Err(error) => warn!(%error, "cannot watch CRDs; new add-ons will be noticed late"),
        }
    }
}

/// An empty `namespace` stands for all.
async fn feed(
    operator: Arc<Operator>,
    kind: Kind,
    scope: Scope,
    namespace: String,
    mut crds: watch::Receiver<()>,
    starting: mpsc::Sender<()>,
) {
    let home = operator.options.installation.namespace.as_str();
    let covers = |object: &Object| match scope {
        _ if !namespace.is_empty() && object.key.namespace != namespace => false,
        Scope::All | Scope::Home => true,
        Scope::Labelled(..) if kind == Kind::ConfigMap && object.key.namespace == home => false,
        Scope::Labelled(label, wanted) => {
            let object: Value = object.decode().unwrap_or_default();
            object["metadata"]["labels"][label]
                .as_str()
                .is_some_and(|value| wanted.is_none_or(|wanted| wanted == value))
        }
    };
    let api = operator.api.watchable::<Unparsed>(kind, &namespace);
    // A page is held twice over while it is read, so its size decides the peak of memory.
    let mut config = watcher::Config::default().page_size(250);
    if let Scope::Labelled(label, value) = scope {
        config = config.labels(&value.map_or(label.to_owned(), |value| format!("{label}={value}")));
        if kind == Kind::ConfigMap {
            config = config.fields(&format!("metadata.namespace!={home}"));
        }
    }
    let note = |item: &Unparsed, exists: bool| {
        if !(exists && operator.cache.note_known(&item.key(kind), item.version())) {
            match item.parse() {
                Ok(value) => operator.cache.note_watched(trimmed(kind, value), exists),
                Err(error) => warn!(%error, "cannot read {}", item.key(kind)),
            }
        }
    };
    let (mut starting, mut listed, mut failures) = (Some(starting), HashSet::new(), 0);
    let mut events = watcher(api.clone(), config.clone()).boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(item)) => {
                listed.insert(item.key(kind));
                note(&item, true);
            }
            Ok(Event::InitDone) => {
                operator
                    .cache
                    .note_listed(kind, covers, &std::mem::take(&mut listed), true);
                if starting.take().is_none() && kind.add_on().is_some() {
                    info!(%kind, "watching");
                }
                failures = 0;
            }
            Ok(Event::Apply(item)) => {
                note(&item, true);
                failures = 0;
            }
            Ok(Event::Delete(item)) => note(&item, false),
            Err(error) if is_absent(&error) => {
                operator
                    .cache
                    .note_listed(kind, covers, &HashSet::new(), false);
                starting = None;
                events = watcher(api.clone(), config.clone()).boxed();
                // A new CRD is served only a moment after it is announced, hence the quick retries
                // after each.
                let wait = backoff::delay(failures, Duration::from_secs(600));
                failures = if matches!(tokio::time::timeout(wait, crds.changed()).await, Ok(Ok(())))
                {
                    0
                } else {
                    failures + 1
                };
            }
            // The server has forgotten where we were, as it does when a CRD changes. The watcher
            // lists again.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
            Err(error) => {
                warn!(%kind, %error, "the watch failed");
                // A broken add-on must not keep the webhooks, and so every model's pods, from
                // starting.
                starting.take_if(|_| kind.add_on().is_some() && failures >= 5);
                tokio::time::sleep(backoff::delay(failures, Duration::from_secs(10))).await;
                failures += 1;
            }
        }
    }
}

fn is_absent(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status)) => status.code == 404,
        _ => false,
    }
}
