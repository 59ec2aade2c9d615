//! Adds a finished route to its owner's plan: to the status, and as EndpointSlices.

use std::time::Duration;

use salver_api::StringMap;
use salver_api::config::Salver;
use salver_api::gateway::{self, Redirect, ServiceRoute};
use serde_json::json;

use super::redirect::{OPENING, OVERLAP};
use super::{Routing, slice};
use crate::core::metadata::MetadataExt;
use crate::core::{Child, LiveChildren, Plan, PlanFailure, metadata};

/// What a route adds to its owner's plan.
pub(crate) struct Published {
    /// For the status's annotation [`gateway::ROUTE`].
    pub route: Option<String>,
    /// The EndpointSlices, which must track the gateway's pods even while a plan fails, and the
    /// NetworkPolicy.
    pub children: Vec<Child>,
    /// When the next step of a redirect is due.
    pub again: Option<Duration>,
    pub restriction: Option<PlanFailure>,
    pub bypass: Option<PlanFailure>,
}

impl Published {
    /// `annotations` finds those of the plan's status.
    pub fn add_to<S>(
        self,
        mut plan: Plan<S>,
        annotations: fn(&mut S) -> &mut Option<StringMap>,
    ) -> Plan<S> {
        let annotations = annotations(&mut plan.status);
        metadata::set(annotations, gateway::ROUTE, self.route);
        annotations.take_if(|all| all.is_empty());
        plan.children.extend(self.children);
        Plan {
            again: self.again.into_iter().chain(plan.again).min(),
            unserved: self.restriction,
            bypass: self.bypass,
            ..plan
        }
    }
}

impl Routing<'_> {
    /// `labels` are those by which the owner's children are watched.
    pub fn publish(
        self,
        route: ServiceRoute,
        labels: &StringMap,
        live: &LiveChildren,
    ) -> Published {
        let route = self.with_access(route);
        let is_shown = self.view.installation().has_gateway && route != ServiceRoute::default();
        let components = route.components.iter();
        let slices = components.filter_map(|it| slice::build(it, &self.owner, labels, self.view));
        Published {
            route: is_shown.then(|| json!(route).to_string()),
            children: slices.chain(self.policy(&route, labels, live)).collect(),
            bypass: self.bypass(&route, live),
            again: self.next_deadline(&route),
            restriction: self.restriction,
        }
    }

    /// Fills in who may call the service, and by which names.
    fn with_access(&self, mut route: ServiceRoute) -> ServiceRoute {
        if !self.is_enabled {
            route.group = None;
            route
                .components
                .retain(|component| component.redirect.is_some());
        }
        let is_listed = !route.components.is_empty() || !route.models.is_empty();
        route.is_private = !self.is_public() && (self.is_enabled || is_listed);
        route.is_native = self.is_native;
        route.is_protected = self.is_protected;
        route.exposes_control_paths = self.is_enabled
            && self.metadata.annotation(gateway::EXPOSE_CONTROL_PATHS) == Some("true");
        route.fallback = self.fallback().map(str::to_owned);
        route.explains_picks =
            self.is_enabled && self.metadata.annotation(gateway::EXPLAIN_PICKS) == Some("true");
        if !route.models.is_empty() && self.view.installation().has_gateway {
            route.pins = self.view.config::<Salver>().pinned_models.clone();
            route.pins.retain(|name, _| route.models.contains_key(name));
        }
        route
    }

    fn next_deadline(&self, route: &ServiceRoute) -> Option<Duration> {
        let deadlines = route.components.iter().flat_map(|component| {
            let of_redirect = match component.redirect {
                Some(Redirect::Opening(since)) => Some(since + OPENING),
                Some(Redirect::Leaving(Some(since))) => Some(since + OVERLAP),
                _ => None,
            };
            let retiring = component.retiring.values().flatten();
            retiring.map(|since| since + OVERLAP).chain(of_redirect)
        });
        let next = deadlines.filter(|deadline| *deadline > self.now).min()?;
        Some(Duration::from_secs(next.abs_diff(self.now)))
    }
}
