//! A service in the table, and the part of it that a request goes to.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use serde::{Deserialize, Serialize};

use crate::pool::Pool;
use crate::spec::{Component, Model, PREFILL, Service, ServiceId};

pub(crate) struct ServiceEntry {
    pub spec: Service,
    /// Counts the requests that are split over its group.
    pub(super) turn: AtomicU32,
    /// One for each component.
    pools: Vec<Arc<Pool>>,
}

impl ServiceEntry {
    pub(super) fn new(spec: Service, pools: Vec<Arc<Pool>>) -> Arc<Self> {
        Arc::new(Self {
            spec,
            turn: AtomicU32::new(0),
            pools,
        })
    }

    pub(super) fn at(self: &Arc<Self>, index: usize) -> Option<Destination> {
        (index < self.pools.len()).then(|| Destination {
            service: Arc::clone(self),
            index,
            port: None,
        })
    }

    /// The component that gets the requests for the service as a whole.
    pub fn entry(self: &Arc<Self>) -> Option<Destination> {
        self.at(0)
    }

    pub fn component(self: &Arc<Self>, name: &str) -> Option<Destination> {
        self.at(self.spec.components.iter().position(|it| it.name == name)?)
    }

    pub fn components(self: &Arc<Self>) -> impl Iterator<Item = Destination> {
        (0..).map_while(|index| self.at(index))
    }

    pub fn is_stopped(&self) -> bool {
        self.spec.components.iter().all(|it| it.versions.is_empty())
    }

    /// Whether it has a ready pod, or sleeps.
    pub(super) fn is_healthy(&self) -> bool {
        self.pools.first().is_some_and(|pool| pool.is_healthy())
    }

    /// The model or adapter with this plain or qualified name.
    pub fn model(&self, name: &str) -> Option<&Model> {
        let mut models = self.spec.models.iter();
        models.find(|model| model.name == name || model.qualified_name == name)
    }
}

/// A component of a service, as it was when the request was routed.
#[derive(Clone)]
pub(crate) struct Destination {
    pub service: Arc<ServiceEntry>,
    index: usize,
    /// An index into the component's ports. With none, the request's protocol chooses.
    pub port: Option<usize>,
}

/// A [`Destination`] that holds across changes of the table, and between gateways.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DestinationName {
    pub service: ServiceId,
    pub component: String,
    pub port: Option<usize>,
}

impl Destination {
    pub fn component(&self) -> &Component {
        &self.service.spec.components[self.index]
    }

    pub fn pool(&self) -> &Arc<Pool> {
        &self.service.pools[self.index]
    }

    /// The model that a request for `asked` is counted under. A caller cannot add to these names.
    pub fn model_name(&self, asked: Option<&str>) -> &str {
        let (service, spec) = (&self.service, &self.service.spec);
        let model = asked.and_then(|asked| service.model(asked));
        let name = model.or(spec.models.first()).map(|model| &model.name);
        name.or(self.component().model.as_ref())
            .unwrap_or(&spec.id.name)
    }

    pub fn is_entry(&self) -> bool {
        self.index == 0
    }

    pub fn has_prefill(&self) -> bool {
        let components = &self.service.spec.components;
        components.iter().any(|it| it.name == PREFILL)
    }

    /// The components without which it cannot respond.
    pub fn needs(&self) -> impl Iterator<Item = Destination> {
        let names = self.component().needs.iter();
        names.filter_map(|name| self.service.component(name))
    }

    /// Whether it and what it needs each have a ready pod, or sleep.
    pub fn is_healthy(&self) -> bool {
        self.pool().is_healthy() && self.needs().all(|needed| needed.pool().is_healthy())
    }

    pub fn port_for(&self, is_grpc: bool) -> usize {
        let by_protocol = || {
            self.component()
                .ports
                .iter()
                .position(|it| it.is_grpc == is_grpc)
        };
        self.port.or_else(by_protocol).unwrap_or(0)
    }

    /// Whether a working pod would respond to such a request. If not, the caller is at fault.
    pub fn expects(&self, is_grpc: bool) -> bool {
        let port = self.component().ports.get(self.port_for(is_grpc));
        port.is_some_and(|port| port.is_grpc == is_grpc && !port.is_optional)
    }

    pub fn name(&self) -> DestinationName {
        DestinationName {
            service: self.service.spec.id.clone(),
            component: self.component().name.clone(),
            port: self.port,
        }
    }
}
