//! Conditions while a status is being worked out.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::condition::{self, Condition, Truth};
use salver_api::{Kind, Reason};

use crate::core::{Event, PlanFailure};

const MAX_MESSAGE: usize = 2000;

/// A condition's status, reason and message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub truth: Truth,
    pub reason: String,
    pub message: String,
}

impl Verdict {
    pub fn new(truth: Truth, reason: Reason, message: impl Into<String>) -> Verdict {
        Verdict::with_text(truth, reason.as_str(), message)
    }

    /// For a reason that is no [`Reason`]: a child's, or a sentence that KServe's clients expect.
    pub fn with_text(
        truth: Truth,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) -> Verdict {
        Verdict {
            truth,
            reason: reason.into(),
            message: message.into(),
        }
    }

    pub fn plain(truth: Truth) -> Verdict {
        Verdict::with_text(truth, "", "")
    }

    pub fn no(reason: Reason, message: impl Into<String>) -> Verdict {
        Verdict::new(Truth::False, reason, message)
    }

    pub fn is_true(&self) -> bool {
        self.truth == Truth::True
    }

    /// True if all are. Otherwise as bad as the worst, and explained by the first that is not true.
    pub fn all(verdicts: impl IntoIterator<Item = Verdict>) -> Verdict {
        let failing = verdicts.into_iter().filter(|verdict| !verdict.is_true());
        let combined = failing.reduce(|first, next| {
            let truth = first.truth.min(next.truth);
            let says_more = first.message.is_empty()
                && (next.truth < first.truth
                    || !next.message.is_empty()
                    || first.reason.is_empty());
            let is_the_cause = next.truth < first.truth && !next.message.is_empty();
            Verdict {
                truth,
                ..if says_more || is_the_cause {
                    next
                } else {
                    first
                }
            }
        });
        combined.unwrap_or(Verdict::plain(Truth::True))
    }
}

impl From<&Condition> for Verdict {
    fn from(condition: &Condition) -> Verdict {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        Verdict::with_text(
            condition.status,
            text(&condition.reason),
            text(&condition.message),
        )
    }
}

impl From<&PlanFailure> for Verdict {
    fn from(failure: &PlanFailure) -> Verdict {
        Verdict::no(failure.reason, &failure.message)
    }
}

#[derive(Default)]
pub(crate) struct Conditions(BTreeMap<String, Verdict>);

impl Conditions {
    pub fn from_previous(previous: &[Condition]) -> Conditions {
        Conditions(
            previous
                .iter()
                .map(|condition| (condition.r#type.clone(), condition.into()))
                .collect(),
        )
    }

    /// Unknown if it is not set.
    pub fn get(&self, name: &str) -> Verdict {
        self.0
            .get(name)
            .cloned()
            .unwrap_or(Verdict::plain(Truth::Unknown))
    }

    pub fn set(&mut self, name: &str, verdict: impl Into<Option<Verdict>>) {
        match verdict.into() {
            Some(verdict) => self.0.insert(name.to_owned(), verdict),
            None => self.0.remove(name),
        };
    }

    /// Conditions that are not in `major` get the severity `Info`. A transition time changes only
    /// when the condition's status does.
    pub fn finish(self, major: &[&str], previous: &[Condition], now: &Time) -> Vec<Condition> {
        let text =
            |text: String| (!text.is_empty()).then(|| text.chars().take(MAX_MESSAGE).collect());
        let finish = |(name, verdict): (String, Verdict)| {
            let unchanged =
                condition::find(previous, &name).filter(|old| old.status == verdict.truth);
            Condition {
                status: verdict.truth,
                severity: (!major.contains(&name.as_str())).then(|| "Info".to_owned()),
                last_transition_time: unchanged
                    .and_then(|old| old.last_transition_time.clone())
                    .or(Some(now.clone())),
                reason: text(verdict.reason),
                message: text(verdict.message),
                r#type: name,
            }
        };
        self.0.into_iter().map(finish).collect()
    }
}

/// The event for a service that has become ready, or has ceased to be.
pub(crate) fn readiness_event(
    kind: Kind,
    name: &str,
    before: &[Condition],
    after: &[Condition],
) -> Option<Event> {
    let (became_ready, became_unready) = match kind {
        Kind::LlmService => (
            Reason::LlmInferenceServiceReady,
            Reason::LlmInferenceServiceNotReady,
        ),
        Kind::Graph => (Reason::InferenceGraphReady, Reason::InferenceGraphNotReady),
        _ => (
            Reason::InferenceServiceReady,
            Reason::InferenceServiceNotReady,
        ),
    };
    let ready = |conditions| condition::find(conditions, "Ready").map(|ready| ready.status);
    match (ready(before) == Some(Truth::True), ready(after)?) {
        (false, Truth::True) => Some(Event::normal(
            became_ready,
            format!("{kind} [{name}] is Ready"),
        )),
        (true, Truth::False) => {
            let failed = after
                .iter()
                .filter(|c| c.status == Truth::False && c.r#type != "Stopped");
            let failed = failed
                .map(|c| c.r#type.as_str())
                .collect::<Vec<_>>()
                .join(", ");
            let message = format!("{kind} [{name}] is no longer Ready because of: {failed}");
            Some(Event::warning(became_unready, message))
        }
        _ => None,
    }
}
