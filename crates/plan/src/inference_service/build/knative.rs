//! A component in Knative mode, and the stable revision of its canary.

use std::collections::BTreeMap;

use salver_api::Kind;
use serde_json::{Value, json};

use super::Built;
use crate::core::pod::given;
use crate::core::state::Stable;
use crate::core::{Desired, PodTemplate, live};
use crate::inference_service::Context;
use crate::inference_service::resolve::ResolvedComponent;
use crate::inference_service::status::Report;
use crate::workload::{Workload, knative};

/// A canary's stable revision is known by its name, which a new Knative Service has not given out.
/// So one that is made anew starts on the stored stable template, and gets the canary's once that
/// has rolled out.
pub(super) fn build(cx: &Context, component: &ResolvedComponent, report: &Report) -> Built {
    let newest = &component.workload;
    let status = report.status.component(component.role);
    let rolled_out = status.and_then(|status| given(&status.latest_rolledout_revision));
    let stable = newest
        .settings
        .canary_share()
        .and_then(|_| stable_revision(cx, &newest.name, rolled_out));
    let restored = stable.as_ref().filter(|_| rolled_out.is_none());
    let restored =
        restored.map(|it| Workload::pinned(&newest.name, &newest.settings, &it.template));
    let workload = restored.as_ref().unwrap_or(newest);
    let service = knative::build(
        &cx.owner(),
        workload,
        Some(knative::traffic(workload, rolled_out)),
    );
    Built {
        desired: Desired::children([service.into()]),
        stable: BTreeMap::from_iter(stable.map(|stable| (newest.name.clone(), stable))),
        ..Built::default()
    }
}

/// `rolled_out` names the revision that last had all the traffic.
fn stable_revision(cx: &Context, name: &str, rolled_out: Option<&str>) -> Option<Stable> {
    let stored = cx.state.stable.get(name);
    if let Some(stored) =
        stored.filter(|it| rolled_out.is_none() || it.revision.as_deref() == rolled_out)
    {
        return Some(stored.clone());
    }
    let revision = rolled_out?;
    // After a rollback to the revision before, the Service's own template is the rejected one.
    let template = running_template(cx, name, revision).or_else(|| {
        let found = cx
            .view
            .fetch(Kind::KnativeRevision, cx.service.namespace(), revision);
        Some(template_of(&found.ok()??))
    })?;
    Some(Stable {
        revision: Some(revision.to_owned()),
        template,
        ..Stable::default()
    })
}

/// The live Knative Service's template, if `revision` was made from it.
fn running_template(cx: &Context, name: &str, revision: &str) -> Option<PodTemplate> {
    let live::Progress {
        metadata, status, ..
    } = cx.live.child(Kind::KnativeService, name)?;
    let live::Workload { spec, .. } = cx.live.child(Kind::KnativeService, name)?;
    let is_its = status.observed_generation == metadata.generation
        && status.latest_created_revision_name.as_deref() == Some(revision);
    is_its.then(|| spec.template.repeatable())
}

/// The template that a Revision was made from.
fn template_of(revision: &Value) -> PodTemplate {
    let written = |field: &str| {
        let all = revision["metadata"][field]
            .as_object()
            .into_iter()
            .flatten();
        BTreeMap::from_iter(all.filter(|(key, _)| !key.starts_with("serving.knative.dev/")))
    };
    let metadata = json!({"labels": written("labels"), "annotations": written("annotations")});
    PodTemplate::from_json(json!({"metadata": metadata, "spec": revision["spec"]}))
}
