//! Chooses a version by its percent, and then a pod: for a prompt as the scheduler says, and for
//! anything else the one with the fewest requests.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::health::{Health, Outcome};
use super::member::{KnownPod, Member};
use crate::schedule::{Decision, Delay, Engine, Job, Memory, Pick, Scheduler, Standing};
use crate::spec::{PodState, Probe, Version};

/// It shares no factor with 100, so each hundred requests hit each percent once, and in no order.
const STRIDE: u32 = 61;

/// What a request says of the pod that would serve it best.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Hints {
    pub job: Option<Arc<Job>>,
    /// The [`Member::id`] of the pod that has what it asks for.
    pub member: Option<u64>,
    /// That of a pod which has failed it, and gets it again only if there is no other.
    pub avoided: Option<u64>,
    pub priority: i32,
}

pub(crate) struct Grant {
    pub member: Arc<Member>,
    /// Only for a prompt.
    pub pick: Option<Pick>,
}

/// A request, as it asks for a pod.
#[derive(Clone, Copy)]
pub(super) struct Claim<'a> {
    pub number: u64,
    pub hints: &'a Hints,
    pub standing: Standing,
    /// The [`Member::id`] of the pod that each request before it waits for.
    pub ahead: &'a [u64],
}

/// The bounds within which a pod is chosen.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    /// The most requests that a pod may have.
    pub limit: Option<u32>,
    /// What each pod has from other gateways, which counts towards that.
    pub elsewhere: &'a BTreeMap<u64, u32>,
    /// The stable version is on its way, so its share waits for it.
    pub awaits_stable: bool,
}

#[derive(Default)]
pub(super) struct Balancer {
    versions: Vec<VersionPods>,
    /// Counts assignments.
    turn: u32,
    scheduler: Scheduler,
    stale_since: Option<Instant>,
}

struct VersionPods {
    percent: u32,
    entries: Vec<Entry>,
}

struct Entry {
    member: Arc<Member>,
    state: PodState,
    /// It has passed the gateway's own probes.
    is_presumed_ready: bool,
    may_be_reassigned: bool,
    health: Health,
    engine: Engine,
}

type Chosen<'a> = (&'a Entry, Option<Decision>);

impl Entry {
    fn is_ready(&self) -> bool {
        (matches!(self.state, PodState::Ready) || self.is_presumed_ready) && !self.may_be_reassigned
    }
}

impl Balancer {
    pub fn new(memory: Memory) -> Self {
        Self {
            scheduler: Scheduler::new(memory),
            ..Self::default()
        }
    }

    pub fn replace(
        &mut self,
        versions: &[Version],
        pods: &[Vec<&KnownPod>],
        stale_since: Option<Instant>,
    ) {
        let old = self.versions.drain(..).flat_map(|version| version.entries);
        let mut old = HashMap::<_, _>::from_iter(old.map(|entry| (entry.member.id, entry)));
        self.stale_since = stale_since;
        for (index, (version, pods)) in versions.iter().zip(pods).enumerate() {
            let entry = |pod: &&KnownPod| {
                let kept = old.remove(&Member::id_of(&pod.spec, version));
                let (member, engine, (health, is_presumed_ready)) = match kept {
                    Some(it) if it.state == pod.spec.state => {
                        (it.member, it.engine, (it.health, it.is_presumed_ready))
                    }
                    Some(it) => (it.member, it.engine, Default::default()),
                    None => (
                        Arc::new(Member::new(pod, version)),
                        Engine::default(),
                        Default::default(),
                    ),
                };
                Entry {
                    member,
                    state: pod.spec.state.clone(),
                    is_presumed_ready,
                    may_be_reassigned: health.may_be_reassigned(stale_since),
                    health,
                    engine,
                }
            };
            // The stable version stands in for the others, whatever its percent.
            let is_used = !version.ports.is_empty() && (version.percent > 0 || index == 0);
            self.versions.push(VersionPods {
                percent: version.percent,
                entries: pods.iter().filter(|_| is_used).map(entry).collect(),
            });
        }
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.versions.iter().flat_map(|version| &version.entries)
    }

    fn entry_mut(&mut self, member: &Member) -> Option<&mut Entry> {
        let mut entries = self.versions.iter_mut().flat_map(|it| &mut it.entries);
        entries.find(|entry| entry.member.id == member.id)
    }

    pub fn len(&self) -> usize {
        self.versions.iter().map(|it| it.entries.len()).sum()
    }

    fn is_trusted(&self, entry: &Entry, now: Instant) -> bool {
        entry.is_ready()
            && entry.health.is_trusted(now, entry.member.load())
            && !self.scheduler.is_stalled(&entry.engine, now)
    }

    pub fn has_ready(&self) -> bool {
        self.entries().any(Entry::is_ready)
    }

    pub fn has_trusted(&self, now: Instant) -> bool {
        self.entries().any(|entry| self.is_trusted(entry, now))
    }

    pub fn any(&self) -> Option<Arc<Member>> {
        let ready = self.entries().filter(|entry| entry.is_ready());
        let best = ready.min_by_key(|entry| entry.member.has_failed())?;
        Some(Arc::clone(&best.member))
    }

    pub fn ready_members(&self) -> Vec<Arc<Member>> {
        let ready = self.entries().filter(|entry| entry.is_ready());
        ready.map(|entry| Arc::clone(&entry.member)).collect()
    }

    /// The pods that have requests.
    pub fn busy(&self) -> impl Iterator<Item = &Member> {
        self.entries()
            .map(|entry| &*entry.member)
            .filter(|member| member.load() > 0)
    }

    /// Returns until when the pod is set aside, if this has set it aside.
    pub fn note(&mut self, member: &Member, outcome: Outcome, now: Instant) -> Option<Instant> {
        let stale_since = self.stale_since;
        member.set_has_failed(outcome != Outcome::Responded);
        let entry = self.entry_mut(member)?;
        if outcome == Outcome::Unreachable {
            entry.engine.forget_prompts();
        }
        let ejected_until = entry.health.note(outcome, now);
        entry.may_be_reassigned = entry.health.may_be_reassigned(stale_since);
        ejected_until
    }

    /// The pods whose probes are worth trying: those that are presumed ready and, while requests
    /// wait, those of a version that has no ready pod. None while the table may be out of date.
    pub fn starting(&self, has_waiting: bool) -> Vec<(Arc<Member>, Arc<[Probe]>)> {
        let mut starting = Vec::new();
        for VersionPods { entries, .. } in &self.versions {
            let is_wanted =
                has_waiting && self.stale_since.is_none() && !entries.iter().any(Entry::is_ready);
            for entry in entries
                .iter()
                .filter(|it| is_wanted || it.is_presumed_ready)
            {
                if let PodState::Starting(probes) = &entry.state {
                    starting.push((Arc::clone(&entry.member), Arc::clone(probes)));
                }
            }
        }
        starting
    }

    pub fn presume_ready(&mut self, member: &Member, is_ready: bool) {
        if let Some(entry) = self.entry_mut(member) {
            entry.is_presumed_ready = is_ready && matches!(entry.state, PodState::Starting(_));
        }
    }

    /// `None` for a pod that has left the pool.
    pub fn engine(&mut self, member: u64) -> Option<(&mut Scheduler, &mut Engine)> {
        let mut entries = self.versions.iter_mut().flat_map(|it| &mut it.entries);
        let entry = entries.find(|entry| entry.member.id == member)?;
        Some((&mut self.scheduler, &mut entry.engine))
    }

    /// Those of the ready pods.
    pub fn engines(&mut self) -> impl Iterator<Item = (&Arc<Member>, &mut Engine)> {
        let entries = self.versions.iter_mut().flat_map(|it| &mut it.entries);
        let ready = entries.filter(|entry| entry.is_ready());
        ready.map(|entry| (&entry.member, &mut entry.engine))
    }

    pub fn pressure(&self, waiting: (usize, u64), now: Instant) -> Option<f64> {
        let ready = self.entries().filter(|entry| entry.is_ready());
        (self.scheduler).pressure(ready.map(|entry| &entry.engine), waiting, now)
    }

    pub fn follow(&mut self, member: u64, job: Option<&Job>) -> Option<Arc<Member>> {
        let entry = self.entries().find(|entry| entry.member.id == member);
        let found = Arc::clone(&entry.filter(|entry| !entry.may_be_reassigned)?.member);
        if let Some((job, (scheduler, engine))) = job.zip(self.engine(member)) {
            scheduler.remember(engine, job);
        }
        Some(found)
    }

    /// Adds one request to the load of a pod.
    pub fn assign(&mut self, claim: Claim, rules: Rules, now: Instant) -> Result<Grant, Delay> {
        let (entry, decision) = self.choose(claim, rules, now)?;
        let member = Arc::clone(&entry.member);
        member.add_request();
        self.turn = self.turn.wrapping_add(1);
        let pick = (claim.hints.job.as_deref().zip(decision)).and_then(|(job, decision)| {
            let (scheduler, engine) = self.engine(member.id)?;
            Some(scheduler.begin(engine, (claim.number, job), decision, now))
        });
        Ok(Grant { member, pick })
    }

    fn choose(&self, claim: Claim, rules: Rules, now: Instant) -> Result<Chosen<'_>, Delay> {
        let hints = claim.hints;
        let load = |member: &Member| member.load() + rules.elsewhere.get(&member.id).unwrap_or(&0);
        let has_room = |entry: &&Entry| rules.limit.is_none_or(|limit| load(&entry.member) < limit);
        if let Some(id) = hints.member
            && let Some(entry) = self
                .entries()
                .find(|it| it.member.id == id && it.is_ready())
        {
            return self.choose_among([entry].into_iter().filter(has_room), claim, now);
        }
        // If all have been set aside, each is better than none.
        let is_good = |it: &Entry| self.is_trusted(it, now) && Some(it.member.id) != hints.avoided;
        let has_good = self.entries().any(is_good);
        let is_usable = |entry: &&Entry| match has_good {
            true => is_good(entry),
            false => entry.is_ready(),
        };
        let can_serve = |index: &usize| {
            let VersionPods { percent, entries } = &self.versions[*index];
            let is_awaited = || rules.awaits_stable && !entries.iter().any(Entry::is_ready);
            entries.iter().any(|entry| is_usable(&entry))
                || (*index == 0 && *percent > 0 && is_awaited())
        };
        let mut versions = self.draw().into_iter().chain(0..self.versions.len());
        let chosen = versions.find(can_serve).ok_or_else(Delay::default)?;
        let within = |index: usize| {
            let entries = &self.versions[index].entries;
            let (before, after) = entries.split_at(self.turn as usize % entries.len().max(1));
            let usable = after.iter().chain(before).filter(is_usable);
            self.choose_among(usable.filter(has_room), claim, now)
        };
        // A full canary overflows to the stable version and never the reverse, so that it never
        // gets more than its share.
        match within(chosen) {
            Err(_) if chosen != 0 && self.versions[0].percent > 0 => within(0),
            outcome => outcome,
        }
    }

    fn choose_among<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
        claim: Claim,
        now: Instant,
    ) -> Result<Chosen<'a>, Delay> {
        let Some(job) = &claim.hints.job else {
            let least = entries.min_by_key(|entry| entry.member.load());
            return least.map(|it| (it, None)).ok_or_else(Delay::default);
        };
        let entries = Vec::from_iter(entries);
        let engines = Vec::from_iter(entries.iter().map(|it| (it.member.id, &it.engine)));
        let decided = (self.scheduler).decide(&engines, (job, claim.standing), claim.ahead, now);
        decided.map(|(index, decision)| (entries[index], Some(decision)))
    }

    /// The version whose turn it is. `None` for a turn that the percents leave over.
    fn draw(&self) -> Option<usize> {
        let (point, mut end) = (self.turn % 100 * STRIDE % 100, 0u32);
        self.versions.iter().position(|version| {
            end = end.saturating_add(version.percent);
            point < end
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::spec::{Pod, PodId};

    const FREE: Rules = Rules {
        limit: None,
        elsewhere: &BTreeMap::new(),
        awaits_stable: false,
    };

    /// Each version has its percent, and the last bytes of its pods' addresses.
    pub fn fill(balancer: &mut Balancer, versions: &[(u32, &[u8])]) {
        let pod = |host: &u8| KnownPod {
            spec: Pod {
                id: PodId {
                    namespace: String::new(),
                    name: host.to_string(),
                },
                uid: None,
                revision: None,
                group: String::new(),
                address: [10, 0, 0, *host].into(),
                state: PodState::Ready,
                dialect: None,
            },
            gone: Default::default(),
        };
        let pods = Vec::from_iter(
            versions
                .iter()
                .map(|it| Vec::from_iter(it.1.iter().map(pod))),
        );
        let pods = Vec::from_iter(pods.iter().map(Vec::from_iter));
        let versions = Vec::from_iter(versions.iter().map(|(percent, _)| Version {
            percent: *percent,
            ports: vec![80],
            ..Version::default()
        }));
        balancer.replace(&versions, &pods, None);
    }

    fn balancer(versions: &[(u32, &[u8])]) -> Balancer {
        let mut balancer = Balancer::default();
        fill(&mut balancer, versions);
        balancer
    }

    fn loads(versions: &[(u32, &[u8])], requests: usize, rules: Rules) -> Vec<u32> {
        let mut balancer = balancer(versions);
        for _ in 0..requests {
            let claim = Claim {
                number: 0,
                hints: &Hints::default(),
                standing: Standing::default(),
                ahead: &[],
            };
            let _ = balancer.assign(claim, rules, Instant::now());
        }
        balancer
            .entries()
            .map(|entry| entry.member.load())
            .collect()
    }

    #[test]
    fn versions_get_their_percent_and_pods_the_same_load() {
        assert_eq!(
            loads(&[(70, &[1, 2]), (10, &[3]), (20, &[4])], 200, FREE),
            [70, 70, 20, 40]
        );
    }

    #[test]
    fn a_share_goes_only_to_what_is_ready() {
        assert_eq!(
            loads(&[(70, &[1]), (10, &[]), (20, &[4])], 100, FREE),
            [80, 20]
        );
        assert_eq!(loads(&[(0, &[1]), (100, &[])], 100, FREE), [100]);
        assert_eq!(loads(&[(90, &[]), (10, &[2])], 100, FREE), [100]);
        assert!(!balancer(&[(100, &[]), (0, &[2])]).has_ready());
    }

    #[test]
    fn a_canary_that_wakes_first_does_not_get_the_backlog() {
        let waking = Rules {
            awaits_stable: true,
            ..FREE
        };
        assert_eq!(loads(&[(90, &[]), (10, &[2])], 100, waking), [0]);
        assert_eq!(loads(&[(0, &[]), (100, &[2])], 100, waking), [100]);
    }

    #[test]
    fn a_full_stable_version_does_not_overflow_to_its_canary() {
        let limited = |limit| Rules {
            limit: Some(limit),
            ..FREE
        };
        assert_eq!(loads(&[(90, &[1]), (10, &[2])], 100, limited(18)), [18, 2]);
        assert_eq!(
            loads(&[(50, &[1, 2, 3]), (50, &[4])], 100, limited(5)),
            [5, 5, 5, 5]
        );
    }
}
