//! The Deployment.

use k8s_openapi::api::apps::v1::{DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec, Probe, TCPSocketAction};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::config::Deploy;
use salver_api::{Kind, StringMap, keys};

use crate::Child;
use crate::pod::ContainerExt;
use crate::service::resolve::{Workers, Workload};
use crate::service::{Context, names};

/// With no `replicas`, the count is left to whoever scales it.
pub(super) fn build(cx: &Context, workload: &Workload, replicas: Option<i32>) -> Child {
    let (metadata, selector) = (
        super::metadata(cx, workload),
        super::selector(&workload.name),
    );
    super::pin(
        deployment(
            metadata,
            selector,
            &workload.pod,
            replicas,
            strategy(cx, workload),
        ),
        workload,
    )
}

pub(super) fn build_workers(cx: &Context, head: &Workload, workers: &Workers) -> Child {
    let selector = super::selector(&format!("{}-worker", head.name));
    let labels = workers
        .labels
        .clone()
        .into_iter()
        .chain(selector.clone())
        .collect();
    let metadata = cx.metadata(
        &names::workers(cx.service.name()),
        labels,
        workers.annotations.clone(),
    );
    let mut strategy = strategy(cx, head);
    // A new head waits for all of its workers, so they must all start at once.
    strategy.rolling_update = strategy.rolling_update.map(|_| rolling("100%", "0%"));
    deployment(
        metadata,
        selector,
        &workers.pod,
        Some(workers.replicas),
        strategy,
    )
}

fn deployment(
    metadata: ObjectMeta,
    selector: StringMap,
    pod: &PodSpec,
    replicas: Option<i32>,
    strategy: DeploymentStrategy,
) -> Child {
    let spec = DeploymentSpec {
        replicas,
        selector: LabelSelector {
            match_labels: Some(selector),
            match_expressions: None,
        },
        strategy: Some(strategy),
        template: PodTemplateSpec {
            metadata: Some(metadata.clone()),
            spec: Some(with_defaults(pod.clone())),
        },
        ..DeploymentSpec::default()
    };
    Child::new(Kind::Deployment, metadata, "spec", spec)
}

/// Every field is spelt out: one left to the API server would have no owner, and would block a
/// change to `Recreate`.
fn strategy(cx: &Context, workload: &Workload) -> DeploymentStrategy {
    let own = workload.spec.deployment_strategy.clone();
    if own.as_ref().is_some_and(|own| {
        own.type_
            .as_deref()
            .is_some_and(|kind| kind != "RollingUpdate")
    }) {
        return own.unwrap_or_default();
    }
    let configured = &cx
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
