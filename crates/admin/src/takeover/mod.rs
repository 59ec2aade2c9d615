//! Moves a live cluster from KServe to Salver, and back.
//!
//! Pods must be admitted at every moment, and the two controllers must never both write. So Salver
//! starts paused, admission moves to it, KServe stops, and only then does Salver lead.

mod admission;
pub(crate) mod adopt;
pub(crate) mod controllers;
mod handback;
mod images;
pub(crate) mod kserve;
pub(crate) mod record;
mod releases;

pub use handback::{Warning, forecast, handback};
use record::{Record, Stage};
use salver_operator::{NAME, lease};
use salver_plan::Installation;

use crate::diff::{self, Action};
use crate::install::{self, Options};
use crate::session::Pending;
use crate::survey::Survey;
use crate::{Error, Result, Session, settings, title};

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

pub async fn takeover(
    session: &Session,
    Takeover {
        home,
        image,
        gateway,
        flags,
        images,
        force,
    }: Takeover,
) -> Result<()> {
    let home = &home;
    session.say("Checking the cluster.");
    session.require_home(home).await?;
    let (earlier, is_active) = (
        Record::load(session, home).await?,
        kserve::is_active(session, home).await?,
    );
    if earlier.is_none() && !is_active {
        return Err(Error::KServeIsAbsent);
    }
    let mut record = kserve::describe(session, home, earlier).await?;
    record.flags.retain(|flag| !flags.contains(flag));
    record.flags.extend(flags);
    releases::warnings(session, home, &record)
        .await?
        .iter()
        .for_each(|warning| session.warn(warning));

    let live = settings::live(session, home).await?;
    let is_kept =
        image.is_none() && live.is_some() && matches!(record.stage, Stage::Stopping | Stage::Done);
    let image = image.unwrap_or_else(|| live.clone().unwrap_or_default().image);
    let wanted = Installation {
        has_gateway: gateway,
        ..settings::with_flags(home, &image, &record.flags)
    };
    let installation = live.filter(|_| is_kept).unwrap_or(wanted);
    let must_move = is_active || record.stage != Stage::Done;
    if must_move || images == Some(false) {
        check(session, &installation, &record, images, force).await?;
    }
    if must_move && record.stage != Stage::Started {
        // Once KServe may have stopped, an edit is one that it has not carried out.
        record.stage = Stage::Stopping;
    }
    record.save(session, home).await?;

    session.say("Starting Salver's webhooks.");
    if must_move {
        session.pause_operator(home).await?;
    }
    let (flags, gateway) = (record.flags.clone(), installation.has_gateway);
    let options = Options {
        namespace: home.clone(),
        image,
        operator: true,
        gateway,
        served: Vec::new(),
        flags,
    };
    if !is_kept {
        let mut objects = install::manifests(&options);
        objects
            .retain(|object| object["kind"] != "Namespace" && !admission::is_configuration(object));
        install::keep_foreign_crds(session, &mut objects).await?;
        install::apply(session, &objects, &options).await?;
    }
    install::await_workloads(session, &options).await?;
    if must_move {
        move_over(session, &installation, &mut record).await?;
    }
    if let Some(are_ours) = images {
        session.say(if are_ours {
            "Switching to Salver's image."
        } else {
            "Switching back to KServe's images."
        });
        images::switch(session, home, &mut record, are_ours).await?;
    }

    session.say("Letting Salver lead.");
    session.resume_operator(home).await?;
    let leads = async || {
        lease::holder(&session.api, home, NAME)
            .await?
            .map(drop)
            .ok_or_else(|| {
                Pending::Waiting("no replica of the operator leads; see their logs".to_owned())
            })
    };
    session.until(leads).await?;
    session.say(
        "Salver has taken over. `salver diff` shows what is held, and `salver handback` goes back.",
    );
    Ok(())
}

async fn move_over(
    session: &Session,
    installation: &Installation,
    record: &mut Record,
) -> Result<()> {
    let home = &installation.namespace;
    if record.stage == Stage::Started {
        session.say("Noting what each service is made from.");
        adopt::hold_all(
            session,
            &Survey::take(session, installation.clone()).await?,
            true,
        )
        .await?;
    }
    session.say("Moving admission and conversion to Salver.");
    admission::to_salver(session, home, record).await?;

    session.say("Stopping KServe's controllers.");
    record.stage = Stage::Stopping;
    record.save(session, home).await?;
    controllers::stop(session, home, record).await?;

    session.say("Adopting the services.");
    let survey = Survey::take(session, installation.clone()).await?;
    adopt::hold_all(session, &survey, false).await?;
    adopt::children(session, &survey).await?;
    record.stage = Stage::Done;
    record.save(session, home).await
}

/// Objects to whatever would not go on running as it does.
async fn check(
    session: &Session,
    installation: &Installation,
    record: &Record,
    images: Option<bool>,
    force: bool,
) -> Result<()> {
    let survey = Survey::take(session, installation.clone()).await?;
    // The services that read that key would stand still.
    if let Some(error) = survey.cache.config_errors().first() {
        return Err(Error::Input(format!(
            "Salver cannot read inferenceservice-config: {error}"
        )));
    }
    match (record.stage, images) {
        (Stage::Started, _) => survey.assume_holds(session).await?,
        (_, Some(false)) => images::assume_kserves(&survey, &installation.namespace, record),
        _ => return Ok(()),
    }
    let mut objections = Vec::new();
    for report in diff::compare(
        session,
        &survey,
        survey.owners(salver_api::Kind::OWNERS),
        false,
    )
    .await?
    {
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
    if objections.is_empty() || force {
        Ok(())
    } else {
        Err(Error::Objection)
    }
}
