//! Asks the service that a policy names how far two outputs agree.

use std::net::Ipv4Addr;

use http::{Request, header};
use salver_analysis::Pair;
use salver_analysis::output::{self, Output};
use salver_http::{Body, JSON};
use salver_inference::Protocol;
use serde_json::Value;
use serde_json::value::RawValue;

use super::copy::TOO_LARGE;
use crate::context::Context;
use crate::pool::Progress;
use crate::spec::{ServiceId, ServiceKind};
use crate::stages::{Attempts, Next, forward, pick};
use crate::state::Shared;
use crate::table::Destination;

const NO_JUDGE: &str = "the gateway serves no InferenceService of the judge's name";
pub(super) const NO_SCORE: &str = "the judge gave no score from 0 to 1";
const LARGEST_RESPONSE: usize = 64 << 10;

/// The body of a request to a judge.
pub(super) struct Instances {
    json: String,
    count: usize,
}

impl Instances {
    /// `second` is another run of the version that gave `first`.
    pub fn of(
        request: &[u8],
        (first, other, second): (Vec<Output>, Vec<Output>, Option<Vec<Output>>),
    ) -> Self {
        let request = serde_json::from_slice(request).map_or("null", |it: &RawValue| it.get());
        let rows = |all: Vec<Output>| Value::from_iter(all.iter().map(Output::to_json)).to_string();
        let reference = rows(first);
        let instance = |it| {
            format!(
                r#"{{"request":{request},"reference":{reference},"output":{}}}"#,
                rows(it)
            )
        };
        let all = Vec::from_iter([other].into_iter().chain(second).map(instance));
        Self {
            json: format!(r#"{{"instances":[{}]}}"#, all.join(",")),
            count: all.len(),
        }
    }
}

pub(super) async fn ask(
    shared: &Shared,
    judged: &Destination,
    name: &str,
    Instances { json, count }: Instances,
) -> Result<Pair, &'static str> {
    let _memory = (shared.comparing_budget.reserve(json.len())).ok_or(TOO_LARGE)?;
    let namespace = &judged.service.spec.id.namespace;
    let id = ServiceId::new(ServiceKind::Inference, namespace, name);
    let judge = shared.table.read().services.get(&id).cloned();
    let judge = judge.and_then(|it| it.entry()).ok_or(NO_JUDGE)?;
    let scores = scores(shared, &judge, json).await;
    let scores = scores.filter(|all| all.len() == count);
    let scores = scores.ok_or(NO_SCORE)?;
    Ok(Pair {
        disagreement: 1.0 - scores[0],
        own_disagreement: scores.get(1).map(|score| 1.0 - score),
    })
}

/// The request waits for a pod as any other does, so a judge may sleep.
async fn scores(shared: &Shared, judge: &Destination, json: String) -> Option<Vec<f64>> {
    let request = Request::post(Protocol::V1.model_path(judge.model_name(None), ":predict"))
        .header(header::HOST, &judge.service.spec.id.name)
        .header(header::CONTENT_TYPE, JSON)
        .body(Body::whole(json));
    let mut context = Context::new(request.ok()?, Ipv4Addr::UNSPECIFIED.into());
    let mut attempts = Attempts::default();
    let response = loop {
        let Ok(Next::Continue(hop)) = pick(shared, &mut context, judge).await else {
            return None;
        };
        let mark = hop.member.copy_mark.clone();
        context.request.headers_mut().insert(super::COPY, mark);
        let forwarded = forward(shared, &mut context, judge, hop, &mut attempts).await;
        if let Some(response) = forwarded.ok()? {
            break response;
        }
    };
    let status = response.status();
    if let Some(permit) = &mut context.permit {
        permit.report(Progress::Status(status.as_u16()));
    }
    let body = response.into_body().read(LARGEST_RESPONSE).await.ok()?;
    let score = |output: &Output| match output.to_json() {
        Value::Bool(agrees) => Some(agrees.into()),
        value => value.as_f64().filter(|it| (0.0..=1.0).contains(it)),
    };
    let rows = output::read(&body).ok().filter(|_| status.is_success())?;
    rows.iter().map(score).collect()
}
