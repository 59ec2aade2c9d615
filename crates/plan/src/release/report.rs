//! A release, or a canary that a person runs, in the service's status and its events.

use std::time::Duration;

use salver_api::gateway::{Component, ServiceRoute, version_name};
use salver_api::release::{self, Assessment, Phase, Release, ReleaseStatus};
use salver_api::{Reason, StringMap};
use serde_json::json;

use super::advance::traffic;
use super::{Progress, Releaser};
use crate::core::{Event, Plan};

impl Releaser {
    /// `annotations` finds those of the plan's status.
    pub fn report<S>(
        &self,
        progress: Progress,
        route: &ServiceRoute,
        plan: &mut Plan<S>,
        annotations: fn(&mut S) -> &mut StringMap,
    ) {
        let Progress { release, due, .. } = &progress;
        let status = ReleaseStatus {
            assessments: self.shown(&progress, route),
            message: (progress.verdict.as_ref().map(|it| it.message.clone()))
                .or_else(|| release.as_ref().map(promotion)),
            release: release.clone(),
        };
        let place = |it: &Release| (it.revision.clone(), it.phase, it.step);
        let is_news = |it: &&Release| self.previous.release.as_ref().map(place) != Some(place(it));
        let message = status.message.clone().unwrap_or_default();
        plan.events
            .extend((release.as_ref().filter(is_news)).and_then(|it| event(it, message)));
        let wait = due
            .filter(|due| *due > self.now)
            .map(|due| due.abs_diff(self.now));
        plan.again = (plan.again.into_iter().chain(wait.map(Duration::from_secs))).min();
        let annotations = annotations(&mut plan.status);
        match status == ReleaseStatus::default() {
            true => annotations.remove(release::STATUS),
            false => annotations.insert(release::STATUS.to_owned(), json!(status).to_string()),
        };
    }

    fn shown(&self, progress: &Progress, route: &ServiceRoute) -> Vec<Assessment> {
        let Some(release) = &progress.release else {
            let of = |component| self.assessments.iter().find(|it| describes(it, component));
            return route.components.iter().filter_map(of).cloned().collect();
        };
        let previous = self.previous.release.as_ref();
        let previous = previous.filter(|it| it.revision == release.revision);
        match (release.phase, previous.map(|it| it.phase)) {
            (Phase::Starting | Phase::Testing, _) => progress.assessments.clone(),
            // The evidence that ended it is newer than the status.
            (_, Some(Phase::Starting | Phase::Testing)) => {
                let latest = |old: &Assessment| {
                    let mut all = self.assessments.iter();
                    all.find(|it| (&it.component, &it.trial) == (&old.component, &old.trial))
                        .cloned()
                };
                (self.previous.assessments.iter().filter_map(latest)).collect()
            }
            (_, Some(_)) => self.previous.assessments.clone(),
            (_, None) => Vec::new(),
        }
    }
}

/// Whether it is of the versions and shares that `component` has now.
fn describes(assessment: &Assessment, component: &Component) -> bool {
    let counted = assessment.versions.iter().map(|it| (&*it.name, it.percent));
    let routed = component.versions.iter();
    assessment.component == component.name
        && assessment.trial.is_none()
        && counted.eq(routed.map(|it| (version_name(&it.pods), it.percent)))
}

fn promotion(release: &Release) -> String {
    let cause = release.cause.as_deref().unwrap_or_default();
    format!("revision {} was promoted: {cause}", release.revision)
}

fn event(release: &Release, message: String) -> Option<Event> {
    Some(match release.phase {
        Phase::Starting => return None,
        Phase::Testing => Event::normal(
            Reason::Releasing,
            format!(
                "revision {} gets {}",
                release.revision,
                traffic(release.step)
            ),
        ),
        Phase::Promoted => Event::normal(Reason::ReleasePromoted, message),
        Phase::Rejected => Event::warning(Reason::ReleaseRejected, message),
    })
}
