//! Prometheus metrics, read from the pools' own meters when they are asked for.

use std::fmt;

use http::{HeaderValue, Response, header};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use salver_http::Body;

use super::key_metrics::KeySnapshot;
use super::token_metrics::TokenSnapshot;
use crate::pool::{BUCKETS, Reading, Results};
use crate::state::Shared;

type Labels<'a> = Vec<(&'static str, &'a str)>;

/// A component has no series until its first request, so that idle services cost nothing.
#[derive(Debug)]
struct Snapshot {
    /// Each with its namespace, service and name.
    components: Vec<([String; 3], Reading)>,
    is_stale: bool,
}

pub(crate) fn export(shared: &Shared) -> Response<Body> {
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(TokenSnapshot::of(&shared.table.read())));
    let own = registry.sub_registry_with_prefix("salver_gateway");
    own.register(
        "denied_requests",
        "Requests that were denied for their credential, its limits or a control path, by status code",
        shared.denied.clone(),
    );
    own.register(
        "dropped_log_lines",
        "Lines of the access log that its reader was too slow for",
        shared.recorder.dropped_lines.clone(),
    );
    own.register(
        "dropped_traces",
        "Traces that did not reach the collector",
        shared.recorder.dropped_traces.clone(),
    );
    own.register_collector(Box::new(KeySnapshot::of(&shared.keys)));
    own.register_collector(Box::new(Snapshot::of(shared)));
    let _ = text::encode(&mut page, &registry);
    let mut response = Response::new(Body::whole(page));
    let format =
        HeaderValue::from_static("application/openmetrics-text; version=1.0.0; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, format);
    response
}

impl Snapshot {
    fn of(shared: &Shared) -> Self {
        let table = shared.table.read();
        let components = table.destinations().filter_map(|destination| {
            let (id, reading) = (&destination.service.spec.id, destination.pool().reading());
            let names = [&id.namespace, &id.name, &destination.component().name];
            (reading.begun > 0).then(|| (names.map(String::clone), reading))
        });
        Self {
            components: components.collect(),
            is_stale: table.stale_since().is_some(),
        }
    }

    fn components(&self) -> impl Iterator<Item = (Labels<'_>, &Reading)> {
        self.components.iter().map(|(names, reading)| {
            let labels = ["namespace", "service", "component"].into_iter();
            (
                labels.zip(names.iter().map(String::as_str)).collect(),
                reading,
            )
        })
    }

    fn versions(&self) -> impl Iterator<Item = (Labels<'_>, &Results)> {
        self.components().flat_map(|(labels, reading)| {
            reading.versions.iter().map(move |(version, results)| {
                (
                    [labels.as_slice(), &[("version", &**version)]].concat(),
                    results,
                )
            })
        })
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let help = "Requests that have ended, by version and status code";
        let mut metric = page.encode_descriptor("requests", help, None, MetricType::Counter)?;
        for (labels, results) in self.versions() {
            for (status, count) in &results.statuses {
                let code = status.to_string();
                let labels = [labels.as_slice(), &[("code", code.as_str())]].concat();
                metric
                    .encode_family(&labels)?
                    .encode_counter::<NoLabelSet, _, u64>(count, None)?;
            }
        }

        let (name, help) = (
            "request_duration_seconds",
            "From a request's head to its response's last byte, by version",
        );
        let mut metric = page.encode_descriptor(name, help, None, MetricType::Histogram)?;
        for (labels, results) in self.versions() {
            let buckets =
                Vec::from_iter(BUCKETS.into_iter().chain([f64::MAX]).zip(results.durations));
            let (sum, count) = (
                results.total_duration.as_secs_f64(),
                results.durations.iter().sum(),
            );
            metric
                .encode_family(&labels)?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }

        let help = "Requests under way, by version. Those that wait have no version";
        let mut metric =
            page.encode_descriptor("active_requests", help, None, MetricType::Gauge)?;
        for (labels, results) in self.versions() {
            metric
                .encode_family(&labels)?
                .encode_gauge(&i64::from(results.active))?;
        }

        let help = "Requests that wait for a pod";
        let mut metric =
            page.encode_descriptor("waiting_requests", help, None, MetricType::Gauge)?;
        for (labels, reading) in self.components() {
            metric
                .encode_family(&labels)?
                .encode_gauge(&(reading.waiting as i64))?;
        }

        let help = "1 while the gateway cannot follow the API server, and routes by its last table";
        page.encode_descriptor("table_stale", help, None, MetricType::Gauge)?
            .encode_gauge(&i64::from(self.is_stale))
    }
}
