//! The operator's Prometheus metrics.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use salver_api::Kind;

type Counters<const N: usize> = Family<[(&'static str, &'static str); N], Counter>;

pub(crate) struct Metrics {
    pub registry: Registry,
    pub ready: Gauge,
    pub leader: Gauge,
    pub certificate_expiry: Gauge,
    pub queue_depth: Gauge,
    pub services: Gauge,
    pub config_errors: Gauge,
    reconciles: Counters<2>,
    reconcile_seconds: Histogram,
    writes: Counters<2>,
    admissions: Counters<2>,
    admission_seconds: Histogram,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Metrics {
        let mut registry = Registry::with_prefix("salver");
        let r = &mut registry;
        let seconds = || Histogram::new(exponential_buckets(0.0005, 2.0, 16));
        Metrics {
            ready: add(
                r,
                "ready",
                "Whether this replica serves webhooks",
                Gauge::default(),
            ),
            leader: add(
                r,
                "leader",
                "Whether this replica reconciles",
                Gauge::default(),
            ),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the webhook certificate expires",
                Gauge::default(),
            ),
            queue_depth: add(
                r,
                "queue_depth",
                "Services that the leader is reconciling or about to",
                Gauge::default(),
            ),
            services: add(
                r,
                "services",
                "InferenceServices and LLMInferenceServices in the cluster",
                Gauge::default(),
            ),
            config_errors: add(
                r,
                "config_errors",
                "Invalid keys in inferenceservice-config",
                Gauge::default(),
            ),
            reconciles: add(
                r,
                "reconciles",
                "Passes over an object, by kind and by result: ok, conflict or error",
                Family::default(),
            ),
            reconcile_seconds: add(
                r,
                "reconcile_duration_seconds",
                "The length of a pass",
                seconds(),
            ),
            writes: add(
                r,
                "writes",
                "Writes to services and their children, by kind and verb",
                Family::default(),
            ),
            admissions: add(
                r,
                "admissions",
                "Webhook calls, by webhook and result",
                Family::default(),
            ),
            admission_seconds: add(
                r,
                "admission_duration_seconds",
                "The length of a webhook call",
                seconds(),
            ),
            registry,
        }
    }

    pub fn reconciled(&self, kind: Kind, result: &'static str, took: Duration) {
        self.reconciles
            .get_or_create(&[("kind", kind.name()), ("result", result)])
            .inc();
        self.reconcile_seconds.observe(took.as_secs_f64());
    }

    pub fn wrote(&self, kind: Kind, verb: &'static str) {
        let kind = if kind == Kind::KnativeService {
            "KnativeService"
        } else {
            kind.name()
        };
        self.writes
            .get_or_create(&[("kind", kind), ("verb", verb)])
            .inc();
    }

    pub fn admitted(&self, webhook: &'static str, allowed: bool, took: Duration) {
        self.admissions
            .get_or_create(&[
                ("webhook", webhook),
                ("result", if allowed { "allowed" } else { "refused" }),
            ])
            .inc();
        self.admission_seconds.observe(took.as_secs_f64());
    }
}
