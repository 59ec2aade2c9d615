//! The versions that a service runs, and how its release stands.

use salver_api::gateway::{self, Component, ServiceRoute, pod_group, version_name};
use salver_api::json::each;
use salver_api::keys::{self, internal};
use salver_api::release::{self, Check, Phase, Release, ReleaseStatus, VersionFigures};
use salver_api::{Kind, Reason, StringMap};
use salver_cluster::Collection;
use salver_cluster::objects::{Metadata, ModelService};
use salver_plan::Key;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::naming::{children_selector, duration, serialize_key};
use crate::reader::Reader;

const LATEST: &str = "LatestDeploymentReady";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    #[serde(flatten, serialize_with = "serialize_key")]
    pub key: Key,
    /// The value of `salver.dev/rollout`.
    pub policy: Option<String>,
    /// The one under way, or the last one.
    pub release: Option<Release>,
    /// What the newest spec waits for, or how its release ended.
    pub message: Option<String>,
    /// Whether the newest spec serves. It is `None` until that is decided and done.
    pub is_rolled_out: Option<bool>,
    pub components: Vec<ComponentVersions>,
}

#[derive(Serialize)]
pub struct ComponentVersions {
    pub name: String,
    /// The stable one first.
    pub versions: Vec<RunningVersion>,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct RunningVersion {
    /// Since the shares last changed. A version that runs alone is not counted.
    #[serde(flatten)]
    pub figures: VersionFigures,
    pub revision: Option<String>,
    /// Its URI, or else its image.
    pub model: Option<String>,
}

impl RolloutStatus {
    pub fn summary(&self) -> String {
        match (&self.message, &self.policy) {
            (Some(message), _) => message.clone(),
            (None, _) if self.components.is_empty() => "the gateway does not serve it".to_owned(),
            (None, Some(policy)) => format!("its next edit is released by the policy {policy}"),
            (None, None) => "it has no automatic release".to_owned(),
        }
    }
}

impl RunningVersion {
    pub const COLUMNS: [&str; 8] = [
        "Version", "Revision", "Share", "Requests", "Errors", "Median", "p99", "Model",
    ];
}

impl ComponentVersions {
    /// The cells of each version, for [`RunningVersion::COLUMNS`].
    pub fn rows(&self) -> impl Iterator<Item = [String; 8]> {
        self.versions.iter().map(|version| {
            let figures = &version.figures;
            let errors = figures.errors as f64 / figures.requests as f64;
            let cells = [
                Some(figures.name.clone()),
                version.revision.clone(),
                Some(format!("{}%", figures.percent)),
                (self.versions.len() > 1).then(|| figures.requests.to_string()),
                (figures.requests > 0).then(|| format!("{:.1}%", errors * 100.0)),
                figures.median_seconds.map(duration),
                figures.p99_seconds.map(duration),
                version.model.clone(),
            ];
            cells.map(|cell| cell.unwrap_or("-".to_owned()))
        })
    }
}

/// `redact` takes the credentials out of a URI.
pub async fn status(
    reader: &Reader,
    (key, json): (Key, Value),
    redact: fn(&str) -> String,
) -> Result<RolloutStatus> {
    let deployments =
        Collection::of(Kind::Deployment, &key.namespace).labels(&children_selector(&key));
    let deployments: Vec<Value> = reader.list(&deployments).await?;
    let service = ModelService::deserialize(&json).unwrap_or_default();
    let annotations = Some(&service.status.annotations);
    let status = ReleaseStatus::of(annotations);
    let route = ServiceRoute::of(annotations).unwrap_or_default();
    let components = route.components.iter();
    let components = components.map(|it| versions(it, &status, &deployments, redact));
    let latest = service.status.conditions.get(LATEST);
    // No generation counts an annotation.
    let names = |key, it: &Release| service.metadata.annotation(key) == Some(&it.revision);
    let is_overruled = (status.release.as_ref()).is_some_and(|it| {
        it.phase == Phase::Rejected && names(release::PROMOTE, it) && !names(release::ABORT, it)
    });
    let is_current =
        json["status"]["observedGeneration"] == json["metadata"]["generation"] && !is_overruled;
    let waiting = latest.map(|it| it.message.clone());
    Ok(RolloutStatus {
        key,
        policy: (service.metadata.annotation(release::ROLLOUT)).map(str::to_owned),
        components: components.collect(),
        message: waiting.filter(|it| !it.is_empty()).or(status.message),
        release: status.release,
        is_rolled_out: latest
            .filter(|_| is_current)
            .and_then(|it| match &*it.status {
                "True" => Some(true),
                _ => (it.reason == Reason::ReleaseRejected).then_some(false),
            }),
    })
}

fn versions(
    component: &Component,
    status: &ReleaseStatus,
    deployments: &[Value],
    redact: fn(&str) -> String,
) -> ComponentVersions {
    let assessment = (status.assessments.iter()).find(|it| it.component == component.name);
    let counted = assessment.iter().flat_map(|it| &it.versions);
    let running = |version: &gateway::Version| {
        let name = version_name(&version.pods);
        let figures = counted.clone().find(|it| it.name == name);
        let is_of_version = |it: &&Value| {
            let labels = StringMap::deserialize(&it["spec"]["template"]["metadata"]["labels"]);
            pod_group(&labels.unwrap_or_default()).as_ref() == Some(&version.pods)
        };
        let deployment = deployments.iter().find(is_of_version);
        let revision = |it| Metadata::of(it).annotations.remove(gateway::REVISION);
        RunningVersion {
            figures: VersionFigures {
                name: name.to_owned(),
                percent: version.percent,
                ..(figures.filter(|_| component.versions.len() > 1).cloned()).unwrap_or_default()
            },
            revision: deployment.and_then(revision),
            model: deployment.and_then(|it| model(&it["spec"]["template"], redact)),
        }
    };
    ComponentVersions {
        name: component.name.clone(),
        versions: component.versions.iter().map(running).collect(),
        checks: assessment.map(|it| it.checks.clone()).unwrap_or_default(),
    }
}

fn model(template: &Value, redact: fn(&str) -> String) -> Option<String> {
    let mut initializers = each(&template["spec"]["initContainers"]);
    let initializer = initializers.find(|it| it["name"] == keys::INITIALIZER_CONTAINER);
    let arguments = initializer.into_iter().flat_map(|it| each(&it["args"]));
    let annotated = &template["metadata"]["annotations"][internal::SOURCE_URI];
    let mut texts = [annotated]
        .into_iter()
        .chain(arguments)
        .flat_map(Value::as_str);
    let image = template["spec"]["containers"][0]["image"].as_str();
    (texts.find(|it| it.contains("://")).map(redact)).or(image.map(str::to_owned))
}
