//! Finds KServe's parts.

use salver_api::Kind;
use salver_operator::api;
use salver_operator::webhook::SERVICE;
use serde_json::{Value, json};

use super::record::{Conversion, Record};
use crate::install::PART_OF;
use crate::{Error, Result, Session, each, name_of, settings, text};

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
const SETTINGS: [(&str, &str); 4] = [
    ("SYSTEM_NAMESPACE", "--knative-namespace"),
    ("LLM_INFERENCE_SERVICE_CONFIG_PREFIX", "--preset-prefix"),
    ("LLM_INFERENCE_SERVICE_VERSIONED_CONFIG", "--pin-presets"),
    ("PREVENT_WELL_KNOWN_CONFIG_DELETION", "--protect-presets"),
];

/// Its webhook configurations, as they would be created again.
pub(crate) async fn webhooks(session: &Session) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for kind in [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ] {
        let collection = api::resources(ADMISSION, &format!("{}s", kind.to_lowercase()), "");
        let is_kserves = |it: &Value| {
            each(&it["webhooks"]).any(|hook| text(&hook["name"]).contains(WEBHOOK_MARK))
        };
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
    all.retain(|it| {
        CONTROLLERS.contains(&text(
            &it["spec"]["template"]["metadata"]["labels"]["control-plane"],
        ))
    });
    Ok(all)
}

/// Whether any of it admits or reconciles.
pub(crate) async fn is_active(session: &Session, home: &str) -> Result<bool> {
    let deployments = controllers(session, home, Kind::Deployment).await?;
    Ok(deployments.iter().any(|it| it["spec"]["replicas"] != 0)
        || !webhooks(session).await?.is_empty())
}

/// The flags of Salver's operator that mean what the variables of a container do.
pub(crate) fn flags(container: &Value) -> Vec<String> {
    let flag = |(variable, flag): (&str, &str)| {
        let value = each(&container["env"]).find(|it| it["name"] == variable)?["value"].as_str()?;
        let truth = settings::is_true(value);
        Some(if flag.ends_with("-presets") {
            format!("{flag}={truth}")
        } else {
            format!("{flag}={value}")
        })
    };
    SETTINGS.into_iter().filter_map(flag).collect()
}

/// Adds what is there now to an `earlier` record, which alone knows of the parts that were already
/// stopped.
pub(crate) async fn describe(
    session: &Session,
    home: &str,
    earlier: Option<Record>,
) -> Result<Record> {
    let (is_first, mut record) = (earlier.is_none(), earlier.unwrap_or_default());
    for configuration in webhooks(session).await? {
        if !super::admission::is_narrowed(&configuration) {
            record
                .webhooks
                .insert(api::path_of(&configuration), configuration);
        }
    }
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let Some(crd) = session.read(&api::crd_path(*kind)).await? else {
            continue;
        };
        if !each(&crd["spec"]["versions"])
            .any(|version| version["name"] == kind.version() && version["storage"] == true)
        {
            return Err(Error::KServeIsTooOld(kind.api_version()));
        }
        let (metadata, spec) = (&crd["metadata"], crd["spec"]["conversion"].clone());
        if spec["webhook"]["clientConfig"]["service"]["name"] != SERVICE
            && metadata["labels"][PART_OF.0] != PART_OF.1
        {
            let annotations = metadata["annotations"].as_object().into_iter().flatten();
            let injects = |(key, _): &(&String, _)| {
                key.starts_with("cert-manager.io/inject-") || key.ends_with("/inject-cabundle")
            };
            let injection = annotations
                .filter(injects)
                .map(|(key, value)| (key.clone(), text(value).to_owned()))
                .collect();
            record
                .conversions
                .insert(kind.crd_name(), Conversion { spec, injection });
        }
    }
    for deployment in controllers(session, home, Kind::Deployment).await? {
        let replicas = record
            .deployments
            .entry(name_of(&deployment).to_owned())
            .or_default();
        *replicas = deployment["spec"]["replicas"]
            .as_i64()
            .filter(|count| *count > 0)
            .unwrap_or(*replicas);
        let containers = each(&deployment["spec"]["template"]["spec"]["containers"]);
        record
            .flags
            .extend(containers.flat_map(flags).filter(|_| is_first));
    }
    record.daemon_sets = controllers(session, home, Kind::DaemonSet)
        .await?
        .iter()
        .map(|it| name_of(it).to_owned())
        .collect();
    if is_first {
        record.flags.sort();
        record
            .flags
            .dedup_by(|one, other| one.split('=').next() == other.split('=').next());
        record.flags.extend(catalog_flag(session, home).await?);
    }
    Ok(record)
}

/// The cluster keeps its own runtimes and presets. It gets Salver's only if it has none of that
/// kind.
async fn catalog_flag(session: &Session, home: &str) -> Result<Option<String>> {
    let mut own = Vec::new();
    for (kind, part) in [
        (Kind::ClusterServingRuntime, "runtimes"),
        (Kind::LlmConfig, "presets"),
    ] {
        let namespace = if kind.is_namespaced() { home } else { "" };
        let first = session
            .read(&format!("{}?limit=1", api::collection(kind, namespace)))
            .await?;
        own.extend(
            first
                .filter(|list| list["items"][0].is_object())
                .map(|_| part),
        );
    }
    Ok((!own.is_empty()).then(|| format!("--no-catalog={}", own.join(","))))
}
