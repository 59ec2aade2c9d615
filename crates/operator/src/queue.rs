//! The services that wait to be reconciled. None waits twice, and none is with two workers at once.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use salver_cluster::backoff;
use salver_cluster::cache::WorkQueue;
use salver_plan::Key;
use tokio::sync::Notify;
use tokio::time::Instant;

const LONGEST_BACKOFF: Duration = Duration::from_secs(120);
/// A failure that reads differently each time changes the status, which wakes the service at once.
/// After this many in a row it has to wait.
const FAILURES_BEFORE_THROTTLE: u32 = 5;
const THROTTLE: Duration = Duration::from_secs(3);

/// When a service should be looked at again, if nothing that it reads changes first.
pub(crate) enum Again {
    Never,
    After(Duration),
    /// After a pause that no change cuts short.
    AfterPause(Duration),
    /// Later each time in a row.
    WithBackoff,
}

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// A follower queues nothing.
    is_open: bool,
    entries: HashMap<Key, Entry>,
    ready: VecDeque<Key>,
    /// Served first. What is here may be in `ready` too, and is then passed over there.
    urgent: VecDeque<Key>,
    timers: BTreeSet<(Instant, Key)>,
}

#[derive(Default)]
struct Entry {
    wanted: bool,
    running: bool,
    is_urgent: bool,
    failures: u32,
    timer: Option<Instant>,
    /// No change cuts the timer short.
    is_throttled: bool,
}

impl State {
    fn add(&mut self, key: &Key) {
        if !self.is_open {
            return;
        }
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.is_throttled {
            return;
        }
        if let Some(timer) = entry.timer.take() {
            self.timers.remove(&(timer, key.clone()));
        }
        if !std::mem::replace(&mut entry.wanted, true) && !entry.running {
            self.ready.push_back(key.clone());
        }
    }

    /// The next service, or else when the next timer is due.
    fn take(&mut self) -> Result<Key, Option<Instant>> {
        while let Some((_, key)) = self
            .timers
            .first()
            .filter(|(due, _)| *due <= Instant::now())
            .cloned()
        {
            self.entries.entry(key.clone()).or_default().is_throttled = false;
            self.add(&key);
        }
        while let Some(key) = self.urgent.pop_front().or_else(|| self.ready.pop_front()) {
            if let Some(entry) = self
                .entries
                .get_mut(&key)
                .filter(|entry| entry.wanted && !entry.running)
            {
                entry.wanted = false;
                entry.running = true;
                entry.is_urgent = false;
                return Ok(key);
            }
        }
        Err(self.timers.first().map(|(due, _)| *due))
    }
}

impl WorkQueue for Queue {
    fn add(&self, key: &Key) {
        self.state.lock().add(key);
        self.changed.notify_one();
    }

    fn add_urgent(&self, key: &Key) {
        let mut state = self.state.lock();
        state.add(key);
        if let Some(entry) = state
            .entries
            .get_mut(key)
            .filter(|entry| entry.wanted && !entry.is_urgent)
        {
            entry.is_urgent = true;
            state.urgent.push_back(key.clone());
        }
        self.changed.notify_one();
    }
}

impl Queue {
    /// Empties it. It takes services only while it is open.
    pub fn reset(&self, is_open: bool) {
        *self.state.lock() = State {
            is_open,
            ..State::default()
        };
    }

    /// How many are waiting, pausing before a pass, or with a worker.
    pub fn len(&self) -> usize {
        self.state
            .lock()
            .entries
            .values()
            .filter(|entry| entry.wanted || entry.running || entry.is_throttled)
            .count()
    }

    /// The caller must call [`Queue::done`] for it.
    pub async fn next(&self) -> Key {
        loop {
            let taken = self.state.lock().take();
            match taken {
                Ok(key) => {
                    // Another worker must now wait for the next timer.
                    self.changed.notify_one();
                    return key;
                }
                Err(Some(due)) => drop(tokio::time::timeout_at(due, self.changed.notified()).await),
                Err(None) => self.changed.notified().await,
            }
        }
    }

    pub fn done(&self, key: Key, again: Again) {
        let mut state = self.state.lock();
        let mut entry = state.entries.remove(&key).unwrap_or_default();
        let (delay, failures) = match again {
            Again::Never => (None, 0),
            Again::AfterPause(pause) => (Some(pause), 0),
            Again::After(delay) => (Some(backoff::spread(delay)), 0),
            Again::WithBackoff => (
                Some(backoff::delay(entry.failures, LONGEST_BACKOFF)),
                entry.failures.saturating_add(1),
            ),
        };
        entry.running = false;
        entry.failures = failures;
        let wakes_itself = entry.wanted && failures > FAILURES_BEFORE_THROTTLE;
        entry.is_throttled = wakes_itself || matches!(again, Again::AfterPause(_));
        entry.wanted &= !entry.is_throttled;
        match if wakes_itself { Some(THROTTLE) } else { delay } {
            _ if entry.wanted && entry.is_urgent => state.urgent.push_back(key.clone()),
            _ if entry.wanted => state.ready.push_back(key.clone()),
            Some(delay) => drop(
                state
                    .timers
                    .insert((*entry.timer.insert(Instant::now() + delay), key.clone())),
            ),
            None => return,
        }
        state.entries.insert(key, entry);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use salver_api::Kind;

    use super::*;

    fn open() -> (Queue, Key) {
        let queue = Queue::default();
        queue.reset(true);
        (queue, Key::new(Kind::InferenceService, "team", "iris"))
    }

    #[tokio::test]
    async fn a_service_that_keeps_waking_itself_while_failing_has_to_wait() {
        let (queue, key) = open();
        queue.add(&key);
        for _ in 0..=FAILURES_BEFORE_THROTTLE {
            let taken = queue.next().now_or_never().unwrap();
            queue.add(&key);
            queue.done(taken, Again::WithBackoff);
        }
        queue.add(&key);
        assert_eq!(queue.next().now_or_never(), None);
        assert_eq!(queue.next().await, key);
    }

    #[tokio::test]
    async fn a_change_during_a_pass_gives_exactly_one_more_pass() {
        let (queue, key) = open();
        queue.add(&key);
        queue.add(&key);
        assert_eq!(queue.next().await, key);
        queue.add(&key);
        assert_eq!(
            queue.next().now_or_never(),
            None,
            "it is still with the first worker"
        );
        queue.done(key.clone(), Again::WithBackoff);
        assert_eq!(queue.next().now_or_never(), Some(key.clone()));
        queue.done(key, Again::Never);
        assert!(queue.state.lock().entries.is_empty());
    }

    #[tokio::test]
    async fn an_edit_goes_first_and_only_once() {
        let (queue, key) = open();
        let other = Key::new(Kind::InferenceService, "team", "other");
        [&other, &key].into_iter().for_each(|key| queue.add(key));
        queue.add_urgent(&key);
        assert_eq!(queue.next().await, key);
        queue.add_urgent(&key);
        queue.done(key.clone(), Again::Never);
        assert_eq!(
            queue.next().await,
            key,
            "it was edited again during its pass"
        );
        queue.done(key, Again::Never);
        assert_eq!(queue.next().await, other);
        assert_eq!(queue.next().now_or_never(), None);
    }

    #[tokio::test]
    async fn a_failed_service_comes_back_by_itself() {
        let (queue, key) = open();
        queue.add(&key);
        queue.done(queue.next().await, Again::WithBackoff);
        assert_eq!(queue.next().await, key);
    }
}
