//! Backs off from a child that another controller keeps changing or deleting.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use salver_api::Reason;
use salver_cluster::names::MANAGER;
use salver_cluster::objects::{ManagedFields, Metadata};
use salver_plan::{Key, PlanFailure};

/// A person's edits are undone at once. From this many writes of the same content on, each waits
/// twice as long.
const FREE_WRITES: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A child that has been left alone for this long after its wait is no longer contested.
const QUIET_PERIOD: Duration = Duration::from_secs(30);

/// The children that were written recently. There is an entry for each, so it holds hashes.
#[derive(Default)]
pub(crate) struct Contests {
    hasher: RandomState,
    writes: HashMap<u64, Writes>,
}

struct Writes {
    content: u64,
    count: u32,
    last: Instant,
    rival: Option<Box<str>>,
}

impl Writes {
    fn next(&self) -> Instant {
        let wait = self
            .count
            .checked_sub(FREE_WRITES)
            .map(|doublings| Duration::from_secs(1 << doublings.min(16)));
        self.last + wait.unwrap_or_default().min(LONGEST_WAIT)
    }
}

/// A child that is contested now.
pub(crate) struct Contest {
    pub cause: PlanFailure,
    /// Until the child may be written again, or else until the contest counts as over.
    pub wait: Duration,
    pub may_write: bool,
}

impl Contests {
    /// `content` stands for what is to be written, and for whom.
    pub fn of(&self, child: &Key, content: &str, now: Instant) -> Option<Contest> {
        let writes = self
            .current(child, content, now)
            .filter(|writes| writes.count >= FREE_WRITES)?;
        let rival = writes
            .rival
            .as_ref()
            .map_or("another controller".to_owned(), |it| {
                format!("the field manager {it:?}")
            });
        let message =
            format!("{rival} keeps changing {child}; Salver puts it right less and less often");
        let may_write = now >= writes.next();
        let wait = writes.next()
            + if may_write {
                QUIET_PERIOD
            } else {
                Duration::ZERO
            }
            - now;
        Some(Contest {
            cause: PlanFailure::new(Reason::ChildContested, message),
            wait,
            may_write,
        })
    }

    /// Whether the next write would be part of a contest, so that the rival's name is worth a read.
    pub fn is_near(&self, child: &Key, content: &str, now: Instant) -> bool {
        self.current(child, content, now)
            .is_some_and(|writes| writes.count + 1 >= FREE_WRITES)
    }

    pub fn note_write(&mut self, child: &Key, content: &str, rival: Option<&str>, now: Instant) {
        let count = self
            .current(child, content, now)
            .map_or(0, |writes| writes.count)
            + 1;
        if self.writes.len() == self.writes.capacity() {
            self.writes
                .retain(|_, writes| now < writes.next() + QUIET_PERIOD);
        }
        let writes = Writes {
            content: self.hasher.hash_one(content),
            count,
            last: now,
            rival: rival.map(Box::from),
        };
        self.writes.insert(self.hasher.hash_one(child), writes);
    }

    /// For a child that we delete ourselves.
    pub fn forget(&mut self, child: &Key) {
        self.writes.remove(&self.hasher.hash_one(child));
    }

    fn current(&self, child: &Key, content: &str, now: Instant) -> Option<&Writes> {
        let writes = self.writes.get(&self.hasher.hash_one(child))?;
        (writes.content == self.hasher.hash_one(content) && now < writes.next() + QUIET_PERIOD)
            .then_some(writes)
    }
}

/// Who, besides us, has last written the object itself.
pub(crate) fn last_writer(live: &Metadata) -> Option<&str> {
    let is_rival = |entry: &&ManagedFields| {
        entry.subresource.as_deref() != Some("status") && !entry.manager.starts_with(MANAGER)
    };
    let rivals = live.managed_fields.iter().filter(is_rival);
    Some(&rivals.max_by_key(|entry| &entry.time)?.manager)
}

#[cfg(test)]
mod tests {
    use salver_api::Kind;

    use super::*;

    #[test]
    fn a_contest_slows_down_and_is_forgotten_once_it_stops() {
        let mut contests = Contests::default();
        let child = Key::new(Kind::Service, "team", "iris");
        let start = Instant::now();
        let mut seconds = Vec::new();
        for second in 0..40 {
            let now = start + Duration::from_secs(second);
            if contests
                .of(&child, "a", now)
                .is_none_or(|contest| contest.may_write)
            {
                contests.note_write(&child, "a", Some("rival"), now);
                seconds.push(second);
            }
        }
        assert_eq!(seconds, [0, 1, 2, 3, 4, 5, 7, 11, 19, 35]);
        let at =
            |content, second| contests.of(&child, content, start + Duration::from_secs(second));
        assert!(
            at("a", 40)
                .unwrap()
                .cause
                .message
                .contains("\"rival\" keeps changing Service iris")
        );
        assert!(at("b", 40).is_none(), "a new plan is written at once");
        assert!(at("a", 96).is_some() && at("a", 97).is_none());
    }
}
