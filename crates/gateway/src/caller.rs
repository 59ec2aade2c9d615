//! Who has sent a request, and what it may see and use.

use std::net::IpAddr;
use std::sync::Arc;

use http::HeaderName;

use crate::keys::Key;
use crate::schedule::name_hash;
use crate::spec::{Service, ServiceId};
use crate::users::{Rejection, Session};

pub(crate) struct Caller {
    pub address: IpAddr,
    /// Internal services exist for it.
    pub sees_internal: bool,
    /// Only the services of this key exist for it.
    pub pass: Option<Arc<Key>>,
    /// It could not reach a pod without the gateway.
    pub is_outside: bool,
    /// It passes on a request that has been admitted.
    pub is_trusted: bool,
    /// Whether it must authenticate for a service whose owner has not said.
    pub requires_auth: bool,
    pub identity: Identity,
}

pub(crate) enum Identity {
    None(Rejection),
    /// A token in this header. It is checked only once something depends on it, since it may be
    /// meant for the model's own server.
    Unchecked(HeaderName),
    Key(Arc<Key>),
    User(Arc<Session>),
    /// A pod of this service or graph.
    Insider(ServiceId),
}

impl Caller {
    /// One with the least rights.
    pub fn new(address: IpAddr) -> Self {
        Self {
            address,
            sees_internal: false,
            pass: None,
            is_outside: true,
            is_trusted: false,
            requires_auth: true,
            identity: Identity::None(Rejection::Missing),
        }
    }

    /// To the public, an internal service does not exist. Its names are still its own.
    pub fn sees(&self, service: &Service) -> bool {
        !service.components.is_empty()
            && (self.sees_internal || service.is_public)
            && (self.pass.as_ref()).is_none_or(|pass| pass.spec.covers(&service.id))
    }

    pub fn must_authenticate_for(&self, service: &Service) -> bool {
        !self.is_trusted && service.access.requires_auth.unwrap_or(self.requires_auth)
    }

    /// Whether its credential is known to be for this service.
    pub fn is_granted(&self, service: &Service) -> bool {
        match &self.identity {
            Identity::Key(key) => key.spec.covers(&service.id),
            Identity::User(session) => session.allows(service),
            _ => false,
        }
    }

    pub fn may_use(&self, service: &Service) -> bool {
        self.sees(service) && (!self.must_authenticate_for(service) || self.is_granted(service))
    }

    /// Why it has no identity, if it has none.
    pub fn rejection(&self) -> Option<Rejection> {
        match self.identity {
            Identity::None(rejection) => Some(rejection),
            Identity::Unchecked(_) => Some(Rejection::Unknown),
            _ => None,
        }
    }

    /// Tells it from the other callers of a service. Those with no identity count as one.
    pub fn flow(&self) -> u64 {
        match &self.identity {
            Identity::Key(key) => key.spec.uid,
            _ => self.name().as_deref().map_or(0, name_hash),
        }
    }

    /// A key has its priority only with the services that it is for.
    pub fn priority_with(&self, service: &Service) -> i32 {
        match &self.identity {
            Identity::Key(key) if key.spec.covers(&service.id) => key.spec.priority,
            _ => 0,
        }
    }

    /// What models and logs call it.
    pub fn name(&self) -> Option<String> {
        Some(match &self.identity {
            Identity::None(_) | Identity::Unchecked(_) => return None,
            Identity::Key(key) => ["key:", &key.spec.name].concat(),
            Identity::User(it) if it.is_reviewed() => format!("kubernetes:{}", it.user.name),
            Identity::User(it) => format!("oidc:{}", it.user.name),
            Identity::Insider(owner) => format!("service:{owner}"),
        })
    }
}
