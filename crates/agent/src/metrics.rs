//! What the sidecar counts, for Prometheus.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Why a record never reached the sink.
#[derive(Clone, Copy)]
pub(crate) enum Loss {
    QueueFull,
    /// It alone is larger than the queue.
    TooLarge,
    /// The caller or the server broke off before the end of the body.
    Incomplete,
    SinkFailed,
}

pub(crate) struct Metrics {
    registry: Registry,
    pub requests: Counter,
    pub server_failures: Counter,
    pub log_sent: Counter,
    pub log_retries: Counter,
    log_dropped: [Counter; 4],
    pub log_queue_bytes: Gauge,
    pub batches: Counter,
    pub batch_instances: Counter,
    pub batches_split: Counter,
    pub batch_refusals: Counter,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("salver_agent");
        let r = &mut registry;
        let dropped: Family<[(&str, &str); 1], Counter> = add(
            r,
            "log_dropped",
            "Records that were not delivered, by reason: queue_full, too_large for the whole queue, \
             incomplete if the body broke off, or sink_failed",
        );
        let reasons = ["queue_full", "too_large", "incomplete", "sink_failed"];
        Self {
            requests: add(r, "requests", "Requests, other than probes"),
            server_failures: add(
                r,
                "server_failures",
                "Calls to which the model server did not respond",
            ),
            log_sent: add(r, "log_sent", "Records that the sink accepted"),
            log_retries: add(
                r,
                "log_retries",
                "Deliveries that failed, and are tried again",
            ),
            log_dropped: reasons.map(|reason| dropped.get_or_create(&[("reason", reason)]).clone()),
            log_queue_bytes: add(
                r,
                "log_queue_bytes",
                "The size of the records that are not yet delivered",
            ),
            batches: add(r, "batches", "Batches sent to the model server"),
            batch_instances: add(r, "batch_instances", "Instances in those batches"),
            batches_split: add(
                r,
                "batches_split",
                "Batches that failed, and were sent again a caller at a time",
            ),
            batch_refusals: add(
                r,
                "batch_refusals",
                "Requests that found the batcher's queue full",
            ),
            registry,
        }
    }

    pub fn log_dropped(&self, loss: Loss) -> &Counter {
        &self.log_dropped[loss as usize]
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
