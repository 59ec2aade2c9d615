//! What planning returns: for one builder, and for a whole object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::core::{Child, Event, Key, Obstacle, PlanFailure, View};

/// What one owner should look like now.
#[derive(Debug, Default)]
pub struct Plan<S = Option<serde_json::Value>> {
    /// In the order in which to write them.
    pub children: Vec<Child>,
    /// Children to leave exactly as they are.
    pub kept: Vec<Key>,
    /// Changes that are not to be made yet.
    pub deferred: Deferred,
    /// The workloads that keep their live pod template, as they would be if they did not.
    pub pending: Vec<Child>,
    /// Whether the children that are neither planned nor kept are to be deleted. A plan that failed
    /// prunes nothing.
    pub prune: bool,
    /// `None` when the live status is right.
    pub status: S,
    /// A merge patch for the owner's own metadata, if that needs one.
    pub metadata: Option<serde_json::Value>,
    /// Whether the owner needs its finalizer. One that is being deleted waits for as long as it
    /// does.
    pub finalizer: bool,
    /// To record once the status has been written.
    pub events: Vec<Event>,
    /// To record once the children have been written.
    pub notices: Vec<Event>,
    pub failure: Option<PlanFailure>,
    /// Why the gateway does not serve a service that it otherwise would.
    pub unserved: Option<PlanFailure>,
    /// How a caller could reach a protected service without authenticating.
    pub bypass: Option<PlanFailure>,
    /// When to plan again, should nothing change before then.
    pub again: Option<std::time::Duration>,
}

impl<S> Plan<S> {
    /// Whether a child that exists stays.
    pub fn keeps(&self, child: &Key) -> bool {
        !self.prune
            || self.kept.contains(child)
            || self.children.iter().any(|planned| planned.key == *child)
    }
}

/// The changes that wait because the service was adopted from KServe.
#[derive(Debug, Default)]
pub struct Deferred {
    pub children: Vec<Child>,
    pub pruned: Vec<Key>,
}

/// What one planning pass is given besides its object.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub view: &'a View<'a>,
    pub now: &'a Time,
    /// The child that the previous pass could not write.
    pub obstacle: Option<&'a Obstacle>,
}

/// What a builder asks for. The results of several are collected into one.
#[derive(Default)]
pub(crate) struct Desired {
    pub children: Vec<Child>,
    /// See [`Plan::kept`].
    pub kept: Vec<Key>,
    /// See [`Plan::pending`].
    pub pending: Vec<Child>,
}

impl Desired {
    pub fn children(children: impl IntoIterator<Item = Child>) -> Desired {
        Desired {
            children: Vec::from_iter(children),
            ..Desired::default()
        }
    }

    pub fn kept(keys: impl IntoIterator<Item = Key>) -> Desired {
        Desired {
            kept: Vec::from_iter(keys),
            ..Desired::default()
        }
    }

    pub fn and(mut self, other: Desired) -> Desired {
        self.children.extend(other.children);
        self.kept.extend(other.kept);
        self.pending.extend(other.pending);
        self
    }

    /// A plan that asks for this, and prunes whatever else its owner has.
    pub fn into_plan<S: Default>(self) -> Plan<S> {
        Plan {
            children: self.children,
            kept: self.kept,
            pending: self.pending,
            prune: true,
            ..Plan::default()
        }
    }
}

impl FromIterator<Desired> for Desired {
    fn from_iter<I: IntoIterator<Item = Desired>>(parts: I) -> Desired {
        parts.into_iter().fold(Desired::default(), Desired::and)
    }
}
