//! Records how KServe is installed, so that a handback can restore that.

use salver_api::Kind;
use salver_cluster::names::PART_OF_INSTALL;
use salver_cluster::objects::{Crd, WebhookConfiguration};
use salver_cluster::{Collection, ObjectPath, webhooks};
use salver_inspect::{Reader, kserve};

use super::admission;
use crate::error::Result;
use crate::record::{Conversion, TakeoverRecord};

/// Adds what is there now to an `earlier` record, which alone knows of the parts that were already
/// stopped.
pub(super) async fn describe(
    reader: &Reader,
    home: &str,
    earlier: Option<TakeoverRecord>,
) -> Result<TakeoverRecord> {
    let is_first = earlier.is_none();
    let mut record = earlier.unwrap_or_default();
    for manifest in kserve::webhook_configurations(reader).await? {
        if !admission::is_narrowed(&WebhookConfiguration::of(&manifest)) {
            let path = ObjectPath::of_manifest(&manifest);
            record.webhooks.insert(path.to_string(), manifest);
        }
    }
    let crds = kserve::converted_crds(reader).await?;
    record
        .conversions
        .extend(crds.into_iter().filter_map(kserves_conversion));
    for deployment in kserve::controllers(reader, home, Kind::Deployment).await? {
        let recorded = record
            .deployments
            .entry(deployment.metadata.name)
            .or_default();
        if let Some(replicas @ 1..) = deployment.spec.replicas {
            *recorded = replicas;
        }
    }
    let daemon_sets = kserve::controllers(reader, home, Kind::DaemonSet).await?;
    record.daemon_sets = daemon_sets.into_iter().map(|it| it.metadata.name).collect();
    if is_first {
        record.flags = kserve::operator_flags(reader, home).await?;
        record.flags.extend(catalog_flag(reader, home).await?);
    }
    Ok(record)
}

/// With the CRD's name. `None` if the CRD or its conversion webhook is Salver's.
fn kserves_conversion(Crd { metadata, spec, .. }: Crd) -> Option<(String, Conversion)> {
    let service = spec
        .conversion
        .pointer("/webhook/clientConfig/service/name");
    if service.is_some_and(|name| name == webhooks::SERVICE) || metadata.has_label(PART_OF_INSTALL)
    {
        return None;
    }
    let mut injection = metadata.annotations;
    injection.retain(|key, _| {
        key.starts_with("cert-manager.io/inject-") || key.ends_with("/inject-cabundle")
    });
    let spec = spec.conversion;
    Some((metadata.name, Conversion { spec, injection }))
}

/// The cluster keeps its own runtimes and presets. It gets Salver's only if it has none of that
/// kind.
async fn catalog_flag(reader: &Reader, home: &str) -> Result<Option<String>> {
    let mut own = Vec::new();
    for (collection, part) in [
        (Collection::of(Kind::ClusterServingRuntime, ""), "runtimes"),
        (Collection::of(Kind::LlmConfig, home), "presets"),
    ] {
        if reader.has_any(&collection).await? == Some(true) {
            own.push(part);
        }
    }
    Ok((!own.is_empty()).then(|| format!("--no-catalog={}", own.join(","))))
}
