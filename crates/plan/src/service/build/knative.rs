//! The Knative Service.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::inference_service::{ComponentStatus, Traffic};
use salver_api::{Kind, keys};
use serde::Serialize;
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use super::revision;
use crate::Child;
use crate::pod::given;
use crate::rollout::repeatable;
use crate::service::resolve::Workload;
use crate::service::{Context, Wanted};
use crate::state::Stable;

/// Knative reads these on the Service, and refuses them on a revision.
const SERVICE_ANNOTATIONS: [&str; 2] = [
    "serving.knative.dev/rollout-duration",
    "serving.knative.openshift.io/enablePassthrough",
];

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

/// A canary's stable revision is known by its name, which a new Knative Service has not given out.
/// So one that is made anew starts on the stored stable template, and gets the canary's once that
/// has rolled out.
pub(super) fn plan(
    cx: &Context,
    workload: &Workload,
    status: Option<&ComponentStatus>,
    wanted: &mut Wanted,
) {
    let rolled_out = status.and_then(|status| status.latest_rolledout_revision.clone());
    let stored = cx
        .state
        .stable
        .get(&workload.name)
        .filter(|it| rolled_out.is_none() || it.revision == rolled_out);
    let running = || {
        let mut live: Value = cx.live.child(Kind::KnativeService, &workload.name)?;
        let is_rolled_out = live["status"]["observedGeneration"] == live["metadata"]["generation"]
            && live["status"]["latestCreatedRevisionName"] == *rolled_out.as_ref()?;
        let template = repeatable(live["spec"]["template"].take());
        is_rolled_out.then(|| Stable {
            revision: rolled_out.clone(),
            template,
            replicas: None,
        })
    };
    // After a rollback to the revision before, the Service's own template is the rejected one.
    let earlier = || {
        let revision = cx.view.fetch::<Value>(
            Kind::KnativeRevision,
            cx.service.namespace(),
            rolled_out.as_ref()?,
        );
        Some(Stable {
            revision: rolled_out.clone(),
            template: template_of(&revision.ok()??),
            replicas: None,
        })
    };
    let stable = revision::is_held_back(&workload.spec)
        .then(|| stored.cloned().or_else(running).or_else(earlier))
        .flatten();
    wanted
        .children
        .push(match stable.as_ref().filter(|_| rolled_out.is_none()) {
            Some(stable) => build(
                cx,
                &Workload::pinned(
                    workload.role,
                    &workload.name,
                    &workload.spec,
                    &stable.template,
                ),
                status,
            ),
            None => build(cx, workload, status),
        });
    wanted
        .stable
        .extend(stable.map(|stable| (workload.name.clone(), stable)));
}

/// The template that a Revision was made from.
fn template_of(revision: &Value) -> Value {
    let written = |field: &str| {
        let all = revision["metadata"][field]
            .as_object()
            .into_iter()
            .flatten();
        BTreeMap::from_iter(all.filter(|(key, _)| !key.starts_with("serving.knative.dev/")))
    };
    json!({"metadata": {"labels": written("labels"), "annotations": written("annotations")}, "spec": revision["spec"]})
}

fn build(cx: &Context, workload: &Workload, status: Option<&ComponentStatus>) -> Child {
    let spec = &workload.spec;
    let mut annotations = workload.annotations.clone();
    let on_service = SERVICE_ANNOTATIONS
        .into_iter()
        .filter_map(|key| annotations.remove_entry(key))
        .collect();
    annotations
        .entry(keys::KNATIVE_CLASS.to_owned())
        .or_insert("kpa.autoscaling.knative.dev".to_owned());
    let scaling = [
        (
            "autoscaling.knative.dev/target",
            spec.scale_target.map(|target| target.to_string()),
        ),
        (
            "autoscaling.knative.dev/metric",
            spec.scale_metric.map(|metric| metric.as_str().to_owned()),
        ),
        (keys::KNATIVE_MIN_SCALE, Some(spec.minimum().to_string())),
        (
            keys::KNATIVE_MAX_SCALE,
            spec.maximum().map(|max| max.to_string()),
        ),
    ];
    annotations.extend(
        scaling
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?))),
    );
    let labels = cx.allowed_labels(&Some(workload.labels.clone()));
    let template = Template {
        metadata: ObjectMeta {
            labels: Some(labels),
            annotations: Some(annotations),
            ..ObjectMeta::default()
        },
        spec: Revision {
            pod: &workload.pod,
            container_concurrency: spec.container_concurrency,
            timeout_seconds: spec.timeout,
            response_start_timeout_seconds: spec.timeout,
        },
    };
    let metadata = cx.metadata(&workload.name, workload.labels.clone(), on_service);
    let spec = Spec {
        template,
        traffic: traffic(workload, status),
    };
    super::pin(
        Child::new(Kind::KnativeService, metadata, "spec", spec),
        workload,
    )
}

/// A canary percentage splits traffic between the latest revision and the last one that had all of
/// it.
fn traffic(workload: &Workload, status: Option<&ComponentStatus>) -> Vec<Traffic> {
    let rolled_out = status.and_then(|status| given(&status.latest_rolledout_revision));
    let percent = rolled_out
        .and(workload.spec.canary_traffic_percent)
        .unwrap_or(100);
    let is_tagged = workload
        .annotations
        .get("serving.kserve.io/enable-tag-routing")
        .is_some_and(|flag| flag == "true");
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
    if percent < 100 {
        vec![latest, previous]
    } else {
        vec![latest]
    }
}
