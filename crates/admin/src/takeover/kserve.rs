//! Finds KServe's parts, and stops and starts its controllers.

use salver_api::Kind;
use salver_operator::webhook::SERVICE;
use salver_operator::{api, lease};
use salver_plan::Key;
use serde_json::{Value, json};

use super::record::{Conversion, Record};
use crate::error::Doing;
use crate::install::{PART_OF, wait};
use crate::{Error, Result, Session, each, name_of, text};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
/// In the name of each of its webhooks, whichever controller answers.
const WEBHOOK_MARK: &str = ".kserve-webhook-server.";
/// The label `control-plane` of its pods.
const CONTROLLERS: [&str; 4] = [
    "kserve-controller-manager",
    "llmisvc-controller-manager",
    "kserve-localmodel-controller-manager",
    "kserve-localmodelnode-agent",
];
const LEASES: [&str; 4] = [
    "kserve-controller-manager-leader-lock",
    "llminferenceservice-kserve-controller-manager",
    "kserve-local-model-manager-leader-lock",
    "kserve-local-model-node-manager-leader-lock",
];
/// A DaemonSet is stopped by a node selector that no node meets.
const STOPPED: &str = "salver.dev/stopped-by-takeover";
const SETTINGS: [(&str, &str); 3] = [
    ("LLM_INFERENCE_SERVICE_CONFIG_PREFIX", "--preset-prefix"),
    ("LLM_INFERENCE_SERVICE_VERSIONED_CONFIG", "--pin-presets"),
    ("PREVENT_WELL_KNOWN_CONFIG_DELETION", "--protect-presets"),
];

/// Its webhook configurations, as they would be created again.
pub(crate) async fn webhooks(session: &Session) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let collection = api::resources(ADMISSION, &format!("{}s", kind.to_lowercase()), "");
        let is_kserves = |it: &Value| each(&it["webhooks"]).any(|hook| text(&hook["name"]).contains(WEBHOOK_MARK));
        found.extend(session.list(&collection, "").await?.into_iter().filter(is_kserves).map(|live| {
            let [name, labels, annotations] = ["name", "labels", "annotations"].map(|field| &live["metadata"][field]);
            let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
            json!({"apiVersion": ADMISSION, "kind": kind, "metadata": metadata, "webhooks": live["webhooks"]})
        }));
    }
    Ok(found)
}

pub(super) async fn controllers(session: &Session, home: &str, kind: Kind) -> Result<Vec<Value>> {
    let mut all = session.list(&api::collection(kind, home), "").await?;
    all.retain(|it| CONTROLLERS.contains(&text(&it["spec"]["template"]["metadata"]["labels"]["control-plane"])));
    Ok(all)
}

/// Whether any of it admits or reconciles.
pub(crate) async fn is_active(session: &Session, home: &str) -> Result<bool> {
    let deployments = controllers(session, home, Kind::Deployment).await?;
    Ok(deployments.iter().any(|it| it["spec"]["replicas"] != 0) || !webhooks(session).await?.is_empty())
}

/// The flags of Salver's operator that mean what the variables of a container do.
pub(crate) fn flags(container: &Value) -> Vec<String> {
    let flag = |(variable, flag): (&str, &str)| {
        let value = each(&container["env"]).find(|it| it["name"] == variable)?["value"].as_str()?;
        let truth = ["1", "t", "true"].contains(&value.to_lowercase().as_str());
        Some(if flag == "--preset-prefix" { format!("{flag}={value}") } else { format!("{flag}={truth}") })
    };
    SETTINGS.into_iter().filter_map(flag).collect()
}

/// Adds what is there now to an `earlier` record, which alone knows of the parts that were already stopped.
pub(crate) async fn describe(session: &Session, home: &str, earlier: Option<Record>) -> Result<Record> {
    let (is_first, mut record) = (earlier.is_none(), earlier.unwrap_or_default());
    for configuration in webhooks(session).await? {
        if !super::admission::is_narrowed(&configuration) {
            record.webhooks.insert(api::path_of(&configuration), configuration);
        }
    }
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let Some(crd) = session.read(&api::crd_path(*kind)).await? else { continue };
        if !each(&crd["spec"]["versions"])
            .any(|version| version["name"] == kind.version() && version["storage"] == true)
        {
            return Err(Error::KServeIsTooOld(kind.api_version()));
        }
        let (metadata, spec) = (&crd["metadata"], crd["spec"]["conversion"].clone());
        if spec["webhook"]["clientConfig"]["service"]["name"] != SERVICE && metadata["labels"][PART_OF.0] != PART_OF.1 {
            let annotations = metadata["annotations"].as_object().into_iter().flatten();
            let injects = |(key, _): &(&String, _)| {
                key.starts_with("cert-manager.io/inject-") || key.ends_with("/inject-cabundle")
            };
            let injection =
                annotations.filter(injects).map(|(key, value)| (key.clone(), text(value).to_owned())).collect();
            record.conversions.insert(kind.crd_name(), Conversion { spec, injection });
        }
    }
    for deployment in controllers(session, home, Kind::Deployment).await? {
        let replicas = record.deployments.entry(name_of(&deployment).to_owned()).or_default();
        *replicas = deployment["spec"]["replicas"].as_i64().filter(|count| *count > 0).unwrap_or(*replicas);
        let containers = each(&deployment["spec"]["template"]["spec"]["containers"]);
        record.flags.extend(containers.flat_map(flags).filter(|_| is_first));
    }
    record.daemon_sets =
        controllers(session, home, Kind::DaemonSet).await?.iter().map(|it| name_of(it).to_owned()).collect();
    if is_first {
        record.flags.sort();
        record.flags.dedup_by(|one, other| one.split('=').next() == other.split('=').next());
        record.flags.extend(catalog_flag(session, home).await?);
    }
    Ok(record)
}

/// The cluster keeps its own runtimes and presets. It gets Salver's only if it has none of that kind.
async fn catalog_flag(session: &Session, home: &str) -> Result<Option<String>> {
    let mut own = Vec::new();
    for (kind, part) in [(Kind::ClusterServingRuntime, "runtimes"), (Kind::LlmConfig, "presets")] {
        let namespace = if kind.is_namespaced() { home } else { "" };
        let first = session.read(&format!("{}?limit=1", api::collection(kind, namespace))).await?;
        own.extend(first.filter(|list| list["items"][0].is_object()).map(|_| part));
    }
    Ok((!own.is_empty()).then(|| format!("--no-catalog={}", own.join(","))))
}

fn workloads(home: &str, record: &Record) -> Vec<Key> {
    let deployments = record.deployments.keys().map(|name| Key::new(Kind::Deployment, home, name));
    deployments.chain(record.daemon_sets.iter().map(|name| Key::new(Kind::DaemonSet, home, name))).collect()
}

async fn set_running(session: &Session, key: &Key, record: &Record, runs: bool) -> Result<()> {
    let spec = match record.deployments.get(&key.name).filter(|_| key.kind == Kind::Deployment) {
        Some(replicas) => json!({"replicas": if runs { *replicas } else { 0 }}),
        None => json!({"template": {"spec": {"nodeSelector": {STOPPED: (!runs).then_some("true")}}}}),
    };
    session.patch(&api::path(key), &json!({"spec": spec})).await
}

/// With its leases held, a controller that something starts again does not reconcile.
pub(super) async fn stop(session: &Session, home: &str, record: &Record) -> Result<()> {
    let workloads = workloads(home, record);
    for key in &workloads {
        set_running(session, key, record, false).await?;
    }
    for key in &workloads {
        if let Some(labels) = session.read(&api::path(key)).await?.as_ref().map(wait::selector) {
            session.until(|| wait::has_no_pods(session, home, &labels)).await?;
        }
    }
    for name in LEASES {
        lease::seize(&session.api, home, name).await.doing(format!("hold the lease {name}"))?;
    }
    Ok(())
}

pub(super) async fn require(session: &Session, home: &str, record: &Record) -> Result<()> {
    for key in workloads(home, record) {
        session.read(&api::path(&key)).await?.ok_or_else(|| Error::KServeIsRetired(key.to_string()))?;
    }
    Ok(())
}

/// They answer webhooks at once, and reconcile after [`free_leases`].
pub(super) async fn start(session: &Session, home: &str, record: &Record) -> Result<()> {
    for key in workloads(home, record) {
        set_running(session, &key, record, true).await?;
    }
    for name in record.deployments.keys() {
        session.until(|| wait::is_running(session, name, home)).await?;
    }
    Ok(())
}

pub(super) async fn free_leases(session: &Session, home: &str) -> Result<()> {
    for name in LEASES {
        lease::free(&session.api, home, name).await.doing(format!("free the lease {name}"))?;
    }
    Ok(())
}
