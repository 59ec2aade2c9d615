//! What an InferenceGraph must satisfy, and what is worth a warning.

use std::collections::BTreeSet;

use salver_api::field::Path;
use salver_api::graph::{self, Graph, Node, RESPONSE, RouterType, Step, condition};
use salver_api::inference_service::Mode;
use salver_api::{Kind, keys, sidecar};

use super::argument;
use crate::core::{Findings, Key, LiveChildren, View, names};
use crate::workload::{Scaler, Settings};

pub(crate) fn validate(graph: &Graph, is_new: bool, view: &View, findings: &mut Findings) {
    let mode = super::mode(
        graph,
        &LiveChildren::of(Kind::Graph, &graph.metadata, view),
        view,
    );
    // In Standard mode it is part of a label's value.
    let limit = names::MAX_LABEL
        - if mode == Mode::Standard {
            names::app("").len()
        } else {
            0
        };
    if !names::is_service_name(graph.name()) {
        let rule = "must consist of lowercase letters, digits and `-`, start with a letter, and \
                    not end with `-`";
        findings.reject(&Path::of("metadata.name"), rule);
    } else if is_new && graph.name().len() > limit {
        findings.reject(
            &Path::of("metadata.name"),
            format!("is too long; the limit here is {limit} characters"),
        );
    }
    if let Some(Err(message)) = graph
        .annotation(keys::DEPLOYMENT_MODE)
        .map(|mode| Mode::try_from(mode.to_owned()))
    {
        findings.warn(
            &Path::annotation(keys::DEPLOYMENT_MODE),
            format!("has no effect: {message}"),
        );
    }
    crate::gateway::check_annotations(Kind::Graph, &graph.metadata, findings);
    let spec = Path::of("spec");
    if mode == Mode::Standard {
        let class = graph.annotation(keys::AUTOSCALER_CLASS);
        findings.check(
            &Path::annotation(keys::AUTOSCALER_CLASS),
            Scaler::parse(class).map(drop),
        );
        if graph.spec.timeout.is_some() {
            findings.warn(
                &spec.key("timeout"),
                "has no effect in Standard mode; use routerTimeouts",
            );
        }
    }
    if graph
        .spec
        .router_timeouts
        .as_ref()
        .is_some_and(|timeouts| timeouts.server_idle.is_some())
    {
        findings.warn(&spec.then("routerTimeouts.serverIdle"), "has no effect");
    }
    if view
        .get(&Key::new(
            Kind::InferenceService,
            graph.namespace(),
            graph.name(),
        ))
        .is_some()
    {
        findings.warn(
            &Path::of("metadata.name"),
            "is also a service's, and the older one gets the host and the path",
        );
    }
    // KServe admits any replica counts, so bad ones are only warnings.
    let mut unchecked = Findings::default();
    Settings::from(&graph.spec).validate(&spec, &mut unchecked);
    findings.warnings.append(&mut unchecked.errors);

    if let Err(too_large) = argument::encode(&graph.spec) {
        return findings.reject(&spec, too_large);
    }
    findings.errors.extend(graph::faults(&graph.spec.nodes));
    for (name, node) in &graph.spec.nodes {
        steps(node, &spec.key("nodes").key(name).key("steps"), findings);
    }
}

fn steps(node: &Node, path: &Path, findings: &mut Findings) {
    if node.steps.is_empty()
        && matches!(node.router_type, RouterType::Sequence | RouterType::Switch)
    {
        findings.warn(path, "is empty, so a request that reaches this node fails");
    }
    let mut names = BTreeSet::new();
    for (index, step) in node.steps.iter().enumerate() {
        let path = path.index(index);
        // An Ensemble's response lists an unnamed step under its index.
        let unnamed = || (node.router_type == RouterType::Ensemble).then(|| index.to_string());
        let name = Some(step.name.clone())
            .filter(|name| !name.is_empty())
            .or_else(unnamed);
        if let Some(name) = name.filter(|name| !names.insert(name.clone())) {
            findings.reject(
                &path.key("name"),
                format!("an earlier step of this node is also named {name:?}"),
            );
        }
        match [&step.node_name, &step.service_name, &step.service_url]
            .iter()
            .filter(|it| !it.is_empty())
            .count()
        {
            0 => findings.reject(&path, "needs one of nodeName, serviceName and serviceUrl"),
            1 => {}
            _ => findings.reject(
                &path,
                "may have only one of nodeName, serviceName and serviceUrl",
            ),
        }
        if let Err(cause) = condition::Path::parse(&step.condition) {
            findings.reject(
                &path.key("condition"),
                format!("is not a GJSON path: {cause}"),
            );
        }
        if !step.service_url.is_empty() {
            findings.check(
                &path.key("serviceUrl"),
                sidecar::http_url(&step.service_url).map(drop),
            );
        }
        for (field, warning) in warnings(step, node.router_type, index == 0) {
            findings.warn(&path.key(field), warning);
        }
    }
}

/// Settings that the router accepts, but that are unlikely to do what was meant.
fn warnings(
    step: &Step,
    node: RouterType,
    is_first: bool,
) -> impl Iterator<Item = (&'static str, &'static str)> {
    let (is_sequence, is_switch) = (node == RouterType::Sequence, node == RouterType::Switch);
    let has_condition = !step.condition.is_empty();
    let is_known_data = ["", "$request", RESPONSE].contains(&step.data.as_str());
    let only_in_sequence = "has no effect outside a Sequence";
    [
        (
            is_switch && !has_condition,
            "condition",
            "is missing, so this step is never chosen; `@this` always holds",
        ),
        (
            is_sequence && is_first && has_condition,
            "condition",
            "has no previous response to test, so this step fails",
        ),
        (
            !is_sequence && !is_switch && has_condition,
            "condition",
            "has no effect outside a Sequence or a Switch",
        ),
        (
            node != RouterType::Splitter && step.weight.is_some(),
            "weight",
            "has no effect outside a Splitter",
        ),
        (
            !is_known_data,
            "data",
            "is neither $request nor $response, so this step gets the request",
        ),
        (
            !is_sequence && step.data == RESPONSE,
            "data",
            only_in_sequence,
        ),
        (
            !is_sequence && step.map_predictions_to_instances == Some(true),
            "mapPredictionsToInstances",
            only_in_sequence,
        ),
    ]
    .into_iter()
    .filter_map(|(applies, field, warning)| applies.then_some((field, warning)))
}
