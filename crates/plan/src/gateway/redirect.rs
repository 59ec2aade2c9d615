//! Moves a Service from its pods to the gateway, and back.

use salver_api::gateway::{self, BEHIND, Component, Redirect, ServiceRoute, Version};
use salver_api::{Kind, Reason};
use serde_json::json;

use super::{Routing, gateways};
use crate::core::conditions::Verdict;
use crate::core::metadata::{MetadataExt, string_map};
use crate::core::resource::Service;
use crate::core::{LiveChildren, live};

/// The seconds that gateways get to open a listener port.
pub(super) const OPENING: i64 = 3;

/// The seconds for which old endpoints stay reachable, while kube-proxy and ingress controllers
/// learn of the new ones.
pub(crate) const OVERLAP: i64 = 10;

/// Points a Service at the gateway.
pub(crate) fn redirect(mut service: Service) -> Service {
    // With no selector at all, Kubernetes would leave the pods' old endpoints in place.
    let own = service
        .spec
        .selector
        .replace(string_map([(BEHIND, gateway::NAME)]));
    service
        .metadata
        .set_annotation(gateway::SELECTOR, json!(own).to_string());
    service
}

/// Whether the component's Service leads to the gateway alone.
pub(crate) fn is_redirected(component: &Component) -> bool {
    component.redirect == Some(Redirect::Active)
}

pub(super) fn has_pods(live: &LiveChildren, version: &Version) -> bool {
    live.pods()
        .any(|pod| crate::health::pods::is_ready_in(pod, &version.pods))
}

impl Routing<'_> {
    /// A Service moves to or from the gateway in two steps, so that no request is lost meanwhile.
    pub(super) fn next_redirect(
        &self,
        component: &Component,
        old: Option<Redirect>,
        needs_redirect: bool,
        live: &LiveChildren,
    ) -> Option<Redirect> {
        if needs_redirect {
            // The status may lag behind the Service.
            let service: Option<live::Service> = live.child(Kind::Service, &component.service);
            let is_direct = service.is_some_and(|it| !it.spec.selector.contains_key(BEHIND));
            return Some(match old {
                Some(Redirect::Active | Redirect::Leaving(_)) => Redirect::Active,
                _ if !is_direct => Redirect::Active,
                Some(Redirect::Opening(since))
                    if self.now >= since + OPENING && self.is_gateway_ready() =>
                {
                    Redirect::Active
                }
                Some(opening) => opening,
                None => Redirect::Opening(self.now),
            });
        }
        match old.filter(|_| self.view.installation().has_gateway)? {
            Redirect::Active | Redirect::Leaving(None) => {
                let can_leave =
                    component.retiring.is_empty() && has_pods(live, &component.versions[0]);
                Some(Redirect::Leaving(can_leave.then_some(self.now)))
            }
            Redirect::Leaving(Some(since)) if self.now < since + OVERLAP => old,
            _ => None,
        }
    }

    fn is_gateway_ready(&self) -> bool {
        gateways(self.view).iter().any(|pod| pod.is_ready)
    }

    /// Why requests would not arrive, if a Service leads to a gateway that is down.
    pub fn outage(&self, route: &ServiceRoute) -> Option<Verdict> {
        let is_down = route.components.iter().any(is_redirected) && !self.is_gateway_ready();
        is_down.then(|| {
            let namespace = &self.view.installation().namespace;
            Verdict::no(
                Reason::GatewayUnavailable,
                format!("Deployment {namespace}/{} has no ready pod", gateway::NAME),
            )
        })
    }
}
