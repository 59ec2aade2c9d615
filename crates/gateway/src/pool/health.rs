//! Outlier detection: a pod that fails requests is set aside, and tried again later.
//!
//! Without it, a pod that fails at once would look the least loaded, and get most requests. An
//! error status that a caller's bad input can cause is no failure here.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Broken connections in a row. One alone may be a caller's doing.
const MOST_BREAKS: u32 = 3;
const FIRST_EJECTION: Duration = Duration::from_secs(1);
const LONGEST_EJECTION: Duration = Duration::from_secs(30);
/// A feed notices that it has fallen behind only after up to this long.
const UNNOTICED_STALENESS: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Responded,
    /// It took the request and broke the connection.
    Broke,
    /// It said that its engine could not be reached.
    Refused,
    /// It took no connection.
    Unreachable,
    /// It took the request, and has made nothing for any request since.
    Stalled,
}

#[derive(Default)]
pub(super) struct Health {
    breaks: u32,
    ejections: u32,
    ejected_until: Option<Instant>,
    last_unreachable: Option<Instant>,
}

impl Health {
    /// Returns when the ejection ends, if this begins one.
    pub fn note(&mut self, outcome: Outcome, now: Instant) -> Option<Instant> {
        match outcome {
            Outcome::Responded => (self.breaks, self.ejections, self.ejected_until) = (0, 0, None),
            Outcome::Broke | Outcome::Refused => self.breaks = self.breaks.saturating_add(1),
            Outcome::Unreachable => self.last_unreachable = Some(now),
            Outcome::Stalled => {}
        }
        let is_failing = matches!(outcome, Outcome::Unreachable | Outcome::Stalled)
            || self.breaks >= MOST_BREAKS;
        // Requests that fail together count as one ejection.
        if !is_failing || self.ejected_until.is_some_and(|until| until > now) {
            return None;
        }
        let time = FIRST_EJECTION * (1 << self.ejections.min(8));
        self.ejections += 1;
        self.ejected_until = Some(now + time.min(LONGEST_EJECTION));
        self.ejected_until
    }

    /// After an ejection, a pod gets one request at a time until it responds.
    pub fn is_trusted(&self, now: Instant, load: u32) -> bool {
        self.ejected_until
            .is_none_or(|until| until <= now && load == 0)
    }

    /// Whether the pod may have ended unseen, so that its address may now be another model's.
    pub fn may_be_reassigned(&self, stale_since: Option<Instant>) -> bool {
        let times = self.last_unreachable.zip(stale_since);
        times.is_some_and(|(failed, stale)| failed + UNNOTICED_STALENESS > stale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_keeps_failing_is_tried_ever_less_often() {
        let (start, mut health, mut trials) = (Instant::now(), Health::default(), Vec::new());
        for second in 0..100 {
            let now = start + Duration::from_secs(second);
            if health.is_trusted(now, 0) {
                trials.push(second);
                health.note(Outcome::Broke, now);
            }
        }
        assert_eq!(trials, [0, 1, 2, 3, 5, 9, 17, 33, 63, 93]);
        let later = start + Duration::from_secs(200);
        assert!(health.is_trusted(later, 0) && !health.is_trusted(later, 1));
        health.note(Outcome::Responded, later);
        assert!(health.is_trusted(later, 1));
    }

    #[test]
    fn only_a_failure_around_a_stale_time_rules_an_address_out() {
        let (start, mut health) = (Instant::now(), Health::default());
        health.note(Outcome::Unreachable, start);
        let stale_after = |seconds| Some(start + Duration::from_secs(seconds));
        assert!(health.may_be_reassigned(stale_after(10)));
        assert!(!health.may_be_reassigned(stale_after(60)) && !health.may_be_reassigned(None));
    }
}
