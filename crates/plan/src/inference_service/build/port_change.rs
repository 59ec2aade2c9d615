//! A rollout that changes the port on which pods listen, as adding a logger does.
//!
//! A Service has one target port. So until the old pods have gone, it leads to the ReplicaSet with
//! the most ready pods.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::gateway::Component;
use salver_api::{Kind, keys};

use crate::core::live;
use crate::core::metadata::MetadataExt;
use crate::core::resource::Service;
use crate::inference_service::{Context, names};

const REPLICA_SET: &str = "pod-template-hash";

/// The ReplicaSet with the most ready pods, and their port.
pub(super) struct Majority {
    port: i32,
    replica_set: String,
}

/// `None` unless ready pods of `service` listen on another port than the planned one. `previous` is
/// the component that the gateway's route had.
pub(super) fn majority(
    cx: &Context,
    service: &Service,
    previous: Option<&Component>,
) -> Option<Majority> {
    let live: live::Service = cx.live.child(Kind::Service, service.name())?;
    let number = |port: &Option<IntOrString>| match port {
        Some(IntOrString::Int(number)) => Some(*number),
        _ => None,
    };
    let planned = service
        .spec
        .ports
        .iter()
        .flatten()
        .next()
        .and_then(|it| number(&it.target_port));
    // A Service that has yet to lead to the gateway needs the old port.
    let routed = previous.filter(|old| old.service == service.name());
    let routed = routed.and_then(|old| old.versions.first()?.ports.first().copied());
    let current = routed
        .map(i32::from)
        .or_else(|| number(&live.spec.ports.first()?.target_port));
    if planned == current && !live.spec.selector.contains_key(REPLICA_SET) {
        return None;
    }

    let app = names::app(service.name());
    let mut ready = BTreeMap::<_, usize>::new();
    for pod in cx.live.running_pods().filter(live::Pod::is_ready) {
        if let Some(replica_set) = pod.metadata.label(REPLICA_SET)
            && pod.metadata.label(keys::APP_LABEL) == Some(&app)
        {
            *ready
                .entry((pod.serving_port, replica_set.to_owned()))
                .or_default() += 1;
        }
    }
    ready.keys().find(|(port, _)| *port != planned)?;
    let known = ready
        .into_iter()
        .filter(|((port, _), _)| [planned, current].contains(port));
    let ((port, replica_set), _) =
        known.max_by_key(|((port, _), count)| (*count, *port == planned))?;
    Some(Majority {
        port: port?,
        replica_set,
    })
}

impl Majority {
    /// A Service that leads to the gateway stays as it is.
    pub fn apply_to_service(&self, mut service: Service) -> Service {
        let spec = &mut service.spec;
        if let Some(selector) = &mut spec.selector
            && selector.contains_key(keys::APP_LABEL)
            && let Some(first) = spec.ports.iter_mut().flatten().next()
        {
            selector.insert(REPLICA_SET.to_owned(), self.replica_set.clone());
            first.target_port = Some(IntOrString::Int(self.port));
        }
        service
    }

    /// The gateway needs no selector, since it tries another pod when one refuses a connection.
    pub fn apply_to_route(&self, mut component: Component) -> Component {
        if let Some(port) = component
            .versions
            .first_mut()
            .and_then(|it| it.ports.first_mut())
        {
            *port = self.port.try_into().unwrap_or(*port);
        }
        component
    }
}
