//! The live children and pods of one owner, found by their labels.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::{Kind, keys};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::core::{Key, Object, Tag, View, live};

pub(crate) struct LiveChildren {
    owner: Key,
    uid: String,
    labelled: Vec<Arc<Object>>,
    /// The Secrets that its pods wait for, and that do not exist. The kubelet says so only in an
    /// event.
    absent: Vec<String>,
}

impl LiveChildren {
    pub fn of(kind: Kind, metadata: &ObjectMeta, view: &View) -> LiveChildren {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let owner = Key::new(kind, &text(&metadata.namespace), &text(&metadata.name));
        let labelled = view.tagged(Tag::For(owner.clone()));
        let is_absent = |name: &&String| {
            matches!(
                view.fetch::<IgnoredAny>(Kind::Secret, &owner.namespace, name),
                Ok(None)
            )
        };
        let absent = labelled
            .iter()
            .flat_map(|pod| awaited(pod))
            .filter(is_absent)
            .cloned()
            .collect();
        LiveChildren {
            labelled,
            absent,
            owner,
            uid: text(&metadata.uid),
        }
    }

    /// The children and pods of the owner of `child`.
    pub fn around(child: &Object, view: &View) -> Option<LiveChildren> {
        let owner = child.tags.iter().find_map(|tag| {
            if let Tag::For(owner) = tag {
                Some(owner.clone())
            } else {
                None
            }
        })?;
        let labelled = view.tagged(Tag::For(owner.clone()));
        Some(LiveChildren {
            labelled,
            absent: Vec::new(),
            owner,
            uid: child.controller.clone()?,
        })
    }

    /// The label by which the children of an InferenceService or an InferenceGraph name it.
    pub fn label(&self) -> &'static str {
        if self.owner.kind == Kind::Graph {
            keys::GRAPH_LABEL
        } else {
            keys::SERVICE_LABEL
        }
    }

    /// Children that have lost their owner reference are included, since the next write adopts
    /// them.
    pub fn children(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> {
        let is_ours = |object: &Object| {
            object.belongs_to(&self.owner, &self.uid) || object.tags.contains(&Tag::Orphan)
        };
        self.labelled
            .iter()
            .filter(move |object| object.key.kind == kind && is_ours(object))
    }

    /// Whether this child exists, and needs no adopting.
    pub fn controls(&self, key: &Key) -> bool {
        self.labelled
            .iter()
            .any(|object| object.key == *key && object.belongs_to(&self.owner, &self.uid))
    }

    pub fn owns(&self, key: &Key) -> bool {
        self.children(key.kind).any(|object| object.key == *key)
    }

    pub fn child<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Option<T> {
        self.children(kind)
            .find(|object| object.key.name == name && !object.terminating)?
            .decode()
            .ok()
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.labelled
            .iter()
            .filter(|object| object.key.kind == Kind::Pod)
    }

    /// The pods that have not been told to stop.
    pub fn running_pods(&self) -> impl Iterator<Item = live::Pod> {
        self.pods()
            .filter(|pod| !pod.terminating)
            .filter_map(|pod| pod.decode().ok())
    }

    pub fn absent_secret<'a>(&self, pod: &'a Object) -> Option<&'a String> {
        awaited(pod).find(|name| self.absent.contains(name))
    }
}

fn awaited(pod: &Object) -> impl Iterator<Item = &String> {
    pod.tags.iter().filter_map(|tag| {
        if let Tag::Awaits(name) = tag {
            Some(name)
        } else {
            None
        }
    })
}
