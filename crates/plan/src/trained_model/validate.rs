//! Admission of a TrainedModel.

use salver_api::field::Path;
use salver_api::quantity::Amount;
use salver_api::storage_uri::{Scheme, StorageUri};
use salver_api::trained_model::TrainedModel;

use crate::core::Findings;
use crate::core::names::{MAX_LABEL, is_service_name};

const SCHEMES: [Scheme; 4] = [Scheme::S3, Scheme::Gcs, Scheme::Https, Scheme::Http];

pub(crate) fn validate(model: &TrainedModel, old: Option<&TrainedModel>, findings: &mut Findings) {
    let name = model.metadata.name.as_deref().unwrap_or_default();
    if !name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    {
        findings.reject(
            &Path::of("metadata.name"),
            "may hold only letters, digits, `-` and `_`",
        );
    }
    let (parent, spec, path) = (
        &model.spec.inference_service,
        &model.spec.model,
        Path::of("spec.model"),
    );
    if !is_service_name(parent) || parent.len() > MAX_LABEL {
        findings.reject(
            &Path::of("spec.inferenceService"),
            "is not the name of an InferenceService",
        );
    }
    if !StorageUri::parse(&spec.storage_uri).is_any_of(&SCHEMES) {
        findings.reject(
            &path.key("storageUri"),
            format!(
                "must start with one of {}",
                SCHEMES.map(|scheme| scheme.to_string()).join(", ")
            ),
        );
    }
    findings.check_amount(&path.key("memory"), &spec.memory);
    let before = old.map(|old| Amount::of(&old.spec.model.memory));
    if let Some(before) = before.filter(|before| before.ceil() != Amount::of(&spec.memory).ceil()) {
        findings.reject(
            &path.key("memory"),
            format!("cannot be changed from {before}; make a new TrainedModel"),
        );
    }
}
