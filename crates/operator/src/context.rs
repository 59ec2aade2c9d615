//! What the operator's tasks share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use salver_api::Kind;
use salver_cluster::Client;
use salver_cluster::cache::Cache;
use salver_cluster::webhooks::WebhookUrl;
use salver_plan::Installation;
use tokio::runtime::Handle;

use crate::events::Recorder;
use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::webhook_paths::WebhookPaths;

pub struct Options {
    pub installation: Installation,
    /// Set when the operator runs outside the cluster.
    pub webhook_url: Option<WebhookUrl>,
    pub webhook_listen: Option<SocketAddr>,
    pub metrics_listen: Option<SocketAddr>,
    /// The kinds of which to add the built-in objects that the cluster lacks.
    pub catalog: Vec<Kind>,
    /// The only namespaces to serve. With none, all are.
    pub namespaces: Vec<String>,
    pub workers: usize,
    pub certificate_lifetime: Duration,
    /// Whether to issue a certificate for the gateway, and with which names besides the usual ones.
    pub certifies_gateway: bool,
    pub gateway_hosts: Vec<String>,
}

pub(crate) struct Operator {
    pub options: Options,
    /// The runtime that watches and reconciles, and the client for its tasks.
    pub worker: Handle,
    pub client: Client,
    /// For the webhooks and the Lease, which must never wait behind a reconcile.
    pub priority_client: Client,
    pub cache: Cache,
    pub queue: Arc<Queue>,
    pub metrics: Metrics,
    pub events: Recorder,
    pub memory: Memory,
    pub webhook_paths: WebhookPaths,
}
