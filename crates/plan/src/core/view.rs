//! The planner's only access to the cluster. It records what was looked up, misses included, so
//! that the operator knows exactly which services a change concerns.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use salver_api::config::{Config, ConfigError, Section};
use salver_api::release::Assessment;
use salver_api::trained_model::Load;
use salver_api::{Kind, Reason};
use serde::de::DeserializeOwned;

use crate::core::{Installation, Key, Object, PlanFailure, Result, Store, Tag};

/// A consistent snapshot to plan against.
pub trait Cluster {
    /// The watched objects.
    fn store(&self) -> &Store;
    /// An object of a kind that is read by name and never listed, such as a Secret.
    fn fetch(&self, key: &Key) -> Option<Arc<Object>>;
    fn config(&self) -> &Config;
    fn installation(&self) -> &Installation;

    /// The keys of the configuration that are broken or missing.
    fn config_errors(&self) -> &[ConfigError] {
        &[]
    }

    /// Whether the cluster has an add-on's kind.
    fn serves(&self, _kind: Kind) -> bool {
        true
    }

    /// What the pods last said of a TrainedModel with this fingerprint. Whoever changes that wakes
    /// the model.
    fn load(&self, _model: &Key, _fingerprint: &str) -> Option<Load> {
        None
    }

    /// What the gateways last saw of a service's versions. Whoever changes that wakes the service.
    fn assessments(&self, _service: &Key) -> Vec<Assessment> {
        Vec::new()
    }

    /// The minor version of Kubernetes, if known.
    fn minor_version(&self) -> Option<u32> {
        None
    }
}

/// Something that a plan depended on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Read {
    Object(Key),
    /// Every object of a kind in a namespace.
    List(Kind, String),
    Tagged(Tag),
    /// Which objects of a kind exist, whatever they hold.
    Names(Kind),
    Config(&'static str),
    Served(Kind),
}

impl Read {
    /// The reads whose result `object` is part of, but for those of [`Read::listing`].
    pub fn seeing(object: &Object) -> impl Iterator<Item = Read> {
        let key = &object.key;
        let tagged = object
            .tags
            .iter()
            .filter(|tag| !matches!(tag, Tag::Listed(_)))
            .cloned()
            .map(Read::Tagged);
        [
            Read::Object(key.clone()),
            Read::List(key.kind, key.namespace.clone()),
        ]
        .into_iter()
        .chain(tagged)
    }

    /// The reads of the TrainedModels that one version of a list has and the other has not.
    pub fn listing(one: &Object, other: Option<&Object>) -> Vec<Read> {
        let [one, other] = [Some(one), other].map(|object| {
            BTreeSet::from_iter(
                object
                    .into_iter()
                    .flat_map(|it| &it.tags)
                    .filter(|tag| matches!(tag, Tag::Listed(_))),
            )
        });
        one.symmetric_difference(&other)
            .map(|tag| Read::Tagged((*tag).clone()))
            .collect()
    }
}

pub struct View<'a> {
    cluster: &'a dyn Cluster,
    reads: RefCell<Vec<Read>>,
}

impl<'a> View<'a> {
    pub fn new(cluster: &'a dyn Cluster) -> View<'a> {
        View {
            cluster,
            reads: RefCell::default(),
        }
    }

    pub(crate) fn cluster(&self) -> &'a dyn Cluster {
        self.cluster
    }

    /// A read that was made twice is listed twice.
    pub fn into_reads(self) -> Vec<Read> {
        self.reads.into_inner()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.record(Read::Object(key.clone()));
        self.cluster.store().get(key)
    }

    pub fn list(&self, kind: Kind, namespace: &str) -> Vec<Arc<Object>> {
        self.record(Read::List(kind, Key::new(kind, namespace, "").namespace));
        self.cluster.store().list(kind, namespace)
    }

    pub fn tagged(&self, tag: Tag) -> Vec<Arc<Object>> {
        let found = self.cluster.store().tagged(&tag).cloned().collect();
        self.record(Read::Tagged(tag));
        found
    }

    /// Like [`View::tagged`], but the read is not recorded, so a change to its result causes no new
    /// plan.
    pub fn peek(&self, tag: &Tag) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.cluster.store().tagged(tag)
    }

    pub fn names(&self, kind: Kind) -> impl Iterator<Item = &'a Key> {
        self.record(Read::Names(kind));
        self.cluster.store().all(kind).map(|object| &object.key)
    }

    /// Only ServiceAccounts are watched. For the rest it is the cluster that keeps track of what
    /// was asked for.
    pub fn fetch<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>> {
        // The name comes from a user, and goes into the path of a request.
        if !crate::core::names::is_subdomain(name) {
            return Ok(None);
        }
        let key = Key::new(kind, namespace, name);
        if kind == Kind::ServiceAccount {
            self.record(Read::Object(key.clone()));
        }
        self.cluster
            .fetch(&key)
            .map(|object| object.decode())
            .transpose()
    }

    pub fn serves(&self, kind: Kind) -> bool {
        self.record(Read::Served(kind));
        self.cluster.serves(kind)
    }

    pub(crate) fn require(&self, kind: Kind, purpose: &str) -> Result<()> {
        let Some(add_on) = kind.add_on().filter(|_| !self.serves(kind)) else {
            return Ok(());
        };
        Err(PlanFailure::new(
            Reason::AddOnMissing,
            format!("{purpose} needs {add_on}, and this cluster has no {kind} CRD"),
        ))
    }

    pub fn config<S: Section>(&self) -> &'a S {
        self.record(Read::Config(S::KEY));
        S::of(self.cluster.config())
    }

    /// What is wrong with a key that has been read. One that has no earlier value to fall back on
    /// comes first.
    pub fn config_error(&self) -> Option<&'a ConfigError> {
        let reads = self.reads.borrow();
        let read = self
            .cluster
            .config_errors()
            .iter()
            .filter(|error| reads.contains(&Read::Config(error.key)));
        read.min_by_key(|error| error.has_fallback)
    }

    /// Whether the cluster chooses each pod's user and groups, and rejects a pod that names its own.
    pub(crate) fn assigns_users(&self) -> bool {
        let of_openshift = Key::new(Kind::SecurityContextConstraints, "", "restricted-v2");
        self.get(&of_openshift).is_some()
    }

    pub fn installation(&self) -> &'a Installation {
        self.cluster.installation()
    }

    pub fn minor_version(&self) -> Option<u32> {
        self.cluster.minor_version()
    }

    fn record(&self, read: Read) {
        self.reads.borrow_mut().push(read);
    }
}
