//! Takes Salver off a cluster, and leaves nothing that waits for it.

use jiff::Timestamp;
use salver_api::{Kind, config, keys};
use salver_cluster::names::{HELM_RELEASE, HELM_RELEASE_NAMESPACE, MANAGER};
use salver_cluster::objects::{ManagedFields, Metadata, Partial, Unread};
use salver_cluster::{Locate, ObjectPath, webhooks};
use salver_inspect::status::{ABSENT, ABSENT_MESSAGE};
use salver_inspect::{for_all, kserve};
use salver_plan::{Key, MANAGED_CONDITION};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::detach::{Wait, detach};
use crate::error::{Error, Result};
use crate::record::TakeoverRecord;
use crate::session::{NotYet, Session};
use crate::{controllers, parts, wait};

/// With `delete_services`, the CRDs go too, and all of their objects with them.
pub async fn uninstall(session: &Session, home: &str, delete_services: bool) -> Result<()> {
    // The finalizers and the CRDs would be KServe's.
    if kserve::is_active(&session.reader, home).await? {
        return Err(Error::Input(
            "KServe runs on this cluster; `salver handback` takes Salver off it".to_owned(),
        ));
    }
    session.require_home(home).await?;
    if !delete_services && TakeoverRecord::load(session, home).await?.is_some() {
        session.warn("KServe stays stopped; `salver handback` starts it again");
    }
    // The operator goes with its namespace.
    let namespace = session.namespace(home).await?;
    if namespace.is_some_and(|namespace| !namespace.is_terminating()) {
        stand_down(session, home, !delete_services).await?;
    }
    session.say("Removing the webhooks and finalizers.");
    unblock(session).await?;
    if delete_services {
        session.say("Deleting the services, runtimes, presets and CRDs.");
        purge(session, home).await?;
    } else {
        detach(session, Wait::Never).await?;
        offer_crds_to_helm(session, home).await?;
    }
    session.say("Removing the operator and the gateway.");
    // Otherwise a KServe that is installed here later would never lead.
    controllers::free_leases(session, home).await?;
    parts::remove(session, home).await?;
    mark_services(session).await?;
    session.say("Salver is uninstalled.");
    Ok(())
}

/// Pauses the operator. With `keeps_services`, those are then made to do without it, while its
/// webhooks are still served.
pub async fn stand_down(session: &Session, home: &str, keeps_services: bool) -> Result<()> {
    session.say("Pausing the operator.");
    session.pause_operator(home).await?;
    if !keeps_services {
        return Ok(());
    }
    session.say("Leading Services straight to their pods.");
    let detached = detach(session, Wait::ForInjected).await;
    if matches!(detached, Err(Error::CannotWake(_))) {
        session.resume_operator(home).await?;
    }
    detached
}

/// What is left to do once Helm has deleted a release.
pub async fn after_helm(session: &Session, home: &str) -> Result<()> {
    session
        .until(|| wait::operator_has_stopped(session, home))
        .await?;
    unblock(session).await?;
    detach(session, Wait::Never).await?;
    parts::remove_leftovers(session, home).await?;
    mark_services(session).await
}

fn fields_of_others<'a>(object: &'a Metadata, manager: &str) -> Vec<&'a ManagedFields> {
    let entries = object.managed_fields.iter();
    entries.filter(|entry| entry.manager != manager).collect()
}

/// Removes whatever would make a request or a deletion wait for the operator.
async fn unblock(session: &Session) -> Result<()> {
    parts::remove_webhooks(session).await?;
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let path = ObjectPath::crd(*kind);
        let no_conversion = webhooks::conversion_patch(json!({"strategy": "None"}));
        session.patch(&path, &no_conversion).await?;
        // Otherwise a later `helm install` would conflict with that write.
        let disown = |crd: Partial| {
            Some(json!({"metadata": {"managedFields": fields_of_others(&crd.metadata, MANAGER)}}))
        };
        session.edit(&path, disown).await?;
    }
    parts::remove_finalizers(session, Kind::OURS).await
}

/// The CRDs stay, and Helm installs over an object only if that names the release.
async fn offer_crds_to_helm(session: &Session, home: &str) -> Result<()> {
    let offer = |crd: Partial| {
        let patch = json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {HELM_RELEASE: "salver", HELM_RELEASE_NAMESPACE: home},
            "managedFields": fields_of_others(&crd.metadata, parts::INSTALL_MANAGER),
        }});
        crd.metadata
            .annotation(HELM_RELEASE)
            .is_none()
            .then_some(patch)
    };
    for kind in parts::own_kinds(session).await? {
        session.edit(&ObjectPath::crd(kind), offer).await?;
    }
    Ok(())
}

async fn purge(session: &Session, home: &str) -> Result<()> {
    // A namespaced service cannot own these, so the garbage collector would leave them.
    let bindings = session
        .keys(Kind::ClusterRoleBinding, "", keys::OF_LLMS)
        .await?;
    session.delete_all(&bindings).await?;
    // Once a CRD has gone, the garbage collector cannot tell that its objects have.
    for kind in Kind::OWNERS.iter().filter(|kind| Kind::OURS.contains(kind)) {
        session
            .delete_all(&session.keys(*kind, "", "").await?)
            .await?;
    }
    session.until(|| has_no_workloads(session)).await?;
    for kind in Kind::OURS {
        session.delete(&ObjectPath::crd(*kind)).await?;
    }
    session
        .delete(&Key::new(Kind::ConfigMap, home, config::NAME))
        .await?;
    session.delete(&TakeoverRecord::key(home)).await
}

async fn has_no_workloads(session: &Session) -> Result<(), NotYet> {
    for kind in [Kind::Deployment, Kind::Service] {
        for Partial { metadata, .. } in session.children::<Partial>(kind).await? {
            let owner = metadata.owner_references.first();
            if owner.is_some_and(|owner| owner.api_version.starts_with(Kind::GROUP)) {
                let name = metadata.name;
                return Err(NotYet::Waiting(format!(
                    "{kind} {name} has not been collected"
                )));
            }
        }
    }
    Ok(())
}

/// A status whose conditions are written back as they were read.
#[derive(Default, Deserialize)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

#[derive(Serialize, Deserialize)]
struct Condition {
    r#type: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// Nothing else would tell the services' owners. The next operator takes the condition away.
async fn mark_services(session: &Session) -> Result<()> {
    let mut paths = Vec::new();
    for kind in Kind::ROUTED {
        paths.extend(session.keys(*kind, "", "").await?.iter().map(Key::status));
    }
    let absent = json!({
        "type": MANAGED_CONDITION,
        "status": "False",
        "severity": "Info",
        "reason": ABSENT,
        "message": ABSENT_MESSAGE,
        "lastTransitionTime": Timestamp::now().strftime("%FT%TZ").to_string(),
    });
    let mark = |service: Partial<Unread, Status>| {
        // A service that has never been planned has no status to mark as stale.
        let conditions = service.status.conditions?;
        let others = conditions
            .iter()
            .filter(|it| it.r#type != MANAGED_CONDITION);
        let conditions = Vec::from_iter(others.map(|it| json!(it)).chain([absent.clone()]));
        Some(json!({"status": {"conditions": conditions}}))
    };
    for_all(paths.iter().map(|path| session.edit(path, mark))).await?;
    let count = paths.len();
    if count > 0 {
        session.warn(format!(
            "services that stay: {count}. Their pods keep running, but a new pod of an \
             InferenceService will get no model, and nothing follows an edit. `salver uninstall \
             --delete-services` deletes them"
        ));
    }
    Ok(())
}
