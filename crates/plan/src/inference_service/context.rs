//! What every step of planning one service needs to know.

use salver_api::config::Deploy;
use salver_api::inference_service::{InferenceService, Mode, Role, Status};
use salver_api::{Kind, Reason, StringMap, keys};

use super::validate::release::copies_would_be_logged;
use super::{defaults, names};
use crate::core::state::State;
use crate::core::{Key, LiveChildren, Pass, View};
use crate::release::Releaser;
use crate::rollout::Rollout;
use crate::workload::{Owner, inherited};

/// The mode that a service is bound to, once it has run in one.
pub(super) fn settled_mode(service: &InferenceService) -> Option<Mode> {
    let status = service.status.as_ref()?;
    let was_rejected = status.condition("Ready").is_some_and(|ready| {
        ready.reason.as_deref() == Some(Reason::ServerlessModeRejected.as_str())
    });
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
    pub live: LiveChildren,
    pub rollout: Rollout,
    pub releaser: Releaser,
    /// As the last pass stored it.
    pub state: State,
}

impl<'a> Context<'a> {
    pub fn new(service: &InferenceService, rollout: Rollout, pass: Pass<'a>) -> Context<'a> {
        let view = pass.view;
        let (mode, live) = (
            mode(service, view),
            LiveChildren::of(Kind::InferenceService, &service.metadata, view),
        );
        let mut service = service.clone();
        defaults::modernize(&mut service.spec.predictor);
        let mut state = State::of(&service.metadata);
        state.confine(service.name(), view);
        let previous = service.status.take().unwrap_or_default();
        let (kind, annotations) = (Kind::InferenceService, previous.annotations.as_ref());
        Context {
            releaser: Releaser::new(kind, &service.metadata, &state, annotations, pass)
                .unless(|policy| copies_would_be_logged(&service, policy, view)),
            previous,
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

    /// For the builders that a graph shares.
    pub fn owner(&self) -> Owner<'_> {
        Owner {
            metadata: &self.service.metadata,
            live: &self.live,
            view: self.view,
        }
    }

    /// Those of the service's own annotations that pass on to a child.
    pub fn inherited_annotations(&self) -> StringMap {
        self.owner()
            .allowed_annotations(inherited(&self.service.metadata.annotations))
    }

    pub fn inherited_labels(&self) -> StringMap {
        inherited(&self.service.metadata.labels)
    }
}
