//! Keeps the table current, from watches of the services and of their pods.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::api::{ApiResource, GroupVersionKind, NotUsed};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use salver_api::gateway::{ServiceRoute, pod_group};
use salver_api::{Kind, StringMap, keys};
use serde::Deserialize;
use tokio::sync::oneshot;
use tracing::warn;

use crate::Gateway;
use crate::doors::Doors;
use crate::table::{Id, PodGroup};

/// The little that is read of a service or a pod.
type Item = kube::core::Object<Option<NotUsed>, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    annotations: Option<StringMap>,
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

/// What one watch has put into the table.
struct Source {
    kind: Kind,
    known: HashSet<Id>,
    /// While it lists: what has not come again.
    unlisted: HashSet<Id>,
    is_synced: bool,
}

struct Feed {
    gateway: Arc<Gateway>,
    doors: Doors,
    ready_pods: HashMap<Id, (PodGroup, IpAddr)>,
}

/// `synced` is told once everything has been listed. While the API server is away, the table stays
/// as it was.
pub(crate) async fn run(
    client: Client,
    namespaces: Vec<String>,
    gateway: Arc<Gateway>,
    doors: Doors,
    synced: oneshot::Sender<()>,
) {
    let pods = keys::CHILD_SELECTORS.map(str::to_owned);
    let watches = Kind::ROUTED
        .iter()
        .map(|kind| (*kind, String::new()))
        .chain(pods.map(|labels| (Kind::Pod, labels)));
    let namespaces = if namespaces.is_empty() {
        vec![None]
    } else {
        namespaces.into_iter().map(Some).collect()
    };
    let watches = watches.flat_map(|watch| {
        namespaces
            .iter()
            .map(move |namespace| (watch.clone(), namespace))
    });
    let (mut sources, streams): (Vec<_>, Vec<_>) = (watches.enumerate())
        .map(|(index, ((kind, labels), namespace))| {
            let name = GroupVersionKind::gvk(kind.group(), kind.version(), kind.name());
            let resource = ApiResource::from_gvk_with_plural(&name, kind.plural());
            let api: Api<Item> = match namespace {
                Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
                None => Api::all_with(client.clone(), &resource),
            };
            let events = watcher(api, watcher::Config::default().labels(&labels)).default_backoff();
            let source = Source {
                kind,
                known: HashSet::new(),
                unlisted: HashSet::new(),
                is_synced: false,
            };
            (source, events.map(move |event| (index, event)).boxed())
        })
        .unzip();
    let (mut events, mut synced) = (stream::select_all(streams), Some(synced));
    let mut feed = Feed {
        gateway,
        doors,
        ready_pods: HashMap::new(),
    };
    let mut chores = tokio::time::interval(Duration::from_secs(2));
    loop {
        tokio::select! {
            Some((index, event)) = events.next() => feed.take(&mut sources[index], event),
            _ = chores.tick() => feed.doors.tidy(&feed.gateway),
        }
        if let Some(synced) = synced.take_if(|_| sources.iter().all(|source| source.is_synced)) {
            let _ = synced.send(());
        }
    }
}

impl Feed {
    fn take(&mut self, source: &mut Source, event: watcher::Result<Event<Item>>) {
        let id = |item: &Item| Id {
            namespace: item.namespace().unwrap_or_default(),
            name: item.name_any(),
            kind: source.kind,
        };
        match event {
            Ok(Event::Init) => source.unlisted.clone_from(&source.known),
            Ok(Event::InitApply(item) | Event::Apply(item)) => {
                let id = id(&item);
                self.put(&id, Some(&item));
                source.unlisted.remove(&id);
                source.known.insert(id);
            }
            Ok(Event::Delete(item)) => {
                let id = id(&item);
                self.put(&id, None);
                source.known.remove(&id);
            }
            Ok(Event::InitDone) => {
                for id in std::mem::take(&mut source.unlisted) {
                    self.put(&id, None);
                    source.known.remove(&id);
                }
                source.is_synced = true;
            }
            // A cluster may lack one kind of service.
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                if status.code == 404 =>
            {
                source.is_synced = true
            }
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
            Err(error) => warn!(kind = %source.kind, %error, "the watch failed"),
        }
    }

    fn put(&mut self, id: &Id, item: Option<&Item>) {
        if id.kind == Kind::Pod {
            return self.put_pod(id, item.and_then(|pod| ready(id, pod)));
        }
        let route =
            item.and_then(|item| ServiceRoute::of(item.status.as_ref()?.annotations.as_ref()));
        let created = item
            .and_then(ResourceExt::creation_timestamp)
            .map_or(0, |time| time.0.as_second());
        let old = self.gateway.table.read().services.get(id).cloned();
        if old.as_ref().map(|old| (old.created, &old.route))
            != route.as_ref().map(|route| (created, route))
        {
            self.gateway
                .table
                .write()
                .put_service(id, created, route.clone());
            self.doors.update(
                &self.gateway,
                id,
                old.as_ref().map(|old| &old.route),
                route.as_ref(),
            );
        }
    }

    fn put_pod(&mut self, id: &Id, now: Option<(PodGroup, IpAddr)>) {
        if self.ready_pods.get(id) == now.as_ref() {
            return;
        }
        let mut table = self.gateway.table.write();
        if let Some((group, _)) = self.ready_pods.remove(id) {
            table.put_pod(&group, &id.name, None);
        }
        if let Some((group, address)) = now {
            table.put_pod(&group, &id.name, Some(address));
            self.ready_pods.insert(id.clone(), (group, address));
        }
    }
}

/// Pods are watched, and not their endpoints, to learn of a deletion before the pod does.
fn ready(id: &Id, pod: &Item) -> Option<(PodGroup, IpAddr)> {
    let status = pod
        .status
        .as_ref()
        .filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    status
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.r#type == "Ready" && condition.status == "True")?;
    Some((
        (id.namespace.clone(), pod_group(pod.labels())?),
        status.pod_ip.as_ref()?.parse().ok()?,
    ))
}
