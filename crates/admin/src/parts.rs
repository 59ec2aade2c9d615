//! Finds what an install has put on a cluster, and removes it.

use salver_api::{Kind, gateway, keys};
use salver_cluster::names::{OPERATOR, PART_OF_INSTALL};
use salver_cluster::objects::{Metadata, Partial};
use salver_cluster::{Collection, ObjectPath, lease, webhooks};
use salver_inspect::for_all;
use salver_plan::Key;
use serde_json::json;

use crate::error::Result;
use crate::session::Session;
use crate::wait;

/// The field manager of an install's writes.
pub(crate) const INSTALL_MANAGER: &str = "salver-install";

/// The kinds whose CRDs did not come with KServe.
pub(crate) async fn own_kinds(session: &Session) -> Result<Vec<Kind>> {
    let mut own = Vec::new();
    for kind in Kind::OURS {
        let live = session.reader.get_metadata(&ObjectPath::crd(*kind)).await?;
        if live.is_none_or(|live| live.has_label(PART_OF_INSTALL)) {
            own.push(*kind);
        }
    }
    Ok(own)
}

/// The objects of one kind that an install has made. A user's own may have the same label.
pub(crate) async fn installed(
    session: &Session,
    home: &str,
    api_version: &str,
    plural: &str,
) -> Result<Vec<ObjectPath>> {
    let collection = |namespace: &str| Collection::new(api_version, plural, namespace);
    let labelled = collection("").labels(&format!("{}={}", PART_OF_INSTALL.0, PART_OF_INSTALL.1));
    let is_ours = |it: &&Metadata| {
        let is_in_place = ["", home].contains(&it.namespace.as_str()) || plural == "rolebindings";
        is_in_place && it.name.starts_with("salver-") && it.owner_references.is_empty()
    };
    let all = session.reader.list_metadata(&labelled).await?;
    let ours = all.iter().filter(is_ours);
    Ok(ours
        .map(|it| collection(&it.namespace).object(&it.name))
        .collect())
}

/// Deletes what an install made, but for the namespace and the CRDs.
pub(crate) async fn remove(session: &Session, home: &str) -> Result<()> {
    let remove = async |api_version: &str, plural: &str| {
        let objects = installed(session, home, api_version, plural).await?;
        session.delete_all(&objects).await
    };
    remove("apps/v1", "deployments").await?;
    remove("policy/v1", "poddisruptionbudgets").await?;
    remove("v1", "services").await?;
    // A replica that outlived the seized lease would lead, and register its webhooks again.
    session
        .until(|| wait::operator_has_stopped(session, home))
        .await?;
    remove_leftovers(session, home).await?;
    remove("v1", "serviceaccounts").await?;
    // The last of these tells a second run where Salver was.
    for plural in [
        "roles",
        "rolebindings",
        "clusterroles",
        "clusterrolebindings",
    ] {
        remove(Kind::Role.api_version(), plural).await?;
    }
    Ok(())
}

/// Deletes what the operator made for itself.
pub(crate) async fn remove_leftovers(session: &Session, home: &str) -> Result<()> {
    let of_caches = format!("{}={}", keys::PART_OF_CACHE.0, keys::PART_OF_CACHE.1);
    let node_agents = session.keys(Kind::DaemonSet, home, &of_caches).await?;
    session.delete_all(&node_agents).await?;
    for name in [
        webhooks::SECRET,
        gateway::ISSUED_SECRET,
        gateway::AUTHORITY_SECRET,
    ] {
        session.delete(&Key::new(Kind::Secret, home, name)).await?;
    }
    session.delete(&lease::path(home, OPERATOR)).await
}

pub(crate) async fn remove_webhooks(session: &Session) -> Result<()> {
    for path in [webhooks::former_paths(), webhooks::paths()].concat() {
        session.delete(&path).await?;
    }
    Ok(())
}

pub(crate) async fn remove_finalizers(session: &Session, kinds: &[Kind]) -> Result<()> {
    for &kind in kinds {
        let Some(ours) = kind.finalizer() else {
            continue;
        };
        let has_ours = |object: &Metadata| object.finalizers.iter().any(|name| name == ours);
        let without = |Partial { metadata, .. }: Partial| {
            let others = Vec::from_iter(metadata.finalizers.iter().filter(|name| *name != ours));
            has_ours(&metadata).then(|| json!({"metadata": {"finalizers": others}}))
        };
        // It retries, since an API server may call the webhooks for a moment after they have gone.
        let release = async |object: Metadata| {
            let key = object.key(kind);
            session
                .until(|| async { Ok(session.edit(&key, without).await?) })
                .await
        };
        let all = session
            .reader
            .list_metadata(&Collection::of(kind, ""))
            .await?;
        for_all(all.into_iter().filter(has_ours).map(release)).await?;
    }
    Ok(())
}
