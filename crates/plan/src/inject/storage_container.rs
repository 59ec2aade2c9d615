//! Chooses the ClusterStorageContainer that downloads a URI.

use std::sync::Arc;

use regex::Regex;
use salver_api::Kind;
use salver_api::storage_container::{INIT_CONTAINER, StorageContainer, UriFormat};

use crate::core::pod::given;
use crate::core::{Key, PlanFailure, Result, View};

/// The one called `name`, which must fit `uri`, or else the first that does.
pub(crate) fn find(
    uri: &str,
    name: Option<&str>,
    view: &View,
) -> Result<Option<Arc<StorageContainer>>> {
    let Some(name) = name else {
        return Ok(first(uri, INIT_CONTAINER, view));
    };
    let key = Key::new(Kind::ClusterStorageContainer, "", name);
    let found = view
        .get(&key)
        .ok_or_else(|| PlanFailure::storage(format!("{key} does not exist")))?
        .shared()?;
    objection(&found, uri, INIT_CONTAINER).map_or(Ok(Some(found)), |objection| {
        Err(PlanFailure::storage(format!("{key} {objection}")))
    })
}

/// The first ClusterStorageContainer of this `workloadType` that handles `uri`.
pub(crate) fn first(uri: &str, workload: &str, view: &View) -> Option<Arc<StorageContainer>> {
    let all = view.list(Kind::ClusterStorageContainer, "");
    all.iter()
        .filter_map(|object| object.shared().ok())
        .find(|found| objection(found, uri, workload).is_none())
}

fn objection(container: &StorageContainer, uri: &str, workload: &str) -> Option<&'static str> {
    let matches = |format: &UriFormat| match (given(&format.prefix), given(&format.regex)) {
        (Some(prefix), _) => uri.starts_with(prefix),
        (None, regex) => regex
            .and_then(|regex| Regex::new(regex).ok())
            .is_some_and(|regex| regex.is_match(uri)),
    };
    match &container.spec {
        _ if container.disabled == Some(true) => Some("is disabled"),
        spec if given(&spec.workload_type).unwrap_or(INIT_CONTAINER) != workload => {
            Some("is not for init containers")
        }
        spec if !spec.supported_uri_formats.iter().any(matches) => {
            Some("does not support this storageUri")
        }
        _ => None,
    }
}
