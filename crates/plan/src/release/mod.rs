//! Releases: an edit runs beside the stable version, gets traffic in steps, and is promoted or
//! rolled back by what the gateways have seen of it.
//!
//! `versions` builds the two Deployments, `advance` decides what the newer one gets, and `report`
//! says so in the status.

mod advance;
pub(crate) mod policy;
mod report;
mod versions;

pub(crate) use advance::Progress;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::release::{self, Assessment, Policy, Release, ReleaseStatus};
use salver_api::{Kind, StringMap};
pub(crate) use versions::{Candidate, Identity, Share, Split, Versions};

use crate::core::metadata::MetadataExt;
use crate::core::state::State;
use crate::core::{Key, Pass, PlanFailure, Result};

/// What one pass knows of a service's releases, before it has built anything.
pub(crate) struct Releaser {
    /// `None` for a service that does not ask for releases.
    policy: Option<Result<Policy>>,
    /// The revisions that its annotations name.
    promoted: Option<String>,
    aborted: Option<String>,
    stored: Option<Release>,
    previous: ReleaseStatus,
    /// The gateways' latest, and then those of the status, which a new leader has yet to hear of.
    assessments: Vec<Assessment>,
    now: i64,
}

impl Releaser {
    pub fn new(
        kind: Kind,
        metadata: &ObjectMeta,
        state: &State,
        status_annotations: Option<&StringMap>,
        pass: Pass,
    ) -> Releaser {
        let (key, previous) = (
            Key::of(kind, metadata),
            ReleaseStatus::of(status_annotations),
        );
        let annotation = |key| metadata.annotation(key).map(str::to_owned);
        let heard = pass.view.cluster().assessments(&key);
        Releaser {
            policy: (metadata.annotation(release::ROLLOUT))
                .map(|name| policy::find(name, &key.namespace, pass.view)),
            promoted: annotation(release::PROMOTE),
            aborted: annotation(release::ABORT),
            // `kubectl replace` drops the state, and a restore the status.
            stored: state.release.clone().or(previous.release.clone()),
            assessments: [heard, previous.assessments.clone()].concat(),
            previous,
            now: pass.now.0.as_second(),
        }
    }

    /// Holds edits back if this service cannot follow its policy.
    pub fn unless(mut self, failure: impl FnOnce(&Policy) -> Option<PlanFailure>) -> Releaser {
        if let Some(Ok(policy)) = &self.policy
            && let Some(failure) = failure(policy)
        {
            self.policy = Some(Err(failure));
        }
        self
    }

    pub fn is_on(&self) -> bool {
        self.policy.is_some()
    }
}
