//! Finds the NetworkPolicies that the gateway would get around.
//!
//! Behind the gateway, a pod sees the gateway as its caller. A policy that admits the gateway
//! therefore admits everyone who can reach it, and one that does not cuts off every caller.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use salver_api::{Kind, Reason, StringMap, gateway, keys};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::core::{LiveChildren, PlanFailure, Tag, View};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    spec: PolicySpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicySpec {
    pod_selector: LabelSelector,
    policy_types: Vec<String>,
    ingress: Vec<IngressRule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct IngressRule {
    from: Vec<Source>,
    ports: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    namespace_selector: Option<LabelSelector>,
    pod_selector: Option<LabelSelector>,
}

impl IngressRule {
    /// Any namespace can give a pod the gateway's label, so the rule must name one.
    fn admits_only_the_gateway(&self) -> bool {
        let is_gateway = |source: &Source| {
            let labels = source.pod_selector.iter().flat_map(|it| &it.match_labels);
            labels
                .filter_map(|all| all.get(keys::NAME_LABEL))
                .any(|it| it == gateway::NAME)
                && source
                    .namespace_selector
                    .as_ref()
                    .is_some_and(|it| !is_empty(it))
        };
        !self.from.is_empty() && self.from.iter().all(is_gateway)
    }

    fn admits_every_pod(&self) -> bool {
        let is_everyone = |source: &Source| {
            source.namespace_selector.as_ref().is_some_and(is_empty)
                && source.pod_selector.as_ref().is_none_or(is_empty)
        };
        self.from.is_empty() || self.from.iter().any(is_everyone)
    }
}

/// The ingress policies of one namespace, by name, but for those that protect a service.
pub(super) struct Policies(Vec<(String, PolicySpec)>);

impl Policies {
    pub fn of(namespace: &str, view: &View) -> Policies {
        let all = view.tagged(Tag::Policy(namespace.to_owned()));
        let for_ingress = all.iter().filter_map(|object| {
            // One that cannot be read counts as denying everything.
            let spec = object.decode::<Policy>().unwrap_or_default().spec;
            let types = &spec.policy_types;
            (types.is_empty() || types.iter().any(|it| it == "Ingress"))
                .then(|| (object.key.name.clone(), spec))
        });
        Policies(for_ingress.collect())
    }

    /// Like [`Policies::restricting`], for the pods that a service has or that its Deployments
    /// would make.
    pub fn restricting_live(&self, live: &LiveChildren) -> Option<PlanFailure> {
        if self.0.is_empty() {
            return None;
        }
        pod_labels(live).find_map(|labels| self.restricting(&labels))
    }

    /// The name of one that lets another caller than the gateway reach those pods.
    pub fn admitting_others(self, live: &LiveChildren) -> Option<String> {
        let mut admitting = (self.0.into_iter()).filter(|(_, spec)| {
            !spec
                .ingress
                .iter()
                .all(IngressRule::admits_only_the_gateway)
        });
        let found =
            admitting.find(|(_, spec)| pod_labels(live).any(|it| selects(&spec.pod_selector, &it)));
        found.map(|(name, _)| name)
    }

    /// Why the gateway must not serve a pod with these labels, if a policy restricts its callers.
    pub fn restricting(&self, labels: &StringMap) -> Option<PlanFailure> {
        let selecting = || {
            let all = self.0.iter();
            all.filter(|(_, spec)| selects(&spec.pod_selector, labels))
        };
        // Policies add up, so one rule that admits everyone makes the others irrelevant.
        let rules = || selecting().flat_map(|(_, spec)| &spec.ingress);
        let is_open = rules().any(|rule| rule.admits_every_pod() && rule.ports.is_empty());
        let limits_only_ports = rules().count() > 0 && rules().all(IngressRule::admits_every_pod);
        let (name, _) = selecting()
            .next()
            .filter(|_| !is_open && !limits_only_ports)?;
        let name = format!("NetworkPolicy {name}");
        Some(restriction(Reason::NetworkPolicy, &name))
    }
}

fn pod_labels(live: &LiveChildren) -> impl Iterator<Item = StringMap> {
    let pods = live.pods().filter_map(|pod| pod.decode::<Labelled>().ok());
    let templates = (live.children(Kind::Deployment))
        .filter_map(|deployment| Some(deployment.decode::<Workload>().ok()?.spec.template));
    pods.chain(templates).map(|pod| pod.metadata.labels)
}

pub(super) fn restriction(reason: Reason, policy: &str) -> PlanFailure {
    let message = format!(
        "{policy} restricts who may call this service's pods, and Salver's gateway would let \
         others through. So the service keeps its direct path: it does not sleep, and a canary \
         gets no requests. To use the gateway, admit its pods in the policy and annotate the \
         service with {}: \"true\"",
        gateway::ENABLED
    );
    PlanFailure::new(reason, message)
}

#[derive(Deserialize)]
struct Workload {
    spec: WorkloadSpec,
}

#[derive(Deserialize)]
struct WorkloadSpec {
    template: Labelled,
}

#[derive(Deserialize)]
struct Labelled {
    metadata: Labels,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(default)]
    labels: StringMap,
}

fn is_empty(selector: &LabelSelector) -> bool {
    selector.match_labels.iter().all(StringMap::is_empty)
        && selector.match_expressions.iter().all(Vec::is_empty)
}

fn selects(selector: &LabelSelector, labels: &StringMap) -> bool {
    let holds = |rule: &LabelSelectorRequirement| {
        let value = labels.get(&rule.key);
        let is_listed = rule.values.iter().flatten().any(|it| Some(it) == value);
        match rule.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "DoesNotExist" => value.is_none(),
            _ => value.is_some(),
        }
    };
    let mut pairs = selector.match_labels.iter().flatten();
    pairs.all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(holds)
}
