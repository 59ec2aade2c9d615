//! What a pool keeps while it has several versions: the evidence of each, and the pods that get
//! copies of requests.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use salver_analysis::Evidence;
use salver_analysis::agreement::Tolerance;
use salver_api::release::Copies;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::member::{KnownPod, Member};
use crate::spec::{Component, PodState, Trial, Version};

/// The copies that one gateway has under way for a component.
const MOST_COPIES: u32 = 8;
/// The least time between two outputs that are read for their distribution. The versions share one
/// clock, so that a burst of requests weighs the same in both samples.
const SAMPLING_PAUSE: Duration = Duration::from_millis(5);
/// After reading an output, a gateway reads no other for so many times as long.
const REST_FACTOR: u32 = 20;

pub(crate) struct Comparison {
    /// Tells these counts from earlier ones, and from other gateways'.
    pub id: u64,
    /// The name and the percent of each.
    pub versions: Vec<(String, u32)>,
    pub trial: Option<Trial>,
    pub tolerance: Tolerance,
    pub evidence: Mutex<Evidence>,
    /// The new version's ready pods, while it gets copies. The balancer does not know them, so no
    /// caller can get their responses.
    targets: Mutex<Vec<Arc<Member>>>,
    copies: Arc<Semaphore>,
    next_sample: Mutex<Instant>,
}

impl Comparison {
    /// The `old` one goes on for as long as the versions, their shares and the trial stay the same.
    pub(super) fn renew(
        old: Option<Arc<Self>>,
        component: &Component,
        pods: &[Vec<&KnownPod>],
    ) -> Option<Arc<Self>> {
        let (candidate, pods) = component.versions.get(1).zip(pods.get(1))?;
        let versions = component.versions.iter();
        let versions = Vec::from_iter(versions.map(|it| (it.name.clone(), it.percent)));
        let kept = old.filter(|old| old.versions == versions && old.trial == component.trial);
        let comparison = kept.unwrap_or_else(|| Arc::new(Self::new(versions, component)));
        if comparison.copies().is_some() && !candidate.ports.is_empty() {
            comparison.set_targets(candidate, pods);
        }
        Some(comparison)
    }

    fn new(versions: Vec<(String, u32)>, component: &Component) -> Self {
        let copies = (component.trial.as_ref()).and_then(|it| it.policy.copies.clone());
        let most = (component.policy.concurrency).map_or(MOST_COPIES, |it| it.min(MOST_COPIES));
        Self {
            id: fastrand::u64(..),
            versions,
            trial: component.trial.clone(),
            tolerance: Tolerance::from(&copies.unwrap_or_default()),
            evidence: Mutex::default(),
            targets: Mutex::default(),
            copies: Arc::new(Semaphore::new(most as usize)),
            next_sample: Mutex::new(Instant::now()),
        }
    }

    fn set_targets(&self, version: &Version, pods: &[&KnownPod]) {
        let mut targets = self.targets.lock();
        let member = |pod: &&KnownPod| {
            let id = Member::id_of(&pod.spec, version);
            let known = targets.iter().find(|it| it.id == id).cloned();
            known.unwrap_or_else(|| Arc::new(Member::new(pod, version)))
        };
        let ready = pods.iter().filter(|it| it.spec.state == PodState::Ready);
        *targets = ready.map(member).collect();
    }

    /// Set while the new version gets copies.
    pub fn copies(&self) -> Option<&Copies> {
        let trial = self.trial.as_ref().filter(|it| it.is_copying)?;
        trial.policy.copies.as_ref()
    }

    /// A pod for one more copy, if there is room for one now.
    pub fn target(&self) -> Option<(Arc<Member>, OwnedSemaphorePermit)> {
        let place = Arc::clone(&self.copies).try_acquire_owned().ok()?;
        Some((Arc::clone(fastrand::choice(&*self.targets.lock())?), place))
    }

    pub fn is_target(&self, address: IpAddr) -> bool {
        (self.targets.lock().iter()).any(|it| it.address.ip() == address)
    }

    /// Whether the output of a request that begins `now` is to be read.
    pub fn takes_sample(&self, now: Instant) -> bool {
        let mut next = self.next_sample.lock();
        let is_due = *next <= now;
        if is_due {
            *next = now + SAMPLING_PAUSE;
        }
        is_due
    }

    /// Large outputs are read the less often.
    pub fn rest_after_sample(&self, began: Instant) {
        let mut next = self.next_sample.lock();
        *next = (began + began.elapsed() * REST_FACTOR).max(*next);
    }
}
