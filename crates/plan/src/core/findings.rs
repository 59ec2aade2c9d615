//! The errors and warnings that admission collects, and the checks that several kinds share.

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use salver_api::field::{FieldError, Path};
use salver_api::storage_uri::{Scheme, StorageUri};

use crate::core::pod::{ContainerExt, given};

#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<FieldError>,
    pub warnings: Vec<FieldError>,
}

impl Findings {
    pub(crate) fn reject(&mut self, path: &Path, message: impl Into<String>) {
        self.errors.push(path.error(message));
    }

    pub(crate) fn warn(&mut self, path: &Path, message: impl Into<String>) {
        self.warnings.push(path.error(message));
    }

    pub(crate) fn check(&mut self, path: &Path, result: Result<(), String>) {
        self.errors
            .extend(result.err().map(|message| path.error(message)));
    }

    pub(crate) fn check_amount(&mut self, path: &Path, amount: &Quantity) {
        if amount.0.starts_with('-') {
            self.reject(path, "may not be negative");
        }
    }

    pub(crate) fn check_env(&mut self, path: &Path, container: &Container) {
        if container.var(FORBIDDEN_VARIABLE).is_some() {
            self.reject(
                &path.key("env"),
                "PYTHONPATH may not be set, since it would let a model's files replace the \
                 server's code",
            );
        }
    }

    pub(crate) fn check_confidential(
        &mut self,
        path: &Path,
        uri: &str,
        resource_id: &Option<String>,
    ) {
        if StorageUri::parse(uri).is_any_of(&[Scheme::Oci, Scheme::Pvc]) {
            self.warn(
                path,
                "has no effect on an oci:// or pvc:// model, which no initializer downloads",
            );
        }
        let is_word = |part: &str| {
            !part.is_empty()
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        let is_resource = |id: &str| {
            id.strip_prefix("kbs:///")
                .is_some_and(|rest| rest.split('/').count() == 3 && rest.split('/').all(is_word))
        };
        if given(resource_id).is_some_and(|id| !is_resource(id)) {
            self.reject(
                &path.key("resourceId"),
                "must look like kbs:///REPOSITORY/TYPE/TAG",
            );
        }
    }

    pub(crate) fn check_containers(&mut self, path: &Path, containers: &[Container]) {
        for (index, container) in containers.iter().enumerate() {
            self.check_env(&path.index(index), container);
            if container.name.is_empty() {
                self.reject(&path.index(index).key("name"), "is required");
            }
        }
    }
}

pub(crate) const FORBIDDEN_VARIABLE: &str = "PYTHONPATH";
