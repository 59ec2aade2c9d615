//! Finds the tools that installed KServe, and that would delete the services or bring KServe back.

use std::collections::BTreeSet;

use salver_api::Kind;
use salver_cluster::names::{HELM_RELEASE, HELM_RELEASE_NAMESPACE};
use salver_cluster::objects::Metadata;
use salver_cluster::{Collection, Locate, ObjectPath};
use salver_inspect::{Reader, kserve};

use super::gitops::Applier;
use super::images;
use crate::error::Result;
use crate::record::TakeoverRecord;

const GUIDE: &str = "see \"Retiring KServe\" in docs/guides/move-from-kserve.md";

/// The objects of KServe's that a takeover stops or deletes.
async fn retired(reader: &Reader, home: &str, record: &TakeoverRecord) -> Result<Vec<Metadata>> {
    let controllers = kserve::controllers(reader, home, Kind::Deployment).await?;
    let controllers = controllers.into_iter().map(|it| it.metadata);
    Ok(Vec::from_iter(
        controllers.chain(record.webhooks.values().map(Metadata::of)),
    ))
}

/// A line for each tool that would undo the takeover by itself.
pub(super) async fn objections(
    reader: &Reader,
    home: &str,
    record: &TakeoverRecord,
) -> Result<Vec<String>> {
    let retired = retired(reader, home, record).await?;
    let mut found = Vec::new();
    for applier in BTreeSet::from_iter(retired.iter().filter_map(Applier::of)) {
        if applier.is_syncing(reader).await? {
            let remedy = applier.how_to_suspend();
            found.push(format!("{applier} would start KServe again; {remedy}"));
        }
    }
    Ok(found)
}

/// The objects that an install of KServe consists of.
async fn parts(reader: &Reader, home: &str, record: &TakeoverRecord) -> Result<Vec<Metadata>> {
    let mut parts = retired(reader, home, record).await?;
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
    let applier = Applier::of(part).map(|it| it.to_string());
    applier.or_else(|| {
        let owner = part.owner_references.first()?;
        Some(format!("the controller of {} {}", owner.kind, owner.name))
    })
}
