//! Where the services run.

use std::sync::Arc;

use async_trait::async_trait;
use salver_call::Model;
use salver_inspect::status::ServiceStatus;
use salver_inspect::traffic::Reading;
use salver_inspect::{Error, Reader};
use salver_plan::Key;

#[derive(Default)]
pub struct Listing {
    pub services: Vec<ServiceStatus>,
    /// Why they may have changed unseen.
    pub stale_cause: Option<String>,
    /// Set if the user may see only this one of the namespaces that were asked for.
    pub only_namespace: Option<String>,
}

pub struct Log {
    pub title: String,
    pub lines: Vec<String>,
}

#[async_trait]
pub trait Source: Send + Sync {
    /// Only a cluster has events, releases, keys and caches, and can be changed.
    fn cluster(&self) -> Option<&Reader>;

    /// The one that a form begins with.
    fn namespace(&self) -> &str;

    /// An empty `namespace` stands for all.
    async fn services(&self, namespace: &str) -> Result<Arc<Listing>, Error>;

    /// That service with its parts, or none if it does not exist.
    async fn service(&self, key: &Key) -> Result<Arc<Listing>, Error>;

    async fn traffic(&self) -> Result<Reading, Error>;

    async fn logs(&self, service: &Key) -> Result<Vec<Log>, Error>;

    /// A way to call it, which the caller closes.
    async fn model(&self, service: &Key) -> Result<Model, salver_call::Error>;
}
