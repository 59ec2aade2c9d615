//! The services, the names that they claim, and their ready pods.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use salver_api::Kind;
use salver_api::gateway::{Component, DEFAULT_TIMEOUT, DEFAULT_WAIT, ServiceRoute};
use salver_api::llm::published;
use salver_proxy::pool::{Group, Pool, Settings};
use salver_proxy::wire::Budget;
use tokio::sync::watch;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id {
    pub namespace: String,
    pub name: String,
    pub kind: Kind,
}

pub(crate) struct Service {
    pub id: Id,
    pub created: i64,
    pub route: ServiceRoute,
    /// One for each of the route's components.
    pub pools: Vec<Arc<Pool>>,
}

impl Service {
    pub fn index_of(&self, component: &str) -> Option<usize> {
        self.route
            .components
            .iter()
            .position(|found| found.name == component)
    }

    pub fn components(&self) -> impl Iterator<Item = (&Component, &Arc<Pool>)> {
        self.route.components.iter().zip(&self.pools)
    }

    pub fn is_stopped(&self) -> bool {
        self.route
            .components
            .iter()
            .all(|component| component.versions.is_empty())
    }

    /// Each name that it claims, with when it first did and the component that the name means.
    fn claims(&self) -> Vec<(Name, String, i64, usize)> {
        let Id {
            namespace, name, ..
        } = &self.id;
        let mut claims = vec![(Name::Path, format!("/{namespace}/{name}"), self.created, 0)];
        for (index, component) in self.route.components.iter().enumerate() {
            claims.extend(
                component
                    .hosts
                    .iter()
                    .map(|(host, since)| (Name::Host, host.clone(), *since, index)),
            );
        }
        for (model, since) in &self.route.models {
            claims.push((Name::Published, published(namespace, model), *since, 0));
            claims.push((Name::Model, model.clone(), *since, 0));
        }
        claims
    }

    fn pod_groups(&self) -> impl Iterator<Item = PodGroup> {
        let versions = self
            .route
            .components
            .iter()
            .flat_map(|component| &component.versions);
        versions.map(|version| (self.id.namespace.clone(), version.pods.clone()))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Name {
    Host,
    Path,
    /// A model's name with its namespace, which no other namespace can claim.
    Published,
    Model,
}

/// A component of a service.
#[derive(Clone)]
pub(crate) struct Target {
    pub service: Arc<Service>,
    pub index: usize,
}

/// A namespace, and a name for some of its pods.
pub(crate) type PodGroup = (String, String);

pub(crate) struct Table {
    pub services: HashMap<Id, Arc<Service>>,
    /// For each kind of [`Name`]. The oldest claim comes first.
    claims: [HashMap<String, Vec<(i64, Target)>>; 4],
    pods: HashMap<PodGroup, BTreeMap<String, IpAddr>>,
    users: HashMap<PodGroup, BTreeSet<Id>>,
    budget: Arc<Budget>,
    demand: watch::Sender<()>,
}

/// Changes the entry of `key`, and drops it if `change` says that it is now empty.
fn prune<K: Hash + Eq, V>(map: &mut HashMap<K, V>, key: &K, change: impl FnOnce(&mut V) -> bool) {
    if map.get_mut(key).is_some_and(change) {
        map.remove(key);
    }
}

impl Table {
    pub fn new(budget: Arc<Budget>, demand: watch::Sender<()>) -> Self {
        let (services, claims, pods, users) = Default::default();
        Self {
            services,
            claims,
            pods,
            users,
            budget,
            demand,
        }
    }

    /// A name is its first claimant's namespace's, and there goes to the oldest service that runs.
    pub fn find(&self, kind: Name, name: &str) -> Option<&Target> {
        let ((_, first), others) = self.claims[kind as usize].get(name)?.split_first()?;
        let neighbours = others
            .iter()
            .map(|(_, other)| other)
            .filter(|other| other.service.id.namespace == first.service.id.namespace);
        [first]
            .into_iter()
            .chain(neighbours)
            .find(|target| !target.service.is_stopped())
            .or(Some(first))
    }

    /// With no route, the service is removed. A component that stays keeps its pool, and so its
    /// line.
    pub fn put_service(&mut self, id: &Id, created: i64, route: Option<ServiceRoute>) {
        let old = self.services.remove(id);
        old.iter().for_each(|old| self.withdraw(old));
        let route = route.unwrap_or_default();
        for (gone, pool) in old
            .iter()
            .flat_map(|old| old.components())
            .filter(|(old, _)| route.component(&old.name).is_none())
        {
            pool.configure(
                Settings {
                    wakes: false,
                    ..settings(gone)
                },
                &[],
            );
        }
        if route.components.is_empty() {
            return;
        }
        let pool = |component: &Component| {
            let kept = old
                .as_ref()
                .and_then(|old| Some(Arc::clone(&old.pools[old.index_of(&component.name)?])));
            kept.unwrap_or_else(|| {
                Pool::new(settings(component), &self.budget, self.demand.clone())
            })
        };
        let service = Arc::new(Service {
            id: id.clone(),
            created,
            pools: route.components.iter().map(pool).collect(),
            route,
        });
        for (kind, name, since, index) in service.claims() {
            let claims = self.claims[kind as usize].entry(name).or_default();
            claims.push((
                since,
                Target {
                    service: Arc::clone(&service),
                    index,
                },
            ));
            claims.sort_by(|(a, x), (b, y)| {
                (a, x.service.created, &x.service.id).cmp(&(b, y.service.created, &y.service.id))
            });
        }
        for group in service.pod_groups() {
            self.users.entry(group).or_default().insert(id.clone());
        }
        self.configure(&service);
        self.services.insert(id.clone(), service);
    }

    fn withdraw(&mut self, service: &Service) {
        for (kind, name, ..) in service.claims() {
            prune(&mut self.claims[kind as usize], &name, |claims| {
                claims.retain(|(_, target)| target.service.id != service.id);
                claims.is_empty()
            });
        }
        for group in service.pod_groups() {
            prune(&mut self.users, &group, |users| {
                users.remove(&service.id) && users.is_empty()
            });
        }
    }

    /// With no address, the pod gets no more requests.
    pub fn put_pod(&mut self, group: &PodGroup, name: &str, address: Option<IpAddr>) {
        match address {
            Some(address) => drop(
                self.pods
                    .entry(group.clone())
                    .or_default()
                    .insert(name.to_owned(), address),
            ),
            None => prune(&mut self.pods, group, |pods| {
                pods.remove(name).is_some() && pods.is_empty()
            }),
        }
        let users = self.users.get(group).into_iter().flatten();
        users
            .filter_map(|id| self.services.get(id))
            .for_each(|service| self.configure(service));
    }

    fn configure(&self, service: &Service) {
        for (component, pool) in service.components() {
            let groups = component.versions.iter().map(|version| {
                let pods = self
                    .pods
                    .get(&(service.id.namespace.clone(), version.pods.clone()));
                let replicas = pods
                    .into_iter()
                    .flat_map(|pods| pods.values().copied())
                    .collect();
                Group {
                    percent: version.percent,
                    replicas,
                    ports: version.ports.clone(),
                }
            });
            pool.configure(settings(component), &Vec::from_iter(groups));
        }
    }
}

fn settings(component: &Component) -> Settings {
    let seconds = |set: Option<u32>, default| Duration::from_secs(set.unwrap_or(default).into());
    Settings {
        wakes: component.is_scaled,
        fault: component.fault.clone(),
        concurrency: component.concurrency,
        wait: seconds(component.wait, DEFAULT_WAIT),
        timeout: seconds(component.timeout, DEFAULT_TIMEOUT),
    }
}
