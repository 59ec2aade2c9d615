//! Puts Salver on a cluster, and waits until it works.

mod gateway;
mod manifests;
mod permissions;
mod upgrade;
pub(crate) mod wait;

pub(crate) use manifests::PART_OF;
pub use manifests::manifests;
use salver_api::Kind;
use salver_operator::{NAME, api, with_home};
use serde_json::Value;

use crate::error::Doing;
use crate::takeover::kserve;
use crate::takeover::record::{Record, Stage};
use crate::{Error, Result, Session, name_of, text};

pub(crate) const MANAGER: &str = "salver-install";
const CRD: &str = "CustomResourceDefinition";

#[derive(Clone)]
pub struct Options {
    pub namespace: String,
    pub image: String,
    /// Without it, only the CRDs and permissions are installed.
    pub operator: bool,
    pub gateway: bool,
    /// The only namespaces to serve. With none, all are.
    pub served: Vec<String>,
    /// More arguments for the operator.
    pub flags: Vec<String>,
}

impl Options {
    fn served_flag(&self) -> Option<String> {
        let all = Vec::from_iter(with_home(&self.served, &self.namespace));
        (!self.served.is_empty()).then(|| format!("--namespaces={}", all.join(",")))
    }

    fn workloads(&self) -> &'static [&'static str] {
        &[NAME, salver_api::gateway::NAME]
            [..usize::from(self.operator) * (1 + usize::from(self.gateway))]
    }
}

/// Running it again upgrades in place.
pub async fn install(session: &Session, mut options: Options, allow_downgrade: bool) -> Result<()> {
    session.require_home(&options.namespace).await?;
    upgrade::check(session, &options, allow_downgrade).await?;
    let record = Record::load(session, &options.namespace).await?;
    match &record {
        Some(record) if record.stage != Stage::Done => return Err(Error::Unfinished),
        _ if kserve::is_active(session, &options.namespace).await? => {
            return Err(Error::KServeIsPresent);
        }
        Some(record) => options.flags = [&record.flags[..], &options.flags].concat(),
        None => {}
    }
    let mut objects = manifests(&options);
    if record.is_some() {
        keep_foreign_crds(session, &mut objects).await?;
    }
    upgrade::keep_bare_paths(session, &mut objects).await?;
    apply(session, &objects, &options).await?;
    upgrade::restore_configuration(session, &options.namespace).await?;
    // An uninstall may have been cut short.
    session.resume_operator(&options.namespace).await?;
    session.say("Applied the CRDs and permissions.");
    if options.operator {
        session.say(format!(
            "Waiting for the operator in namespace {}.",
            options.namespace
        ));
        await_workloads(session, &options).await?;
        session
            .until(|| wait::admission_works(session, &options.namespace))
            .await?;
        session
            .until(|| wait::is_seeded(session, &options.namespace))
            .await?;
        prune_bindings(session, &options.namespace, &objects).await?;
        session.say("Salver is ready.");
    }
    upgrade::review_services(session, &options, record.is_some()).await
}

/// Leaves out the CRDs that KServe installed, so that it can have the cluster back.
pub(crate) async fn keep_foreign_crds(session: &Session, objects: &mut Vec<Value>) -> Result<()> {
    let own = own_kinds(session).await?;
    objects.retain(|object| {
        object["kind"] != CRD || own.iter().any(|kind| name_of(object) == kind.crd_name())
    });
    Ok(())
}

/// The kinds whose CRDs did not come with KServe.
pub(crate) async fn own_kinds(session: &Session) -> Result<Vec<Kind>> {
    let mut own = Vec::new();
    for kind in Kind::OURS {
        let live = session.read(&api::crd_path(*kind)).await?;
        own.extend(
            live.is_none_or(|live| live["metadata"]["labels"][PART_OF.0] == PART_OF.1)
                .then_some(*kind),
        );
    }
    Ok(own)
}

pub(crate) async fn apply(session: &Session, objects: &[Value], options: &Options) -> Result<()> {
    for name in options.workloads() {
        wait::retry_failed_pulls(session, name, &options.namespace).await?;
    }
    for object in objects {
        let what = format!("apply {} {}", text(&object["kind"]), name_of(object));
        session
            .api
            .apply(&api::path_of(object), MANAGER, object)
            .await
            .doing(what)?;
    }
    session.until(|| wait::crds_are_served(session)).await
}

pub(crate) async fn await_workloads(session: &Session, options: &Options) -> Result<()> {
    for name in options.workloads() {
        session
            .until(|| wait::is_running(session, name, &options.namespace))
            .await?;
    }
    Ok(())
}

/// An install that is now limited to fewer namespaces must lose its rights in the others.
async fn prune_bindings(session: &Session, home: &str, wanted: &[Value]) -> Result<()> {
    for kind in [Kind::RoleBinding, Kind::ClusterRoleBinding] {
        for path in installed(session, home, kind.api_version(), kind.plural()).await? {
            // A gateway that is left out of an upgrade goes on running.
            let is_gateways = |path: &str| path.ends_with(salver_api::gateway::NAME);
            let is_in_use = is_gateways(&path)
                && !wanted
                    .iter()
                    .any(|it| it["kind"] == "Deployment" && is_gateways(name_of(it)));
            if !is_in_use && !wanted.iter().any(|object| api::path_of(object) == path) {
                session.delete(&path).await?;
            }
        }
    }
    Ok(())
}

/// The paths of the objects of one kind that an install has made. A user's own may have the same
/// label.
pub(crate) async fn installed(
    session: &Session,
    home: &str,
    api_version: &str,
    plural: &str,
) -> Result<Vec<String>> {
    let all = session
        .list(
            &api::resources(api_version, plural, ""),
            &format!("{}={}", PART_OF.0, PART_OF.1),
        )
        .await?;
    let path = |it: &Value| {
        format!(
            "{}/{}",
            api::resources(api_version, plural, text(&it["metadata"]["namespace"])),
            name_of(it)
        )
    };
    let is_ours = |it: &&Value| {
        let is_in_place =
            ["", home].contains(&text(&it["metadata"]["namespace"])) || plural == "rolebindings";
        is_in_place
            && name_of(it).starts_with("salver-")
            && it["metadata"]["ownerReferences"].is_null()
    };
    Ok(all.iter().filter(is_ours).map(path).collect())
}
