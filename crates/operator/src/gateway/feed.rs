//! Keeps a gateway's table current, from watches of the cluster. While the API server is away, the
//! table stays as it was.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use salver_api::api_key::ApiKey;
use salver_api::convert::FromJson;
use salver_api::{Kind, config, env, gateway, keys};
use salver_cluster::names::OPERATOR;
use salver_cluster::objects::ModelService;
use salver_cluster::watch::{Event, ObjectName, RawObject, Watch};
use salver_cluster::{Client, Collection, lease};
use salver_gateway::ledger::Ledger;
use salver_gateway::spec::{self, PodId, Replica, ServiceId, ServiceKind};
use salver_gateway::{Gateway, ServicePorts};
use salver_http::Certificates;
use tokio::sync::watch;
use tracing::{info, warn};

use super::pods::WatchedPod;
use super::{Options, routes, settings};

pub(super) const ROUTED: [(Kind, ServiceKind); 3] = [
    (Kind::InferenceService, ServiceKind::Inference),
    (Kind::LlmService, ServiceKind::Llm),
    (Kind::Graph, ServiceKind::Graph),
];
const TIDY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct FeedStatus {
    /// Whether everything has been listed once.
    pub is_synced: bool,
    /// Empty for a gateway that runs outside the cluster.
    pub own_addresses: Vec<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Watched {
    Services(ServiceKind),
    ModelPods,
    GatewayPods,
    OperatorLease,
    Keys,
    Configuration,
    /// By its place among the Secrets.
    Certificate(usize),
}

struct Source {
    watched: Watched,
    /// `None` until its first list has succeeded or failed.
    is_current: Option<bool>,
}

impl Source {
    fn affects_routing(&self) -> bool {
        matches!(
            self.watched,
            Watched::Services(_) | Watched::ModelPods | Watched::Keys
        )
    }
}

pub(super) struct Feed {
    gateway: Gateway,
    ports: ServicePorts,
    certificates: Arc<Certificates>,
    sources: Vec<Source>,
    /// By the name of the pod.
    replicas: BTreeMap<String, Replica>,
    own_name: String,
    peer_port: u16,
    status: watch::Sender<FeedStatus>,
}

impl Feed {
    pub fn start(
        client: &Client,
        options: &Options,
        gateway: Gateway,
        ports: ServicePorts,
        certificates: Arc<Certificates>,
    ) -> watch::Receiver<FeedStatus> {
        let (mut sources, mut events) = (Vec::new(), SelectAll::new());
        for (index, (watched, collection)) in collections(options).into_iter().enumerate() {
            sources.push(Source {
                watched,
                is_current: None,
            });
            let watch = Watch::new(client, collection).into_stream();
            events.push(stream::repeat(index).zip(watch).boxed());
        }
        let (status, receiver) = watch::channel(FeedStatus::default());
        let feed = Self {
            gateway,
            ports,
            certificates,
            sources,
            replicas: BTreeMap::new(),
            own_name: std::env::var(env::HOSTNAME).unwrap_or_default(),
            peer_port: options.peer.port(),
            status,
        };
        tokio::spawn(feed.run(events));
        receiver
    }

    async fn run(mut self, mut events: SelectAll<BoxStream<'static, (usize, Event)>>) {
        let mut tidying = tokio::time::interval(TIDY_INTERVAL);
        loop {
            tokio::select! {
                Some((index, event)) = events.next() => self.handle(index, event),
                _ = tidying.tick() => self.ports.tidy(),
            }
        }
    }

    fn handle(&mut self, index: usize, event: Event) {
        let source = &mut self.sources[index];
        let watched = source.watched;
        match event {
            Event::Applied(object) => return self.put(watched, &object.name, Some(&object)),
            Event::Deleted { name, .. } => return self.put(watched, &name, None),
            Event::Synced { .. } => {
                if source.is_current.replace(true) == Some(false) {
                    info!(?watched, "the watch is current again");
                }
            }
            Event::Stale(error) => {
                if source.is_current.replace(false) != Some(false) {
                    warn!(?watched, %error, "the watch failed");
                }
            }
        }
        let mut routing = self
            .sources
            .iter()
            .filter(|source| source.affects_routing());
        let is_current = routing.all(|source| source.is_current == Some(true));
        let all_were_tried = self
            .sources
            .iter()
            .all(|source| source.is_current.is_some());
        self.status
            .send_modify(|status| status.is_synced |= is_current && all_were_tried);
        self.gateway
            .set_stale(!is_current && self.status.borrow().is_synced);
    }

    /// With no object, or one that cannot be read, it is removed.
    fn put(&mut self, watched: Watched, name: &ObjectName, object: Option<&RawObject>) {
        let pod = || object?.decode::<WatchedPod>().ok();
        match watched {
            Watched::Services(kind) => {
                let service = object.and_then(|object| object.decode::<ModelService>().ok());
                self.put_service(ServiceId::new(kind, name.namespace(), name.name()), service);
            }
            Watched::ModelPods => {
                let id = PodId {
                    namespace: name.namespace().to_owned(),
                    name: name.name().to_owned(),
                };
                let pod = pod();
                self.gateway
                    .set_insider(&id, pod.as_ref().and_then(WatchedPod::as_insider));
                match pod.and_then(|pod| pod.as_backend(&id)) {
                    Some(pod) => self.gateway.put_pod(pod),
                    None => self.gateway.remove_pod(&id),
                }
            }
            Watched::Keys => {
                let written = object.and_then(|it| ApiKey::from_json(&it.decode().ok()?).ok());
                match written.and_then(|key| Some((spec::ApiKey::of(&key)?, Ledger::of(&key)))) {
                    Some((key, stored)) => self.gateway.put_key(key, stored),
                    None => self.gateway.remove_key(&name.to_string()),
                }
            }
            Watched::Configuration => object
                .into_iter()
                .for_each(|it| settings::configure(&self.gateway, it)),
            Watched::Certificate(index) => {
                object
                    .into_iter()
                    .for_each(|it| settings::certify(&self.certificates, index, it));
            }
            Watched::GatewayPods => self.put_replica(name.name(), pod()),
            Watched::OperatorLease => {
                self.gateway
                    .set_operator_digest(object.and_then(lease::holder_suffix));
            }
        }
    }

    fn put_service(&mut self, id: ServiceId, object: Option<ModelService>) {
        match object.and_then(|object| routes::service(&id, &object)) {
            Some(service) if self.gateway.put_service(&service) => self.ports.put(&service),
            Some(_) => {}
            None => {
                self.gateway.remove_service(&id);
                self.ports.remove(&id);
            }
        }
    }

    fn put_replica(&mut self, name: &str, pod: Option<WatchedPod>) {
        let is_this_one = name == self.own_name;
        let replica = pod.as_ref().and_then(|pod| {
            let address = (pod.address()?, self.peer_port).into();
            Some(Replica {
                address,
                is_ready: pod.is_ready(),
                is_this_one,
            })
        });
        match replica {
            Some(replica) => self.replicas.insert(name.to_owned(), replica),
            None => self.replicas.remove(name),
        };
        self.gateway
            .set_replicas(&Vec::from_iter(self.replicas.values().copied()));
        if let Some(pod) = pod.filter(|_| is_this_one) {
            self.status
                .send_modify(|status| status.own_addresses = pod.addresses());
        }
    }
}

fn collections(options: &Options) -> Vec<(Watched, Collection)> {
    let gateways = format!("{}={}", keys::NAME_LABEL, gateway::NAME);
    let mut all = vec![
        (
            Watched::GatewayPods,
            Collection::of(Kind::Pod, &options.home).labels(&gateways),
        ),
        (
            Watched::OperatorLease,
            lease::collection(&options.home).fields(&format!("metadata.name={OPERATOR}")),
        ),
    ];
    let named = |kind, name: &str| {
        Collection::of(kind, &options.home).fields(&format!("metadata.name={name}"))
    };
    all.push((Watched::Configuration, named(Kind::ConfigMap, config::NAME)));
    for (index, name) in options.tls_secrets.iter().enumerate() {
        all.push((Watched::Certificate(index), named(Kind::Secret, name)));
    }
    for namespace in options.scopes() {
        all.push((Watched::Keys, Collection::of(Kind::ApiKey, namespace)));
        for (kind, routed) in ROUTED {
            all.push((Watched::Services(routed), Collection::of(kind, namespace)));
        }
        // Pods are watched, and not their endpoints, to learn of a deletion before the pod does.
        for labels in keys::CHILD_SELECTORS {
            all.push((
                Watched::ModelPods,
                Collection::of(Kind::Pod, namespace).labels(labels),
            ));
        }
    }
    all
}
