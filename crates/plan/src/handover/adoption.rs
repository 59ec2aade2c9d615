//! Leaves the children that KServe made as they are, until the user changes the service or what it
//! is built from.
//!
//! A takeover marks the service's status with digests of those things. They are digests of what
//! users wrote, never of a plan, so that a later Salver which plans differently does not mistake
//! that for an edit.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::convert::{FromJson, ToJson, metadata_of};
use salver_api::json::compact;
use salver_api::{Kind, StringMap, keys};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inputs;
use crate::core::metadata::MetadataExt;
use crate::core::{Child, Deferred, Key, Object, Plan, Tag, View, digest, live, names};
use crate::rollout::{Record, Rollout};

/// The fields of a status that give the service's URLs.
const URLS: [&str; 3] = ["url", "address", "addresses"];

#[derive(Default, Serialize, Deserialize)]
struct Mark {
    /// The digest of the service's generation, labels and annotations.
    own: String,
    /// The kind, namespace, name and digest of its runtime, its configs, or the services that a
    /// graph calls.
    inputs: Vec<[String; 4]>,
    /// The autoscalers that Salver would add.
    lacks: Vec<String>,
    /// The template record that each workload would have. With it, an edit that ends the adoption
    /// restarts only the workloads that it concerns.
    #[serde(default)]
    templates: BTreeMap<String, Record>,
}

fn own_digest(service: &ObjectMeta, is_ignored: fn(&str) -> bool) -> String {
    let written = |map: &Option<StringMap>| {
        let mut map = map.clone().unwrap_or_default();
        map.retain(|key, _| !is_ignored(key));
        map
    };
    let (labels, annotations) = (written(&service.labels), written(&service.annotations));
    digest(compact(&json!([service.generation, labels, annotations])))
}

fn templates(children: &[Child]) -> impl Iterator<Item = (String, Record)> {
    children
        .iter()
        .filter_map(|child| Some((child.key.to_string(), Record::of(&child.metadata)?)))
}

/// The value of [`keys::ADOPTED`] for a service as it stands now. `plan` is what would be planned
/// had it not been adopted.
pub fn mark(owner: &Object, plan: &Plan, view: &View) -> Option<String> {
    let service: Value = owner.decode().ok()?;
    let inputs = inputs::of(&owner.key.namespace, &service, plan.status.as_ref());
    let noted = |key: Key| {
        let digest = inputs::digest_of(&key, view)?;
        Some([key.kind.name().to_owned(), key.namespace, key.name, digest])
    };
    let is_lacking = |key: &&Key| {
        let has_target = view
            .get(&Key::new(Kind::Deployment, &key.namespace, &key.name))
            .is_some();
        key.kind.is_scaler() && has_target && view.get(key).is_none()
    };
    let lacks = plan
        .children
        .iter()
        .map(|child| &child.key)
        .filter(is_lacking)
        .map(Key::to_string)
        .collect();
    let (own, inputs) = (
        own_digest(&metadata_of(&service), keys::is_bookkeeping),
        inputs.into_iter().filter_map(noted).collect(),
    );
    let mark = Mark {
        own,
        inputs,
        lacks,
        templates: templates(&plan.children).collect(),
    };
    Some(json!(mark).to_string())
}

/// What a takeover puts in [`keys::APPLIED`], so that the child is still recognised as Salver's if
/// it loses its owner reference.
pub const UNTOUCHED: &str = "never";

/// Whether Salver has never written this child.
pub fn is_untouched(child: &Object) -> bool {
    child.decode().is_ok_and(|live::Metadata { metadata }| {
        metadata
            .annotation(keys::APPLIED)
            .is_none_or(|applied| applied == UNTOUCHED)
    })
}

/// A service that a takeover has marked as adopted.
pub(crate) struct Adoption<'a> {
    owner: &'a Object,
    live_status: Value,
    /// The text of `mark`, as it is stored.
    stored_mark: String,
    is_in_group: bool,
    mark: Mark,
    /// Whether its user has changed it, or what it is built from.
    is_edited: bool,
    is_opted_in: bool,
}

pub fn is_adopted(owner: &Object, view: &View) -> bool {
    Adoption::of(owner, owner.decode().unwrap_or_default(), view)
        .is_some_and(|adoption| adoption.is_active())
}

impl<'a> Adoption<'a> {
    /// `service` is `owner`, decoded.
    pub fn of(owner: &'a Object, mut service: Value, view: &View) -> Option<Adoption<'a>> {
        let live::RoutedStatus { annotations } = live::project(&service["status"]);
        let stored_mark = annotations?.remove(keys::ADOPTED)?;
        let mark: Mark = serde_json::from_str(&stored_mark).unwrap_or_default();
        let metadata = metadata_of(&service);
        let is_unchanged = |[kind, namespace, name, digest]: &[String; 4]| {
            let kind = inputs::KINDS.into_iter().find(|known| known.name() == kind);
            kind.is_none_or(|kind| {
                inputs::is_unedited(&Key::new(kind, namespace, name), digest, view)
            })
        };
        // A mark from an earlier release also covers the annotations of deployment tools. It is
        // rewritten with the next status.
        let own = own_digest(&metadata, keys::is_bookkeeping);
        let is_same = mark.own == own
            || mark.own
                == own_digest(&metadata, |key| {
                    [keys::LAST_APPLIED, keys::STATE].contains(&key)
                });
        let is_edited = !is_same || !mark.inputs.iter().all(is_unchanged);
        Some(Adoption {
            owner,
            is_opted_in: crate::gateway::opt_in(&metadata, view) == Some(true),
            is_in_group: service.pointer("/spec/router/route/group").is_some(),
            live_status: service["status"].take(),
            stored_mark,
            mark: Mark { own, ..mark },
            is_edited,
        })
    }

    /// Opting in to the gateway ends the adoption, since Salver must then write the Services and
    /// autoscalers. The pod templates are still kept.
    fn is_active(&self) -> bool {
        !self.is_edited && !self.is_opted_in
    }

    pub fn inform(&self, rollout: &mut Rollout) {
        (rollout.is_adopted, rollout.is_edited) = (!self.is_edited, self.is_edited);
        rollout.adopted.clone_from(&self.mark.templates);
    }

    pub fn apply<S: ToJson + FromJson>(mut self, plan: &mut Plan<S>, view: &View) {
        let mut status = plan.status.to_json();
        if self.is_active() {
            self.mark.templates.extend(templates(&plan.children));
            self.defer_changes(&self.mark, plan, view);
            self.keep_urls(&mut status);
            status["annotations"][keys::ADOPTED] = json!(json!(self.mark).to_string());
        } else if plan.failure.is_some() {
            // Until the workloads have been written, only the mark knows what they were made from.
            status["annotations"][keys::ADOPTED] = self.stored_mark.into();
        } else {
            let left = status
                .get_mut("annotations")
                .and_then(Value::as_object_mut)
                .map(|annotations| {
                    annotations.remove(keys::ADOPTED);
                    annotations.len()
                });
            status
                .as_object_mut()
                .filter(|_| left == Some(0))
                .map(|status| status.remove("annotations"));
        }
        if let Ok(status) = S::from_json(&status) {
            plan.status = status;
        }
    }

    fn defer_changes<S>(&self, mark: &Mark, plan: &mut Plan<S>, view: &View) {
        let family = view.tagged(Tag::For(self.owner.key.clone()));
        let kept = Vec::from_iter(
            family
                .iter()
                .filter(|child| self.keeps(child))
                .map(|child| child.key.clone()),
        );
        let pruned = kept
            .iter()
            .filter(|key| !plan.keeps(key))
            .cloned()
            .collect();
        let is_deferred = |child: &mut Child| {
            kept.contains(&child.key) || mark.lacks.contains(&child.key.to_string())
        };
        plan.deferred = Deferred {
            children: plan.children.extract_if(.., is_deferred).collect(),
            pruned,
        };
        plan.kept.extend(kept);
        // These events stop once the children are written. None is written, so they would repeat.
        plan.notices.clear();
    }

    /// Whether an adopted child is left as it is. The list of models and a group's route are not,
    /// since they must track other objects.
    fn keeps(&self, child: &Object) -> bool {
        let (key, owner) = (&child.key, &self.owner.key);
        let follows_others = match key.kind {
            Kind::ConfigMap => key.name == names::model_config(&owner.name),
            Kind::HttpRoute => self.is_in_group,
            _ => false,
        };
        !follows_others && child.belongs_to(owner, &self.owner.uid) && is_untouched(child)
    }

    fn keep_urls(&self, status: &mut Value) {
        let live = &self.live_status;
        let keep = |live: &Value, status: &mut Value| {
            URLS.iter()
                .filter(|field| !live[field].is_null())
                .for_each(|field| status[field] = live[field].clone());
        };
        keep(live, status);
        for (name, component) in status
            .get_mut("components")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            keep(&live["components"][name], component);
        }
    }
}
