//! The names of an InferenceService's objects.

use salver_api::inference_service::Role;

pub(super) use crate::core::names::*;

/// `variant` is the predictor's `name`, which only the predictor's objects carry.
pub fn component(service: &str, role: Role, variant: Option<&str>) -> String {
    match variant.filter(|_| role == Role::Predictor) {
        Some(variant) => format!("{service}-{variant}-{role}"),
        None => format!("{service}-{role}"),
    }
}

pub fn workers(service: &str) -> String {
    format!("{service}-predictor-worker")
}

/// A multi-node service's headless Service, where `group` is `head` or `workers`. Each generation
/// has its own, so that old and new pods never join one cluster.
pub fn headless(service: &str, variant: Option<&str>, group: &str, generation: i64) -> String {
    match variant {
        Some(variant) => format!("{service}-{variant}-{group}-{generation}"),
        None => format!("{service}-{group}-{generation}"),
    }
}
