//! The Deployment.

use k8s_openapi::api::apps::v1::{DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::core::v1::{PodSpec, Probe, TCPSocketAction};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use md5::{Digest, Md5};
use salver_api::config::Deploy;
use salver_api::json::compact;
use salver_api::{gateway, keys};

use super::{Owner, Workload, selector};
use crate::core::PodTemplate;
use crate::core::metadata::MetadataExt;
use crate::core::pod::ContainerExt;
use crate::core::resource::{Deployment, DeploymentSpec, match_labels};
use crate::rollout::Record;

/// With no `replicas`, the count is left to whoever scales it.
pub(crate) fn build(owner: &Owner, workload: &Workload, replicas: Option<i32>) -> Deployment {
    let mut metadata = workload.metadata(owner);
    let template = match &workload.pinned {
        Some(template) => {
            // A pinned template does not come from the present inputs. The empty record lets the
            // next planned template replace it.
            Record::default().put(&mut metadata);
            template.clone()
        }
        None => template(&metadata, workload),
    };
    let spec = DeploymentSpec {
        replicas,
        selector: match_labels(selector(&workload.name)),
        strategy: Some(strategy(owner, workload)),
        template,
    };
    Deployment { metadata, spec }
}

/// The workers of a multi-node `head`.
pub(crate) fn build_workers(owner: &Owner, head: &Workload, workers: &Workload) -> Deployment {
    let selector = selector(&format!("{}-worker", head.name));
    let labels = workers
        .labels
        .clone()
        .into_iter()
        .chain(selector.clone())
        .collect();
    let metadata = owner.child_metadata(&workers.name, labels, workers.annotations.clone());
    let mut strategy = strategy(owner, head);
    // A new head waits for all of its workers, so they must all start at once.
    strategy.rolling_update = strategy.rolling_update.map(|_| rolling("100%", "0%"));
    let spec = DeploymentSpec {
        replicas: workers.settings.min_replicas,
        selector: match_labels(selector),
        strategy: Some(strategy),
        template: template(&metadata, workers),
    };
    Deployment { metadata, spec }
}

fn template(metadata: &ObjectMeta, workload: &Workload) -> PodTemplate {
    PodTemplate::new(Some(metadata), &workload.pod.clone().map(with_defaults))
}

pub(crate) fn revision_of(template: &PodTemplate) -> String {
    let digest = Md5::digest(compact(template.json()));
    String::from_iter(digest[..8].iter().map(|byte| format!("{byte:02x}")))
}

/// Annotates a Deployment with a digest of its template, by which a later canary tells a new
/// revision from the one that runs.
pub(crate) fn with_revision(mut deployment: Deployment) -> Deployment {
    let revision = revision_of(&deployment.spec.template);
    deployment
        .metadata
        .set_annotation(gateway::REVISION, revision);
    deployment
}

/// Every field is spelt out: one left to the API server would have no owner, and would block a
/// change to `Recreate`.
fn strategy(owner: &Owner, workload: &Workload) -> DeploymentStrategy {
    let own = workload.settings.deployment_strategy.clone();
    if own.as_ref().is_some_and(|own| {
        own.type_
            .as_deref()
            .is_some_and(|kind| kind != "RollingUpdate")
    }) {
        return own.unwrap_or_default();
    }
    let configured = &owner
        .view
        .config::<Deploy>()
        .deployment_rollout_strategy
        .default_rollout;
    let update = own.map_or_else(
        || rolling(&configured.max_surge, &configured.max_unavailable),
        |own| own.rolling_update.unwrap_or_default(),
    );
    let quarter = || Some(IntOrString::String("25%".to_owned()));
    let update = RollingUpdateDeployment {
        max_surge: update.max_surge.or_else(quarter),
        max_unavailable: update.max_unavailable.or_else(quarter),
    };
    DeploymentStrategy {
        type_: Some("RollingUpdate".to_owned()),
        rolling_update: Some(update),
    }
}

fn rolling(surge: &str, unavailable: &str) -> RollingUpdateDeployment {
    let amount = |text: &str| {
        (!text.is_empty()).then(|| {
            text.parse()
                .map_or_else(|_| IntOrString::String(text.to_owned()), IntOrString::Int)
        })
    };
    RollingUpdateDeployment {
        max_surge: amount(surge),
        max_unavailable: amount(unavailable),
    }
}

fn with_defaults(mut pod: PodSpec) -> PodSpec {
    for container in &mut pod.containers {
        container
            .image_pull_policy
            .get_or_insert("IfNotPresent".to_owned());
        if [keys::MAIN_CONTAINER, keys::TRANSFORMER_CONTAINER].contains(&container.name.as_str()) {
            let port = IntOrString::Int(container.first_port().unwrap_or(keys::HTTP_PORT));
            let probe = Probe {
                tcp_socket: Some(TCPSocketAction { port, host: None }),
                ..Probe::default()
            };
            container.readiness_probe.get_or_insert(probe);
        }
    }
    pod
}
