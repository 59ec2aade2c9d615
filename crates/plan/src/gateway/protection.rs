//! Closes every way to a protected service but the gateway, and says which one is still open.
//!
//! Each of its Services is redirected, and with them its Ingress and its HTTPRoutes. A
//! NetworkPolicy then keeps other callers from its pods. None of that touches a pod template.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::api::networking::v1::{
    NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    LabelSelector, LabelSelectorRequirement, ObjectMeta,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::config::Salver;
use salver_api::gateway::{self, ServiceRoute};
use salver_api::{Kind, Reason, StringMap, keys};

use super::network_policy::Policies;
use super::{Routing, is_redirected};
use crate::core::metadata::MetadataExt;
use crate::core::resource::match_labels;
use crate::core::{Child, LiveChildren, PlanFailure, View};

const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";

/// Whether every caller must authenticate, by the service's annotations or else by the configuration.
pub fn is_protected(metadata: &ObjectMeta, view: &View) -> bool {
    gateway::requires_auth(|key| metadata.annotation(key))
        .unwrap_or_else(|| view.config::<Salver>().auth.is_required_by_default())
}

impl Routing<'_> {
    /// `cause` continues "it cannot be protected, since".
    pub fn unprotectable_if(self, holds: bool, cause: &'static str) -> Self {
        Routing {
            unprotectable: self.unprotectable.or(holds.then_some(cause)),
            ..self
        }
    }

    pub fn with_pod(self, pod: &PodSpec) -> Self {
        Routing {
            is_on_host_network: self.is_on_host_network || pod.host_network == Some(true),
            ..self
        }
    }

    /// Whether its Services must lead to the gateway, so that each caller is checked.
    pub fn is_protecting(&self) -> bool {
        self.is_protected && self.unprotectable.is_none()
    }

    pub fn bypass(&self, route: &ServiceRoute, live: &LiveChildren) -> Option<PlanFailure> {
        if !self.is_protected {
            return None;
        } else if let Some(cause) = self.unprotectable {
            let message = format!("Salver cannot make its callers authenticate, since {cause}");
            return Some(PlanFailure::new(Reason::CannotProtect, message));
        } else if !is_closed(route) && live.children(Kind::Service).next().is_some() {
            let message = "a Service still leads straight to its pods. It moves to the gateway within \
                           seconds, once that is ready and the service is neither failing nor paused";
            return Some(PlanFailure::new(Reason::NotBehindGateway, message));
        } else if self.is_on_host_network {
            let message = "its pods have hostNetwork, so whoever reaches their nodes reaches them";
            return Some(PlanFailure::new(Reason::HostNetwork, message));
        }
        let name = Policies::of(&self.owner.namespace, self.view).admitting_others(live)?;
        let message =
            format!("NetworkPolicy {name} lets other callers than the gateway reach its pods");
        Some(PlanFailure::new(Reason::NetworkPolicy, message))
    }

    /// It comes once no Service leads to the pods, and stays for as long as the service is
    /// protected. `labels` are those of the service's children and pods.
    pub(super) fn policy(
        &self,
        route: &ServiceRoute,
        labels: &StringMap,
        live: &LiveChildren,
    ) -> Option<Child> {
        let exists = || {
            live.children(Kind::NetworkPolicy)
                .any(|it| it.key.name == self.policy_name())
        };
        if !self.is_protected || !(is_closed(route) || exists()) {
            return None;
        }
        let peer = |namespace_selector, pod_selector| NetworkPolicyPeer {
            namespace_selector,
            pod_selector,
            ip_block: None,
        };
        let namespaces = |names: &[String]| Some(selector(NAMESPACE_LABEL, names));
        let home = std::slice::from_ref(&self.view.installation().namespace);
        // The operator asks servers which TrainedModels they have loaded.
        let ours = [gateway::NAME, keys::OPERATOR].map(str::to_owned);
        let mut from = vec![
            peer(namespaces(home), Some(selector(keys::NAME_LABEL, &ours))),
            peer(None, Some(match_labels(labels.clone()))),
            peer(None, Some(selector(keys::GRAPH_LABEL, &[]))),
        ];
        let trusted = &self.view.config::<Salver>().auth.trusted_namespaces;
        from.extend((!trusted.is_empty()).then(|| peer(namespaces(trusted), None)));
        let callers = NetworkPolicyIngressRule {
            from: Some(from),
            ports: None,
        };
        let sidecars_metrics =
            (self.owner.kind == Kind::InferenceService).then(|| NetworkPolicyIngressRule {
                from: None,
                ports: Some(vec![NetworkPolicyPort {
                    port: Some(IntOrString::Int(keys::AGENT_METRICS_PORT)),
                    protocol: Some("TCP".to_owned()),
                    end_port: None,
                }]),
            });
        let spec = NetworkPolicySpec {
            pod_selector: Some(match_labels(labels.clone())),
            policy_types: Some(vec!["Ingress".to_owned()]),
            ingress: Some([callers].into_iter().chain(sidecars_metrics).collect()),
            egress: None,
        };
        let mut labels = labels.clone();
        labels.insert(gateway::AUTH.to_owned(), "required".to_owned());
        let metadata = ObjectMeta {
            name: Some(self.policy_name()),
            namespace: Some(self.owner.namespace.clone()),
            labels: Some(labels),
            ..ObjectMeta::default()
        };
        Some(Child::new(metadata, spec))
    }

    /// A service and a graph may have the same name.
    fn policy_name(&self) -> String {
        format!(
            "{}-{}-auth",
            self.owner.name,
            self.owner.kind.name().to_lowercase()
        )
    }
}

fn is_closed(route: &ServiceRoute) -> bool {
    let mut callable = (route.components.iter()).filter(|it| it.name != gateway::PREFILL);
    !route.components.is_empty() && callable.all(is_redirected)
}

/// With no values, the label may have any.
fn selector(key: &str, values: &[String]) -> LabelSelector {
    let rule = LabelSelectorRequirement {
        key: key.to_owned(),
        operator: if values.is_empty() { "Exists" } else { "In" }.to_owned(),
        values: (!values.is_empty()).then(|| values.to_vec()),
    };
    LabelSelector {
        match_expressions: Some(vec![rule]),
        match_labels: None,
    }
}
