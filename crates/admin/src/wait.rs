//! The conditions that commands wait for, each with the cause if it is not met.

use salver_api::keys::{NAME_LABEL, PROBE_LABEL};
use salver_api::{Kind, config};
use salver_cluster::Collection;
use salver_cluster::names::OPERATOR;
use salver_cluster::objects::{ContainerStatus, Pod, Workload};
use salver_plan::{Key, PULL_FAILURES};
use serde_json::json;

use crate::error::{Error, Result};
use crate::session::{NotYet, Session};

/// A Deployment and its pods. Both are empty if it does not exist.
async fn with_pods(session: &Session, name: &str, namespace: &str) -> Result<(Workload, Vec<Pod>)> {
    let key = Key::new(Kind::Deployment, namespace, name);
    let Some(deployment) = session.reader.get::<Workload>(&key).await? else {
        return Ok(Default::default());
    };
    let pods = Collection::of(Kind::Pod, namespace).labels(&deployment.spec.selector.to_query());
    Ok((deployment, session.reader.list(&pods).await?))
}

/// The image may have been loaded since the last attempt, whose pods are waiting out a long
/// backoff.
pub(crate) async fn retry_failed_pulls(session: &Session, name: &str, home: &str) -> Result<()> {
    let (_, pods) = with_pods(session, name, home).await?;
    for pod in pods {
        let container = pod.status.container_statuses.first();
        if let Some(Error::ImagePull { .. }) = container.and_then(|it| lasting_failure(name, it)) {
            session.delete(&pod.metadata.key(Kind::Pod)).await?;
        }
    }
    Ok(())
}

pub(crate) async fn crds_are_served(session: &Session) -> Result<(), NotYet> {
    for kind in Kind::OURS {
        if session
            .reader
            .has_any(&Collection::of(*kind, ""))
            .await?
            .is_none()
        {
            return Err(NotYet::Waiting(format!(
                "the API server does not serve {kind}"
            )));
        }
    }
    Ok(())
}

/// Whether a Deployment has rolled out. It fails at once for what waiting will not fix.
pub(crate) async fn is_running(session: &Session, name: &str, home: &str) -> Result<(), NotYet> {
    let (deployment, mut pods) = with_pods(session, name, home).await?;
    if has_rolled_out(&deployment) {
        return Ok(());
    }
    // The pods of an earlier attempt may still be failing with their own image.
    let image = deployment.spec.template.spec.image();
    pods.retain(|pod| pod.spec.image() == image && !pod.metadata.is_terminating());
    let failure = |pod: &Pod| lasting_failure(name, pod.status.container_statuses.first()?);
    if let Some(error) = pods.iter().find_map(failure) {
        return Err(NotYet::Failed(error));
    }
    let mut of_pods = pods.iter().flat_map(|pod| &pod.status.conditions.0);
    let of_deployment = deployment.status.conditions.get("ReplicaFailure");
    let condition = of_deployment.or_else(|| of_pods.find(|it| it.reason == "Unschedulable"));
    let cause = condition.map_or("see its pods' logs", |condition| &condition.message);
    Err(NotYet::Waiting(format!(
        "Deployment {name} is not ready: {cause}"
    )))
}

fn has_rolled_out(
    Workload {
        metadata,
        spec,
        status,
    }: &Workload,
) -> bool {
    let counts = [
        status.replicas,
        status.updated_replicas,
        status.available_replicas,
    ];
    status.observed_generation == metadata.generation
        && counts.iter().all(|count| Some(*count) == spec.replicas)
}

fn lasting_failure(workload: &str, container: &ContainerStatus) -> Option<Error> {
    let waiting = container.state.waiting.as_ref()?;
    let crash = |cause: &str| Some(Error::Crash(workload.to_owned(), cause.trim().to_owned()));
    match waiting.reason.as_str() {
        reason if PULL_FAILURES.contains(&reason) => Some(Error::ImagePull {
            image: container.image.clone(),
            cause: waiting.message.clone(),
        }),
        "CreateContainerConfigError" => crash(&waiting.message),
        "CrashLoopBackOff" if container.restart_count > 1 => {
            let ended = container.last_state.terminated.as_ref();
            crash(ended.map_or("", |ended| &ended.message))
        }
        _ => None,
    }
}

pub(crate) async fn has_no_pods(session: &Session, home: &str, labels: &str) -> Result<(), NotYet> {
    let pods = Collection::of(Kind::Pod, home).labels(labels);
    for pod in session.reader.list::<Pod>(&pods).await? {
        if !matches!(pod.status.phase.as_str(), "Failed" | "Succeeded") {
            let name = pod.metadata.name;
            return Err(NotYet::Waiting(format!("Pod {name} has not stopped")));
        }
    }
    Ok(())
}

pub(crate) async fn operator_has_stopped(session: &Session, home: &str) -> Result<(), NotYet> {
    has_no_pods(session, home, &format!("{NAME_LABEL}={OPERATOR}")).await
}

/// A dry run of each kind of service proves that the webhooks respond.
pub(crate) async fn admission_works(session: &Session, namespace: &str) -> Result<(), NotYet> {
    for (kind, spec) in [
        (
            Kind::InferenceService,
            json!({"predictor": {"sklearn": {"storageUri": "pvc://probe"}}}),
        ),
        (Kind::LlmService, json!({"model": {"uri": "pvc://probe"}})),
    ] {
        let probe = json!({
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "metadata": {"generateName": "probe-", "labels": {PROBE_LABEL: "true"}},
            "spec": spec,
        });
        let unnamed = Key::new(kind, namespace, "");
        match session.client().dry_run().create(&unnamed, &probe).await {
            // A rejection comes from a policy of the cluster's own, after the webhooks responded.
            Err(error) if !error.is_rejection() => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}

/// The leader adds the configuration after the runtimes.
pub(crate) async fn is_seeded(session: &Session, home: &str) -> Result<(), NotYet> {
    let key = Key::new(Kind::ConfigMap, home, config::NAME);
    let cause = "the operator has not added its runtimes and configuration";
    let configuration = session.reader.get_metadata(&key).await?;
    configuration
        .map(drop)
        .ok_or(NotYet::Waiting(cause.to_owned()))
}
