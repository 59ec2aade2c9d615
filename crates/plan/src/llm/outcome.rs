//! What a step of planning an LLMInferenceService returns.

use crate::core::conditions::Verdict;
use crate::core::{Child, Event, Key, PlanFailure, Result};

/// A step that fails keeps what came before it, so that a bad route does not block the workloads.
#[derive(Default)]
pub(super) struct Outcome {
    /// Each child comes with the condition that turns false if it cannot be written.
    pub children: Vec<(&'static str, Child)>,
    /// Children to leave as they are.
    pub kept: Vec<Key>,
    /// In order. `None` removes a condition.
    pub conditions: Vec<(&'static str, Option<Verdict>)>,
    /// For each of the engine's workloads, whether its newest template is the one that serves.
    pub rollouts: Vec<Verdict>,
    pub events: Vec<Event>,
    pub failure: Option<PlanFailure>,
}

impl Outcome {
    pub fn children(condition: &'static str, children: impl IntoIterator<Item = Child>) -> Outcome {
        Outcome {
            children: children
                .into_iter()
                .map(|child| (condition, child))
                .collect(),
            ..Outcome::default()
        }
    }

    pub fn verdict(condition: &'static str, verdict: impl Into<Option<Verdict>>) -> Outcome {
        Outcome {
            conditions: vec![(condition, verdict.into())],
            ..Outcome::default()
        }
    }

    pub fn clearing(conditions: &[&'static str]) -> Outcome {
        Outcome {
            conditions: conditions.iter().map(|name| (*name, None)).collect(),
            ..Outcome::default()
        }
    }

    pub fn failed(condition: &'static str, failure: PlanFailure) -> Outcome {
        let verdict = Outcome::verdict(condition, Verdict::from(&failure));
        Outcome {
            failure: Some(failure),
            ..verdict
        }
    }

    pub fn with_rollout(mut self, rollout: Verdict) -> Outcome {
        self.rollouts.push(rollout);
        self
    }

    pub fn with_event(mut self, event: Option<Event>) -> Outcome {
        self.events.extend(event);
        self
    }

    /// Where the two differ, `later` wins.
    pub fn and(mut self, later: Outcome) -> Outcome {
        self.children.extend(later.children);
        self.kept.extend(later.kept);
        self.conditions.extend(later.conditions);
        self.rollouts.extend(later.rollouts);
        self.events.extend(later.events);
        self.failure = later.failure.or(self.failure);
        self
    }

    /// Takes a further step unless one has failed. If this one fails, `condition` says why.
    pub fn and_then(
        self,
        condition: &'static str,
        step: impl FnOnce() -> Result<Outcome>,
    ) -> Outcome {
        if self.failure.is_some() {
            return self;
        }
        self.and(step().unwrap_or_else(|failure| Outcome::failed(condition, failure)))
    }

    pub fn condition(&self, name: &str) -> Option<&Verdict> {
        self.conditions
            .iter()
            .rfind(|(it, _)| *it == name)?
            .1
            .as_ref()
    }
}
