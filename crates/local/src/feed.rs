//! Feeds the gateway: each process is a pod of its table, for as long as it is ready.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use salver_gateway::Gateway;
use salver_gateway::spec::{
    Component, Dialect, EXPLAINER, Pod, PodId, PodState, Policy, Port, Service, ServiceId, Version,
    WithNoPod,
};
use serde::Serialize;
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

/// One process that gets requests.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ComponentStatus {
    /// As in the log, such as `iris-predictor`.
    pub name: String,
    /// Such as `predictor`, `transformer`, `engine` or `router`. A canary shares its predictor's.
    pub role: String,
    /// Its share of the role's requests.
    pub percent: u32,
    pub state: ComponentState,
    pub restarts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ComponentState {
    Starting,
    Ready,
    Asleep,
    Restarting,
    Stopped,
}

/// One version of one service in the gateway's table.
pub(crate) struct Feed {
    pub gateway: Gateway,
    /// Its ID while another version has the service's own.
    pub standby_id: ServiceId,
    entry: Mutex<Entry>,
}

struct Entry {
    /// Its ID is the one that it has in the table now.
    service: Service,
    processes: Vec<(PodId, ComponentStatus)>,
    is_withdrawn: bool,
}

impl Feed {
    /// `number` is one that no other version has.
    pub fn new(gateway: Gateway, mut service: Service, number: u64, is_standby: bool) -> Arc<Self> {
        let standby_id = service.id.standby(number);
        if is_standby {
            service.id.clone_from(&standby_id);
        }
        gateway.put_service(&service);
        Arc::new(Self {
            gateway,
            standby_id,
            entry: Mutex::new(Entry {
                service,
                processes: Vec::new(),
                is_withdrawn: false,
            }),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Entry> {
        self.entry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No takeover happens during `call`.
    fn with_id<T>(&self, call: impl FnOnce(&Gateway, &ServiceId) -> T) -> T {
        call(&self.gateway, &self.lock().service.id)
    }

    pub fn change(&self, change: impl FnOnce(&mut Service)) {
        let mut entry = self.lock();
        if !entry.is_withdrawn {
            change(&mut entry.service);
            self.gateway.put_service(&entry.service);
        }
    }

    /// Changes places with the version that gets the requests. The future ends when that one has
    /// finished those that it has.
    pub fn take_over_from(&self, serving: &Self) -> impl Future<Output = ()> + use<> {
        let (mut new, mut old) = (self.lock(), serving.lock());
        let id = std::mem::replace(&mut old.service.id, serving.standby_id.clone());
        let drained = (self.gateway).take_over(&id, &serving.standby_id, Some(&self.standby_id));
        new.service.id = id;
        drained
    }

    /// Gives up the service's name, with no version to follow. The future is as for a takeover.
    pub fn retire(&self) -> impl Future<Output = ()> + use<> {
        let mut entry = self.lock();
        let id = std::mem::replace(&mut entry.service.id, self.standby_id.clone());
        self.gateway.take_over(&id, &self.standby_id, None)
    }

    /// Takes it out of the table for good.
    pub fn withdraw(&self) {
        let mut entry = self.lock();
        if !std::mem::replace(&mut entry.is_withdrawn, true) {
            self.gateway.remove_service(&entry.service.id);
        }
    }

    /// Its callers get a 503, and not a 404. The cause is not theirs to know.
    pub fn fail(&self) {
        self.change(|Service { id, components, .. }| {
            if components.is_empty() {
                components.push(Component {
                    name: "server".to_owned(),
                    label: id.name.clone(),
                    ..Component::default()
                });
            }
            for component in components {
                component.policy.with_no_pod = not_ready("it could not start");
            }
        });
        for (_, process) in &mut self.lock().processes {
            process.state = ComponentState::Stopped;
        }
    }

    pub fn components(&self) -> Vec<ComponentStatus> {
        Vec::from_iter(self.lock().processes.iter().map(|(_, it)| it.clone()))
    }

    /// Returns a slot for each endpoint, of which the first is the stable version. Callers are
    /// added after what they call, so the last component but an explainer gets the service's
    /// requests.
    pub fn add_component(
        self: &Arc<Self>,
        name: &str,
        limits: Limits,
        endpoints: Vec<Endpoint>,
    ) -> Vec<Slot> {
        let component = component(name, limits, &endpoints);
        let is_awake = watch::Sender::new(true);
        let slots = endpoints.into_iter().zip(&component.versions).enumerate();
        let slots = Vec::from_iter(slots.map(|(index, (endpoint, version))| Slot {
            feed: Arc::clone(self),
            component: name.to_owned(),
            pod: PodId {
                namespace: self.standby_id.namespace.clone(),
                name: version.pods.clone(),
            },
            is_stable: index == 0,
            needs: endpoint.needs,
            idle: limits.idle,
            is_awake: is_awake.clone(),
        }));
        let statuses = slots
            .iter()
            .zip(&component.versions)
            .map(|(slot, version)| {
                let status = ComponentStatus {
                    name: version.name.clone(),
                    role: name.to_owned(),
                    percent: version.percent,
                    state: ComponentState::Starting,
                    restarts: 0,
                };
                (slot.pod.clone(), status)
            });
        self.lock().processes.extend(statuses);
        self.change(|Service { components, .. }| {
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
    pub fn is_ready(&self) -> bool {
        self.with_id(Gateway::is_service_healthy)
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
            .all(|name| self.feed.with_id(|it, id| it.is_healthy(id, name)))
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
        self.note(|it| it.state = ComponentState::Ready);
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

    /// For the service's status.
    pub fn note(&self, change: impl FnOnce(&mut ComponentStatus)) {
        let mut entry = self.feed.lock();
        if let Some((_, status)) = entry.processes.iter_mut().find(|(id, _)| *id == self.pod) {
            change(status);
        }
    }

    fn set_with_no_pod(&self, with_no_pod: WithNoPod) {
        self.feed.change(|service| {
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
                    .with_id(|it, id| it.pause_when_idle(id, &self.component, idle))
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
                .with_id(|it, id| it.until_wanted(id, &self.component))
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
