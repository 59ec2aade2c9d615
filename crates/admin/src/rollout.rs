//! Lets services take the pod templates that an upgrade or a takeover has left pending.

use salver_api::keys;
use salver_operator::api;
use salver_plan::Key;
use salver_plan::rollout::Record;
use serde_json::json;

use crate::session::for_all;
use crate::status::{Service, Watch, parse_name};
use crate::{Error, Result, Session, title};

/// With no `names`, takes those of every service in `namespace`, or in all namespaces if that is
/// empty.
pub async fn update(session: &Session, namespace: &str, names: &[String]) -> Result<()> {
    let mut services = Watch::start(session, namespace, None)
        .await?
        .services()
        .await?;
    let named = names
        .iter()
        .map(|name| parse_name(name))
        .collect::<Result<Vec<_>>>()?;
    let is_it = |(name, kinds): &(String, Vec<_>), key: &Key| {
        key.name == *name && kinds.contains(&key.kind)
    };
    if let Some((name, _)) = named
        .iter()
        .find(|it| !services.iter().any(|service| is_it(it, &service.key)))
    {
        return Err(Error::NoSuchService(name.clone()));
    }
    services.retain(|service| named.is_empty() || named.iter().any(|it| is_it(it, &service.key)));
    services.retain(|service| service.held || !service.pending.is_empty());
    if services.is_empty() {
        session.say("Nothing is pending.");
    }
    for_all(services.iter().map(|service| release(session, service)))
        .await
        .map(drop)
}

/// The operator does the rest, once the records no longer match the service's inputs.
async fn release(session: &Session, service: &Service) -> Result<()> {
    if service.held {
        let patch = json!({"status": {"annotations": {keys::HELD: "{}"}}});
        session
            .patch(&format!("{}/status", api::path(&service.key)), &patch)
            .await?;
    }
    let mut metadata = Default::default();
    Record::default().put(&mut metadata);
    let patch = json!({"metadata": metadata});
    for pending in &service.pending {
        session.patch(&api::path(&pending.key), &patch).await?;
    }
    session.say(format!("Updating {}.", title(&service.key)));
    Ok(())
}
