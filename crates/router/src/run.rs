//! One request's way through the four kinds of node.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use http::{HeaderMap, StatusCode};
use salver_api::graph::RouterType;

use crate::error::GraphError;
use crate::graph::{Graph, Node, Step, StepTarget};
use crate::service::StepResponse;
use crate::{BODY_LIMIT, json, translation};

type Outcome = Result<StepResponse, GraphError>;

#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub graph: &'a Graph,
    /// What every service is sent.
    pub headers: &'a HeaderMap,
    /// Whether a node on the way here mixes protocols.
    pub translates: bool,
}

impl<'a> Run<'a> {
    pub fn node(mut self, index: usize, input: Bytes) -> BoxFuture<'a, Outcome> {
        let node = &self.graph.nodes[index];
        self.translates |= node.mixes_protocols;
        match node.kind {
            RouterType::Sequence => Box::pin(self.sequence(node, input)),
            RouterType::Ensemble => Box::pin(self.ensemble(node, input)),
            RouterType::Switch => {
                Box::pin(async move { self.step(switch(node, &input)?, input).await })
            }
            RouterType::Splitter => {
                Box::pin(async move { self.step(split(node, fastrand::i64(0..100))?, input).await })
            }
        }
    }

    async fn step(self, step: &Step, input: Bytes) -> Outcome {
        match &step.target {
            // Boxed, so that the state of every other call stays small.
            StepTarget::Service(service) if self.translates => {
                Box::pin(translation::call(service, self.headers, input))
                    .await
                    .map_err(|cause| step.failure(cause))
            }
            StepTarget::Service(service) => service
                .call(self.headers, input)
                .await
                .map_err(|cause| step.failure(cause)),
            StepTarget::Unusable(cause) => Err(step.failure(cause)),
            // Only the root's Switch can say that the caller's own request fits nothing.
            StepTarget::Node(index) => {
                self.node(*index, input)
                    .await
                    .map_err(|failure| match failure {
                        GraphError::NoMatch => step.failure(failure),
                        other => other,
                    })
            }
        }
    }

    async fn sequence(self, node: &Node, input: Bytes) -> Outcome {
        let mut last: Option<StepResponse> = None;
        for step in &node.steps {
            if step.has_condition() {
                let is_met = last
                    .as_ref()
                    .and_then(|last| json::text(&last.body))
                    .map(|text| step.is_met_by(&text));
                match (is_met.transpose()?, last) {
                    (Some(true), previous) => last = previous,
                    (_, Some(failed)) if !failed.status.is_success() => return Ok(failed),
                    (Some(false), Some(previous)) => {
                        return Ok(StepResponse::json(StatusCode::OK, previous.body));
                    }
                    _ => {
                        return Err(
                            step.failure("its condition needs a previous response that is JSON")
                        );
                    }
                }
            }
            let data = last
                .take()
                .filter(|_| step.takes_response)
                .map_or_else(|| input.clone(), |last| last.body);
            let mapped = step
                .maps_predictions
                .then(|| json::predictions_as_instances(&data))
                .flatten();
            let response = self.step(step, mapped.unwrap_or(data)).await?;
            if ends_its_node(step, &response) {
                return Ok(response);
            }
            last = Some(response);
        }
        last.ok_or_else(|| GraphError::Empty(node.name.clone()))
    }

    /// Returning drops the calls that are still under way.
    async fn ensemble(self, node: &Node, input: Bytes) -> Outcome {
        let call = |(index, step)| {
            let response = self.step(step, input.clone());
            async move { (index, step, response.await) }
        };
        let mut calls: FuturesUnordered<_> = node.steps.iter().enumerate().map(call).collect();
        let mut responses = Vec::from_iter(node.steps.iter().map(|_| None));
        let (mut judged, mut size) = (0, 0);
        while let Some((index, step, response)) = calls.next().await {
            let mut response = response?;
            size += response.body.len();
            if size > BODY_LIMIT {
                return Err(GraphError::TooLarge(node.name.clone()));
            }
            if !json::is_object_or_null(&response.body) {
                if response.status.is_success() {
                    return Err(step.failure(format!(
                        "its response, with status {}, is no JSON object",
                        response.status
                    )));
                }
                response.body = json::error(&response.body);
            }
            responses[index] = Some(response);
            // Of several hard steps that fail, the first in the list decides, however late it
            // responses.
            while let Some(Some(response)) = responses.get(judged) {
                if ends_its_node(&node.steps[judged], response) {
                    return Ok(StepResponse::json(response.status, response.body.clone()));
                }
                judged += 1;
            }
        }
        let keys = node.steps.iter().map(|step| step.key.as_str());
        let fields = BTreeMap::from_iter(
            keys.zip(
                responses
                    .iter()
                    .flatten()
                    .map(|response| &response.body[..]),
            ),
        );
        let statuses = || responses.iter().flatten().map(|response| response.status);
        let failure = statuses()
            .next()
            .filter(|_| !statuses().any(|status| status.is_success()));
        Ok(StepResponse::json(
            failure.unwrap_or(StatusCode::OK),
            json::object(&fields),
        ))
    }
}

fn ends_its_node(step: &Step, response: &StepResponse) -> bool {
    step.is_hard && !response.status.is_success()
}

fn switch<'a>(node: &'a Node, input: &[u8]) -> Result<&'a Step, GraphError> {
    let text = json::text(input).ok_or(GraphError::NoMatch)?;
    for step in &node.steps {
        if step.is_met_by(&text)? {
            return Ok(step);
        }
    }
    Err(GraphError::NoMatch)
}

/// The step whose share of 0 to 99 has `point`.
fn split(node: &Node, mut point: i64) -> Result<&Step, GraphError> {
    let chosen = node.steps.iter().find(|step| {
        point -= step.weight;
        point < 0
    });
    chosen.ok_or_else(|| GraphError::Empty(node.name.clone()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Options;

    #[test]
    fn a_splitter_gives_each_step_exactly_its_weight() {
        let steps = [0, 1, 69, 0, 30]
            .map(|weight| json!({"serviceUrl": "http://127.0.0.1", "weight": weight}));
        let nodes =
            serde_json::from_value(json!({"root": {"routerType": "Splitter", "steps": steps}}))
                .unwrap();
        let graph = Graph::new(&nodes, None, &Options::default()).unwrap();
        let root = &graph.nodes[0];
        let share = |step: &Step| {
            (0..100)
                .filter(|point| split(root, *point).unwrap().key == step.key)
                .count()
        };
        assert_eq!(
            Vec::from_iter(root.steps.iter().map(share)),
            [0, 1, 69, 0, 30]
        );
    }
}
