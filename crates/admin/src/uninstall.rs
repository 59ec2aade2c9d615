//! Takes Salver off a cluster, and leaves nothing that waits for it.

use k8s_openapi::jiff::Timestamp;
use salver_api::{Kind, config, keys};
use salver_operator::webhook::{self, registration};
use salver_operator::{NAME, api, lease};
use salver_plan::{Key, MANAGED_CONDITION};
use serde_json::{Value, json};

use crate::detach::{Wait, detach};
use crate::install::{self, installed, wait};
use crate::session::{Pending, for_all};
use crate::status::{ABSENT, ABSENT_MESSAGE};
use crate::takeover::record::{self, Record};
use crate::takeover::{controllers, kserve};
use crate::{Error, Result, Session, each, name_of, text};

/// With `delete_services`, the CRDs go too, and all of their objects with them.
pub async fn uninstall(session: &Session, home: &str, delete_services: bool) -> Result<()> {
    // The finalizers and the CRDs would be KServe's.
    if kserve::is_active(session, home).await? {
        return Err(Error::Input(
            "KServe runs on this cluster; `salver handback` takes Salver off it".to_owned(),
        ));
    }
    session.require_home(home).await?;
    if !delete_services && Record::load(session, home).await?.is_some() {
        session.warn("KServe stays stopped; `salver handback` starts it again");
    }
    // With its namespace, the operator has gone already.
    let namespace = session.read(&format!("/api/v1/namespaces/{home}")).await?;
    if namespace.is_some() && !session.is_terminating(home).await? {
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
    // Or a KServe that is installed here later would never lead.
    controllers::free_leases(session, home).await?;
    remove_parts(session, home).await?;
    mark_services(session).await?;
    session.say("Salver is uninstalled.");
    Ok(())
}

/// Pauses the operator. With `keeps_services`, those are then made to do without it, while its
/// webhooks still answer.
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
    let operator = format!("{}={NAME}", keys::NAME_LABEL);
    session
        .until(|| wait::has_no_pods(session, home, &operator))
        .await?;
    unblock(session).await?;
    detach(session, Wait::Never).await?;
    remove_leftovers(session, home).await?;
    mark_services(session).await
}

pub(crate) async fn remove_webhooks(session: &Session) -> Result<()> {
    for path in registration::paths() {
        session.delete(&path).await?;
    }
    Ok(())
}

async fn unblock(session: &Session) -> Result<()> {
    remove_webhooks(session).await?;
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let path = api::crd_path(*kind);
        session
            .patch(
                &path,
                &registration::conversion_patch(json!({"strategy": "None"})),
            )
            .await?;
        // Or a later `helm install` would conflict with this write.
        let disown = |crd: &Value| {
            let others = each(&crd["metadata"]["managedFields"])
                .filter(|entry| entry["manager"] != api::MANAGER);
            Some(json!({"metadata": {"managedFields": Vec::from_iter(others)}}))
        };
        session.edit(&path, disown).await?;
    }
    remove_finalizers(session, Kind::OURS).await
}

/// The CRDs stay, and Helm refuses to install over an object unless that names the release.
async fn offer_crds_to_helm(session: &Session, home: &str) -> Result<()> {
    let offer = |crd: &Value| {
        let (name, namespace) = (
            "meta.helm.sh/release-name",
            "meta.helm.sh/release-namespace",
        );
        let others = each(&crd["metadata"]["managedFields"])
            .filter(|entry| entry["manager"] != install::MANAGER);
        crd["metadata"]["annotations"][name].is_null().then(|| {
            let (labels, annotations) =
                (json!({"app.kubernetes.io/managed-by": "Helm"}), json!({name: "salver", namespace: home}));
            json!({"metadata": {"labels": labels, "annotations": annotations, "managedFields": Vec::from_iter(others)}})
        })
    };
    for kind in install::own_kinds(session).await? {
        session.edit(&api::crd_path(kind), offer).await?;
    }
    Ok(())
}

pub(crate) async fn remove_finalizers(session: &Session, kinds: &[Kind]) -> Result<()> {
    for (kind, ours) in kinds
        .iter()
        .filter_map(|kind| Some((*kind, kind.finalizer()?)))
    {
        let without = |object: &Value| {
            let all = Vec::from_iter(each(&object["metadata"]["finalizers"]));
            let others = Vec::from_iter(all.iter().filter(|name| **name != ours));
            (others.len() < all.len()).then(|| json!({"metadata": {"finalizers": others}}))
        };
        let mut paths = Vec::new();
        let path = |it: &Value| {
            api::path(&Key::new(
                kind,
                text(&it["metadata"]["namespace"]),
                name_of(it),
            ))
        };
        session
            .pages(&api::collection(kind, ""), "", |it| {
                paths.extend(without(&it).map(|_| path(&it)))
            })
            .await?;
        // An API server may call the webhooks for a moment after they have gone.
        let release = async |path: &String| {
            session
                .until(|| async { Ok(session.edit(path, without).await?) })
                .await
        };
        for_all(paths.iter().map(release)).await?;
    }
    Ok(())
}

async fn purge(session: &Session, home: &str) -> Result<()> {
    // Nothing can own these.
    for binding in session
        .list(
            &api::collection(Kind::ClusterRoleBinding, ""),
            keys::OF_LLMS,
        )
        .await?
    {
        session
            .delete(&api::path(&Key::new(
                Kind::ClusterRoleBinding,
                "",
                name_of(&binding),
            )))
            .await?;
    }
    // Once its CRD has gone, the garbage collector cannot tell that an owner has.
    for kind in Kind::OWNERS.iter().filter(|kind| Kind::OURS.contains(kind)) {
        let all = session.list(&api::collection(*kind, ""), "").await?;
        let paths = Vec::from_iter(all.iter().map(|it| {
            api::path(&Key::new(
                *kind,
                text(&it["metadata"]["namespace"]),
                name_of(it),
            ))
        }));
        for_all(paths.iter().map(|path| session.delete(path))).await?;
    }
    session.until(|| has_no_workloads(session)).await?;
    for kind in Kind::OURS {
        session.delete(&api::crd_path(*kind)).await?;
    }
    for name in [config::NAME, record::NAME] {
        session
            .delete(&api::path(&Key::new(Kind::ConfigMap, home, name)))
            .await?;
    }
    Ok(())
}

async fn has_no_workloads(session: &Session) -> Result<(), Pending> {
    for kind in [Kind::Deployment, Kind::Service] {
        for labels in keys::CHILD_SELECTORS {
            let all = session.list(&api::collection(kind, ""), labels).await?;
            let is_owned = |it: &&Value| {
                text(&it["metadata"]["ownerReferences"][0]["apiVersion"]).starts_with(Kind::GROUP)
            };
            if let Some(left) = all.iter().find(is_owned) {
                return Err(Pending::Waiting(format!(
                    "{kind} {} has not been collected",
                    name_of(left)
                )));
            }
        }
    }
    Ok(())
}

/// Deletes what an install made, but for the namespace and the CRDs.
pub(crate) async fn remove_parts(session: &Session, home: &str) -> Result<()> {
    let remove = async |api_version: &str, plural: &str| {
        let paths = installed(session, home, api_version, plural).await?;
        for_all(paths.iter().map(|path| session.delete(path))).await
    };
    for (api_version, plural) in [
        ("apps/v1", "deployments"),
        ("policy/v1", "poddisruptionbudgets"),
        ("v1", "services"),
    ] {
        remove(api_version, plural).await?;
    }
    // One that outlived its paused lease would lead, and register its webhooks again.
    let operator = format!("{}={NAME}", keys::NAME_LABEL);
    session
        .until(|| wait::has_no_pods(session, home, &operator))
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

/// What the operator made for itself.
async fn remove_leftovers(session: &Session, home: &str) -> Result<()> {
    let of_caches = format!("{}={}", keys::PART_OF_CACHE.0, keys::PART_OF_CACHE.1);
    for agent in session
        .list(&api::collection(Kind::DaemonSet, home), &of_caches)
        .await?
    {
        session
            .delete(&api::path(&Key::new(
                Kind::DaemonSet,
                home,
                name_of(&agent),
            )))
            .await?;
    }
    session
        .delete(&api::path(&Key::new(Kind::Secret, home, webhook::SECRET)))
        .await?;
    session.delete(&lease::path(home, NAME)).await
}

/// Nothing else would tell the services' owners. The next operator takes the condition away.
async fn mark_services(session: &Session) -> Result<()> {
    let mut paths = Vec::new();
    for kind in Kind::ROUTED {
        let path = |it: &Value| {
            api::path(&Key::new(
                *kind,
                text(&it["metadata"]["namespace"]),
                name_of(it),
            ))
        };
        session
            .pages(&api::collection(*kind, ""), "", |it| {
                paths.push(path(&it) + "/status")
            })
            .await?;
    }
    let absent = json!({
        "type": MANAGED_CONDITION, "status": "False", "severity": "Info", "reason": ABSENT, "message": ABSENT_MESSAGE,
        "lastTransitionTime": Timestamp::now().strftime("%FT%TZ").to_string(),
    });
    let mark = |service: &Value| {
        let others =
            each(&service["status"]["conditions"]).filter(|it| it["type"] != MANAGED_CONDITION);
        // One that has never been planned has no status to doubt.
        service["status"]["conditions"]
            .is_array()
            .then(|| json!({"status": {"conditions": Vec::from_iter(others.chain([&absent]))}}))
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
