//! A graph in the form that requests run: whatever can be worked out once has been.

use std::time::Duration;

use salver_api::graph::condition::Path;
use salver_api::graph::{self, Dependency, Nodes, RESPONSE, ROOT, RouterType};
use salver_inference::Protocol;

use crate::error::GraphError;
use crate::origin::Origins;
use crate::service::Service;
use crate::{Options, condition};

/// Why a router cannot start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub root: usize,
}

pub(crate) struct Node {
    pub name: String,
    pub kind: RouterType,
    pub steps: Vec<Step>,
    /// Whether it sends one request to services of both protocols, so that no body could suit them
    /// all.
    pub mixes_protocols: bool,
}

pub(crate) struct Step {
    /// What errors call it.
    label: String,
    /// Its key in an Ensemble's response, as JSON.
    pub key: String,
    pub target: StepTarget,
    pub takes_response: bool,
    pub maps_predictions: bool,
    pub weight: i64,
    /// One that is malformed is `Some(None)`, and never holds.
    condition: Option<Option<Path>>,
    pub is_hard: bool,
}

pub(crate) enum StepTarget {
    Node(usize),
    Service(Box<Service>),
    /// The other steps must still work, so a URL that cannot be called fails only the requests that
    /// reach it.
    Unusable(String),
}

impl Graph {
    pub fn new(
        nodes: &Nodes,
        call_timeout: Option<Duration>,
        options: &Options,
    ) -> Result<Graph, Invalid> {
        if let Some(fault) = graph::faults(nodes).first() {
            return Err(Invalid(fault.to_string()));
        }
        let names = Vec::from_iter(nodes.keys().map(String::as_str));
        let position = |name: &str| names.binary_search(&name).ok();
        let mut origins = Origins::new(options.sidecar);
        let mut step = |node: &str, index: usize, step: &graph::Step| {
            let key = if step.name.is_empty() {
                index.to_string()
            } else {
                step.name.clone()
            };
            let label = format!("step {key:?} of node {node:?}");
            let target = match position(&step.node_name).filter(|_| !step.node_name.is_empty()) {
                Some(inner) => StepTarget::Node(inner),
                None => Service::new(&step.service_url, call_timeout, &mut origins)
                    .inspect_err(|cause| tracing::warn!("{label} will fail: {cause}"))
                    .map_or_else(StepTarget::Unusable, |service| {
                        StepTarget::Service(Box::new(service))
                    }),
            };
            let parse = || {
                Path::parse(&step.condition).inspect_err(|cause| {
                    tracing::warn!("the condition of {label} never holds: {cause}")
                })
            };
            Step {
                condition: (!step.condition.is_empty()).then(|| parse().ok()),
                label,
                key: serde_json::Value::from(key).to_string(),
                target,
                takes_response: step.data == RESPONSE,
                maps_predictions: step.map_predictions_to_instances == Some(true),
                weight: step.weight.unwrap_or_default(),
                is_hard: step.dependency == Some(Dependency::Hard),
            }
        };
        let nodes = nodes.iter().map(|(name, node)| Node {
            name: name.clone(),
            kind: node.router_type,
            steps: node
                .steps
                .iter()
                .enumerate()
                .map(|(index, spec)| step(name, index, spec))
                .collect(),
            mixes_protocols: false,
        });
        let mut graph = Graph {
            nodes: nodes.collect(),
            root: position(ROOT).unwrap_or_default(),
        };
        for index in 0..graph.nodes.len() {
            graph.nodes[index].mixes_protocols = matches!(
                graph.nodes[index].kind,
                RouterType::Ensemble | RouterType::Splitter
            ) && [Protocol::V1, Protocol::V2]
                .into_iter()
                .all(|protocol| graph.calls(index, protocol));
        }
        Ok(graph)
    }

    /// Whether a node leads to a service of this protocol.
    fn calls(&self, node: usize, protocol: Protocol) -> bool {
        self.nodes[node]
            .steps
            .iter()
            .any(|step| match &step.target {
                StepTarget::Node(inner) => self.calls(*inner, protocol),
                StepTarget::Service(service) => {
                    service.protocol().is_some_and(|(own, _)| own == protocol)
                }
                StepTarget::Unusable(_) => false,
            })
    }
}

impl Step {
    pub fn has_condition(&self) -> bool {
        self.condition.is_some()
    }

    /// Whether it has a condition that holds for this JSON.
    pub fn is_met_by(&self, document: &str) -> Result<bool, GraphError> {
        let Some(Some(path)) = &self.condition else {
            return Ok(false);
        };
        condition::holds(path, document).map_err(|cause| self.failure(cause))
    }

    pub fn failure(&self, cause: impl ToString) -> GraphError {
        GraphError::Step {
            step: self.label.clone(),
            cause: cause.to_string(),
        }
    }
}
