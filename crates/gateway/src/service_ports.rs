//! Opens and closes the listener ports that each stand for one port of one Kubernetes Service.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use salver_http::{Server, listen};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

use crate::gateway::Gateway;
use crate::listener::{Listener, PortTarget};
use crate::spec::{Service, ServiceId};
use crate::table::DestinationName;

/// How long a port stays open after its Service has stopped leading to it, for those who have yet
/// to learn that.
const GRACE: Duration = Duration::from_secs(20);

pub struct ServicePorts {
    ports: HashMap<u16, ServicePort>,
    by_service: HashMap<ServiceId, Vec<u16>>,
    gateway: Gateway,
    address: IpAddr,
    server: Server,
    servers: TaskTracker,
    stop: CancellationToken,
}

#[derive(Default)]
struct ServicePort {
    claims: BTreeMap<ServiceId, DestinationName>,
    /// When it last lost a claim.
    given_up: Option<Instant>,
    open: Option<OpenPort>,
}

/// It only ever leads to the service that it was opened for, since a connection stays open while
/// claims change.
struct OpenPort {
    service: ServiceId,
    target: PortTarget,
    close: CancellationToken,
}

impl ServicePorts {
    /// Each port's server runs in `servers`, until `stop` at the latest.
    pub fn new(
        gateway: Gateway,
        address: IpAddr,
        server: Server,
        servers: TaskTracker,
        stop: CancellationToken,
    ) -> Self {
        let (ports, by_service) = Default::default();
        Self {
            ports,
            by_service,
            gateway,
            address,
            server,
            servers,
            stop,
        }
    }

    pub fn put(&mut self, service: &Service) {
        let claims = service.components.iter().flat_map(|component| {
            component
                .ports
                .iter()
                .enumerate()
                .filter_map(|(index, port)| {
                    let name = DestinationName {
                        service: service.id.clone(),
                        component: component.name.clone(),
                        port: Some(index),
                    };
                    Some((port.listener_port?, name))
                })
        });
        self.set_claims(&service.id, claims.collect());
    }

    pub fn remove(&mut self, service: &ServiceId) {
        self.set_claims(service, Vec::new());
    }

    fn set_claims(&mut self, service: &ServiceId, claims: Vec<(u16, DestinationName)>) {
        let mut changed = self.by_service.remove(service).unwrap_or_default();
        for number in &changed {
            let port = self.ports.entry(*number).or_default();
            port.claims.remove(service);
            port.given_up = Some(Instant::now());
        }
        for (number, name) in claims {
            self.ports
                .entry(number)
                .or_default()
                .claims
                .insert(service.clone(), name);
            self.by_service
                .entry(service.clone())
                .or_default()
                .push(number);
            changed.push(number);
        }
        changed.into_iter().for_each(|number| self.update(number));
    }

    /// Closes the ports whose time is up, and tries again those that would not open. It is to be
    /// called every few seconds.
    pub fn tidy(&mut self) {
        let expired = self.ports.extract_if(|_, port| {
            port.claims.is_empty() && port.given_up.is_none_or(|it| it.elapsed() >= GRACE)
        });
        expired
            .filter_map(|(_, port)| port.open)
            .for_each(|open| open.close.cancel());
        let closed = self.ports.iter().filter(|(_, port)| port.open.is_none());
        for number in Vec::from_iter(closed.map(|(number, _)| *number)) {
            self.update(number);
        }
    }

    fn update(&mut self, number: u16) {
        let Some(port) = self
            .ports
            .get_mut(&number)
            .filter(|port| !port.claims.is_empty())
        else {
            return;
        };
        // A port that two services claim leads to neither, until the operator has moved one.
        let only = port
            .claims
            .values()
            .next()
            .filter(|_| port.claims.len() == 1);
        let is_anothers = |open: &mut OpenPort| only.is_some_and(|it| it.service != open.service);
        if let Some(old) = port.open.take_if(is_anothers) {
            old.target.set(None);
            old.close.cancel();
        }
        if let (None, Some(name)) = (&port.open, only) {
            let socket = match listen((self.address, number).into()) {
                Ok(socket) => socket,
                Err(error) => return warn!(port = number, %error, "cannot open a service's port"),
            };
            let (target, close) = (PortTarget::default(), self.stop.child_token());
            target.set(Some(name.clone()));
            let listener = Listener::ServicePort(target.clone());
            self.servers.spawn(
                self.gateway
                    .serve(socket, listener, self.server, close.clone()),
            );
            port.open = Some(OpenPort {
                service: name.service.clone(),
                target,
                close,
            });
        } else if let Some(open) = &port.open {
            open.target.set(only.cloned());
        }
    }
}
