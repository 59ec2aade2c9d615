//! Who may call a service, and the credentials by which callers are known.

use std::net::IpAddr;
use std::sync::Arc;

use futures::future::BoxFuture;
pub use salver_api::api_key::Period;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::ServiceId;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    /// With `None`, the listener decides.
    pub requires_auth: Option<bool>,
    /// The members of these groups may call it with a token of an [`Issuer`](super::Issuer).
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApiKey {
    /// `NAMESPACE/NAME`.
    pub name: Arc<str>,
    /// Tells it from an earlier key of its name, whose usage is not its own.
    pub uid: u64,
    /// Of two keys with one secret, the older counts.
    pub created: i64,
    pub digest: [u8; 32],
    /// In its namespace. With `None`, all of them.
    pub services: Option<Vec<String>>,
    /// In seconds since 1970.
    pub expires: Option<i64>,
    pub limits: Limits,
    /// Under overload, the requests of a higher one go first.
    pub priority: i32,
}

impl ApiKey {
    pub fn digest_of(secret: impl AsRef<[u8]>) -> [u8; 32] {
        Sha256::digest(secret).into()
    }

    /// For [`ApiKey::uid`]. Every gateway and every release gives the same.
    pub fn uid_of(text: &str) -> u64 {
        let [a, b, c, d, e, f, g, h, ..] = Self::digest_of(text);
        u64::from_be_bytes([a, b, c, d, e, f, g, h])
    }

    /// Its namespace, and its name there.
    pub fn parts(&self) -> (&str, &str) {
        self.name.split_once('/').unwrap_or_default()
    }

    pub fn covers(&self, service: &ServiceId) -> bool {
        self.parts().0 == service.namespace
            && (self.services.as_ref()).is_none_or(|all| all.contains(&service.name))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub requests_per_minute: Option<u64>,
    pub tokens_per_minute: Option<u64>,
    pub budget: Option<(u64, Period)>,
}

/// A pod that calls services with no credential: its own service or, for a graph's, any of its
/// namespace. It is known by its address.
#[derive(Clone, Debug, PartialEq)]
pub struct Insider {
    pub owner: ServiceId,
    pub addresses: Vec<IpAddr>,
}

/// Judges the tokens that are neither keys nor an issuer's. An error means that it cannot tell now.
pub trait Reviewer: Send + Sync {
    /// `audiences` are those that the token claims, if it is a JWT.
    fn authenticate<'a>(
        &'a self,
        token: &'a str,
        audiences: &'a [String],
    ) -> BoxFuture<'a, Result<Option<User>, String>>;

    fn authorize<'a>(
        &'a self,
        user: &'a User,
        service: &'a ServiceId,
    ) -> BoxFuture<'a, Result<bool, String>>;
}

#[derive(Clone, Debug, Default)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
    /// Whatever else its [`Reviewer`] needs to authorize it.
    pub details: Value,
}
