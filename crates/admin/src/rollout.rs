//! Lets services take the pod templates that an upgrade or a takeover has left pending.

use salver_api::keys;
use salver_cluster::Locate;
use salver_inspect::status::{ServiceStatus, StatusWatch};
use salver_inspect::{ServiceName, for_all, title};
use salver_plan::rollout::Record;
use serde_json::json;

use crate::error::Result;
use crate::session::Session;

/// With no `names`, updates every service in `namespace`, or in all namespaces if that is empty.
pub async fn update(session: &Session, namespace: &str, names: &[String]) -> Result<()> {
    let watch = StatusWatch::start(&session.reader, namespace, None).await?;
    let mut services = watch.services().await?;
    let names = names.iter().map(|name| name.parse());
    let names: Vec<ServiceName> = names.collect::<Result<_, _>>()?;
    for name in &names {
        if !services.iter().any(|service| name.matches(&service.key)) {
            return Err(salver_inspect::Error::NoSuchService(name.name.clone()).into());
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
