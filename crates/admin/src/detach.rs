//! Makes every service do without the gateway, while the operator is paused or gone.

use std::time::Duration;

use salver_api::convert::metadata_of;
use salver_api::json::text;
use salver_api::{Kind, gateway, keys};
use salver_cluster::objects::{Metadata, Service, Workload};
use salver_inspect::for_all;
use salver_plan::Key;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::session::{NotYet, Session};

/// For kube-proxy and ingress controllers to learn of a Service's pods.
const OVERLAP: Duration = Duration::from_secs(5);

/// How long to wait for a sleeping model, while the gateway queues its requests.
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
    let mut candidates = Vec::new();
    let mut scaled = Vec::new();
    for deployment in session.children::<Value>(Kind::Deployment).await? {
        let metadata = Metadata::of(&deployment);
        if gateway::is_candidate(&metadata_of(&deployment)) {
            candidates.push(metadata.key(Kind::Deployment));
        } else if metadata.annotation(gateway::SCALING).is_some() {
            scaled.push(metadata.key(Kind::Deployment));
        }
    }
    for set in session.children::<Workload>(Kind::LeaderWorkerSet).await? {
        if set.metadata.annotation(gateway::SCALING).is_some() {
            scaled.push(set.metadata.key(Kind::LeaderWorkerSet));
        }
    }
    for_all(scaled.iter().map(|key| session.edit(key, wake))).await?;
    if wait != Wait::Never {
        for_all(scaled.iter().map(|key| await_pod(session, key, wait))).await?;
    }

    // They would keep every caller from the pods.
    let ours = format!("{}=required", gateway::AUTH);
    let policies = session.keys(Kind::NetworkPolicy, "", &ours).await?;
    session.delete_all(&policies).await?;

    let services = session.children::<Service>(Kind::Service).await?;
    let behind = services.iter().filter(|it| it.spec.is_behind_gateway());
    let behind = Vec::from_iter(behind.map(|it| it.metadata.key(Kind::Service)));
    for_all(behind.iter().map(|key| session.edit(key, select_pods))).await?;

    let ours = format!("{}={}", gateway::OUR_SLICE.0, gateway::OUR_SLICE.1);
    let slices = session.keys(Kind::EndpointSlice, "", &ours).await?;
    if wait != Wait::Never && !slices.is_empty() {
        tokio::time::sleep(OVERLAP).await;
    }
    session.delete_all(&[slices, candidates].concat()).await
}

fn wake(live: Workload) -> Option<Value> {
    (live.spec.replicas == Some(0)).then(|| json!({"spec": {"replicas": 1}}))
}

async fn await_pod(session: &Session, key: &Key, wait: Wait) -> Result<()> {
    let ready = |live: &Workload| match key.kind {
        Kind::LeaderWorkerSet => live.status.ready_replicas,
        _ => live.status.available_replicas,
    };
    let has_pod = async || match session.reader.get::<Workload>(key).await? {
        Some(live) if ready(&live) < 1 => Err(NotYet::Waiting(format!(
            "{} {} has no ready pod yet",
            key.kind, key.name
        ))),
        _ => Ok(()),
    };
    let cause = match session.until(has_pod).await {
        Err(Error::Timeout(cause)) => cause,
        result => return result,
    };
    let live: Workload = session.reader.get(key).await?.unwrap_or_default();
    let needs_injection = live.metadata.label(keys::SERVICE_LABEL).is_some();
    if wait == Wait::ForInjected && needs_injection && live.status.replicas < 1 {
        return Err(Error::CannotWake(salver_inspect::title(key)));
    }
    session.warn(cause);
    Ok(())
}

/// A patch that has a Service select its own pods again.
fn select_pods(mut whole: Value) -> Option<Value> {
    let mut selector = json!(Service::deserialize(&whole).ok()?.direct_selector()?);
    selector[gateway::BEHIND] = Value::Null;
    let ports = &mut whole["spec"]["ports"];
    // The pods have no port of such a name.
    for port in ports.as_array_mut().into_iter().flatten() {
        let number = text(&port["targetPort"]).strip_prefix(keys::UNNAMED_PORT);
        if let Some(number) = number.and_then(|it| it.parse::<u16>().ok()) {
            port["targetPort"] = json!(number);
        }
    }
    Some(json!({
        "metadata": {"annotations": {gateway::SELECTOR: null}},
        "spec": {"selector": selector, "ports": ports},
    }))
}
