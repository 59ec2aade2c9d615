//! What every step of planning one service needs to know.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::config::{Deploy, ServiceRules};
use salver_api::inference_service::{InferenceService, Mode, Role, Status};
use salver_api::{Kind, StringMap, keys};

use super::{defaults, names};
use crate::family::Family;
use crate::rollout::Rollout;
use crate::state::State;
use crate::{Key, View};

pub(super) const KNATIVE_MISSING: &str = "ServerlessModeRejected";

/// The mode that a service is bound to, once it has run in one.
pub(super) fn settled_mode(service: &InferenceService) -> Option<Mode> {
    let status = service.status.as_ref()?;
    let was_rejected = status
        .condition("Ready")
        .is_some_and(|ready| ready.reason.as_deref() == Some(KNATIVE_MISSING));
    Mode::parse(status.deployment_mode.as_deref()?)
        .filter(|_| !(was_rejected && status.url.is_none()))
}

pub(super) fn mode(service: &InferenceService, view: &View) -> Mode {
    let annotated = || Mode::parse(service.annotation(keys::DEPLOYMENT_MODE)?);
    settled_mode(service)
        .or_else(annotated)
        .unwrap_or_else(|| view.config::<Deploy>().default_deployment_mode)
}

pub(super) struct Context<'a> {
    /// A working copy: resolving a runtime may add labels to it, which every child then carries.
    pub service: InferenceService,
    pub previous: Status,
    pub mode: Mode,
    pub view: &'a View<'a>,
    pub live: Family,
    pub rollout: Rollout,
    /// As the last pass stored it.
    pub state: State,
}

impl<'a> Context<'a> {
    pub fn new(service: &InferenceService, rollout: Rollout, view: &'a View<'a>) -> Context<'a> {
        let (mode, live) = (
            mode(service, view),
            Family::of(Kind::InferenceService, &service.metadata, view),
        );
        let mut service = service.clone();
        defaults::modernize(&mut service.spec.predictor);
        let mut state = State::of(&service.metadata);
        state.confine(service.name(), view);
        Context {
            previous: service.status.take().unwrap_or_default(),
            service,
            mode,
            view,
            live,
            rollout,
            state,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.service
            .annotation(keys::STOP)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A transformer needs the predictor's address, which ModelMesh reports once it has loaded the
    /// model.
    pub fn awaits_model_mesh(&self) -> bool {
        let has_url = self
            .previous
            .component(Role::Predictor)
            .is_some_and(|status| status.url.is_some());
        self.mode == Mode::ModelMesh && !has_url && !self.is_stopped()
    }

    /// Whether the previous status describes this same spec.
    pub fn is_spec_unchanged(&self) -> bool {
        self.previous.observed_generation == self.service.metadata.generation
    }

    pub fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, self.service.namespace(), name)
    }

    pub fn name_of(&self, role: Role) -> String {
        names::component(
            self.service.name(),
            role,
            self.service.spec.predictor.variant(),
        )
    }

    /// A Service's name in the cluster's DNS.
    pub fn local_host(&self, name: &str) -> String {
        format!(
            "{name}.{}.svc.{}",
            self.service.namespace(),
            self.view.installation().cluster_domain
        )
    }

    /// Those of `annotations` that may pass on to a child.
    pub fn allowed_annotations(&self, annotations: &Option<StringMap>) -> StringMap {
        let mut allowed = without(
            annotations,
            &self
                .view
                .config::<ServiceRules>()
                .service_annotation_disallowed_list,
        );
        allowed.retain(|key, _| !key.starts_with(keys::SALVER_PREFIX));
        allowed
    }

    /// Those of the service's own annotations that pass on to a child.
    pub fn inherited_annotations(&self) -> StringMap {
        self.allowed_annotations(&Some(inherited(&self.service.metadata.annotations)))
    }

    pub fn inherited_labels(&self) -> StringMap {
        inherited(&self.service.metadata.labels)
    }

    pub fn allowed_labels(&self, labels: &Option<StringMap>) -> StringMap {
        without(
            labels,
            &self
                .view
                .config::<ServiceRules>()
                .service_label_disallowed_list,
        )
    }

    /// A child's metadata. Children are watched by the service label, so each one has it.
    pub fn metadata(
        &self,
        name: &str,
        mut labels: StringMap,
        annotations: StringMap,
    ) -> ObjectMeta {
        labels.insert(self.live.label().to_owned(), self.service.name().to_owned());
        ObjectMeta {
            name: Some(name.to_owned()),
            namespace: Some(self.service.namespace().to_owned()),
            labels: Some(labels),
            annotations: Some(annotations).filter(|annotations| !annotations.is_empty()),
            ..ObjectMeta::default()
        }
    }
}

/// An owner's labels or annotations without its tools' bookkeeping, which would restart its pods
/// with each release.
pub(super) fn inherited(map: &Option<StringMap>) -> StringMap {
    map.iter()
        .flatten()
        .filter(|(key, _)| !keys::is_bookkeeping(key))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}

fn without(map: &Option<StringMap>, disallowed: &[String]) -> StringMap {
    map.iter()
        .flatten()
        .filter(|(key, _)| !disallowed.contains(key))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}
