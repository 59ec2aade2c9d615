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
use salver_cluster::ObjectPath;
use salver_cluster::objects::WebhookConfiguration;
use salver_cluster::webhooks::{self, Endpoint, SECRET};
use salver_inspect::Doing;
use salver_plan::Key;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::parts;
use crate::record::TakeoverRecord;
use crate::session::Session;
use crate::wait::admission_works;

/// For every API server to learn of a change to a webhook configuration.
const LAG: Duration = Duration::from_secs(2);
const SELECTOR: &str = "objectSelector";

/// Whether the webhooks apply to the probe alone.
pub(super) fn is_narrowed(configuration: &WebhookConfiguration) -> bool {
    let first = configuration.webhooks.first();
    let labels = first.and_then(|webhook| webhook.object_selector.match_labels.as_ref());
    labels.is_some_and(|labels| labels.contains_key(PROBE_LABEL))
}

/// The operator's CA, in PEM.
async fn authority(session: &Session, home: &str) -> Result<Vec<u8>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Secret {
        data: BTreeMap<String, ByteString>,
    }
    let key = Key::new(Kind::Secret, home, SECRET);
    let mut secret: Secret = session.reader.get(&key).await?.unwrap_or_default();
    let missing = || format!("the operator has put no certificate in the Secret {SECRET}");
    let pem = secret.data.remove("ca.crt");
    Ok(pem.ok_or_else(|| Error::Input(missing()))?.0)
}

pub(super) async fn to_salver(
    session: &Session,
    home: &str,
    record: &TakeoverRecord,
) -> Result<()> {
    let authority = authority(session, home).await?;
    let endpoint = Endpoint {
        authority: Some(&authority),
        ..Endpoint::in_namespace(home)
    };
    register(session, home, &endpoint.configurations(&[])).await?;
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let injection = record
            .conversions
            .get(&kind.crd_name())
            .into_iter()
            .flat_map(|it| it.injection.keys());
        let without = BTreeMap::from_iter(injection.map(|key| (key, Value::Null)));
        convert(session, *kind, endpoint.conversion(), json!(without)).await?;
    }
    for manifest in record.webhooks.values() {
        session.delete(&ObjectPath::of_manifest(manifest)).await?;
    }
    tokio::time::sleep(LAG).await;
    Ok(())
}

pub(super) async fn to_kserve(
    session: &Session,
    home: &str,
    record: &TakeoverRecord,
) -> Result<()> {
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
    parts::remove_webhooks(session).await?;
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
    let mut patch = webhooks::conversion_patch(conversion);
    // A merge would drop the nulls that remove annotations.
    patch["metadata"] = json!({"annotations": annotations});
    session.patch(&ObjectPath::crd(kind), &patch).await
}

/// The webhooks of a configuration, whole, since they are written back.
fn webhooks_mut(configuration: &mut Value) -> &mut [Value] {
    let list = configuration
        .get_mut("webhooks")
        .and_then(Value::as_array_mut);
    list.map(Vec::as_mut_slice).unwrap_or_default()
}

async fn register(session: &Session, home: &str, configurations: &[Value]) -> Result<()> {
    for mut narrowed in configurations.iter().cloned() {
        for webhook in webhooks_mut(&mut narrowed) {
            webhook[SELECTOR] = json!({"matchLabels": {PROBE_LABEL: "true"}});
        }
        let path = ObjectPath::of_manifest(&narrowed);
        match session.client().create(&path, &narrowed).await {
            // An earlier run has come this far, or further.
            Err(error) if error.is_conflict() => {}
            created => drop(created.doing(format!("register {}", path.name()))?),
        }
    }
    prove(session, home).await?;
    for wanted in configurations {
        // It starts from the live list, which has the CA that cert-manager may have renewed.
        let widened = |mut live: Value| {
            if !is_narrowed(&WebhookConfiguration::of(&live)) {
                return None;
            }
            let webhooks = webhooks_mut(&mut live);
            for (webhook, wanted) in webhooks.iter_mut().zip(webhooks_mut(&mut wanted.clone())) {
                webhook[SELECTOR] = wanted[SELECTOR].take();
            }
            Some(json!({"webhooks": webhooks}))
        };
        session
            .edit(&ObjectPath::of_manifest(wanted), widened)
            .await?;
    }
    prove(session, home).await
}

async fn prove(session: &Session, home: &str) -> Result<()> {
    tokio::time::sleep(LAG).await;
    session.until(|| admission_works(session, home)).await
}
