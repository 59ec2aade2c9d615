//! Keeps the cache current: a watch for each kind, including the kinds that a cluster may gain
//! later.

use std::collections::BTreeSet;
use std::sync::Arc;

use salver_api::{Kind, gateway, keys};
use salver_cluster::Collection;
use salver_cluster::cache::REFERRED_TO;
use salver_cluster::names::with_home;
use salver_cluster::objects::Partial;
use salver_cluster::watch::{Event, ObjectName, Watch};
use salver_plan::Object;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::{info, warn};

use crate::context::Operator;

/// After this many failures, the operator starts without an add-on's kind. A broken add-on must not
/// keep the webhooks, and so every model's pods, from starting.
const ADD_ON_ATTEMPTS: u32 = 6;

/// Which of a kind's objects a watch covers.
#[derive(Clone, Copy, PartialEq)]
enum Selector {
    All,
    /// Those with this label, and with this value if one is given.
    Labelled(&'static str, Option<&'static str>),
    /// All in the operator's namespace. The other watches of ConfigMaps leave that namespace out.
    Home,
}

/// Secrets are not watched. Kubernetes makes an EndpointSlice with the labels of each Service,
/// which no plan reads.
const UNWATCHED: [Kind; 2] = [Kind::Secret, Kind::EndpointSlice];

/// The model caches span the cluster, so an operator that is limited to some namespaces does
/// without them.
fn is_for_caches(kind: Kind, selector: Selector) -> bool {
    Kind::OF_CACHES.contains(&kind)
        || selector == Selector::Labelled(keys::PART_OF_CACHE.0, Some(keys::PART_OF_CACHE.1))
}

/// Every watch that the operator keeps.
fn watches() -> Vec<(Kind, Selector)> {
    let mut watches: Vec<_> = Kind::OURS
        .iter()
        .chain(&REFERRED_TO)
        .chain(&[Kind::Node])
        .map(|kind| (*kind, Selector::All))
        .collect();
    for (owner, selector) in [
        (
            Kind::InferenceService,
            Selector::Labelled(keys::SERVICE_LABEL, None),
        ),
        (Kind::Graph, Selector::Labelled(keys::GRAPH_LABEL, None)),
        (
            Kind::LlmService,
            Selector::Labelled(keys::PART_OF_LLM.0, Some(keys::PART_OF_LLM.1)),
        ),
    ] {
        let children = owner
            .children()
            .iter()
            .filter(|kind| !REFERRED_TO.contains(kind) && !UNWATCHED.contains(kind));
        watches.extend(children.chain(&[Kind::Pod]).map(|kind| (*kind, selector)));
    }
    let of_caches = BTreeSet::from_iter(Kind::OF_CACHES.iter().flat_map(|owner| owner.children()));
    let selector = Selector::Labelled(keys::PART_OF_CACHE.0, Some(keys::PART_OF_CACHE.1));
    watches.extend(
        of_caches
            .into_iter()
            .filter(|kind| !Kind::OURS.contains(kind))
            .map(|kind| (*kind, selector)),
    );
    watches.extend([
        (Kind::Service, Selector::Labelled(keys::GATEWAY_LABEL, None)),
        (Kind::ConfigMap, Selector::Home),
    ]);
    let slices = [gateway::OUR_SLICE, (gateway::SLICE_OF, gateway::NAME)];
    watches.extend(
        slices.map(|(label, value)| (Kind::EndpointSlice, Selector::Labelled(label, Some(value)))),
    );
    watches
}

/// Returns once every kind has been listed, or found absent.
pub(crate) async fn watch_all(operator: &Arc<Operator>, tasks: &mut JoinSet<()>) {
    let (crds_changed, crds) = watch::channel(());
    tasks.spawn_on(watch_crds(operator.clone(), crds_changed), &operator.worker);
    let (starting, mut all_started) = mpsc::channel::<()>(1);
    let served = &operator.options.namespaces;
    let home = &operator.options.installation.namespace;
    for (kind, selector) in watches()
        .into_iter()
        .filter(|(kind, selector)| served.is_empty() || !is_for_caches(*kind, *selector))
    {
        let namespaces = match selector {
            Selector::Home => BTreeSet::from([home.as_str()]),
            _ if served.is_empty() || !kind.is_namespaced() => BTreeSet::from([""]),
            _ => with_home(served, home),
        };
        for namespace in namespaces.into_iter().map(str::to_owned) {
            let source = Source {
                kind,
                selector,
                namespace,
                home: home.clone(),
            };
            let watch =
                Watch::new(&operator.client, source.collection()).with_crd_changes(crds.clone());
            let follow = follow(operator.clone(), source, watch, starting.clone());
            tasks.spawn_on(follow, &operator.worker);
        }
    }
    drop(starting);
    all_started.recv().await;
}

async fn watch_crds(operator: Arc<Operator>, changed: watch::Sender<()>) {
    let mut watch = Watch::new(&operator.client, Collection::crds()).metadata_only();
    // A list makes one change, and not one for each CRD.
    let mut is_synced = false;
    loop {
        match watch.next().await {
            Event::Applied(_) if is_synced => changed.send_replace(()),
            Event::Applied(_) | Event::Deleted { .. } => {}
            Event::Synced { .. } => {
                is_synced = true;
                changed.send_replace(());
            }
            Event::Stale(error) => {
                is_synced = false;
                warn!(%error, "cannot watch CRDs; new add-ons will be noticed late");
            }
        }
    }
}

/// The objects that one watch brings into the cache.
struct Source {
    kind: Kind,
    selector: Selector,
    /// Empty for all.
    namespace: String,
    home: String,
}

impl Source {
    fn collection(&self) -> Collection {
        let all = Collection::of(self.kind, &self.namespace);
        let labelled = match self.selector {
            Selector::All | Selector::Home => return all,
            Selector::Labelled(label, None) => all.labels(label),
            Selector::Labelled(label, Some(value)) => all.labels(&format!("{label}={value}")),
        };
        if self.kind == Kind::ConfigMap {
            return labelled.fields(&format!("metadata.namespace!={}", self.home));
        }
        labelled
    }

    /// Whether [`Source::collection`] would list the object, if that still existed.
    fn selects(&self, object: &Object) -> bool {
        let namespace = &object.key.namespace;
        match self.selector {
            _ if !self.namespace.is_empty() && *namespace != self.namespace => false,
            Selector::All | Selector::Home => true,
            Selector::Labelled(..) if self.kind == Kind::ConfigMap && *namespace == self.home => {
                false
            }
            Selector::Labelled(label, wanted) => {
                let object: Partial = object.decode().unwrap_or_default();
                let value = object.metadata.label(label);
                value.is_some() && (wanted.is_none() || wanted == value)
            }
        }
    }
}

/// Drops `starting` once the operator need no longer wait for this watch.
async fn follow(
    operator: Arc<Operator>,
    source: Source,
    mut watch: Watch,
    starting: mpsc::Sender<()>,
) {
    let cache = &operator.cache;
    let kind = source.kind;
    let mut starting = Some(starting);
    let mut failures = 0;
    loop {
        match watch.next().await {
            Event::Applied(object) => cache.note_watched(kind, &object, true),
            Event::Deleted {
                last_state: Some(object),
                ..
            } => cache.note_watched(kind, &object, false),
            // The end of the list removes it.
            Event::Deleted {
                last_state: None, ..
            } => {}
            Event::Synced { is_served } => {
                cache.note_listed(kind, is_served, |cached| {
                    let name = ObjectName::new(&cached.key.namespace, &cached.key.name);
                    !watch.contains(&name) && source.selects(cached)
                });
                if starting.take().is_none() && is_served && kind.add_on().is_some() {
                    info!(%kind, "watching");
                }
            }
            Event::Stale(error) => {
                warn!(%kind, %error, "the watch failed");
                failures += 1;
                starting.take_if(|_| kind.add_on().is_some() && failures >= ADD_ON_ATTEMPTS);
            }
        }
    }
}
