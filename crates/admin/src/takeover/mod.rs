//! Moves a live cluster from KServe to Salver, and back.
//!
//! Pods must be admitted at every moment, and the two controllers must never both write. So Salver
//! starts paused, admission moves to it, KServe stops, and only then does Salver lead.

mod admission;
mod describe;
mod gitops;
mod handback;
mod images;
mod releases;
mod unknown;

pub use handback::{Warning, forecast, handback};
use salver_api::Kind;
use salver_cluster::flags::PlanFlags;
use salver_cluster::names::OPERATOR;
use salver_cluster::objects::Manifest;
use salver_cluster::{lease, webhooks};
use salver_inspect::diff::{self, Action, Scope};
use salver_inspect::{Survey, installed, kserve, title};
use salver_plan::Installation;

use crate::adopt::{self, KServe};
use crate::error::{Error, Result};
use crate::record::{Stage, TakeoverRecord};
use crate::session::{NotYet, Session};
use crate::{controllers, install};

pub struct Takeover {
    pub home: String,
    /// With `None`, an operator that is there stays as it is.
    pub image: Option<String>,
    pub gateway: bool,
    /// More arguments for the operator, which later installs keep.
    pub flags: Vec<String>,
    /// Whether the initializer, the agent and the router get Salver's image. With `None` they stay
    /// as they are.
    pub images: Option<bool>,
    pub force: bool,
}

pub async fn takeover(session: &Session, options: Takeover) -> Result<()> {
    let home = &options.home;
    session.say("Checking the cluster.");
    install::require_kubernetes(session).await?;
    session.require_home(home).await?;
    let earlier = TakeoverRecord::load(session, home).await?;
    let is_active = kserve::is_active(&session.reader, home).await?;
    if earlier.is_none() && !is_active {
        return Err(Error::KServeIsAbsent);
    }
    let mut record = describe::describe(&session.reader, home, earlier).await?;
    record.flags.retain(|flag| !options.flags.contains(flag));
    record.flags.extend_from_slice(&options.flags);
    for warning in releases::warnings(&session.reader, home, &record).await? {
        session.warn(warning);
    }

    let (installation, is_installed) = installation(session, &options, &record).await?;
    let must_move = is_active || record.stage != Stage::Done;
    if must_move || options.images == Some(false) {
        check(session, &installation, &record, &options).await?;
    }
    if must_move && record.stage != Stage::Started {
        // KServe may have stopped, so a later edit is one that it has not carried out.
        record.stage = Stage::Stopping;
    }
    record.save(session, home).await?;

    session.say("Starting Salver's webhooks.");
    if must_move {
        session.pause_operator(home).await?;
    }
    start_operator(session, &installation, &record, is_installed).await?;
    if must_move {
        move_over(session, &installation, &mut record).await?;
    }
    if let Some(are_ours) = options.images {
        session.say(if are_ours {
            "Switching to Salver's image."
        } else {
            "Switching back to KServe's images."
        });
        images::switch(session, home, &mut record, are_ours).await?;
    }

    session.say("Letting Salver lead.");
    session.resume_operator(home).await?;
    session.until(|| has_leader(session, home)).await?;
    session.say(
        "Salver has taken over. `salver diff` shows what is pending, and `salver handback` goes \
         back.",
    );
    Ok(())
}

/// The settings of the operator after the takeover, and whether an earlier run has installed it.
async fn installation(
    session: &Session,
    options: &Takeover,
    record: &TakeoverRecord,
) -> Result<(Installation, bool)> {
    let live = installed::settings(&session.reader, &options.home).await?;
    let image = match (&options.image, live) {
        (None, Some(live)) if matches!(record.stage, Stage::Stopping | Stage::Done) => {
            return Ok((live, true));
        }
        (None, live) => live.unwrap_or_default().image,
        (Some(image), _) => image.clone(),
    };
    let mut flags = PlanFlags::among(&record.flags);
    flags.gateway = options.gateway;
    Ok((flags.installation(&options.home, &image), false))
}

/// Installs all but the webhook configurations, so that the API server does not call Salver yet.
async fn start_operator(
    session: &Session,
    installation: &Installation,
    record: &TakeoverRecord,
    is_installed: bool,
) -> Result<()> {
    let options = install::Options {
        namespace: installation.namespace.clone(),
        image: installation.image.clone(),
        operator: true,
        gateway: installation.has_gateway,
        exposure: install::Exposure::live(session, &installation.namespace).await?,
        served: Vec::new(),
        flags: record.flags.clone(),
    };
    if !is_installed {
        let mut objects = install::manifests(&options);
        objects.retain(|object| {
            let kind = Manifest::of(object).kind;
            kind != "Namespace" && !webhooks::KINDS.contains(&kind)
        });
        install::keep_foreign_crds(session, &mut objects).await?;
        install::apply(session, &objects, &options).await?;
    }
    install::await_workloads(session, &options).await
}

async fn has_leader(session: &Session, home: &str) -> Result<(), NotYet> {
    let holder = lease::holder(session.client(), home, OPERATOR).await?;
    let cause = "no replica of the operator leads; see their logs";
    holder.map(drop).ok_or(NotYet::Waiting(cause.to_owned()))
}

async fn move_over(
    session: &Session,
    installation: &Installation,
    record: &mut TakeoverRecord,
) -> Result<()> {
    let home = &installation.namespace;
    if record.stage == Stage::Started {
        session.say("Noting what each service is made from.");
        let survey = Survey::take(&session.reader, installation.clone()).await?;
        adopt::services(session, &survey, KServe::Running).await?;
    }
    session.say("Moving admission and conversion to Salver.");
    admission::to_salver(session, home, record).await?;

    session.say("Stopping KServe's controllers.");
    record.stage = Stage::Stopping;
    record.save(session, home).await?;
    controllers::stop(session, home, record).await?;

    session.say("Adopting the services.");
    let survey = Survey::take(&session.reader, installation.clone()).await?;
    adopt::services(session, &survey, KServe::Stopped).await?;
    adopt::children(session, &survey).await?;
    record.stage = Stage::Done;
    record.save(session, home).await
}

/// Fails, unless forced, if any service would not go on running as it does.
async fn check(
    session: &Session,
    installation: &Installation,
    record: &TakeoverRecord,
    options: &Takeover,
) -> Result<()> {
    let survey = Survey::take(&session.reader, installation.clone()).await?;
    // The services that read that key could not be planned.
    if let Some(error) = survey.cache.config_errors().first() {
        return Err(Error::Input(format!(
            "Salver cannot read inferenceservice-config: {error}"
        )));
    }
    match (record.stage, options.images) {
        (Stage::Started, _) => survey.assume_adopted().await?,
        (_, Some(false)) => images::assume_kserves(&survey, &installation.namespace, record),
        _ => return Ok(()),
    }
    let mut objections = Vec::new();
    if record.stage == Stage::Started {
        objections.extend(unknown::fields(&survey));
        objections.extend(unknown::kinds(&session.reader).await?);
        objections.extend(crate::protected::names(session).await?.map(|names| {
            format!("Salver would enforce the authentication that these ask for, and KServe does not: {names}")
        }));
        let home = &installation.namespace;
        objections.extend(releases::objections(&session.reader, home, record).await?);
    }
    for report in diff::compare(&survey, &survey.owners(Kind::OWNERS), Scope::Immediate).await? {
        let name = title(&report.key);
        objections.extend(
            report
                .failure
                .filter(|_| report.is_ready)
                .map(|cause| format!("{name} is ready, but Salver cannot plan it: {cause}")),
        );
        for change in report
            .changes
            .iter()
            .filter(|change| change.restarts || change.action == Action::Conflict)
        {
            objections.push(format!("{name}: {}", change.summary()));
        }
    }
    objections
        .iter()
        .for_each(|objection| session.warn(objection));
    if objections.is_empty() || options.force {
        Ok(())
    } else {
        Err(Error::Objection)
    }
}
