//! Opens and closes the listener ports that each stand for one port of one Kubernetes Service.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use salver_http::{Server, listen};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

use crate::gateway::Gateway;
use crate::listener::{Listener, PortClaims};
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
    claims: PortClaims,
    /// Its last claim stands until it closes.
    given_up: Option<Instant>,
    /// `None` while it could not be opened.
    close: Option<CancellationToken>,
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
        self.remove(&service.id);
        for (number, name) in claims {
            let port = self.ports.entry(number).or_default();
            let mut claims = port.claims.0.write();
            if port.given_up.take().is_some() {
                claims.clear();
            }
            claims.insert(service.id.clone(), name);
            drop(claims);
            self.by_service
                .entry(service.id.clone())
                .or_default()
                .push(number);
            self.open(number);
        }
    }

    pub fn remove(&mut self, service: &ServiceId) {
        for number in self.by_service.remove(service).unwrap_or_default() {
            let Some(port) = self.ports.get_mut(&number) else {
                continue;
            };
            let mut claims = port.claims.0.write();
            if claims.len() > 1 {
                claims.remove(service);
            } else {
                port.given_up = Some(Instant::now());
            }
        }
    }

    /// Closes the ports whose time is up, and tries again those that would not open. It is to be
    /// called every few seconds.
    pub fn tidy(&mut self) {
        let expired = self
            .ports
            .extract_if(|_, port| port.given_up.is_some_and(|it| it.elapsed() >= GRACE));
        expired
            .filter_map(|(_, port)| port.close)
            .for_each(|close| close.cancel());
        let closed = self.ports.iter().filter(|(_, port)| port.close.is_none());
        for number in Vec::from_iter(closed.map(|(number, _)| *number)) {
            self.open(number);
        }
    }

    fn open(&mut self, number: u16) {
        let Some(port) = self
            .ports
            .get_mut(&number)
            .filter(|port| port.close.is_none())
        else {
            return;
        };
        match listen((self.address, number).into()) {
            Ok(socket) => {
                let (listener, close) = (
                    Listener::ServicePort(port.claims.clone()),
                    self.stop.child_token(),
                );
                port.close = Some(close.clone());
                self.servers
                    .spawn(self.gateway.serve(socket, listener, self.server, close));
            }
            Err(error) => warn!(port = number, %error, "cannot open a service's port"),
        }
    }
}
