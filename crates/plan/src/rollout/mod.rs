//! A workload keeps its live pod template until its own inputs change, whatever a newer Salver
//! would plan.
//!
//! Planning is deterministic. So while the planner stays the same, a planned template changes only
//! with one of its inputs, and no list of those is needed. Only when the planner has changed too
//! are the digests of what users wrote compared.

mod compare;
mod inputs;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::json::each;
use salver_api::{Reason, keys};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::core::metadata::MetadataExt;
use crate::core::pod::given;
use crate::core::resource::Body;
use crate::core::{Child, Event, Key, LiveChildren, Plan, PodTemplate, View, digest, live};

/// A digest of the planner's source.
const PLANNER: &str = env!("SALVER_PLANNER");

/// The value of [`keys::TEMPLATE`]. Later releases read it, so a field may be added but never
/// renamed.
///
/// The default matches no inputs, so a workload that has it gets whatever template is planned next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// A digest of the planner, and of the built-in runtime or presets that it used.
    planner: String,
    /// Digests of what users wrote: the service, and its runtime or configs.
    service: String,
    sources: String,
    /// A digest of the template that was planned, which is not the live one while that is pending.
    pub(crate) planned: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    /// What the live template allows and the pending one does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<String>,
}

impl Record {
    pub fn of(workload: &ObjectMeta) -> Option<Record> {
        serde_json::from_str(workload.annotation(keys::TEMPLATE)?).ok()
    }

    pub fn put(&self, workload: &mut ObjectMeta) {
        workload.set_annotation(keys::TEMPLATE, json!(self).to_string());
    }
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
    planner: String,
    service: String,
    sources: String,
    /// `service`, but for whether it is stopped.
    edit: String,
    own_image: String,
    /// Whether its user has edited it since its last plan. A workload with no record goes by this.
    pub is_edited: bool,
    /// Whether its children are left as KServe made them.
    pub is_adopted: bool,
    /// The records of such workloads, which have no annotation of their own.
    pub adopted: BTreeMap<String, Record>,
}

impl Rollout {
    pub fn new(owner: &Value, view: &View) -> Rollout {
        let observed = &owner["status"]["observedGeneration"];
        let service = inputs::service(owner, &[]);
        Rollout {
            planner: PLANNER.to_owned(),
            edit: match owner["metadata"]["annotations"][keys::STOP] {
                Value::Null => service.clone(),
                _ => inputs::service(owner, &[keys::STOP]),
            },
            service,
            sources: String::new(),
            own_image: view.installation().image.clone(),
            is_edited: !observed.is_null() && *observed != owner["metadata"]["generation"],
            is_adopted: false,
            adopted: BTreeMap::new(),
        }
    }

    /// A digest of the service as it is written, unless `record` was made from the same.
    pub fn edit_since(&self, record: Option<&Record>) -> Option<&str> {
        let is_same = record.is_some_and(|it| it.service == self.service);
        (!is_same).then_some(&self.edit)
    }

    /// Names the runtime or the configs that the templates are built from.
    pub fn set_sources(&mut self, sources: impl IntoIterator<Item = Key>, view: &View) {
        let sources = inputs::sources(sources, view);
        self.planner = digest(format!("{PLANNER}{}", sources.built_in));
        self.sources = sources.written;
    }

    /// Judges the template that is planned for the workload `key`.
    pub fn decide(
        &self,
        key: &Key,
        planned: &PodTemplate,
        live: Option<&live::Workload>,
    ) -> Decision {
        let mut record = Record {
            planner: self.planner.clone(),
            service: self.service.clone(),
            sources: self.sources.clone(),
            planned: planned.digest(),
            ..Record::default()
        };
        let Some(live) = live else {
            return Decision {
                is_edited: true,
                record,
            };
        };
        let old =
            Record::of(&live.metadata).or_else(|| self.adopted.get(&key.to_string()).cloned());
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
        let running = live.spec.template.clone().repeatable();
        let but_for_image = self.with_live_images(planned, running.json()).digest();
        let is_edited = match &old {
            _ if self.is_adopted => false,
            None => self.is_edited,
            Some(old) if old.planned == record.planned || old.planned == but_for_image => false,
            // It has been restored, and so may have been planned before its runtime or its Secrets
            // were.
            Some(old) if live.metadata.owner_references.is_none() => old.service != self.service,
            Some(old) => {
                old.planner == self.planner
                    || (&old.service, &old.sources) != (&self.service, &self.sources)
            }
        };
        if !is_edited && !compare::is_same(running.json(), planned.json()) {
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
    fn with_live_images(&self, planned: &PodTemplate, live: &Value) -> PodTemplate {
        let mut template = planned.clone();
        for pod in ["/spec", "/leaderTemplate/spec", "/workerTemplate/spec"] {
            for list in ["initContainers", "containers"].map(|list| format!("{pod}/{list}")) {
                let containers = template
                    .json_mut()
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

    /// The last step of a plan: each workload whose inputs are unchanged keeps its live template.
    pub fn settle<S>(&self, mut plan: Plan<S>, live: &LiveChildren) -> Plan<S> {
        let pending = plan
            .children
            .iter_mut()
            .filter_map(|child| self.settle_one(child, live));
        plan.pending.extend(pending);
        plan.notices.extend(
            plan.pending
                .iter()
                .filter_map(|child| leak_warning(child, live)),
        );
        plan
    }

    /// Returns the workload as it was planned, if it keeps its live template instead.
    fn settle_one(&self, child: &mut Child, live: &LiveChildren) -> Option<Child> {
        // A builder may have decided already.
        let is_undecided = child.metadata.annotation(keys::TEMPLATE).is_none();
        let planned = child.template().filter(|_| is_undecided)?;
        let running: Option<live::Workload> = live.child(child.key.kind, &child.key.name);
        let record = self.decide(&child.key, planned, running.as_ref()).record;
        record.put(&mut child.metadata);
        let running = running.filter(|_| record.pending)?.spec;
        let pending = child.clone();
        child.set_template(running.template.repeatable());
        if let (Body::Deployment { spec }, Some(selector)) = (&mut child.body, running.selector) {
            spec.selector = selector;
        }
        Some(pending)
    }
}

/// The warning is given once: afterwards the live workload's record has the leak.
fn leak_warning(pending: &Child, live: &LiveChildren) -> Option<Event> {
    let leak = Record::of(&pending.metadata)?.leak?;
    let running: Option<live::Metadata> = live.child(pending.key.kind, &pending.key.name);
    let is_known = running
        .and_then(|it| Record::of(&it.metadata)?.leak)
        .is_some();
    let message = format!(
        "{}: {leak}; `salver rollout update` replaces them",
        pending.key
    );
    (!is_known).then(|| Event::warning(Reason::TemplateHoldsLeak, message))
}

/// What the pods of a kept template can reach that those of the planned one cannot.
fn leak(live: &PodTemplate, planned: &PodTemplate) -> Option<String> {
    let account = |template: &PodTemplate| {
        let pod = template.pod().unwrap_or_default();
        given(&pod.service_account_name)
            .or(given(&pod.service_account))
            .unwrap_or("default")
            .to_owned()
    };
    let kept = account(live);
    if kept != account(planned) {
        return Some(format!(
            "its pods run as the ServiceAccount {kept}, which its spec does not name"
        ));
    }
    // The claim that succeeds an outdated one has its name and a suffix.
    let kept = live.cache_claim()?;
    planned
        .cache_claim()?
        .strip_prefix(kept)?
        .strip_prefix('-')?;
    Some(format!(
        "its pods mount the claim {kept}, through which its namespace can read and write other \
         caches"
    ))
}
