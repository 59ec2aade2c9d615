//! Lends the builders of a service's workloads to another kind that runs one plain workload.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::Kind;
use salver_api::gateway::Route;
use salver_api::inference_service::{Component, InferenceService, Mode, Role};

use super::resolve::{self, Workload};
use super::{Context, Report, Wanted, build, context, route};
use crate::family::Family;
use crate::gateway::Front;
use crate::rollout::Rollout;
use crate::{Child, Failure, Result, View};

/// A Deployment with its Service and scaler, or a Knative Service, that has the name, labels and
/// annotations of `metadata`.
pub(crate) struct Plain {
    pub owner: Kind,
    pub metadata: ObjectMeta,
    pub mode: Mode,
    pub pod: PodSpec,
    /// Only what it says of scaling counts.
    pub scaling: Component,
}

impl Plain {
    pub fn build(self, rollout: &Rollout, front: &mut Front, view: &View) -> Result<Vec<Child>> {
        let Plain {
            owner,
            metadata,
            mode,
            pod,
            scaling,
        } = self;
        let live = Family::of(owner, &metadata, view);
        let stand_in = InferenceService {
            metadata,
            ..InferenceService::default()
        };
        let mut cx = Context {
            live,
            mode,
            ..Context::new(&stand_in, rollout.clone(), view)
        };
        if mode == Mode::Knative {
            require_knative(view)?;
            resolve::drop_refused_initial_scale(&mut cx)?;
        }
        let workload = Workload {
            // Any but the predictor, which has canaries and workers.
            role: Role::Transformer,
            name: stand_in.name().to_owned(),
            labels: context::inherited(&cx.service.metadata.labels),
            annotations: context::inherited(&cx.service.metadata.annotations),
            pod,
            spec: scaling,
            is_canary: false,
            workers: None,
            pinned: None,
        };
        let mut wanted = Wanted::default();
        front.route = Route::default();
        if mode == Mode::Standard {
            front.respect_policies_for(|| build::pod_labels(&workload));
        }
        build::workload(
            &cx,
            &workload,
            &[],
            front,
            &mut Report::new(&cx),
            &mut wanted,
        )?;
        Ok(wanted.children)
    }
}

pub(super) fn require_knative(view: &View) -> Result<()> {
    let message = "Knative mode needs Knative Serving, which this cluster lacks; install it, or \
                   use Standard mode";
    if view.serves(Kind::KnativeService) {
        Ok(())
    } else {
        Err(Failure::new(context::KNATIVE_MISSING, message))
    }
}

/// The host that the configuration gives the object with this metadata.
pub(crate) fn host(metadata: &ObjectMeta, view: &View) -> Result<String> {
    route::host(
        metadata.name.as_deref().unwrap_or_default(),
        metadata,
        view.config(),
    )
}

pub(crate) fn check_scaler(class: Option<&str>) -> Result<(), String> {
    build::Scaler::parse(class).map(drop)
}
