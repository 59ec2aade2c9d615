//! What Salver would change on a cluster. The API server is asked by dry runs, so its defaults are
//! no difference.

mod child;
mod fields;
mod inputs;

use std::sync::Arc;

pub use fields::Field;
use salver_api::Kind;
use salver_api::manifest::Document;
use salver_plan::{Key, Object};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::session::for_all;
use crate::survey::Survey;
use crate::takeover::kserve;
use crate::takeover::record::Record;
use crate::{Result, Session, each, settings, title};

pub struct Options {
    /// With none, all namespaces.
    pub namespace: Option<String>,
    /// Salver's image, if not the one that runs.
    pub image: Option<String>,
    /// Manifests to see as applied, and the namespace of those that name none.
    pub documents: Vec<Document>,
    pub default_namespace: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    Delete,
    /// Something stands in the way.
    Conflict,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    #[serde(flatten, serialize_with = "identity")]
    pub key: Key,
    pub action: Action,
    /// Whether running pods would be replaced or stopped.
    pub restarts: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

/// What would change for one service, graph or cache.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten, serialize_with = "identity")]
    pub key: Key,
    #[serde(skip)]
    pub(crate) is_ready: bool,
    /// Why it cannot be planned. Its children then stay as they are.
    pub failure: Option<String>,
    pub changes: Vec<Change>,
    /// What waits for an edit of the service, or for `salver rollout update`.
    pub held: Vec<Change>,
}

pub(crate) fn identity<S: Serializer>(key: &Key, serializer: S) -> Result<S::Ok, S::Error> {
    json!({"kind": key.kind.name(), "namespace": key.namespace, "name": key.name})
        .serialize(serializer)
}

/// Only those that have something to say. With manifests, only those on which they have an effect.
pub async fn diff(session: &Session, options: Options) -> Result<Vec<Report>> {
    let home = session.home().await?;
    let is_kserves = kserve::is_active(session, &home).await?;
    let mut installation = match settings::live(session, &home).await? {
        Some(installation) => installation,
        None => {
            let record = if is_kserves {
                kserve::describe(session, &home, None).await?
            } else {
                Record::default()
            };
            let flags = Vec::from_iter(
                record
                    .flags
                    .into_iter()
                    .chain(is_kserves.then(|| "--gateway".to_owned())),
            );
            settings::with_flags(&home, &salver_plan::Installation::default().image, &flags)
        }
    };
    installation.image = options.image.unwrap_or(installation.image);
    let survey = Survey::take(session, installation).await?;
    if is_kserves {
        survey.assume_holds(session).await?;
    }
    let owners = || {
        let mut owners = survey.owners(Kind::OWNERS);
        owners.retain(|owner| {
            options
                .namespace
                .as_ref()
                .is_none_or(|only| *only == owner.key.namespace)
        });
        owners
    };
    let before = compare(session, &survey, owners(), true).await?;
    if options.documents.is_empty() {
        return Ok(before);
    }
    survey.assume_planned(session, owners()).await?;
    let given = inputs::assume(
        session,
        &survey,
        options.documents,
        &options.default_namespace,
    )
    .await?;
    let mut after = compare(session, &survey, owners(), true).await?;
    after.retain(|report| given.contains(&report.key) || !before.contains(report));
    Ok(after)
}

pub(crate) async fn compare(
    session: &Session,
    survey: &Survey,
    owners: Vec<Arc<Object>>,
    with_held: bool,
) -> Result<Vec<Report>> {
    let mut reports = for_all(
        owners
            .iter()
            .map(|owner| report(session, survey, owner, with_held)),
    )
    .await?;
    reports.retain(|report| {
        report.failure.is_some() || !report.changes.is_empty() || !report.held.is_empty()
    });
    Ok(reports)
}

async fn report(
    session: &Session,
    survey: &Survey,
    owner: &Object,
    with_held: bool,
) -> Result<Report> {
    let mut fetched = survey.given_secrets();
    let plan = survey.plan(session, owner, &mut fetched).await?;
    let stale = survey
        .cache
        .children(owner, &fetched)
        .into_iter()
        .map(|it| it.key.clone())
        .filter(|key| !plan.keeps(key));
    let compared = async |children: &[salver_plan::Child], pruned: Vec<Key>| {
        let mut changes = Vec::new();
        for wanted in children {
            changes.extend(child::change(session, survey, owner, wanted).await?);
        }
        changes.extend(pruned.into_iter().map(|key| child::deletion(survey, key)));
        Ok::<_, crate::Error>(changes)
    };
    let changes = compared(&plan.children, stale.collect()).await?;
    let others = plan
        .withheld
        .children
        .iter()
        .filter(|child| plan.pending.iter().all(|it| it.key != child.key));
    let waiting = Vec::from_iter(plan.pending.iter().chain(others).cloned());
    let held = if with_held {
        compared(&waiting, plan.withheld.pruned.clone()).await?
    } else {
        Vec::new()
    };
    let service: Value = owner.decode().unwrap_or_default();
    let is_ready = each(&service["status"]["conditions"])
        .any(|it| it["type"] == "Ready" && it["status"] == "True");
    Ok(Report {
        key: owner.key.clone(),
        is_ready,
        failure: plan.failure.as_ref().map(ToString::to_string),
        changes,
        held,
    })
}

impl Report {
    /// Whether the operator would fail to carry it out.
    pub fn fails(&self) -> bool {
        self.failure.is_some()
            || self
                .changes
                .iter()
                .chain(&self.held)
                .any(|change| change.action == Action::Conflict)
    }
}

impl Change {
    pub(crate) fn summary(&self) -> String {
        let (verb, effect) = match self.action {
            Action::Create => ("create", ""),
            Action::Update => ("update", "  [restarts pods]"),
            Action::Delete => ("delete", "  [stops pods]"),
            Action::Conflict => return self.cause.clone().unwrap_or_default(),
        };
        format!(
            "{verb} {}{}",
            self.key,
            if self.restarts { effect } else { "" }
        )
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "{}", title(&self.key))?;
        self.failure
            .iter()
            .try_for_each(|cause| writeln!(f, "  cannot be planned: {cause}"))?;
        let mut list = |changes: &[Change], prefix: &str| {
            changes.iter().try_for_each(|change| {
                writeln!(f, "  {prefix}{}", change.summary())?;
                change
                    .fields
                    .iter()
                    .try_for_each(|field| writeln!(f, "      {field}"))
            })
        };
        list(&self.changes, "")?;
        list(&self.held, "pending: ")
    }
}
