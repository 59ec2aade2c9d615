//! The kinds of listener. The one that a request came in on decides who may call and how names are
//! resolved.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::spec::ServiceId;
use crate::table::DestinationName;

#[derive(Clone)]
pub enum Listener {
    /// Serves public services by host, path or model, with their control paths closed.
    Public,
    /// Serves every service in the same ways.
    Internal,
    /// Serves the services that a request's pass is for, with their control paths closed. The API
    /// server takes any of its users there.
    Pass,
    /// Stands for one port of one Kubernetes Service. A `Host` could not say which, since a short
    /// name is the same in every namespace.
    ServicePort(PortTarget),
    /// Takes messages from the other gateways.
    Peer,
    /// A port of `salver serve`, on which models also go by their bare names.
    Local(LocalListener),
}

impl Listener {
    /// Whether its requests have come in by another listener first.
    pub(crate) fn is_inner(&self) -> bool {
        match self {
            Self::Local(local) => local.is_inner,
            _ => matches!(self, Self::Peer),
        }
    }
}

#[derive(Clone, Default)]
pub struct LocalListener {
    /// Whether other machines can reach it.
    pub is_exposed: bool,
    /// Host names and origins that are allowed besides this machine's. `*` allows all.
    pub allowed_hosts: Vec<String>,
    /// Only the processes of `serve` know it, and they pass on requests that have been admitted.
    pub is_inner: bool,
    /// The only service and component that it serves, for a transformer that calls its predictor.
    /// A [standby](ServiceId::standby) ID stands for the service's own while it is not in the table.
    pub component: Option<(ServiceId, String)>,
}

/// Where a listener port leads for now, if anywhere.
#[derive(Clone, Default)]
pub struct PortTarget(pub(crate) Arc<RwLock<Option<DestinationName>>>);

impl PortTarget {
    pub(crate) fn set(&self, name: Option<DestinationName>) {
        *self.0.write() = name;
    }
}
