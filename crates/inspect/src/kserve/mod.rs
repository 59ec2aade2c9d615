//! Finds the parts of a KServe that is installed.

pub mod adoption;

use salver_api::Kind;
use salver_cluster::flags::PlanFlags;
use salver_cluster::objects::{Crd, WebhookConfiguration, Workload};
use salver_cluster::{Collection, ObjectPath, webhooks};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::reader::Reader;

/// The name of each of KServe's webhooks contains this, whichever controller serves it.
const WEBHOOK_INFIX: &str = ".kserve-webhook-server.";
/// The values of the label `control-plane` on KServe's pods.
const CONTROLLERS: [&str; 4] = [
    "kserve-controller-manager",
    "llmisvc-controller-manager",
    "kserve-localmodel-controller-manager",
    "kserve-localmodelnode-agent",
];

/// KServe's webhook configurations, as manifests from which they can be created again.
pub async fn webhook_configurations(reader: &Reader) -> Result<Vec<Value>> {
    let mut manifests = Vec::new();
    for kind in webhooks::KINDS {
        for whole in reader.list::<Value>(&webhooks::collection(kind)).await? {
            let live = WebhookConfiguration::of(&whole);
            if live
                .webhooks
                .iter()
                .any(|it| it.name.contains(WEBHOOK_INFIX))
            {
                manifests.push(json!({
                    "apiVersion": webhooks::API_VERSION,
                    "kind": kind,
                    "metadata": {
                        "name": live.metadata.name,
                        "labels": live.metadata.labels,
                        "annotations": live.metadata.annotations,
                    },
                    "webhooks": whole.get("webhooks"),
                }));
            }
        }
    }
    Ok(manifests)
}

/// KServe's Deployments or DaemonSets.
pub async fn controllers(reader: &Reader, home: &str, kind: Kind) -> Result<Vec<Workload>> {
    let mut all: Vec<Workload> = reader.list(&Collection::of(kind, home)).await?;
    all.retain(|workload| {
        let label = workload.spec.template.metadata.label("control-plane");
        label.is_some_and(|label| CONTROLLERS.contains(&label))
    });
    Ok(all)
}

/// Whether any part of KServe admits or reconciles.
pub async fn is_active(reader: &Reader, home: &str) -> Result<bool> {
    let deployments = controllers(reader, home, Kind::Deployment).await?;
    Ok(deployments.iter().any(|it| it.spec.replicas != Some(0))
        || !webhook_configurations(reader).await?.is_empty())
}

/// The CRDs that have a conversion webhook. Fails if one stores another version than Salver's.
pub async fn converted_crds(reader: &Reader) -> Result<Vec<Crd>> {
    let mut crds = Vec::new();
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let Some(crd) = reader.get::<Crd>(&ObjectPath::crd(*kind)).await? else {
            continue;
        };
        let mut versions = crd.spec.versions.iter();
        if !versions.any(|version| version.name == kind.version() && version.storage) {
            return Err(Error::KServeIsTooOld(kind.api_version()));
        }
        crds.push(crd);
    }
    Ok(crds)
}

/// The flags that give Salver's operator the settings of KServe's controllers.
pub async fn operator_flags(reader: &Reader, home: &str) -> Result<Vec<String>> {
    let deployments = controllers(reader, home, Kind::Deployment).await?;
    let containers = deployments
        .iter()
        .flat_map(|deployment| &deployment.spec.template.spec.containers);
    let mut flags = Vec::from_iter(containers.flat_map(PlanFlags::from_environment));
    flags.sort();
    flags.dedup_by(|one, other| one.split('=').next() == other.split('=').next());
    Ok(flags)
}
