//! The Knative Service.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::inference_service::{ComponentStatus, Traffic};
use salver_api::{Kind, keys};
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::Child;
use crate::pod::given;
use crate::service::Context;
use crate::service::resolve::Workload;

/// Knative reads these on the Service, and refuses them on a revision.
const SERVICE_ANNOTATIONS: [&str; 2] =
    ["serving.knative.dev/rollout-duration", "serving.knative.openshift.io/enablePassthrough"];

#[derive(Serialize)]
struct Spec<'a> {
    template: Template<'a>,
    traffic: Vec<Traffic>,
}

#[derive(Serialize)]
struct Template<'a> {
    metadata: ObjectMeta,
    spec: Revision<'a>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Revision<'a> {
    #[serde(flatten)]
    pod: &'a PodSpec,
    container_concurrency: Option<i64>,
    timeout_seconds: Option<i64>,
    response_start_timeout_seconds: Option<i64>,
}

pub(super) fn build(cx: &Context, workload: &Workload, status: Option<&ComponentStatus>) -> Child {
    let spec = &workload.spec;
    let mut annotations = workload.annotations.clone();
    let on_service = SERVICE_ANNOTATIONS.into_iter().filter_map(|key| annotations.remove_entry(key)).collect();
    annotations.entry(keys::KNATIVE_CLASS.to_owned()).or_insert("kpa.autoscaling.knative.dev".to_owned());
    let scaling = [
        ("autoscaling.knative.dev/target", spec.scale_target.map(|target| target.to_string())),
        ("autoscaling.knative.dev/metric", spec.scale_metric.map(|metric| metric.as_str().to_owned())),
        (keys::KNATIVE_MIN_SCALE, Some(spec.minimum().to_string())),
        (keys::KNATIVE_MAX_SCALE, spec.maximum().map(|max| max.to_string())),
    ];
    annotations.extend(scaling.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    let labels = cx.allowed_labels(&Some(workload.labels.clone()));
    let template = Template {
        metadata: ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ObjectMeta::default() },
        spec: Revision {
            pod: &workload.pod,
            container_concurrency: spec.container_concurrency,
            timeout_seconds: spec.timeout,
            response_start_timeout_seconds: spec.timeout,
        },
    };
    let metadata = cx.metadata(&workload.name, workload.labels.clone(), on_service);
    Child::new(Kind::KnativeService, metadata, "spec", Spec { template, traffic: traffic(workload, status) })
}

/// A canary percentage splits traffic between the latest revision and the last one that had all of it.
fn traffic(workload: &Workload, status: Option<&ComponentStatus>) -> Vec<Traffic> {
    let rolled_out = status.and_then(|status| given(&status.latest_rolledout_revision));
    let percent = rolled_out.and(workload.spec.canary_traffic_percent).unwrap_or(100);
    let is_tagged = workload.annotations.get("serving.kserve.io/enable-tag-routing").is_some_and(|flag| flag == "true");
    let latest = Traffic {
        tag: is_tagged.then(|| "latest".to_owned()),
        latest_revision: Some(true),
        percent: Some(percent),
        ..Traffic::default()
    };
    let previous = Traffic {
        tag: Some("prev".to_owned()),
        revision_name: rolled_out.map(str::to_owned),
        latest_revision: Some(false),
        percent: Some(100i64.saturating_sub(percent)),
        ..Traffic::default()
    };
    if percent < 100 { vec![latest, previous] } else { vec![latest] }
}
