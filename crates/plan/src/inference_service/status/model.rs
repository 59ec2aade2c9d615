//! `modelStatus`, which follows the predictor's newest pod.

use salver_api::condition::Truth;
use salver_api::inference_service::{
    FailureInfo, FailureReason, Mode, ModelCopies, ModelState, ModelStatus, Transition,
};

use crate::core::PlanFailure;
use crate::health::Observed;
use crate::health::pods::PodHealth;

pub(super) fn observe(status: &mut ModelStatus, observed: &Observed, mode: Mode) {
    let count =
        |test: fn(&PodHealth) -> bool| observed.pods.iter().filter(|pod| test(pod)).count() as i64;
    let failed_copies = count(|pod| {
        pod.problem
            .as_ref()
            .is_some_and(|problem| problem.exit.is_some())
    });
    status.copies = Some(ModelCopies {
        failed_copies,
        total_copies: Some(count(|pod| pod.is_ready)).filter(|ready| *ready > 0),
    });
    let newest = observed.pods.first();
    let (state, transition) = match newest.and_then(|pod| pod.problem.as_ref()?.exit.clone()) {
        Some((code, words)) => {
            let message = Some(words).filter(|words| !words.is_empty());
            let reason = Some(FailureReason::ModelLoadFailed);
            status.last_failure_info = Some(FailureInfo {
                reason,
                message,
                exit_code: Some(code),
                ..FailureInfo::default()
            });
            (ModelState::FailedToLoad, Transition::BlockedByFailedLoad)
        }
        None if newest.is_some_and(|pod| pod.is_downloading) => {
            (ModelState::Loading, Transition::InProgress)
        }
        None if observed.ready.is_true() && observed.latest.is_true() => {
            (ModelState::Loaded, Transition::UpToDate)
        }
        // Knative removes the pods of a revision that has failed.
        None if mode == Mode::Knative
            && newest.is_none()
            && observed.latest.truth == Truth::False =>
        {
            (ModelState::FailedToLoad, Transition::BlockedByFailedLoad)
        }
        None => (ModelState::Pending, Transition::InProgress),
    };
    set(status, state, transition);
}

pub(super) fn fail(status: &mut ModelStatus, failure: &PlanFailure) {
    let Some(reason) = failure.model else { return };
    status.last_failure_info = Some(FailureInfo {
        reason: Some(reason),
        message: Some(failure.message.clone()),
        ..FailureInfo::default()
    });
    set(status, ModelState::FailedToLoad, Transition::InvalidSpec);
}

fn set(status: &mut ModelStatus, target: ModelState, transition: Transition) {
    status.transition_status = transition;
    let states = status.states.get_or_insert_default();
    states.target_model_state = Some(target);
    if target == ModelState::Loaded {
        states.active_model_state = target;
    }
}
