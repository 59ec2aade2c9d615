//! Moves services to newer pods: ends a release by hand, or takes the pod templates that an upgrade
//! or a takeover has left pending.

use salver_api::keys;
use salver_api::release::{ABORT, PROMOTE, Phase, ROLLOUT, ReleaseStatus};
use salver_cluster::Locate;
use salver_cluster::objects::ModelService;
use salver_inspect::status::{ServiceStatus, StatusWatch};
use salver_inspect::{Doing, Error, Reader, ServiceName, for_all, title};
use salver_plan::Key;
use salver_plan::rollout::Record;
use serde_json::{Value, json};

use crate::error::Result;
use crate::session::Session;

/// Ends a service's release as `Promoted` or `Rejected`, and says what it has done. With a
/// `revision`, it must be that one's.
pub async fn end(
    reader: &Reader,
    (key, json): (Key, Value),
    revision: Option<&str>,
    wanted: Phase,
) -> Result<String, Error> {
    let is_current = json["status"]["observedGeneration"] == json["metadata"]["generation"];
    let ModelService {
        metadata, status, ..
    } = serde_json::from_value(json).unwrap_or_default();
    let refuse = |cause: &str| Err(Error::Input(format!("{} {cause}", title(&key))));
    let release = match ReleaseStatus::of(Some(&status.annotations)).release {
        _ if metadata.annotation(ROLLOUT).is_none() => {
            return refuse(&format!(
                "has no {ROLLOUT}; a canary that you run is steered by its share in the spec"
            ));
        }
        _ if !is_current => return refuse("has an edit that the operator has not seen; try again"),
        Some(release) => release,
        None => return refuse("has no release under way"),
    };
    let (own, other, verb) = match wanted {
        Phase::Promoted => (PROMOTE, ABORT, "Promoting"),
        _ => (ABORT, PROMOTE, "Rolling back"),
    };
    let now = &release.revision;
    if let Some(revision) = revision.filter(|it| it != now) {
        return refuse(&format!("is releasing revision {now}, and not {revision}"));
    } else if release.phase == wanted {
        return Ok(format!("Revision {now} has already ended so."));
    } else if release.phase == Phase::Promoted {
        return refuse(&format!(
            "has already promoted revision {now}; to go back, undo the edit and promote that"
        ));
    }
    let patch = json!({"metadata": {"annotations": {own: now, other: null}}});
    let patched = reader.client.merge(&key, &patch).await;
    patched.doing(format_args!("annotate {key}"))?;
    Ok(format!("{verb} revision {now} of {}.", title(&key)))
}

/// With no `names`, updates every service in `namespace`, or in all namespaces if that is empty.
pub async fn update(session: &Session, namespace: &str, names: &[String]) -> Result<()> {
    let mut watch = StatusWatch::start(&session.reader, namespace, None).await?;
    let mut services = watch.services().await?;
    let names = names.iter().map(|name| name.parse());
    let names: Vec<ServiceName> = names.collect::<Result<_, _>>()?;
    for name in &names {
        if !services.iter().any(|service| name.matches(&service.key)) {
            return Err(Error::NoSuchService(name.name.clone()).into());
        }
    }
    services.retain(|service| names.is_empty() || names.iter().any(|it| it.matches(&service.key)));
    services.retain(|service| service.is_adopted || !service.pending.is_empty());
    if services.is_empty() {
        session.say("Nothing is pending.");
    }
    for_all(
        services
            .iter()
            .map(|service| clear_records(session, service)),
    )
    .await?;
    Ok(())
}

/// The operator does the rest, once the records no longer match the service's inputs.
async fn clear_records(session: &Session, service: &ServiceStatus) -> Result<()> {
    if service.is_adopted {
        let patch = json!({"status": {"annotations": {keys::ADOPTED: "{}"}}});
        session.patch(&service.key.status(), &patch).await?;
    }
    let mut metadata = Default::default();
    Record::default().put(&mut metadata);
    let patch = json!({"metadata": metadata});
    for pending in &service.pending {
        session.patch(&pending.key, &patch).await?;
    }
    session.say(format!("Updating {}.", title(&service.key)));
    Ok(())
}
