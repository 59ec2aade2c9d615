//! Chooses a version by its weight, and then a replica by its load.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::affinity::Memory;
use super::{Group, Prefix};
use crate::wire::Upstream;

/// Long enough for one lost SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a replica that took no connection is the last choice.
const SUSPICION: Duration = Duration::from_secs(3);

/// It shares no factor with 100, so each hundred requests hit each percent once, and in no order.
const STRIDE: u32 = 61;

/// Whose turn it is, among those who get these percents. `None` for a turn that they leave over.
pub(crate) fn draw(turn: u32, percents: impl Iterator<Item = u32>) -> Option<usize> {
    let ends = percents.scan(0, |end: &mut u32, percent| {
        *end = end.saturating_add(percent);
        Some(*end)
    });
    ends.into_iter()
        .position(|end| turn % 100 * STRIDE % 100 < end)
}

pub(super) struct Member {
    /// The same in every gateway.
    pub id: u64,
    upstreams: Vec<Upstream>,
    /// Changed only under the pool's lock.
    load: AtomicU32,
}

impl Member {
    fn id(address: IpAddr, ports: &[u16]) -> u64 {
        let mut hasher = DefaultHasher::new();
        (address, ports).hash(&mut hasher);
        hasher.finish()
    }

    fn new(address: IpAddr, ports: &[u16]) -> Self {
        let upstream = |port: &u16| {
            Upstream::at((address, *port).into()).with_connect_timeout(CONNECT_TIMEOUT)
        };
        Self {
            id: Self::id(address, ports),
            upstreams: ports.iter().map(upstream).collect(),
            load: AtomicU32::new(0),
        }
    }

    /// A version that lacks the port gets the request on its first.
    pub fn upstream(&self, port: usize) -> &Upstream {
        self.upstreams.get(port).unwrap_or(&self.upstreams[0])
    }

    pub fn load(&self) -> u32 {
        self.load.load(Relaxed)
    }

    pub fn release(&self) {
        self.load.fetch_sub(1, Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Members {
    /// Each with its percent.
    groups: Vec<(u32, Vec<Arc<Member>>)>,
    suspects: Vec<(u64, Instant)>,
    /// Counts assignments.
    turn: u32,
    memory: Memory,
}

impl Members {
    pub fn replace(&mut self, groups: &[Group]) {
        let old = Vec::from_iter(self.groups.drain(..).flat_map(|(_, members)| members));
        for Group {
            percent,
            replicas,
            ports,
        } in groups
        {
            let member = |address: &IpAddr| {
                let id = Member::id(*address, ports);
                let kept = old.iter().find(|member| member.id == id).cloned();
                kept.unwrap_or_else(|| Arc::new(Member::new(*address, ports)))
            };
            // The stable version stands in for the others, whatever its weight.
            let is_used = !ports.is_empty() && (*percent > 0 || self.groups.is_empty());
            self.groups.push((
                *percent,
                replicas.iter().filter(|_| is_used).map(member).collect(),
            ));
        }
        let groups = &self.groups;
        self.suspects.retain(|(id, _)| {
            groups
                .iter()
                .flat_map(|(_, members)| members)
                .any(|member| member.id == *id)
        });
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Member>> {
        self.groups.iter().flat_map(|(_, members)| members)
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    pub fn any(&self) -> Option<Arc<Member>> {
        self.all()
            .min_by_key(|member| self.is_suspect(member))
            .cloned()
    }

    fn is_suspect(&self, member: &Member) -> bool {
        self.suspects.iter().any(|(id, _)| *id == member.id)
    }

    pub fn suspect(&mut self, member: &Member) {
        self.suspects.retain(|(id, _)| *id != member.id);
        self.suspects.push((member.id, Instant::now()));
    }

    pub fn has_trusted(&self) -> bool {
        self.all().any(|member| !self.is_suspect(member))
    }

    /// Adds one request to the load of a replica that has fewer than `limit`.
    pub fn assign(&mut self, prefix: Option<&Prefix>, limit: Option<u32>) -> Option<Arc<Member>> {
        self.suspects
            .retain(|(_, since)| since.elapsed() < SUSPICION);
        let shuns_suspects = !self.suspects.is_empty() && self.has_trusted();
        let is_usable = |member: &&Arc<Member>| !(shuns_suspects && self.is_suspect(member));
        let has_room = |member: &&Arc<Member>| limit.is_none_or(|limit| member.load() < limit);
        let is_ready = |index: &usize| {
            self.groups[*index]
                .1
                .iter()
                .any(|member| is_usable(&member))
        };

        let drawn = draw(self.turn, self.groups.iter().map(|(percent, _)| *percent));
        let chosen = drawn
            .into_iter()
            .chain(0..self.groups.len())
            .find(is_ready)?;
        // A full canary overflows to the stable version and never the reverse, so that it never
        // gets more than its share.
        let overflow = (chosen != 0 && self.groups[0].0 > 0).then_some(0);
        let member = [chosen].into_iter().chain(overflow).find_map(|index| {
            let members = &self.groups[index].1;
            let (before, after) = members.split_at(self.turn as usize % members.len().max(1));
            let free = after
                .iter()
                .chain(before)
                .filter(is_usable)
                .filter(has_room);
            match prefix.filter(|_| members.len() > 1) {
                Some(prefix) => self.memory.choose(prefix, &Vec::from_iter(free)),
                None => free.min_by_key(|member| member.load()),
            }
        });
        let member = Arc::clone(member?);
        if let Some(prefix) = prefix.filter(|_| self.all().nth(1).is_some()) {
            self.memory.note(prefix, &member);
        }
        member.load.fetch_add(1, Relaxed);
        self.turn = self.turn.wrapping_add(1);
        Some(member)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(groups: &[(u32, &[u8])]) -> Members {
        let group = |(percent, hosts): &(u32, &[u8])| Group {
            percent: *percent,
            replicas: hosts.iter().map(|host| [10, 0, 0, *host].into()).collect(),
            ports: vec![80],
        };
        let mut members = Members::default();
        members.replace(&Vec::from_iter(groups.iter().map(group)));
        members
    }

    fn loads(mut members: Members, requests: usize, limit: Option<u32>) -> Vec<u32> {
        (0..requests).for_each(|_| drop(members.assign(None, limit)));
        members.all().map(|member| member.load()).collect()
    }

    #[test]
    fn versions_get_their_percent_and_replicas_the_same_load() {
        assert_eq!(
            loads(members(&[(70, &[1, 2]), (10, &[3]), (20, &[4])]), 200, None),
            [70, 70, 20, 40]
        );
    }

    #[test]
    fn weight_goes_only_to_what_is_ready() {
        assert_eq!(
            loads(members(&[(70, &[1]), (10, &[]), (20, &[4])]), 100, None),
            [80, 20]
        );
        assert_eq!(loads(members(&[(0, &[1]), (100, &[])]), 100, None), [100]);
        assert_eq!(loads(members(&[(90, &[]), (10, &[2])]), 100, None), [100]);
        assert!(members(&[(100, &[]), (0, &[2])]).is_empty());
    }

    #[test]
    fn a_full_stable_version_does_not_overflow_to_its_canary() {
        assert_eq!(
            loads(members(&[(90, &[1]), (10, &[2])]), 100, Some(18)),
            [18, 2]
        );
        assert_eq!(
            loads(members(&[(50, &[1, 2, 3]), (50, &[4])]), 100, Some(5)),
            [5, 5, 5, 5]
        );
    }

    #[test]
    fn a_conversation_stays_on_its_replica_until_that_is_overloaded() {
        let mut members = members(&[(100, &[1, 2, 3, 4])]);
        let turn =
            |messages: &[&str]| Prefix::of(messages.iter().map(|text| (text.as_bytes(), true)));
        let first = members.assign(turn(&["hello"]).as_ref(), None).unwrap();
        let later = turn(&["hello", "hi", "more"]);
        let chosen =
            Vec::from_iter((0..40).map(|_| members.assign(later.as_ref(), None).unwrap().id));
        assert_eq!(chosen[..3], [first.id; 3]);
        assert!(members.all().all(|member| member.load() <= 16));
    }
}
