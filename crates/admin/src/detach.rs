//! Makes every service do without the gateway, while the operator is paused or gone.

use std::time::Duration;

use salver_api::convert::metadata_of;
use salver_api::{Kind, gateway, keys};
use salver_operator::api;
use salver_plan::Key;
use serde_json::{Value, json};

use crate::session::{Pending, for_all};
use crate::{Error, Result, Session, name_of, text};

/// For kube-proxy and ingress controllers to learn of a Service's pods.
const OVERLAP: Duration = Duration::from_secs(5);

/// The children of `kind` that all services and graphs have.
async fn children(session: &Session, kind: Kind) -> Result<Vec<(String, Value)>> {
    let mut all = Vec::new();
    for labels in keys::CHILD_SELECTORS {
        let path = |it: &Value| {
            api::path(&Key::new(
                kind,
                text(&it["metadata"]["namespace"]),
                name_of(it),
            ))
        };
        session
            .pages(&api::collection(kind, ""), labels, |child| {
                all.push((path(&child), child))
            })
            .await?;
    }
    Ok(all)
}

/// What a sleeping model is waited for, while the gateway holds its requests.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    /// The gateway has gone.
    Never,
    ForReady,
    /// The same, and it is an error if no pod is even created: no webhook will give a later one its
    /// model.
    ForInjected,
}

pub(crate) async fn detach(session: &Session, wait: Wait) -> Result<()> {
    let is_patient = wait != Wait::Never;
    let (candidates, mut scaled): (Vec<_>, Vec<_>) = children(session, Kind::Deployment)
        .await?
        .into_iter()
        .partition(|(_, it)| gateway::is_candidate(&metadata_of(it)));
    scaled.retain(|(_, it)| it["metadata"]["annotations"][gateway::SCALING].is_string());
    let wake =
        |live: &Value| (live["spec"]["replicas"] == 0).then(|| json!({"spec": {"replicas": 1}}));
    for_all(scaled.iter().map(|(path, _)| session.edit(path, wake))).await?;
    let waits = scaled
        .iter()
        .filter(|_| is_patient)
        .map(|(path, _)| async move {
            match session.until(|| has_pod(session, path)).await {
                Err(Error::Timeout(cause)) => {
                    let live = session.read(path).await?.unwrap_or_default();
                    let is_injected = live["metadata"]["labels"][keys::SERVICE_LABEL].is_string();
                    if wait == Wait::ForInjected
                        && is_injected
                        && live["status"]["replicas"].as_i64() < Some(1)
                    {
                        return Err(Error::CannotWake(format!(
                            "Deployment {}/{}",
                            text(&live["metadata"]["namespace"]),
                            name_of(&live)
                        )));
                    }
                    session.warn(cause);
                }
                result => result?,
            }
            Ok(())
        });
    for_all(waits).await?;

    let services = children(session, Kind::Service).await?;
    let behind = services
        .iter()
        .filter(|(_, service)| service["spec"]["selector"][gateway::BEHIND].is_string());
    for_all(behind.map(|(path, _)| session.edit(path, direct))).await?;
    let ours = format!("{}={}", gateway::OUR_SLICE.0, gateway::OUR_SLICE.1);
    let slices = session
        .list(&api::collection(Kind::EndpointSlice, ""), &ours)
        .await?;
    if is_patient && !slices.is_empty() {
        tokio::time::sleep(OVERLAP).await;
    }
    let path = |it: &Value| {
        api::path(&Key::new(
            Kind::EndpointSlice,
            text(&it["metadata"]["namespace"]),
            name_of(it),
        ))
    };
    let gone = Vec::from_iter(
        slices
            .iter()
            .map(path)
            .chain(candidates.into_iter().map(|(path, _)| path)),
    );
    for_all(gone.iter().map(|path| session.delete(path)))
        .await
        .map(drop)
}

async fn has_pod(session: &Session, path: &str) -> Result<(), Pending> {
    match session.read(path).await? {
        Some(live) if live["status"]["availableReplicas"].as_i64() < Some(1) => {
            Err(Pending::Waiting(format!(
                "Deployment {} has no ready pod yet",
                name_of(&live)
            )))
        }
        _ => Ok(()),
    }
}

fn direct(service: &Value) -> Option<Value> {
    let own = service["metadata"]["annotations"][gateway::SELECTOR].as_str()?;
    let mut selector: serde_json::Map<_, _> = serde_json::from_str(own).ok()?;
    selector.insert(gateway::BEHIND.to_owned(), Value::Null);
    Some(
        json!({"metadata": {"annotations": {gateway::SELECTOR: null}}, "spec": {"selector": selector}}),
    )
}
