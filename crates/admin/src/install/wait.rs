//! The conditions that an install waits for, each with the cause if it does not hold.

use salver_api::keys::PROBE_LABEL;
use salver_api::{Kind, config};
use salver_operator::api;
use salver_plan::{Key, PULL_FAILURES};
use serde_json::{Value, json};

use crate::session::Pending;
use crate::{Error, Result, Session, each, name_of, text};

pub(crate) fn selector(workload: &Value) -> String {
    let labels = workload["spec"]["selector"]["matchLabels"]
        .as_object()
        .into_iter()
        .flatten();
    Vec::from_iter(labels.map(|(key, value)| format!("{key}={}", text(value)))).join(",")
}

async fn pods_of(session: &Session, name: &str, namespace: &str) -> Result<(Value, Vec<Value>)> {
    let Some(deployment) = session
        .read(&api::path(&Key::new(Kind::Deployment, namespace, name)))
        .await?
    else {
        return Ok(Default::default());
    };
    let pods = session
        .list(
            &api::collection(Kind::Pod, namespace),
            &selector(&deployment),
        )
        .await?;
    Ok((deployment, pods))
}

/// The image may have been loaded since the last attempt, whose pods are waiting out a long
/// backoff.
pub(super) async fn retry_failed_pulls(
    session: &Session,
    name: &str,
    namespace: &str,
) -> Result<()> {
    for pod in pods_of(session, name, namespace).await?.1 {
        if PULL_FAILURES.contains(&text(
            &pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"],
        )) {
            session
                .delete(&api::path(&Key::new(Kind::Pod, namespace, name_of(&pod))))
                .await?;
        }
    }
    Ok(())
}

pub(super) async fn crds_are_served(session: &Session) -> Result<(), Pending> {
    for kind in Kind::OURS {
        let list = session
            .read(&format!("{}?limit=1", api::collection(*kind, "")))
            .await?;
        list.ok_or_else(|| Pending::Waiting(format!("the API server does not serve {kind}")))?;
    }
    Ok(())
}

/// Whether a Deployment has rolled out. It fails at once for what waiting will not mend.
pub(crate) async fn is_running(
    session: &Session,
    name: &str,
    namespace: &str,
) -> Result<(), Pending> {
    let (deployment, pods) = pods_of(session, name, namespace).await?;
    let (status, spec) = (&deployment["status"], &deployment["spec"]);
    let is_current =
        status.is_object() && status["observedGeneration"] == deployment["metadata"]["generation"];
    let is_full = |count: &&str| status[count].as_i64().unwrap_or(0) == spec["replicas"];
    if is_current
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(is_full)
    {
        return Ok(());
    }
    let mut conditions =
        Vec::from_iter(each(&status["conditions"]).filter(|it| it["type"] == "ReplicaFailure"));
    // The pods of an earlier attempt may still be failing with their own image.
    let image = &spec["template"]["spec"]["containers"][0]["image"];
    let is_new = |pod: &&Value| {
        pod["spec"]["containers"][0]["image"] == *image
            && pod["metadata"]["deletionTimestamp"].is_null()
    };
    for pod in pods.iter().filter(is_new) {
        let container = &pod["status"]["containerStatuses"][0];
        let waiting = &container["state"]["waiting"];
        let crash = |cause: &Value| Error::Crash(name.to_owned(), text(cause).trim().to_owned());
        return Err(Pending::Failed(match text(&waiting["reason"]) {
            reason if PULL_FAILURES.contains(&reason) => Error::ImagePull {
                image: text(&container["image"]).to_owned(),
                cause: text(&waiting["message"]).to_owned(),
            },
            "CreateContainerConfigError" => crash(&waiting["message"]),
            "CrashLoopBackOff" if container["restartCount"].as_i64() > Some(1) => {
                crash(&container["lastState"]["terminated"]["message"])
            }
            _ => {
                conditions.extend(
                    each(&pod["status"]["conditions"]).filter(|it| it["reason"] == "Unschedulable"),
                );
                continue;
            }
        }));
    }
    let cause = conditions
        .first()
        .map_or("see its pods' logs", |condition| {
            text(&condition["message"])
        });
    Err(Pending::Waiting(format!(
        "Deployment {name} is not ready: {cause}"
    )))
}

pub(crate) async fn has_no_pods(
    session: &Session,
    namespace: &str,
    labels: &str,
) -> Result<(), Pending> {
    let pods = session
        .list(&api::collection(Kind::Pod, namespace), labels)
        .await?;
    let running = pods
        .iter()
        .find(|pod| !matches!(text(&pod["status"]["phase"]), "Failed" | "Succeeded"));
    running.map_or(Ok(()), |pod| {
        Err(Pending::Waiting(format!(
            "Pod {} has not stopped",
            name_of(pod)
        )))
    })
}

/// A dry run of each kind of service proves that the webhooks answer.
pub(crate) async fn admission_works(session: &Session, namespace: &str) -> Result<(), Pending> {
    for (kind, spec) in [
        (
            Kind::InferenceService,
            json!({"predictor": {"sklearn": {"storageUri": "pvc://probe"}}}),
        ),
        (Kind::LlmService, json!({"model": {"uri": "pvc://probe"}})),
    ] {
        let metadata = json!({"generateName": "probe-", "labels": {PROBE_LABEL: "true"}});
        let probe = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec});
        match session
            .api
            .create(
                &format!("{}?dryRun=All", api::collection(kind, namespace)),
                &probe,
            )
            .await
        {
            // A refusal comes from a policy of the cluster's own, once the webhooks have answered.
            Err(error) if !error.is_refusal() => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}

/// The leader adds the configuration after the runtimes.
pub(super) async fn is_seeded(session: &Session, namespace: &str) -> Result<(), Pending> {
    let configuration = session
        .read(&api::path(&Key::new(
            Kind::ConfigMap,
            namespace,
            config::NAME,
        )))
        .await?;
    let waiting =
        || Pending::Waiting("the operator has not added its runtimes and configuration".to_owned());
    configuration.map(drop).ok_or_else(waiting)
}
