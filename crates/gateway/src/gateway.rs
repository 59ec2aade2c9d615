//! The handle by which a feed runs a gateway.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use http::{HeaderName, HeaderValue};
use salver_api::traffic::Counters;
use salver_http::{Peer, Port, Server};
use tokio::net::TcpListener;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::ledger::{Ledger, Unstored};
use crate::listener::Listener;
use crate::pool::Pool;
use crate::spec::{
    ApiKey, EXPLAINER, Insider, Pod, PodId, Replica, Reviewer, Service, ServiceId, Settings,
};
use crate::state::{Budgets, Shared};
use crate::table::Destination;
use crate::{admin, pipeline, stale};

const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Clones are the same gateway.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

impl Gateway {
    pub fn new(budgets: Budgets) -> Self {
        let shared = Arc::new(Shared::new(budgets));
        let (keys, peers) = (Arc::clone(&shared.keys), Arc::clone(&shared.peers));
        tokio::spawn(Arc::clone(&shared.exchange).run(keys, peers));
        Self(shared)
    }

    /// From now on, the public listener and that of `serve` require authentication for each service
    /// whose owner has not said otherwise.
    pub fn require_auth(&self) {
        self.0.requires_auth.store(true, Relaxed);
    }

    /// Only the first call counts.
    pub fn set_reviewer(&self, reviewer: impl Reviewer + 'static) {
        let _ = self.0.users.reviewer.set(Box::new(reviewer));
    }

    /// `write` gets each line of the access log, on a thread of its own. Only the first call counts.
    pub fn set_log_writer(&self, write: impl FnMut(&str) + Send + 'static) {
        self.0.recorder.set_log_writer(write);
    }

    pub fn configure(&self, settings: Settings) {
        self.0.users.set_issuers(&settings.issuers);
        self.0.recorder.configure(&settings);
        *self.0.allowed_origins.write() = settings.allowed_origins;
    }

    /// Adds or changes a key. `stored` is what its store says that it has used.
    pub fn put_key(&self, key: ApiKey, stored: Ledger) {
        self.0.keys.put(key, stored);
    }

    /// `name` is `NAMESPACE/NAME`.
    pub fn remove_key(&self, name: &str) {
        self.0.keys.remove(name);
    }

    /// The usage that [`Gateway::put_key`] has not brought back yet.
    pub fn unstored_usage(&self) -> Vec<Unstored> {
        self.0.keys.unstored()
    }

    /// Returns once the other gateways have been told of all usage so far.
    pub async fn share_usage(&self) {
        self.0.keys.enqueue_unstored();
        self.0.exchange.complete().await;
    }

    /// With `None`, the pod is no insider, or no longer exists.
    pub fn set_insider(&self, pod: &PodId, insider: Option<Insider>) {
        self.0.table.write().insiders.set(pod, insider);
    }

    /// Takes requests until `stop`, and then lingers and drains as `server` says.
    pub fn serve(
        &self,
        port: impl Into<Port>,
        listener: Listener,
        server: Server,
        stop: CancellationToken,
    ) -> BoxFuture<'static, ()> {
        let common = Arc::new((Arc::clone(&self.0), listener));
        let port = port.into();
        let is_tls = port.certificates.is_some();
        server.serve(port, stop, move |mut request, Peer(address)| {
            if is_tls {
                let https = HeaderValue::from_static("https");
                request.headers_mut().insert(FORWARDED_PROTO, https);
            }
            let common = Arc::clone(&common);
            async move { pipeline::handle(&common.0, &common.1, request, address).await }
        })
    }

    /// Serves probes, metrics and the operator. It never stops, or a draining gateway's streams
    /// would count for nothing.
    pub fn serve_admin(&self, socket: TcpListener) -> BoxFuture<'static, ()> {
        let shared = Arc::clone(&self.0);
        Server::default().serve(socket, CancellationToken::new(), move |request, _| {
            std::future::ready(admin::handle(&shared, &request))
        })
    }

    /// Those of each service that has had a request.
    pub fn traffic(&self) -> Vec<Counters> {
        admin::traffic::counters(&self.0, "")
    }

    /// What `/readyz` says.
    pub fn set_ready(&self, is_ready: bool) {
        self.0.is_ready.store(is_ready, Relaxed);
    }

    /// Adds or changes a service. Returns whether that changed anything.
    pub fn put_service(&self, service: &Service) -> bool {
        let is_new = self
            .0
            .table
            .read()
            .services
            .get(&service.id)
            .is_none_or(|it| it.spec != *service);
        if is_new {
            self.0.table.write().put_service(service.clone());
        }
        is_new
    }

    pub fn remove_service(&self, id: &ServiceId) {
        self.0.table.write().remove_service(id);
    }

    pub fn put_pod(&self, pod: Pod) {
        self.0.table.write().put_pod(pod);
    }

    /// For a pod that has ended. Requests that it leaves unfinished end too.
    pub fn remove_pod(&self, id: &PodId) {
        self.0.table.write().remove_pod(id);
    }

    /// Whether the feed is missing changes. Meanwhile, an address that has failed is not dialled
    /// again, since it may have gone to another model's pod.
    pub fn set_stale(&self, is_stale: bool) {
        if self.0.table.read().stale_since().is_some() != is_stale {
            let since = is_stale.then(Instant::now);
            self.0.table.write().set_stale_since(since);
            if let Some(since) = since {
                tokio::spawn(stale::watch_addresses(Arc::clone(&self.0), since));
            }
        }
    }

    pub fn set_replicas(&self, replicas: &[Replica]) {
        self.0.peers.replace(replicas);
    }

    /// The [digest](crate::report::token_digest) of the token that lets its bearer pause a
    /// component.
    pub fn set_operator_digest(&self, digest: Option<String>) {
        *self.0.operator_digest.lock() = digest;
    }

    /// Whether a component, and each that it needs, has a ready pod or sleeps.
    pub fn is_healthy(&self, service: &ServiceId, component: &str) -> bool {
        self.component(service, component)
            .is_some_and(|it| it.is_healthy())
    }

    /// Whether each component of it that callers reach is healthy.
    pub fn is_service_healthy(&self, service: &ServiceId) -> bool {
        let service = self.0.table.read().services.get(service).cloned();
        service.is_some_and(|it| {
            it.entry().is_some_and(|entry| entry.is_healthy())
                && it.component(EXPLAINER).is_none_or(|it| it.is_healthy())
        })
    }

    /// In one step, the service `id` becomes the standby `old`, and the standby `new` becomes `id`.
    /// The future ends when the old one has no request left.
    pub fn take_over(
        &self,
        id: &ServiceId,
        old: &ServiceId,
        new: Option<&ServiceId>,
    ) -> impl Future<Output = ()> + use<> {
        let mut table = self.0.table.write();
        let entry = table.services.get(id);
        // A request holds the entry from its routing on, and a place in a pool to its last byte.
        let routed = entry.map(Arc::downgrade).unwrap_or_default();
        let components = entry.into_iter().flat_map(|it| it.components());
        let pools = Vec::from_iter(components.map(|it| Arc::clone(it.pool())));
        table.move_service(id, old);
        new.iter().for_each(|new| table.move_service(new, id));
        async move {
            while routed.strong_count() > 0 || pools.iter().any(|it| it.reading().active > 0) {
                sleep(Duration::from_millis(50)).await;
            }
        }
    }

    /// Ends once a component has had no request for `idle`. It is then paused, so that its pods can
    /// be stopped with no request on the way to them. It follows the component through a takeover.
    pub fn pause_when_idle(
        &self,
        service: &ServiceId,
        component: &str,
        idle: Duration,
    ) -> impl Future<Output = ()> + use<> {
        let pool = self.pool(service, component);
        async move {
            let mut left = idle;
            loop {
                sleep(left).await;
                match pool.as_ref().map(|pool| pool.pause_if_idle(idle)) {
                    Some(Err(time)) => left = time,
                    _ => return,
                }
            }
        }
    }

    /// Ends once a request has come for a component that has no pod.
    pub fn until_wanted(
        &self,
        service: &ServiceId,
        component: &str,
    ) -> impl Future<Output = ()> + use<> {
        let (mut demand, pool) = (self.0.demand.subscribe(), self.pool(service, component));
        async move {
            let reading = || pool.as_ref().map(|pool| pool.reading());
            // One that a fallback has taken has begun, and is never active.
            let begun = reading().map_or(0, |it| it.begun);
            let is_wanted = || reading().is_some_and(|it| it.active > 0 || it.begun > begun);
            while !is_wanted() && demand.changed().await.is_ok() {}
        }
    }

    fn pool(&self, service: &ServiceId, component: &str) -> Option<Arc<Pool>> {
        Some(Arc::clone(self.component(service, component)?.pool()))
    }

    fn component(&self, service: &ServiceId, component: &str) -> Option<Destination> {
        self.0
            .table
            .read()
            .services
            .get(service)?
            .component(component)
    }
}
