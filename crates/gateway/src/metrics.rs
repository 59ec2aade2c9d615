//! Prometheus metrics, read from the pools' own meters when they are asked for.

use std::fmt;

use http::{HeaderValue, Response, header};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use salver_proxy::pool::{BUCKETS, Meter};
use salver_proxy::wire::Body;

use crate::Gateway;

type Labels = Vec<(&'static str, String)>;

/// A component has no series until its first request, so that idle services cost nothing.
#[derive(Debug)]
struct Meters(Vec<(Labels, Meter)>);

pub(crate) fn export(gateway: &Gateway) -> Response<Body> {
    let mut meters = Vec::new();
    for service in gateway.table.read().services.values() {
        let used = service
            .components()
            .map(|(component, pool)| (component, pool.meter()))
            .filter(|(_, meter)| meter.begun > 0);
        meters.extend(used.map(|(component, meter)| {
            let values =
                [&service.id.namespace, &service.id.name, &component.name].map(String::clone);
            (
                ["namespace", "service", "component"]
                    .into_iter()
                    .zip(values)
                    .collect(),
                meter,
            )
        }));
    }
    let (mut registry, mut page) = (Registry::with_prefix("salver_gateway"), String::new());
    registry.register_collector(Box::new(Meters(meters)));
    let _ = text::encode(&mut page, &registry);
    let mut response = Response::new(Body::whole(page));
    let format =
        HeaderValue::from_static("application/openmetrics-text; version=1.0.0; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, format);
    response
}

impl Collector for Meters {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let mut requests = page.encode_descriptor(
            "requests",
            "Requests that have ended",
            None,
            MetricType::Counter,
        )?;
        for (labels, meter) in &self.0 {
            for (status, count) in &meter.statuses {
                let labels = [labels.as_slice(), &[("code", status.to_string())]].concat();
                requests
                    .encode_family(&labels)?
                    .encode_counter::<NoLabelSet, _, u64>(count, None)?;
            }
        }
        let help = "From a request's head to its answer's last byte";
        let mut durations = page.encode_descriptor(
            "request_duration_seconds",
            help,
            None,
            MetricType::Histogram,
        )?;
        for (labels, meter) in &self.0 {
            let buckets =
                Vec::from_iter(BUCKETS.into_iter().chain([f64::MAX]).zip(meter.durations));
            let (sum, count) = (
                meter.total_duration.as_secs_f64(),
                meter.durations.iter().sum(),
            );
            durations
                .encode_family(labels)?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        let mut gauge = |name, help, read: fn(&Meter) -> i64| {
            let mut gauges = page.encode_descriptor(name, help, None, MetricType::Gauge)?;
            self.0.iter().try_for_each(|(labels, meter)| {
                gauges.encode_family(labels)?.encode_gauge(&read(meter))
            })
        };
        gauge(
            "active_requests",
            "Requests under way, those that wait included",
            |meter| meter.active.into(),
        )?;
        gauge(
            "waiting_requests",
            "Requests that wait for a pod",
            |meter| meter.waiting as i64,
        )
    }
}
