//! Moves admission and conversion from one controller to the other.
//!
//! Both fail closed. So the new webhooks first apply to a probe alone, then to everything, and only
//! then do the old ones go. For a moment both run, which is harmless, since each leaves alone a pod
//! that has been injected.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use salver_api::Kind;
use salver_api::keys::PROBE_LABEL;
use salver_operator::api;
use salver_operator::webhook::{SECRET, registration};
use salver_plan::Key;
use serde::Deserialize;
use serde_json::{Value, json};

use super::record::Record;
use crate::error::Doing;
use crate::install::wait::admission_works;
use crate::{Error, Result, Session, each, name_of, text, uninstall};

/// For every API server to learn of a change to a webhook configuration.
const LAG: Duration = Duration::from_secs(2);

pub(super) fn is_configuration(object: &Value) -> bool {
    text(&object["kind"]).ends_with("WebhookConfiguration")
}

pub(super) fn is_narrowed(configuration: &Value) -> bool {
    configuration["webhooks"][0]["objectSelector"]["matchLabels"][PROBE_LABEL].is_string()
}

pub(super) async fn to_salver(session: &Session, home: &str, record: &Record) -> Result<()> {
    let secret = session
        .read(&api::path(&Key::new(Kind::Secret, home, SECRET)))
        .await?
        .unwrap_or_default();
    let missing = |_| {
        Error::Input(format!(
            "the operator has put no certificate in the Secret {SECRET}"
        ))
    };
    let ByteString(authority) =
        Deserialize::deserialize(&secret["data"]["ca.crt"]).map_err(missing)?;
    register(
        session,
        home,
        &registration::configurations(home, &[], None, Some(&authority)),
    )
    .await?;
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let injection = record
            .conversions
            .get(&kind.crd_name())
            .into_iter()
            .flat_map(|it| it.injection.keys());
        let without = BTreeMap::from_iter(injection.map(|key| (key, Value::Null)));
        convert(
            session,
            *kind,
            registration::conversion(home, None, Some(&authority)),
            json!(without),
        )
        .await?;
    }
    for path in record.webhooks.keys() {
        session.delete(path).await?;
    }
    tokio::time::sleep(LAG).await;
    Ok(())
}

pub(super) async fn to_kserve(session: &Session, home: &str, record: &Record) -> Result<()> {
    register(
        session,
        home,
        &Vec::from_iter(record.webhooks.values().cloned()),
    )
    .await?;
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        match record.conversions.get(&kind.crd_name()) {
            Some(theirs) => {
                convert(session, *kind, theirs.spec.clone(), json!(theirs.injection)).await?
            }
            None => convert(session, *kind, json!({"strategy": "None"}), json!({})).await?,
        }
    }
    uninstall::remove_webhooks(session).await?;
    tokio::time::sleep(LAG).await;
    Ok(())
}

/// In one write, or cert-manager would put KServe's CA on Salver's webhook.
async fn convert(
    session: &Session,
    kind: Kind,
    conversion: Value,
    annotations: Value,
) -> Result<()> {
    let mut patch = registration::conversion_patch(conversion);
    patch["metadata"] = json!({"annotations": annotations});
    session.patch(&api::crd_path(kind), &patch).await
}

async fn register(session: &Session, home: &str, configurations: &[Value]) -> Result<()> {
    for mut narrowed in configurations.iter().cloned() {
        for hook in narrowed["webhooks"].as_array_mut().into_iter().flatten() {
            hook["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: "true"}});
        }
        let path = api::path_of(&narrowed);
        match session
            .api
            .create(
                path.rsplit_once('/')
                    .map_or("", |(collection, _)| collection),
                &narrowed,
            )
            .await
        {
            // An earlier run has come this far, or further.
            Err(error) if error.is_conflict() => {}
            reply => drop(reply.doing(format!("register {}", name_of(&narrowed)))?),
        }
    }
    prove(session, home).await?;
    for wanted in configurations {
        // The live list has the CA that cert-manager may have renewed.
        let widened = |live: &Value| {
            let mut hooks = live["webhooks"]
                .as_array()
                .filter(|_| is_narrowed(live))?
                .clone();
            for (hook, wanted) in hooks.iter_mut().zip(each(&wanted["webhooks"])) {
                hook["objectSelector"] = wanted["objectSelector"].clone();
            }
            Some(json!({"webhooks": hooks}))
        };
        session.edit(&api::path_of(wanted), widened).await?;
    }
    prove(session, home).await
}

async fn prove(session: &Session, home: &str) -> Result<()> {
    tokio::time::sleep(LAG).await;
    session.until(|| admission_works(session, home)).await
}
