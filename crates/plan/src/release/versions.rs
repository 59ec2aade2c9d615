//! A Deployment that keeps the pod template that it has, while a second one runs the newest. The
//! service's state has a copy of the older template, for when the Deployment is lost.

use k8s_openapi::api::apps::v1::DeploymentStrategy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::{Kind, StringMap, gateway};

use crate::core::metadata::MetadataExt;
use crate::core::resource::Deployment;
use crate::core::state::Stable;
use crate::core::{Child, Key, LiveChildren, PodTemplate, live};
use crate::health::{Observed, deployment, pods};
use crate::rollout::{Record, Rollout};
use crate::workload::deployment::{revision_of, with_revision};

/// What tells one of the two Deployments, and its pods, from the other.
#[derive(Clone)]
pub(crate) struct Identity {
    pub name: String,
    /// The first is enough to find its pods among the service's.
    pub labels: Vec<(&'static str, String)>,
}

impl Identity {
    fn put(&self, template: &mut PodTemplate) {
        if template.metadata().name.is_some() {
            template.set_name(&self.name);
        }
        for (key, value) in &self.labels {
            template.set_label(key, value);
        }
    }

    pub fn observe(&self, children: &LiveChildren) -> Observed {
        let (key, value) = &self.labels[0];
        deployment::observe(children, &self.name, pods::with_label(children, key, value))
    }
}

/// What the newest version gets, while the older one is to stay.
#[derive(Clone, Copy)]
pub(crate) enum Share {
    /// It does not even run.
    Nothing,
    Percent {
        now: u32,
        /// The percent for which it has pods.
        sized_for: u32,
        /// Whether it is known to have no pod of an earlier candidate, whatever its status says.
        is_unmixed: bool,
    },
}

/// The second Deployment.
pub(crate) struct Candidate {
    pub deployment: Deployment,
    pub percent: u32,
    pub sized_for: u32,
    /// Whether none of its pods is of an earlier candidate, which may have been rejected.
    pub is_unmixed: bool,
}

/// A component's Deployments.
pub(crate) struct Split {
    pub stable: Deployment,
    /// Whether `stable` runs another version than the newest.
    pub is_older: bool,
    pub candidate: Option<Candidate>,
    /// The stable version, for the service's state.
    pub stored: Option<Stable>,
    /// See [`crate::core::Plan::pending`].
    pub pending: Option<Child>,
}

impl Split {
    pub fn none(stable: Deployment) -> Split {
        Split {
            stable,
            is_older: false,
            candidate: None,
            stored: None,
            pending: None,
        }
    }
}

/// The versions of one component, before it is decided what each gets.
pub(crate) struct Versions<'a> {
    children: &'a LiveChildren,
    stable: Identity,
    candidate: Identity,
    live: Option<live::Workload>,
    next: Option<live::Workload>,
    /// The spec's version, under the stable name.
    newest: Deployment,
    pending: Option<Deployment>,
    stored: Option<Stable>,
}

impl<'a> Versions<'a> {
    /// Gives `planned` the revision of the spec's version. That is a live Deployment's, template and
    /// all, if its inputs are the present ones: an upgrade of Salver makes no new revision.
    pub fn of(
        planned: Deployment,
        [stable, candidate]: [Identity; 2],
        rollout: &Rollout,
        children: &'a LiveChildren,
    ) -> Self {
        let live = children.child(Kind::Deployment, &stable.name);
        let next: Option<live::Workload> = children.child(Kind::Deployment, &candidate.name);
        let renamed = next.clone().map(|mut next| {
            stable.put(&mut next.spec.template);
            next
        });
        let (newest, pending) = settle_newest(planned, live.as_ref(), renamed, rollout);
        Self {
            children,
            stable,
            candidate,
            live,
            next,
            newest,
            pending,
            stored: None,
        }
    }

    /// Finds the version whose traffic is to be protected. A first revision that never worked has
    /// none.
    pub fn protected(mut self, stored: Option<&Stable>, has_worked: bool) -> Self {
        let planned = |workload: &ObjectMeta| Some(Record::of(workload)?.planned);
        // A revision may be a digest of a live template, which no plan would give again.
        if let Some(stored) = stored.filter(|_| self.live.is_none())
            && let Some(revision) = &stored.revision
            && stored.planned == planned(&self.newest.metadata)
        {
            (self.newest.metadata).set_annotation(gateway::REVISION, revision);
        }
        let is_proven = self.next.is_some()
            || stored.is_some()
            || has_worked
            || self.stable.observe(self.children).ready.is_true();
        let running = self.live.as_ref().filter(|_| is_proven).map(|live| Stable {
            revision: Some(revision(live)),
            template: live.spec.template.clone().repeatable(),
            planned: planned(&live.metadata),
            ..stored.cloned().unwrap_or_default()
        });
        Self {
            stored: running.or_else(|| stored.cloned()),
            ..self
        }
    }

    pub fn revision(&self) -> &str {
        let annotation = self.newest.metadata.annotation(gateway::REVISION);
        annotation.unwrap_or_default()
    }

    fn older(&self) -> Option<&Stable> {
        (self.stored.as_ref()).filter(|it| it.revision.as_deref() != Some(self.revision()))
    }

    pub fn is_edited(&self) -> bool {
        self.older().is_some()
    }

    /// The record of what the stable version was made from.
    pub(super) fn stable_record(&self) -> Option<Record> {
        Record::of(&self.live.as_ref()?.metadata)
    }

    fn runs_newest(&self, workload: &Option<live::Workload>) -> bool {
        (workload.as_ref()).is_some_and(|it| revision(it) == self.revision())
    }

    pub(super) fn has_candidate(&self) -> bool {
        self.runs_newest(&self.next)
    }

    fn is_unmixed(&self) -> bool {
        self.has_candidate() && !deployment::has_old_pods(self.children, &self.candidate.name)
    }

    /// Of the stable Deployment, and of the candidate.
    pub(super) fn observe(&self) -> [Observed; 2] {
        [&self.stable, &self.candidate].map(|it| it.observe(self.children))
    }

    /// Whether the candidate's replicas follow the gateway's load.
    pub(super) fn is_scaled(&self) -> bool {
        deployment::wakes(self.children, &self.candidate.name)
    }

    /// Whether the candidate has all the pods that `percent` of the requests need.
    pub(super) fn is_ready_for(&self, percent: u32) -> bool {
        let name = &self.candidate.name;
        let replicas = self.next.as_ref().and_then(|it| it.spec.replicas);
        let needed = match self.is_scaled() {
            true => replicas.unwrap_or(1),
            false => self.replicas_for(percent),
        };
        self.is_unmixed()
            && deployment::available(self.children, name) >= needed
            && self.candidate.observe(self.children).latest.is_true()
    }

    fn replicas_for(&self, percent: u32) -> i32 {
        let stable = self.live.as_ref().and_then(|live| live.spec.replicas);
        let share = u64::from(stable.unwrap_or(1).unsigned_abs()) * u64::from(percent);
        share.div_ceil(100).max(1).try_into().unwrap_or(i32::MAX)
    }

    /// With no `share`, the newest version is promoted. Its candidate then keeps `last_percent`
    /// until the stable pods have been replaced.
    pub fn split(self, share: Option<Share>, last_percent: Option<u32>) -> Split {
        let is_promoting = || {
            let rollout = self.stable.observe(self.children).latest;
            self.has_candidate() && !(self.runs_newest(&self.live) && rollout.is_true())
        };
        let older = self.older().filter(|_| share.is_some());
        let percents = match older.and(share) {
            Some(Share::Percent { now, sized_for, .. }) => Some((now, sized_for)),
            Some(Share::Nothing) => None,
            None => last_percent.filter(|_| is_promoting()).map(|it| (it, it)),
        };
        let pending = self.pending.clone().and_then(|planned| match percents {
            Some((_, sized_for)) => Some(self.as_candidate(planned, sized_for)),
            None => older.is_none().then_some(planned),
        });
        Split {
            stable: older.map_or_else(|| self.newest.clone(), |older| self.running(older)),
            is_older: older.is_some(),
            candidate: percents.map(|(percent, sized_for)| Candidate {
                deployment: self.as_candidate(self.newest.clone(), sized_for),
                percent,
                sized_for,
                is_unmixed: matches!(
                    share,
                    Some(Share::Percent {
                        is_unmixed: true,
                        ..
                    })
                ) || self.next.is_none()
                    || self.is_unmixed(),
            }),
            pending: pending.map(Child::from),
            stored: self.stored,
        }
    }

    /// The newest Deployment, with the template and the revision of an `older` version.
    fn running(&self, older: &Stable) -> Deployment {
        let mut deployment = self.newest.clone();
        deployment.spec.template = older.template.clone();
        let labels = older.template.metadata().labels.unwrap_or_default();
        match self.live.as_ref().and_then(|it| it.spec.selector.clone()) {
            Some(selector) => deployment.spec.selector = selector,
            None => (deployment.spec.selector.match_labels.iter_mut())
                .for_each(|terms| terms.retain(|key, value| labels.get(key) == Some(value))),
        }
        let revision = older.revision.clone().unwrap_or_default();
        (deployment.metadata).set_annotation(gateway::REVISION, revision);
        // Should the edit be undone, the record tells that this is the spec's version again.
        let record = self.stable_record().unwrap_or_default();
        record.put(&mut deployment.metadata);
        deployment
    }

    /// `deployment` under the candidate's name, with its `percent` of the stable replicas.
    fn as_candidate(&self, mut deployment: Deployment, percent: u32) -> Deployment {
        let Deployment { metadata, spec } = &mut deployment;
        metadata.name = Some(self.candidate.name.clone());
        let terms: &mut StringMap = spec.selector.match_labels.get_or_insert_default();
        for (key, value) in &self.candidate.labels {
            metadata.set_label(key, value);
            terms.insert((*key).to_owned(), value.clone());
        }
        self.candidate.put(&mut spec.template);
        spec.replicas = Some(self.replicas_for(percent));
        // An earlier candidate's pods get no requests, so they need not wait for their successors.
        spec.strategy = Some(DeploymentStrategy {
            type_: Some("Recreate".to_owned()),
            rolling_update: None,
        });
        deployment
    }
}

/// The second result is what is pending, if the spec's version keeps a live template.
fn settle_newest(
    mut planned: Deployment,
    live: Option<&live::Workload>,
    next: Option<live::Workload>,
    rollout: &Rollout,
) -> (Deployment, Option<Deployment>) {
    let key = Key::of(Kind::Deployment, &planned.metadata);
    // Beside a candidate, a stable Deployment with no record is of an older spec.
    let live = live.filter(|live| next.is_none() || Record::of(&live.metadata).is_some());
    let decide = |live| rollout.decide(&key, &planned.spec.template, live);
    let mut decisions = next.iter().chain(live).map(|it| (it, decide(Some(it))));
    let Some((same, decision)) = decisions.find(|(_, decision)| !decision.is_edited) else {
        let record = decide(None).record;
        record.put(&mut planned.metadata);
        return (with_revision(planned), None);
    };
    (planned.metadata).set_annotation(gateway::REVISION, revision(same));
    decision.record.put(&mut planned.metadata);
    if !decision.record.pending {
        return (planned, None);
    }
    let mut kept = planned.clone();
    kept.spec.template = same.spec.template.clone().repeatable();
    (kept, Some(planned))
}

/// A Deployment that ran before it could have a second one has no annotation.
fn revision(deployment: &live::Workload) -> String {
    let annotation = deployment.metadata.annotation(gateway::REVISION);
    annotation.map_or_else(|| revision_of(&deployment.spec.template), str::to_owned)
}
