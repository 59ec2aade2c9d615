//! Finds the tools that installed KServe, and that would delete the services or bring KServe back.

use std::collections::BTreeSet;

use salver_api::Kind;
use salver_cluster::names::{HELM_RELEASE, HELM_RELEASE_NAMESPACE};
use salver_cluster::objects::Metadata;
use salver_cluster::{Collection, Locate, ObjectPath};
use salver_inspect::{Reader, kserve};

use super::images;
use crate::error::Result;
use crate::record::TakeoverRecord;

const GUIDE: &str = "see \"Retiring KServe\" in docs/guides/move-from-kserve.md";

/// The objects that an install of KServe consists of.
async fn parts(reader: &Reader, home: &str, record: &TakeoverRecord) -> Result<Vec<Metadata>> {
    let controllers = kserve::controllers(reader, home, Kind::Deployment).await?;
    let mut parts = Vec::from_iter(controllers.into_iter().map(|it| it.metadata));
    parts.extend(record.webhooks.values().map(Metadata::of));
    for collection in [
        Collection::of(Kind::ClusterServingRuntime, ""),
        Collection::of(Kind::LlmConfig, home),
    ] {
        parts.extend(reader.list_metadata(&collection).await?);
    }
    let crds = Kind::OURS.iter().map(|kind| ObjectPath::crd(*kind));
    for path in crds.chain([images::configuration_key(home).path()]) {
        parts.extend(reader.get_metadata(&path).await?);
    }
    Ok(parts)
}

pub(super) async fn warnings(
    reader: &Reader,
    home: &str,
    record: &TakeoverRecord,
) -> Result<BTreeSet<String>> {
    let parts = parts(reader, home, record).await?;
    let mut warnings = BTreeSet::from_iter(parts.iter().filter_map(managing_tool).map(|tool| {
        format!(
            "{tool} will bring KServe back unless it is suspended, and may delete every service \
             if it is deleted; {GUIDE}"
        )
    }));
    for (namespace, release) in BTreeSet::from_iter(parts.iter().filter_map(helm_release)) {
        // The annotations outlast a release that has been retired, and its revisions do not.
        let labels = format!("owner=helm,name={release}");
        let revisions = Collection::of(Kind::Secret, namespace).labels(&labels);
        let is_installed = !reader.list_metadata(&revisions).await?.is_empty();
        warnings.extend(is_installed.then(|| {
            format!(
                "do not uninstall or upgrade the Helm release {release}: that could delete every \
                 service, or bring KServe back. Retire it with `kubectl -n {namespace} delete \
                 secret -l owner=helm,name={release}`; {GUIDE}"
            )
        }));
    }
    Ok(warnings)
}

fn helm_release(part: &Metadata) -> Option<(&str, &str)> {
    part.annotation(HELM_RELEASE_NAMESPACE)
        .zip(part.annotation(HELM_RELEASE))
}

/// The GitOps tool or operator that would undo a change to the object.
fn managing_tool(part: &Metadata) -> Option<String> {
    let mut managers = part.managed_fields.iter();
    let is_written_by_argo = managers.any(|entry| entry.manager.starts_with("argocd-"));
    let argo = part
        .annotation("argocd.argoproj.io/tracking-id")
        .or(part.label("argocd.argoproj.io/instance"))
        .or(part
            .label("app.kubernetes.io/instance")
            .filter(|_| is_written_by_argo));
    let tools = [
        ("the Argo CD application", argo),
        (
            "the Flux HelmRelease",
            part.label("helm.toolkit.fluxcd.io/name"),
        ),
        (
            "the Flux Kustomization",
            part.label("kustomize.toolkit.fluxcd.io/name"),
        ),
    ];
    // A tracking ID goes on to name the object, after a colon.
    let named =
        |(tool, name): (_, Option<&str>)| Some(format!("{tool} {}", name?.split(':').next()?));
    tools.into_iter().find_map(named).or_else(|| {
        let owner = part.owner_references.first()?;
        Some(format!("the controller of {} {}", owner.kind, owner.name))
    })
}
