//! The planner's only window on the cluster. It records what was looked up, misses included, so that the operator
//! knows exactly which services a change concerns.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use salver_api::Kind;
use salver_api::config::{Config, Section};
use serde::de::DeserializeOwned;

use crate::{Key, Object, Result, Store};

/// Facts about this installation of Salver.
#[derive(Clone, Debug)]
pub struct Installation {
    /// Where the operator and its configuration live.
    pub namespace: String,
    /// Salver's own image.
    pub image: String,
    pub cluster_domain: String,
}

impl Default for Installation {
    fn default() -> Installation {
        Installation {
            namespace: "kserve".to_owned(),
            image: concat!("localhost/salver:", env!("CARGO_PKG_VERSION")).to_owned(),
            cluster_domain: "cluster.local".to_owned(),
        }
    }
}

/// A consistent snapshot to plan against.
pub trait Cluster {
    /// The watched objects.
    fn store(&self) -> &Store;
    /// An object of a kind that is read by name and never listed, such as a Secret.
    fn fetch(&self, key: &Key) -> Option<Arc<Object>>;
    fn config(&self) -> &Config;
    fn installation(&self) -> &Installation;

    /// Whether the cluster has an add-on's kind.
    fn serves(&self, _kind: Kind) -> bool {
        true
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
    /// Every object in a namespace that carries a service's label.
    Labelled(String, String),
    Config(&'static str),
    Served(Kind),
}

impl Read {
    /// The reads whose result `object` is part of.
    pub fn seeing(object: &Object) -> impl Iterator<Item = Read> {
        let key = &object.key;
        let labelled = object.service.clone().map(|service| Read::Labelled(key.namespace.clone(), service));
        [Read::Object(key.clone()), Read::List(key.kind, key.namespace.clone())].into_iter().chain(labelled)
    }
}

pub struct View<'a> {
    cluster: &'a dyn Cluster,
    reads: RefCell<BTreeSet<Read>>,
}

impl<'a> View<'a> {
    pub fn new(cluster: &'a dyn Cluster) -> View<'a> {
        View { cluster, reads: RefCell::default() }
    }

    pub fn into_reads(self) -> BTreeSet<Read> {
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

    pub fn labelled(&self, namespace: &str, service: &str) -> Vec<Arc<Object>> {
        self.record(Read::Labelled(namespace.to_owned(), service.to_owned()));
        self.cluster.store().labelled(namespace, service)
    }

    /// Nothing watches these, so it is the cluster that keeps track of what was asked for.
    pub fn fetch<T: DeserializeOwned>(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<T>> {
        // The name comes from a user, and goes into the path of a request.
        if !crate::service::names::is_subdomain(name) {
            return Ok(None);
        }
        self.cluster.fetch(&Key::new(kind, namespace, name)).map(|object| object.decode()).transpose()
    }

    pub fn serves(&self, kind: Kind) -> bool {
        self.record(Read::Served(kind));
        self.cluster.serves(kind)
    }

    pub fn config<S: Section>(&self) -> &'a S {
        self.record(Read::Config(S::KEY));
        S::of(self.cluster.config())
    }

    pub fn installation(&self) -> &'a Installation {
        self.cluster.installation()
    }

    pub fn minor_version(&self) -> Option<u32> {
        self.cluster.minor_version()
    }

    fn record(&self, read: Read) {
        self.reads.borrow_mut().insert(read);
    }
}
