//! The routing table: the services, the names that they claim, and their pods.
//!
//! It changes one service or pod at a time, under a lock that a request holds only to look a name
//! up. A change costs as much as the services that it touches, however many others there are.

mod insiders;
mod names;
mod service;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use names::Resolution;
use salver_http::Budget;
pub(crate) use service::{Destination, DestinationName, ServiceEntry};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::insiders::Insiders;
use self::names::Names;
use crate::pool::{KnownPod, Pool, stable_hash};
use crate::spec::{Component, Pod, PodId, Service, ServiceId, ServiceKind};

/// A namespace, and a [`Pod::group`] in it.
type GroupKey = (String, String);

pub(crate) struct Table {
    pub services: HashMap<ServiceId, Arc<ServiceEntry>>,
    pub names: Names,
    pub insiders: Insiders,
    /// Since when the feed has been missing changes.
    stale_since: Option<Instant>,
    pods: HashMap<GroupKey, BTreeMap<String, KnownPod>>,
    group_of: HashMap<PodId, String>,
    /// The services that have a version in each group.
    users: HashMap<GroupKey, BTreeSet<ServiceId>>,
    /// What new pools get.
    queue_budget: Arc<Budget>,
    demand: watch::Sender<()>,
    memory: Arc<()>,
}

impl Table {
    pub fn new(queue_budget: Arc<Budget>, demand: watch::Sender<()>) -> Self {
        Self {
            services: HashMap::new(),
            names: Names::default(),
            insiders: Insiders::default(),
            stale_since: None,
            pods: HashMap::new(),
            group_of: HashMap::new(),
            users: HashMap::new(),
            queue_budget,
            demand,
            memory: Arc::default(),
        }
    }

    pub fn destination(&self, name: &DestinationName) -> Option<Destination> {
        let mut destination = self
            .services
            .get(&name.service)?
            .component(&name.component)?;
        destination.port = name.port;
        Some(destination)
    }

    /// The service or graph of the pod at `address`, if that may call `service` with no credential.
    pub fn insider(&self, address: IpAddr, service: &ServiceId) -> Option<&ServiceId> {
        let owner = self.insiders.owner(address)?;
        let is_graph = owner.kind == ServiceKind::Graph && owner.namespace == service.namespace;
        // While the table is stale, a pod that has gone silent may have lost its address.
        let is_there = || {
            let components = self
                .services
                .get(owner)
                .into_iter()
                .flat_map(|it| it.components());
            let mut members = components.flat_map(|it| it.pool().ready_members());
            members.any(|it| self.insiders.are_of_one_pod(address, it.address.ip()))
        };
        ((is_graph || owner == service) && (self.stale_since.is_none() || is_there()))
            .then_some(owner)
    }

    /// The services that callers can name.
    pub fn listed(&self) -> impl Iterator<Item = &Arc<ServiceEntry>> {
        self.services.values().filter(|it| !it.spec.id.is_standby())
    }

    /// Each component of each such service.
    pub fn destinations(&self) -> impl Iterator<Item = Destination> {
        self.listed().flat_map(ServiceEntry::components)
    }

    /// The service moves with its pools, so requests under way are not disturbed. `to` must be free.
    pub fn move_service(&mut self, from: &ServiceId, to: &ServiceId) {
        if let Some(service) = self.services.get(from) {
            let spec = Service {
                id: to.clone(),
                ..service.spec.clone()
            };
            let pools = self.take_service(from);
            self.insert_service(spec, pools);
        }
    }

    /// A component that stays keeps its pool, and so its queue.
    pub fn put_service(&mut self, spec: Service) {
        let old_pools = self.take_service(&spec.id);
        self.insert_service(spec, old_pools);
    }

    fn insert_service(&mut self, spec: Service, mut old_pools: HashMap<String, Arc<Pool>>) {
        let pool = |component: &Component| {
            old_pools.remove(&component.name).unwrap_or_else(|| {
                let id = stable_hash(&format!("{}/{}", spec.id, component.name));
                Pool::new(
                    id,
                    &self.queue_budget,
                    self.demand.clone(),
                    Arc::downgrade(&self.memory),
                )
            })
        };
        let pools = spec.components.iter().map(pool).collect();
        old_pools.values().for_each(Pool::close);
        let service = ServiceEntry::new(spec, pools);
        for destination in service.components() {
            let is_current = |model: &str| destination.model_name(Some(model)) == model;
            destination.pool().tokens.keep_models(is_current);
        }
        self.names.add(&service);
        for group in groups(&service.spec) {
            self.users
                .entry(group)
                .or_default()
                .insert(service.spec.id.clone());
        }
        self.configure(&service);
        self.services.insert(service.spec.id.clone(), service);
    }

    pub fn remove_service(&mut self, id: &ServiceId) {
        self.take_service(id).values().for_each(Pool::close);
    }

    /// Returns its pools, by component.
    fn take_service(&mut self, id: &ServiceId) -> HashMap<String, Arc<Pool>> {
        let Some(service) = self.services.remove(id) else {
            return HashMap::new();
        };
        self.names.remove(&service);
        for group in groups(&service.spec) {
            prune(&mut self.users, &group, |users| {
                users.remove(id) && users.is_empty()
            });
        }
        let pools = service.components();
        pools
            .map(|it| (it.component().name.clone(), Arc::clone(it.pool())))
            .collect()
    }

    pub fn put_pod(&mut self, pod: Pod) {
        let key = (pod.id.namespace.clone(), pod.group.clone());
        let known = self
            .pods
            .get_mut(&key)
            .and_then(|pods| pods.get_mut(&pod.id.name));
        match known.filter(|known| known.spec.address == pod.address) {
            Some(known) if known.spec.state == pod.state => return,
            Some(known) => known.spec.state = pod.state,
            None => {
                self.remove_pod(&pod.id);
                self.group_of.insert(pod.id.clone(), pod.group.clone());
                let (name, gone) = (pod.id.name.clone(), CancellationToken::new());
                self.pods
                    .entry(key.clone())
                    .or_default()
                    .insert(name, KnownPod { spec: pod, gone });
            }
        }
        self.configure_users(&key);
    }

    pub fn remove_pod(&mut self, id: &PodId) {
        let Some(group) = self.group_of.remove(id) else {
            return;
        };
        let key = (id.namespace.clone(), group);
        prune(&mut self.pods, &key, |pods| {
            pods.remove(&id.name)
                .iter()
                .for_each(|pod| pod.gone.cancel());
            pods.is_empty()
        });
        self.configure_users(&key);
    }

    pub fn stale_since(&self) -> Option<Instant> {
        self.stale_since
    }

    pub fn set_stale_since(&mut self, since: Option<Instant>) {
        self.stale_since = since;
        self.services
            .values()
            .for_each(|service| self.configure(service));
    }

    fn configure_users(&self, group: &GroupKey) {
        let users = self.users.get(group).into_iter().flatten();
        users
            .filter_map(|id| self.services.get(id))
            .for_each(|service| self.configure(service));
    }

    fn configure(&self, service: &Arc<ServiceEntry>) {
        for destination in service.components() {
            let component = destination.component();
            let pods = Vec::from_iter(component.versions.iter().map(|version| {
                let key = (service.spec.id.namespace.clone(), version.pods.clone());
                Vec::from_iter(self.pods.get(&key).into_iter().flat_map(BTreeMap::values))
            }));
            destination
                .pool()
                .configure(component, &pods, self.stale_since);
        }
    }
}

fn groups(service: &Service) -> impl Iterator<Item = GroupKey> {
    let versions = service.components.iter().flat_map(|it| &it.versions);
    versions.map(|version| (service.id.namespace.clone(), version.pods.clone()))
}

/// Changes the entry of `key`, and drops it if `change` says that it is now empty.
fn prune<K: Hash + Eq, V>(map: &mut HashMap<K, V>, key: &K, change: impl FnOnce(&mut V) -> bool) {
    if map.get_mut(key).is_some_and(change) {
        map.remove(key);
    }
}
