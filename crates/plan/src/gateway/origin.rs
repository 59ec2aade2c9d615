//! Whether a service was created while the gateway was there.
//!
//! One that ran before may rely on its ingress's authentication, which the gateway would bypass.
//! The fact is stored in the status, and for a restore that loses the status also in the service's
//! state.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::convert::metadata_of;
use salver_api::gateway::{ROUTE, ServiceRoute};
use salver_api::{Kind, StringMap, keys};
use serde_json::{Value, json};

use crate::core::View;
use crate::core::state::State;

const VELERO_LABEL: &str = "velero.io/restore-name";

/// Whether a service has run in this cluster, going by its status.
#[derive(Clone, Copy)]
pub(crate) enum History<'a> {
    /// It has no status, and so is new or has been restored.
    None,
    /// With the annotations of its status.
    Ran(Option<&'a StringMap>),
}

impl History<'_> {
    /// The route that it last had.
    pub(super) fn route(self) -> Option<ServiceRoute> {
        match self {
            History::None => None,
            History::Ran(annotations) => ServiceRoute::of(annotations),
        }
    }
}

pub(super) fn is_native(metadata: &ObjectMeta, history: History) -> bool {
    match history {
        History::None => State::of(metadata).is_native.unwrap_or(true),
        History::Ran(_) => history.route().is_some_and(|route| route.is_native),
    }
}

/// For an object that is being created. A backup from KServe or from an earlier release has no
/// state annotation. Its finalizer, status or Velero label still shows that it has run before, and
/// that is recorded here.
pub fn note_restore(kind: Kind, object: &mut Value, view: &View) {
    if !Kind::ROUTED.contains(&kind) || !view.installation().has_gateway {
        return;
    }
    let metadata = metadata_of(object);
    let mut finalizers = metadata.finalizers.iter().flatten();
    let has_run = finalizers.any(|name| Some(name.as_str()) == kind.finalizer())
        || metadata
            .labels
            .iter()
            .any(|all| all.contains_key(VELERO_LABEL))
        || object["status"]["conditions"].is_array();
    let mut state = State::of(&metadata);
    if has_run && state.is_native.is_none() {
        let route = object["status"]["annotations"][ROUTE].as_str();
        let route = route.and_then(|text| serde_json::from_str::<ServiceRoute>(text).ok());
        state.is_native = Some(route.is_some_and(|route| route.is_native));
        object["metadata"]["annotations"][keys::STATE] = json!(json!(state).to_string());
    }
}
