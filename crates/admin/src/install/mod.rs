//! Puts Salver on a cluster, and waits until it works.

mod exposure;
mod gateway;
mod manifests;
mod permissions;
mod upgrade;
mod user_roles;

pub use exposure::Exposure;
pub use manifests::manifests;
use salver_api::Kind;
use salver_cluster::ObjectPath;
use salver_cluster::names::{OPERATOR, with_home};
use salver_cluster::objects::Manifest;
use salver_inspect::{Doing, kserve};
use salver_plan::Key;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::record::{Stage, TakeoverRecord};
use crate::session::Session;
use crate::{parts, protected, wait};

const CRD: &str = "CustomResourceDefinition";
/// The minor version of the oldest Kubernetes that Salver has been tested on.
const OLDEST_KUBERNETES: u32 = 30;

#[derive(Clone)]
pub struct Options {
    pub namespace: String,
    pub image: String,
    /// Without it, only the CRDs and permissions are installed.
    pub operator: bool,
    pub gateway: bool,
    pub exposure: Option<Exposure>,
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
        match (self.operator, self.gateway) {
            (false, _) => &[],
            (true, false) => &[OPERATOR],
            (true, true) => &[OPERATOR, salver_api::gateway::NAME],
        }
    }
}

/// Running it again upgrades in place.
pub async fn install(session: &Session, mut options: Options, allow_downgrade: bool) -> Result<()> {
    require_kubernetes(session).await?;
    session.require_home(&options.namespace).await?;
    upgrade::check(session, &options, allow_downgrade).await?;
    if !options.gateway {
        protected::require_none(session).await?;
    }
    if let Some(exposure) = &options.exposure {
        exposure
            .require_secrets(session, &options.namespace)
            .await?;
    }
    let record = TakeoverRecord::load(session, &options.namespace).await?;
    match &record {
        Some(record) if record.stage != Stage::Done => return Err(Error::Unfinished),
        _ if kserve::is_active(&session.reader, &options.namespace).await? => {
            return Err(Error::KServeIsPresent);
        }
        Some(record) => options.flags = [&record.flags[..], &options.flags].concat(),
        None => {}
    }
    let mut objects = manifests(&options);
    if record.is_some() {
        keep_foreign_crds(session, &mut objects).await?;
    }
    upgrade::keep_client_configs(session, &mut objects).await?;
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
        match &options.exposure {
            Some(exposure) => exposure.announce(session, &options.namespace).await?,
            None if options.gateway => {
                let service = Key::new(
                    Kind::Service,
                    &options.namespace,
                    salver_api::gateway::EXTERNAL_SERVICE,
                );
                session.delete(&service).await?;
            }
            None => {}
        }
    }
    upgrade::review_services(session, &options, record.is_some()).await
}

pub(crate) async fn require_kubernetes(session: &Session) -> Result<()> {
    let minor = session.client().minor_version().await;
    match minor.doing("read the version")? {
        Some(minor) if minor < OLDEST_KUBERNETES => Err(Error::Input(format!(
            "this cluster runs Kubernetes 1.{minor}, and Salver needs 1.{OLDEST_KUBERNETES} or later"
        ))),
        _ => Ok(()),
    }
}

/// Leaves out the CRDs that KServe installed, so that it can have the cluster back.
pub(crate) async fn keep_foreign_crds(session: &Session, objects: &mut Vec<Value>) -> Result<()> {
    let own = parts::own_kinds(session).await?;
    objects.retain(|object| {
        let Manifest { kind, name, .. } = Manifest::of(object);
        kind != CRD || own.iter().any(|kind| name == kind.crd_name())
    });
    Ok(())
}

pub(crate) async fn apply(session: &Session, objects: &[Value], options: &Options) -> Result<()> {
    for name in options.workloads() {
        wait::retry_failed_pulls(session, name, &options.namespace).await?;
    }
    for object in objects {
        let Manifest { kind, name, .. } = Manifest::of(object);
        let path = ObjectPath::of_manifest(object);
        let applied = session
            .client()
            .apply(&path, parts::INSTALL_MANAGER, object)
            .await;
        applied.doing(format!("apply {kind} {name}"))?;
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
    let gateway = salver_api::gateway::NAME;
    let mut manifests = wanted.iter().map(Manifest::of);
    let has_gateway = manifests.any(|it| it.kind == "Deployment" && it.name == gateway);
    let wanted = Vec::from_iter(wanted.iter().map(ObjectPath::of_manifest));
    for kind in [Kind::RoleBinding, Kind::ClusterRoleBinding] {
        for binding in parts::installed(session, home, kind.api_version(), kind.plural()).await? {
            // A gateway that is left out of an upgrade goes on running.
            let is_in_use = binding.name().starts_with(gateway) && !has_gateway;
            if !is_in_use && !wanted.contains(&binding) {
                session.delete(&binding).await?;
            }
        }
    }
    Ok(())
}
