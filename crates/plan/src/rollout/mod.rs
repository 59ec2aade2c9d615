//! A workload keeps its live pod template until its own inputs change, whatever a newer Salver
//! would plan.
//!
//! Planning is deterministic. So while the planner stays the same, a planned template changes only
//! with one of its inputs, and no list of those is needed. Only when the planner has changed too is
//! it asked what users wrote.

mod compare;
mod inputs;

use std::collections::BTreeMap;

use salver_api::json::{compact, each, text};
use salver_api::{Kind, keys};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::family::Family;
use crate::{Child, Event, Key, Plan, View, digest};

/// A digest of the planner's source.
const PLANNER: &str = env!("SALVER_PLANNER");

/// The value of [`keys::TEMPLATE`]. Later releases read it, so a field may be added but never
/// renamed.
///
/// The default matches no inputs, so a workload that has it gets whatever template is planned next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    planner: String,
    /// Digests of what users wrote: the service, and its runtime or configs.
    service: String,
    sources: String,
    /// A digest of the template that was planned, which is not the live one while that is pending.
    planned: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    /// What the live template allows and the pending one does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<String>,
}

impl Record {
    pub fn of(workload: &Value) -> Option<Record> {
        serde_json::from_str(workload["metadata"]["annotations"][keys::TEMPLATE].as_str()?).ok()
    }

    pub fn put(&self, workload: &mut Value) {
        workload["metadata"]["annotations"][keys::TEMPLATE] = json!(json!(self).to_string());
    }
}

/// The field of a workload's spec that holds its pod templates.
pub fn template_field(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Deployment | Kind::KnativeService => Some("template"),
        Kind::LeaderWorkerSet => Some("leaderWorkerTemplate"),
        _ => None,
    }
}

/// A live template as a plan may repeat it. The stamp of a restart stays its writer's.
pub(crate) fn repeatable(mut template: Value) -> Value {
    if let Some(annotations) = template
        .pointer_mut("/metadata/annotations")
        .and_then(Value::as_object_mut)
    {
        annotations.remove(keys::RESTART_STAMP);
    }
    if let Some(metadata) = template.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("creationTimestamp");
    }
    template
}

/// A planned template, judged against a live workload.
pub(crate) struct Decision {
    /// Whether the workload's inputs have changed since its template was written.
    pub is_edited: bool,
    /// For the workload as it will be. If that says pending, the live template stays.
    pub record: Record,
}

/// Decides on the templates of one service or graph.
#[derive(Clone)]
pub(crate) struct Rollout {
    service: String,
    sources: String,
    own_image: String,
    /// Whether its user has edited it since its last plan. A workload with no record goes by this.
    pub is_edited: bool,
    /// Whether its children are left as KServe made them.
    pub is_adopted: bool,
    /// The records of such workloads, which bear none themselves.
    pub adopted: BTreeMap<String, Record>,
}

impl Rollout {
    pub fn new(owner: &Value, view: &View) -> Rollout {
        let observed = &owner["status"]["observedGeneration"];
        Rollout {
            service: inputs::service(owner),
            sources: String::new(),
            own_image: view.installation().image.clone(),
            is_edited: !observed.is_null() && *observed != owner["metadata"]["generation"],
            is_adopted: false,
            adopted: BTreeMap::new(),
        }
    }

    /// Names the runtime or the configs that the templates are built from.
    pub fn set_sources(&mut self, sources: impl IntoIterator<Item = Key>, view: &View) {
        self.sources = inputs::sources(sources, view);
    }

    /// `live` is a whole workload, whose template is in `field`.
    pub fn decide(&self, key: &Key, planned: &Value, live: Option<&Value>) -> Decision {
        let mut record = Record {
            planner: PLANNER.to_owned(),
            service: self.service.clone(),
            sources: self.sources.clone(),
            planned: digest(compact(planned)),
            ..Record::default()
        };
        let Some((live, field)) = live.zip(template_field(key.kind)) else {
            return Decision {
                is_edited: true,
                record,
            };
        };
        let old = Record::of(live).or_else(|| self.adopted.get(&key.to_string()).cloned());
        if old
            .as_ref()
            .is_some_and(|old| !old.pending && old.planned == record.planned)
            && !self.is_adopted
        {
            return Decision {
                is_edited: false,
                record,
            };
        }
        let running = repeatable(live["spec"][field].clone());
        let but_for_image = digest(compact(&self.with_live_images(planned, &running)));
        let is_edited = match &old {
            _ if self.is_adopted => false,
            None => self.is_edited,
            Some(old) if old.planned == record.planned || old.planned == but_for_image => false,
            // It has been restored, and so may have been planned before its runtime or its Secrets
            // were.
            Some(old) if live["metadata"]["ownerReferences"].is_null() => {
                old.service != self.service
            }
            Some(old) => {
                old.planner == PLANNER
                    || (&old.service, &old.sources) != (&self.service, &self.sources)
            }
        };
        if !is_edited && !compare::is_same(&running, planned) {
            record = Record {
                planned: but_for_image,
                pending: true,
                leak: leak(&running, planned),
                ..record
            };
        }
        Decision { is_edited, record }
    }

    /// Salver's own image, as an initializer or a router, is no input of a service.
    fn with_live_images(&self, planned: &Value, live: &Value) -> Value {
        let mut template = planned.clone();
        for pod in ["/spec", "/leaderTemplate/spec", "/workerTemplate/spec"] {
            for list in ["initContainers", "containers"].map(|list| format!("{pod}/{list}")) {
                let containers = template
                    .pointer_mut(&list)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten();
                for container in containers.filter(|container| container["image"] == self.own_image)
                {
                    // Knative names a container that has no name.
                    let is_it = |old: &&Value| {
                        container["name"].is_null() || old["name"] == container["name"]
                    };
                    if let Some(old) = live.pointer(&list).and_then(|all| each(all).find(is_it)) {
                        container["image"] = old["image"].clone();
                    }
                }
            }
        }
        template
    }

    /// The last step of a plan. It passes over the workloads that a builder has decided on already.
    pub fn settle<S>(&self, plan: &mut Plan<S>, live: &Family) {
        for child in &mut plan.children {
            let Some(field) = template_field(child.key.kind) else {
                continue;
            };
            if child.body["metadata"]["annotations"][keys::TEMPLATE].is_string() {
                continue;
            }
            let running = live.child::<Value>(child.key.kind, &child.key.name);
            let Decision { record, .. } =
                self.decide(&child.key, &child.body["spec"][field], running.as_ref());
            record.put(&mut child.body);
            if let Some(mut running) = running.filter(|_| record.pending) {
                plan.pending.push(child.clone());
                child.body["spec"][field] = repeatable(running["spec"][field].take());
                if let Some(selector) = running["spec"].get("selector") {
                    child.body["spec"]["selector"] = selector.clone();
                }
            }
        }
        let is_news = |child: &&Child| {
            live.child(child.key.kind, &child.key.name)
                .and_then(|it| Record::of(&it)?.leak)
                .is_none()
        };
        for child in plan.pending.iter().filter(is_news) {
            let told = |leak| {
                format!(
                    "{}: {leak}; `salver rollout update` replaces them",
                    child.key
                )
            };
            let leak = Record::of(&child.body).and_then(|record| record.leak);
            plan.notices
                .extend(leak.map(|leak| Event::warning("TemplateHoldsLeak", told(leak))));
        }
    }
}

fn leak(live: &Value, planned: &Value) -> Option<String> {
    let account = |template: &Value| {
        let names = [
            &template["spec"]["serviceAccountName"],
            &template["spec"]["serviceAccount"],
        ];
        names
            .into_iter()
            .map(text)
            .find(|name| !name.is_empty())
            .unwrap_or("default")
            .to_owned()
    };
    let kept = account(live);
    (kept != account(planned))
        .then(|| format!("its pods run as the ServiceAccount {kept}, which its spec does not name"))
        .or_else(|| crate::model_cache::claims::leak(live, planned))
}
