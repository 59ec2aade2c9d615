//! Tells Prometheus where to scrape, and Knative's queue proxy what to aggregate.

use k8s_openapi::api::core::v1::{ContainerPort, PodSpec};
use salver_api::config::MetricsAggregator;
use salver_api::{StringMap, keys};

use crate::core::View;
use crate::core::pod::{ContainerExt, PodExt};

const AGGREGATE_PORT: i32 = 9088;
const QUEUE_PROXY_PORT: i32 = 9091;

pub(super) fn inject(pod: &mut PodSpec, annotations: &mut StringMap, view: &View) {
    let config = view.config::<MetricsAggregator>();
    let mut is_on = |key: &str, default: &str| {
        annotations
            .entry(key.to_owned())
            .or_insert_with(|| default.to_owned())
            == "true"
    };
    let aggregate = is_on(
        "serving.kserve.io/enable-metric-aggregation",
        &config.enable_metric_aggregation,
    );
    if is_on(
        "serving.kserve.io/enable-prometheus-scraping",
        &config.enable_prometheus_scraping,
    ) {
        let port = if aggregate {
            AGGREGATE_PORT
        } else {
            QUEUE_PROXY_PORT
        };
        annotations.insert("prometheus.io/port".to_owned(), port.to_string());
        annotations.insert("prometheus.io/path".to_owned(), "/metrics".to_owned());
    }
    let Some(proxy) = pod.container_mut("queue-proxy").filter(|_| aggregate) else {
        return;
    };
    let annotation = |key: &str, default| annotations.get(key).map_or(default, String::as_str);
    proxy.set_var(
        "KSERVE_CONTAINER_PROMETHEUS_METRICS_PORT",
        annotation(keys::PROMETHEUS_PORT, "8080"),
    );
    proxy.set_var(
        "KSERVE_CONTAINER_PROMETHEUS_METRICS_PATH",
        annotation(keys::PROMETHEUS_PATH, "/metrics"),
    );
    proxy.set_var("AGGREGATE_PROMETHEUS_METRICS_PORT", AGGREGATE_PORT);
    let (name, ports) = (
        Some("aggr-metric".to_owned()),
        proxy.ports.get_or_insert_default(),
    );
    if !ports.iter().any(|port| port.name == name) {
        ports.push(ContainerPort {
            name,
            container_port: AGGREGATE_PORT,
            protocol: Some("TCP".to_owned()),
            ..Default::default()
        });
    }
}
