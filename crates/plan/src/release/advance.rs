//! Moves a release on by one phase at most, as a function of its pods, its evidence and the time.

use salver_api::Reason;
use salver_api::condition::Truth;
use salver_api::release::{
    self, Assessment, COPYING, CheckResult, LATENCY, Phase, Policy, Release, Trial,
};
use serde_json::json;

use super::{Releaser, Share, Versions};
use crate::core::conditions::Verdict;
use crate::core::{PlanFailure, digest};
use crate::gateway::{OVERLAP, fault};
use crate::rollout::Rollout;

/// The seconds after which a new version whose pods keep failing to start is rejected. A registry
/// or a store may be away for a while.
const TIME_TO_START: i64 = 600;
/// The seconds in which the scaler gives a Deployment the replicas for its new share.
const TIME_TO_SCALE: i64 = 5;
const CRASHES: [&str; 2] = ["ContainerCrashed", "OutOfMemory"];
/// That there is no node or no quota for a version says nothing of it.
const LACK_OF_ROOM: [&str; 2] = ["Unschedulable", "FailedCreate"];

/// Each component's name in the route, with its versions.
type Components<'a> = [(&'a str, Versions<'a>)];

/// The result of a pass.
#[derive(Default)]
pub(crate) struct Progress {
    /// For the service's state.
    pub release: Option<Release>,
    /// `None` unless the stable version stays.
    pub share: Option<Share>,
    /// For each edited component in the route.
    pub trial: Option<Trial>,
    /// For `LatestDeploymentReady`, while the spec's version is not what serves.
    pub verdict: Option<Verdict>,
    pub(super) assessments: Vec<Assessment>,
    /// The second at which it may move on with no other change.
    pub(super) due: Option<i64>,
}

impl Releaser {
    /// `unserved` is why the gateway cannot split the service's requests just now.
    pub fn advance(
        &self,
        components: &Components,
        rollout: &Rollout,
        unserved: Option<&PlanFailure>,
    ) -> Progress {
        let Some(policy) = &self.policy else {
            return Progress::default();
        };
        let revision = match components {
            [(_, only)] => only.revision().to_owned(),
            all => digest(String::from_iter(all.iter().map(|(_, it)| it.revision()))),
        };
        let edited = Vec::from_iter(components.iter().filter(|(_, it)| it.is_edited()));
        let Some((_, first)) = edited.first() else {
            // Any other release has been withdrawn.
            let is_last = |it: &Release| it.revision == revision && it.phase == Phase::Promoted;
            return Progress {
                release: self.stored.clone().filter(is_last),
                ..Progress::default()
            };
        };
        let spec = rollout.edit_since(first.stable_record().as_ref());
        let mut step = Step {
            releaser: self,
            release: self.steered(self.resumed(revision, spec)),
            edited: &edited,
        };
        match (step.release.phase, unserved.map_or(policy.as_ref(), Err)) {
            (Phase::Promoted | Phase::Rejected, _) => step.ended(),
            (_, policy) => {
                // Its Deployment is lost, as after a stop or a restore, so it begins again.
                if !step.versions().all(Versions::has_candidate) {
                    step.enter(Phase::Starting, 0, 0);
                }
                match policy {
                    Ok(policy) => step.advanced(policy),
                    Err(failure) => step.held(failure),
                }
            }
        }
    }

    /// A rejected edit stays rejected when its runtime changes, or Salver does.
    fn resumed(&self, revision: String, spec: Option<&str>) -> Release {
        let spec = spec.map(str::to_owned);
        let is_same = |old: &Release| {
            old.revision == revision
                || (old.phase == Phase::Rejected && spec.is_some() && old.spec == spec)
        };
        let old = self.stored.clone().filter(is_same);
        Release {
            revision,
            spec,
            ..old.unwrap_or(Release {
                since: self.now,
                ..Release::default()
            })
        }
    }

    fn steered(&self, release: Release) -> Release {
        let names = |annotation: &Option<String>| annotation.as_ref() == Some(&release.revision);
        let (phase, key) = match release.phase {
            Phase::Promoted => return release,
            _ if names(&self.aborted) => (Phase::Rejected, release::ABORT),
            _ if names(&self.promoted) => (Phase::Promoted, release::PROMOTE),
            _ => return release,
        };
        if phase == release.phase {
            return release;
        }
        self.end(release, phase, format!("the annotation {key} names it"))
    }

    fn end(&self, release: Release, phase: Phase, cause: String) -> Release {
        Release {
            phase,
            percent: release.percent * u32::from(phase == Phase::Promoted),
            since: self.now,
            cause: Some(cause),
            ..release
        }
    }
}

struct Step<'a> {
    releaser: &'a Releaser,
    release: Release,
    edited: &'a [&'a (&'a str, Versions<'a>)],
}

impl Step<'_> {
    fn versions(&self) -> impl Iterator<Item = &Versions<'_>> {
        self.edited.iter().map(|(_, versions)| versions)
    }

    fn enter(&mut self, phase: Phase, step: u32, percent: u32) {
        let release = &mut self.release;
        if release.phase != phase {
            release.since = self.releaser.now;
        }
        (release.phase, release.step, release.percent) = (phase, step, percent);
    }

    /// Nothing judges the new version, so it gets no traffic.
    fn held(mut self, failure: &PlanFailure) -> Progress {
        self.enter(Phase::Starting, self.release.step, 0);
        let message = format!("revision {} waits: {failure}", self.release.revision);
        self.running(Verdict::no(failure.reason, message))
    }

    fn advanced(mut self, policy: &Policy) -> Progress {
        let (steps, Release { step, percent, .. }) = (policy.steps(), self.release.clone());
        let at_least = |least| steps.iter().copied().find(|step| *step >= least);
        // It has only just begun, or its policy has other steps now.
        if !steps.contains(&step) {
            let next = at_least(step).or(steps.last().copied()).unwrap_or(0);
            self.enter(Phase::Starting, next, percent.min(next));
        }
        if let Some(cause) = self.failure_of_pods() {
            return self.finished(Phase::Rejected, cause);
        }
        let Release { step, since, .. } = self.release;
        let is_ready = |it: &Versions| {
            it.is_ready_for(step) && (!it.is_scaled() || self.releaser.now >= since + TIME_TO_SCALE)
        };
        if self.release.phase == Phase::Starting && self.versions().all(is_ready) {
            self.enter(Phase::Testing, step, step);
        }
        // Until the next step has its pods, the last one goes on.
        let (percent, is_testing) = (self.release.percent, self.release.phase == Phase::Testing);
        let trial = (is_testing || percent > 0).then(|| Trial {
            id: digest(json!([self.release.revision, percent, policy]).to_string()),
            is_copying: percent == COPYING,
            policy: policy.clone(),
        });
        let assessments = Vec::from_iter(trial.iter().flat_map(|it| self.assessments(it)));
        let due = self.release.since + policy.step_seconds();
        let is_due = self.releaser.now >= due;
        let mut checks = assessments.iter().flat_map(|it| &it.checks);
        if checks.any(|it| it.result == CheckResult::Failed && (is_due || it.name != LATENCY)) {
            return self.finished(Phase::Rejected, evidence(&assessments, CheckResult::Failed));
        }
        let has_passed = (assessments.iter()).all(|it| it.result() == CheckResult::Passed);
        let progress = match at_least(step + 1) {
            _ if !is_testing => self.starting(),
            _ if !(has_passed && is_due) => Progress {
                due: Some(due),
                ..self.testing(&assessments)
            },
            Some(next) => {
                self.enter(Phase::Starting, next, step);
                self.starting()
            }
            None => return self.finished(Phase::Promoted, "it has passed every step".to_owned()),
        };
        Progress {
            trial,
            assessments,
            ..progress
        }
    }

    /// One for each edited component.
    fn assessments(&self, trial: &Trial) -> Vec<Assessment> {
        let of = |(component, _): &&(&str, _)| {
            let mut all = self.releaser.assessments.iter();
            let found =
                all.find(|it| it.component == *component && it.trial.as_ref() == Some(&trial.id));
            found.cloned().unwrap_or(Assessment {
                component: (*component).to_owned(),
                trial: Some(trial.id.clone()),
                ..Assessment::default()
            })
        };
        self.edited.iter().map(of).collect()
    }

    /// A pod that crashes fails few requests, since it soon gets no more.
    fn failure_of_pods(&self) -> Option<String> {
        let Release { percent, since, .. } = self.release;
        let has_served = percent > 0 || self.release.phase == Phase::Testing;
        let is_late = self.release.phase == Phase::Starting
            && percent == 0
            && self.releaser.now >= since + TIME_TO_START;
        let is_any_of = |it: &Verdict, reasons: &[&str]| reasons.contains(&it.reason.as_str());
        let failure = |versions: &Versions| {
            let [_, candidate] = versions.observe();
            let problems = candidate.pods.iter().filter_map(|it| it.problem.as_ref());
            let mut problems = problems.map(|it| it.verdict()).filter(|_| has_served);
            let has_failed =
                |it: &Verdict| is_late && it.truth == Truth::False && !is_any_of(it, &LACK_OF_ROOM);
            (problems.find(|it| is_any_of(it, &CRASHES)))
                .or(Some(candidate.latest).filter(has_failed))
        };
        let failure = self
            .versions()
            .filter(|it| it.has_candidate())
            .find_map(failure)?;
        Some(format!("{}: {}", failure.reason, failure.message))
    }

    fn finished(mut self, phase: Phase, cause: String) -> Progress {
        self.release = self.releaser.end(self.release, phase, cause);
        self.ended()
    }

    fn ended(self) -> Progress {
        let Release {
            revision, since, ..
        } = &self.release;
        let mut progress = Progress::default();
        if self.release.phase == Phase::Rejected {
            let cause = self.release.cause.as_deref().unwrap_or_default();
            let message = format!("revision {revision} was rolled back: {cause}");
            // Its pods stay until every gateway has stopped sending to them.
            let is_draining =
                self.releaser.now < since + OVERLAP && self.versions().all(Versions::has_candidate);
            progress.share = Some(match is_draining {
                true => self.share(),
                false => Share::Nothing,
            });
            progress.verdict = Some(Verdict::no(Reason::ReleaseRejected, message));
            progress.due = Some(since + OVERLAP);
        }
        Progress {
            release: Some(self.release),
            ..progress
        }
    }

    fn starting(self) -> Progress {
        let latest = self.versions().map(|it| it.observe()[1].latest.clone());
        let (
            pods,
            Release {
                revision, since, ..
            },
        ) = (Verdict::all(latest), &self.release);
        let mut deadlines = [TIME_TO_SCALE, TIME_TO_START]
            .into_iter()
            .map(|it| since + it);
        let due = deadlines.find(|due| *due > self.releaser.now);
        let subject = traffic(self.release.step);
        let verdict = match pods.truth {
            Truth::False => pods,
            _ => {
                let detail = [": ", ""][usize::from(pods.message.is_empty())];
                let message = format!(
                    "revision {revision} waits for the pods that {subject} need{detail}{}",
                    pods.message
                );
                Verdict::new(Truth::Unknown, Reason::Releasing, message)
            }
        };
        Progress {
            due,
            ..self.running(verdict)
        }
    }

    fn testing(self, assessments: &[Assessment]) -> Progress {
        let results = assessments.iter().map(Assessment::result);
        let undecided = evidence(assessments, CheckResult::Undecided);
        let is_stable_down = (self.versions()).any(|it| fault(&it.observe()[0].ready).is_some());
        let (reason, state) = match results.max() {
            Some(CheckResult::Passed) => (Reason::Releasing, "has passed so far".to_owned()),
            Some(CheckResult::Failed) => (Reason::Releasing, "is too slow so far".to_owned()),
            _ if is_stable_down => (
                Reason::AwaitingTraffic,
                "cannot be compared while the stable version is down; `salver rollout promote` \
                 replaces that now"
                    .to_owned(),
            ),
            _ if undecided.is_empty() => (Reason::AwaitingTraffic, "waits for requests".to_owned()),
            _ => (
                Reason::AwaitingTraffic,
                format!("waits for more requests: {undecided}"),
            ),
        };
        let (revision, subject) = (&self.release.revision, traffic(self.release.step));
        let message = format!("revision {revision} gets {subject}, and {state}");
        self.running(Verdict::new(Truth::Unknown, reason, message))
    }

    fn share(&self) -> Share {
        Share::Percent {
            now: self.release.percent,
            sized_for: self.release.step,
            // That was checked before its first step, and a change of replicas must not interrupt one.
            is_unmixed: self.release.percent > 0,
        }
    }

    fn running(self, verdict: Verdict) -> Progress {
        Progress {
            share: Some(self.share()),
            verdict: Some(verdict),
            release: Some(self.release),
            ..Progress::default()
        }
    }
}

/// What a new version gets in this step.
pub(super) fn traffic(step: u32) -> String {
    match step {
        COPYING => "copies of requests".to_owned(),
        percent => format!("{percent}% of the requests"),
    }
}

/// That of each check which has this result.
fn evidence(assessments: &[Assessment], result: CheckResult) -> String {
    let lines = assessments.iter().flat_map(|assessment| {
        let owner = match assessments.len() {
            1 => String::new(),
            _ => format!(" of the {}", assessment.component),
        };
        let checks = assessment.checks.iter().filter(|it| it.result == result);
        checks.map(move |it| format!("{}{owner}: {}", it.name, it.evidence))
    });
    Vec::from_iter(lines).join("; ")
}
