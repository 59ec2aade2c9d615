//! The OpenTelemetryCollector: a sidecar that scrapes a pod's own metrics and pushes them to KEDA.

use salver_api::config::Collector;
use salver_api::{Kind, StringMap, keys};
use serde_json::json;

use super::{Owner, Workload};
use crate::core::resource::add_ons::{CollectorSpec, TargetAllocator};
use crate::core::{Child, Result};

pub(crate) fn build(owner: &Owner, workload: &Workload) -> Result<Option<Child>> {
    let queries = workload
        .settings
        .metrics
        .iter()
        .filter_map(|metric| metric.podmetric.as_ref());
    let names: Vec<_> = queries
        .flat_map(|query| query.metric.metric_names.iter().flatten())
        .collect();
    if names.is_empty() {
        return Ok(None);
    }
    owner
        .view
        .require(Kind::OpenTelemetryCollector, "a PodMetric")?;
    let config = owner.view.config::<Collector>();
    let port = workload
        .annotations
        .get(keys::PROMETHEUS_PORT)
        .map_or("8080", String::as_str);
    let scrape = json!({
        "job_name": "otel-collector",
        "scrape_interval": config.scrape_interval,
        "static_configs": [{"targets": [format!("localhost:{port}")]}],
    });
    // The ScaledObject's query selects by these labels.
    let labels = ["namespace", "deployment", "pod"].map(|label| {
        format!(r#"set(attributes["{label}"], resource.attributes["k8s.{label}.name"])"#)
    });
    let pipeline = json!({
        "receivers": ["prometheus"],
        "processors": ["resourcedetection/env", "transform", "filter/metrics"],
        "exporters": ["otlp"],
    });
    let file = json!({
        "receivers": {"prometheus": {"config": {"scrape_configs": [scrape]}}},
        "processors": {
            "resourcedetection/env": {"detectors": ["env"], "timeout": "2s", "override": false},
            "transform": {"metric_statements": [{"context": "datapoint", "statements": labels}]},
            "filter/metrics": {
                "metrics": {"include": {"match_type": "strict", "metric_names": names}},
            },
        },
        "exporters": {"otlp": {
            "endpoint": config.metric_receiver_endpoint,
            "compression": "none",
            "tls": {"insecure": true},
        }},
        "service": {"pipelines": {"metrics": pipeline}},
    });
    let spec = CollectorSpec {
        mode: "sidecar",
        // Unused by a sidecar. KServe sends it, and so the CRD fills in the same defaults.
        target_allocator: TargetAllocator {
            prometheus_cr: StringMap::new(),
        },
        resources: config.resource.requirements(),
        config: file,
    };
    let metadata = owner.child_metadata(
        &workload.name,
        StringMap::new(),
        workload.annotations.clone(),
    );
    Ok(Some(Child::new(metadata, spec)))
}
