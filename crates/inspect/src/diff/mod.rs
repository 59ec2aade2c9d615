//! What Salver would change on a cluster. Each write is tried as a dry run, so the API server's
//! defaults are no difference.

mod child;
mod fields;
mod inputs;
mod report;

use std::sync::Arc;

pub use fields::Field;
pub use report::{Action, Change, Report};
use salver_api::Kind;
use salver_api::manifest::Document;
use salver_cluster::flags::PlanFlags;
use salver_cluster::objects::ModelService;
use salver_plan::{Installation, Object};

use crate::error::Result;
use crate::reader::{Reader, for_all};
use crate::survey::Survey;
use crate::{installed, kserve};

pub struct Options {
    /// With none, all namespaces.
    pub namespace: Option<String>,
    /// Salver's image, if not the one that runs.
    pub image: Option<String>,
    /// Manifests to see as applied, and the namespace of those that name none.
    pub documents: Vec<Document>,
    pub default_namespace: String,
}

/// Which changes a comparison covers.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Those that the operator would make now.
    Immediate,
    /// Also those that wait for an edit of the service.
    WithPending,
}

/// Reports on the owners that would change or fail. With manifests, only on those that the
/// manifests affect.
pub async fn diff(reader: &Reader, options: Options) -> Result<Vec<Report>> {
    let survey = survey(reader, options.image).await?;
    let owners = || {
        let mut owners = survey.owners(Kind::OWNERS);
        if let Some(namespace) = &options.namespace {
            owners.retain(|owner| owner.key.namespace == *namespace);
        }
        owners
    };
    let before = compare(&survey, &owners(), Scope::WithPending).await?;
    if options.documents.is_empty() {
        return Ok(before);
    }
    survey.assume_planned(owners()).await?;
    let given = inputs::assume(&survey, options.documents, &options.default_namespace).await?;
    let mut after = compare(&survey, &owners(), Scope::WithPending).await?;
    after.retain(|report| given.contains(&report.key) || !before.contains(report));
    Ok(after)
}

/// The cluster as Salver's operator sees it, or as it would after a takeover.
async fn survey(reader: &Reader, image: Option<String>) -> Result<Survey<'_>> {
    let home = installed::home(reader).await?;
    let is_kserves = kserve::is_active(reader, &home).await?;
    let mut installation = match installed::settings(reader, &home).await? {
        Some(installation) => installation,
        None => {
            let mut arguments = Vec::new();
            if is_kserves {
                kserve::converted_crds(reader).await?;
                arguments = kserve::operator_flags(reader, &home).await?;
            }
            let mut flags = PlanFlags::among(&arguments);
            flags.gateway = is_kserves;
            flags.installation(&home, &Installation::default().image)
        }
    };
    installation.image = image.unwrap_or(installation.image);
    let survey = Survey::take(reader, installation).await?;
    if is_kserves {
        survey.assume_adopted().await?;
    }
    Ok(survey)
}

/// Reports on those of `owners` that would change or fail.
pub async fn compare(
    survey: &Survey<'_>,
    owners: &[Arc<Object>],
    scope: Scope,
) -> Result<Vec<Report>> {
    let mut reports = for_all(owners.iter().map(|owner| report(survey, owner, scope))).await?;
    reports.retain(|report| !report.is_empty());
    Ok(reports)
}

async fn report(survey: &Survey<'_>, owner: &Object, scope: Scope) -> Result<Report> {
    let mut fetched = survey.given_secrets();
    let plan = survey.plan(owner, &mut fetched).await?;
    let mut changes = Vec::new();
    for wanted in &plan.children {
        changes.extend(child::change(survey, owner, wanted).await?);
    }
    let live = survey.cache.children(owner, &fetched);
    let stale = live.iter().filter(|child| !plan.keeps(&child.key));
    changes.extend(stale.map(|child| child::deletion(survey, &child.key)));

    let mut pending = Vec::new();
    if scope == Scope::WithPending {
        let withheld = plan.deferred.children.iter();
        let others = withheld.filter(|child| plan.pending.iter().all(|it| it.key != child.key));
        for wanted in plan.pending.iter().chain(others) {
            pending.extend(child::change(survey, owner, wanted).await?);
        }
        let pruned = plan.deferred.pruned.iter();
        pending.extend(pruned.map(|key| child::deletion(survey, key)));
    }
    let service: ModelService = owner.decode().unwrap_or_default();
    Ok(Report {
        key: owner.key.clone(),
        is_ready: service.status.conditions.is_true("Ready"),
        failure: plan.failure.as_ref().map(ToString::to_string),
        changes,
        pending,
    })
}
