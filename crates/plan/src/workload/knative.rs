//! The Knative Service.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::inference_service::Traffic;
use salver_api::{Kind, Reason, StringMap, keys};

use super::{Owner, Workload};
use crate::core::metadata::MetadataExt;
use crate::core::resource::Resource;
use crate::core::resource::add_ons::{KnativeServiceSpec, RevisionSettings};
use crate::core::{PlanFailure, PodTemplate, Result, View};
use crate::rollout::Record;

const INITIAL_SCALE: &str = "autoscaling.knative.dev/initial-scale";
/// Knative reads these on the Service, and refuses them on a revision.
const SERVICE_ANNOTATIONS: [&str; 2] = [
    "serving.knative.dev/rollout-duration",
    "serving.knative.openshift.io/enablePassthrough",
];

pub(crate) type KnativeService = Resource<KnativeServiceSpec>;

pub(crate) fn require_installed(view: &View) -> Result<()> {
    if view.serves(Kind::KnativeService) {
        return Ok(());
    }
    let message = "Knative mode needs Knative Serving, which this cluster lacks; install it, or \
                   use Standard mode";
    Err(PlanFailure::new(Reason::ServerlessModeRejected, message))
}

/// Knative rejects a whole Service over an initial scale that is no number, or that is zero where
/// it allows none.
pub(crate) fn drop_invalid_initial_scale(owner: &mut ObjectMeta, view: &View) -> Result<()> {
    let is_true = |flag: &String| {
        matches!(flag.as_str(), "1" | "t" | "T") || flag.eq_ignore_ascii_case("true")
    };
    let is_allowed = match owner.annotation(INITIAL_SCALE).map(str::parse::<i64>) {
        Some(Ok(0)) => super::knative_config::settings("config-autoscaler", view)?
            .get("allow-zero-initial-scale")
            .is_some_and(is_true),
        other => !matches!(other, Some(Err(_))),
    };
    if !is_allowed {
        crate::core::metadata::set(&mut owner.annotations, INITIAL_SCALE, None);
    }
    Ok(())
}

/// With no `traffic`, Knative sends all of it to the latest revision.
pub(crate) fn build(
    owner: &Owner,
    workload: &Workload,
    traffic: Option<Vec<Traffic>>,
) -> KnativeService {
    let mut annotations = workload.annotations.clone();
    let on_service = SERVICE_ANNOTATIONS
        .into_iter()
        .filter_map(|key| annotations.remove_entry(key))
        .collect();
    let mut metadata = owner.child_metadata(&workload.name, workload.labels.clone(), on_service);
    let template = match &workload.pinned {
        Some(template) => {
            // A pinned template does not come from the present inputs. The empty record lets the
            // next planned template replace it.
            Record::default().put(&mut metadata);
            template.clone()
        }
        None => template(owner, workload, annotations),
    };
    Resource {
        metadata,
        spec: KnativeServiceSpec { template, traffic },
    }
}

fn template(owner: &Owner, workload: &Workload, mut annotations: StringMap) -> PodTemplate {
    let settings = &workload.settings;
    annotations
        .entry(keys::KNATIVE_CLASS.to_owned())
        .or_insert("kpa.autoscaling.knative.dev".to_owned());
    let scaling = [
        (
            "autoscaling.knative.dev/target",
            settings.scale_target.map(|target| target.to_string()),
        ),
        (
            "autoscaling.knative.dev/metric",
            settings
                .scale_metric
                .map(|metric| metric.as_str().to_owned()),
        ),
        (
            keys::KNATIVE_MIN_SCALE,
            Some(settings.minimum().to_string()),
        ),
        (
            keys::KNATIVE_MAX_SCALE,
            settings.max_replicas.map(|max| max.to_string()),
        ),
    ];
    annotations.extend(
        scaling
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?))),
    );
    let metadata = ObjectMeta {
        labels: Some(owner.allowed_labels(workload.labels.clone())),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    PodTemplate::new(Some(&metadata), &workload.pod).with_revision_settings(&RevisionSettings {
        container_concurrency: settings.container_concurrency,
        timeout_seconds: settings.timeout,
        response_start_timeout_seconds: settings.timeout,
    })
}

/// A canary percentage splits traffic between the latest revision and the last one that had all of
/// it.
pub(crate) fn traffic(workload: &Workload, rolled_out: Option<&str>) -> Vec<Traffic> {
    let percent = rolled_out
        .and(workload.settings.canary_traffic_percent)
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
