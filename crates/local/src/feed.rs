//! Feeds the gateway: each process is a pod of its table, for as long as it is ready.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use salver_gateway::spec::{
    Component, Dialect, EXPLAINER, Pod, PodId, PodState, Policy, Port, Service, ServiceId, Version,
    WithNoPod,
};
use salver_gateway::{Budgets, Gateway};
use tokio::sync::watch;

/// What a manifest says of a component's requests.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub concurrency: Option<u32>,
    /// How long a request may wait for a process to wake, or for its turn.
    pub wait: Duration,
    /// The time without a request after which its processes are stopped.
    pub idle: Option<Duration>,
}

/// Where one version of a component listens.
pub(crate) struct Endpoint {
    pub label: String,
    pub percent: u32,
    pub http_port: u16,
    pub grpc_port: u16,
    /// The name that its server gives the model.
    pub model: String,
    /// The components that it calls.
    pub needs: Vec<String>,
}

pub(crate) struct Feed {
    pub gateway: Gateway,
    services: Mutex<HashMap<ServiceId, Service>>,
}

impl Feed {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            gateway: Gateway::new(Budgets::default()),
            services: Mutex::default(),
        })
    }

    /// Services are listed in the order in which they are added.
    pub fn add_service(&self, service: Service) {
        let mut services = self.services.lock().unwrap_or_else(PoisonError::into_inner);
        let created = services.len() as i64;
        services.insert(service.id.clone(), Service { created, ..service });
    }

    pub fn change(&self, id: &ServiceId, change: impl FnOnce(&mut Service)) {
        let mut services = self.services.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(service) = services.get_mut(id) {
            change(service);
            self.gateway.put_service(service);
        }
    }

    /// Returns a slot for each endpoint, of which the first is the stable version. Callers are
    /// added after what they call, so the last component but an explainer gets the service's
    /// requests.
    pub fn add_component(
        self: &Arc<Self>,
        service: &ServiceId,
        name: &str,
        limits: Limits,
        endpoints: Vec<Endpoint>,
    ) -> Vec<Slot> {
        let component = component(name, limits, &endpoints);
        let is_awake = watch::Sender::new(true);
        let slots = endpoints.into_iter().zip(&component.versions).enumerate();
        let slots = Vec::from_iter(slots.map(|(index, (endpoint, version))| Slot {
            feed: Arc::clone(self),
            service: service.clone(),
            component: name.to_owned(),
            pod: PodId {
                namespace: service.namespace.clone(),
                name: version.pods.clone(),
            },
            is_stable: index == 0,
            needs: endpoint.needs,
            idle: limits.idle,
            is_awake: is_awake.clone(),
        }));
        self.change(service, |Service { components, .. }| {
            components.insert(
                if name == EXPLAINER {
                    components.len()
                } else {
                    0
                },
                component,
            );
        });
        slots
    }

    /// Whether each part of it that gets requests has been ready, and is ready or asleep now.
    pub fn is_ready(&self, id: &ServiceId) -> bool {
        let services = self.services.lock().unwrap_or_else(PoisonError::into_inner);
        let components = services.get(id).into_iter().flat_map(|it| &it.components);
        let mut called = components
            .enumerate()
            .filter(|(index, it)| *index == 0 || it.name == EXPLAINER);
        called.all(|(_, component)| self.gateway.is_healthy(id, &component.name))
    }
}

fn component(name: &str, limits: Limits, endpoints: &[Endpoint]) -> Component {
    let version = |endpoint: &Endpoint| Version {
        name: endpoint.label.clone(),
        pods: format!("{}:{}", endpoint.label, endpoint.http_port),
        percent: endpoint.percent,
        ports: vec![endpoint.http_port, endpoint.grpc_port],
        pin: None,
    };
    let stable = &endpoints[0];
    Component {
        name: name.to_owned(),
        label: stable.label.clone(),
        ports: [false, true]
            .map(|is_grpc| Port {
                is_grpc,
                is_optional: is_grpc,
                listener_port: None,
            })
            .into(),
        versions: endpoints.iter().map(version).collect(),
        model: Some(stable.model.clone()),
        needs: stable.needs.clone(),
        policy: Policy {
            with_no_pod: match limits.idle {
                Some(_) => WithNoPod::Wait,
                None => not_ready("it is starting"),
            },
            concurrency: limits.concurrency,
            wait: limits.wait,
            ..Policy::default()
        },
        ..Component::default()
    }
}

fn not_ready(reason: &str) -> WithNoPod {
    WithNoPod::Fail(format!("is not ready: {reason}"))
}

/// One process's place in the table.
pub(crate) struct Slot {
    pub feed: Arc<Feed>,
    pub service: ServiceId,
    component: String,
    pod: PodId,
    /// The stable version's state is the component's, and it decides when all versions sleep.
    is_stable: bool,
    needs: Vec<String>,
    idle: Option<Duration>,
    is_awake: watch::Sender<bool>,
}

impl Slot {
    pub fn is_canary(&self) -> bool {
        !self.is_stable
    }

    /// Whether what it calls can respond.
    pub fn has_needs_met(&self) -> bool {
        self.needs
            .iter()
            .all(|name| self.feed.gateway.is_healthy(&self.service, name))
    }

    pub fn set_ready(&self, dialect: Option<Arc<Dialect>>) {
        self.feed.gateway.put_pod(Pod {
            id: self.pod.clone(),
            uid: None,
            revision: None,
            group: self.pod.name.clone(),
            address: Ipv4Addr::LOCALHOST.into(),
            state: PodState::Ready,
            dialect,
        });
        if self.idle.is_some() {
            self.set_with_no_pod(WithNoPod::Wake);
        }
    }

    /// With a reason, requests fail. With none, they wait for it to be ready again.
    pub fn set_unready(&self, reason: Option<&str>) {
        if let Some(reason) = reason {
            self.set_with_no_pod(not_ready(reason));
        }
        self.feed.gateway.remove_pod(&self.pod);
    }

    fn set_with_no_pod(&self, with_no_pod: WithNoPod) {
        self.feed.change(&self.service, |service| {
            let own = service
                .components
                .iter_mut()
                .find(|it| it.name == self.component);
            if let Some(component) = own.filter(|_| self.is_stable) {
                component.policy.with_no_pod = with_no_pod;
            }
        });
    }

    /// Returns when a ready process should be stopped, with no request on the way to it.
    pub async fn until_idle(&self) {
        match self.idle {
            Some(idle) if self.is_stable => {
                self.feed
                    .gateway
                    .pause_when_idle(&self.service, &self.component, idle)
                    .await;
                self.is_awake.send_replace(false);
            }
            _ => drop(
                self.is_awake
                    .subscribe()
                    .wait_for(|is_awake| !is_awake)
                    .await,
            ),
        }
    }

    pub async fn until_wanted(&self) {
        if self.is_stable {
            self.feed
                .gateway
                .until_wanted(&self.service, &self.component)
                .await;
            self.is_awake.send_replace(true);
        } else {
            let _ = self
                .is_awake
                .subscribe()
                .wait_for(|is_awake| *is_awake)
                .await;
        }
    }
}
