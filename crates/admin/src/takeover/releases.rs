//! Finds the tools that installed KServe, and that would delete the services or bring KServe back.

use std::collections::BTreeSet;

use salver_api::Kind;
use salver_operator::api;
use serde_json::Value;

use super::record::Record;
use super::{images, kserve};
use crate::{Result, Session, each, text};

const GUIDE: &str = "see \"Retiring KServe\" in docs/moving-from-kserve.md";

pub(super) async fn warnings(
    session: &Session,
    home: &str,
    record: &Record,
) -> Result<BTreeSet<String>> {
    let mut parts = kserve::controllers(session, home, Kind::Deployment).await?;
    parts.extend(record.webhooks.values().cloned());
    parts.extend(
        session
            .list(&api::collection(Kind::ClusterServingRuntime, ""), "")
            .await?,
    );
    parts.extend(
        session
            .list(&api::collection(Kind::LlmConfig, home), "")
            .await?,
    );
    for path in Kind::OURS
        .iter()
        .map(|kind| api::crd_path(*kind))
        .chain([api::path(&images::configuration_key(home))])
    {
        parts.extend(session.read(&path).await?);
    }
    let mut warnings =
        BTreeSet::from_iter(parts.iter().flat_map(|part| reverter(&part["metadata"])));
    for (namespace, release) in BTreeSet::from_iter(
        parts
            .iter()
            .filter_map(|part| helm_release(&part["metadata"])),
    ) {
        // Its annotations outlast a release that has been retired.
        let revisions = session
            .list(
                &api::collection(Kind::Secret, namespace),
                &format!("owner=helm,name={release}"),
            )
            .await?;
        warnings.extend((!revisions.is_empty()).then(|| {
            format!(
                "do not uninstall or upgrade the Helm release {release}: that could delete every \
                 service, or bring KServe back. Retire it with `kubectl -n {namespace} delete \
                 secret -l owner=helm,name={release}`; {GUIDE}"
            )
        }));
    }
    Ok(warnings)
}

fn helm_release(metadata: &Value) -> Option<(&str, &str)> {
    let annotation =
        |name: &str| metadata["annotations"][format!("meta.helm.sh/release-{name}")].as_str();
    annotation("namespace").zip(annotation("name"))
}

fn reverter(metadata: &Value) -> Option<String> {
    let labels = &metadata["labels"];
    let named =
        |what: &str, name: &Value| Some(format!("{what} {}", name.as_str()?.split(':').next()?));
    let is_argos = each(&metadata["managedFields"])
        .any(|entry| text(&entry["manager"]).starts_with("argocd-"));
    let owner = &metadata["ownerReferences"][0];
    let tool = named(
        "the Argo CD application",
        &metadata["annotations"]["argocd.argoproj.io/tracking-id"],
    )
    .or_else(|| {
        named(
            "the Argo CD application",
            &labels["argocd.argoproj.io/instance"],
        )
    })
    .or_else(|| {
        named(
            "the Argo CD application",
            &labels["app.kubernetes.io/instance"],
        )
        .filter(|_| is_argos)
    })
    .or_else(|| {
        named(
            "the Flux HelmRelease",
            &labels["helm.toolkit.fluxcd.io/name"],
        )
    })
    .or_else(|| {
        named(
            "the Flux Kustomization",
            &labels["kustomize.toolkit.fluxcd.io/name"],
        )
    })
    .or_else(|| {
        named(
            &format!("the controller of {}", text(&owner["kind"])),
            &owner["name"],
        )
    })?;
    Some(format!(
        "{tool} will bring KServe back unless it is suspended, and may delete every service if it \
         is deleted; {GUIDE}"
    ))
}
