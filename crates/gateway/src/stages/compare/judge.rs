//! Asks the service that a policy names how far two outputs agree.

use std::net::Ipv4Addr;

use http::{Request, header};
use salver_analysis::Pair;
use salver_analysis::output::{self, Output};
use salver_http::{Body, JSON};
use salver_inference::Protocol;
use serde_json::{Value, json};

use crate::context::Context;
use crate::pool::Progress;
use crate::spec::{ServiceId, ServiceKind};
use crate::stages::{Attempts, Next, forward, pick};
use crate::state::Shared;
use crate::table::Destination;

const NO_JUDGE: &str = "the gateway serves no InferenceService of the judge's name";
pub(super) const NO_SCORE: &str = "the judge gave no score from 0 to 1";
const LARGEST_RESPONSE: usize = 64 << 10;

/// `second` is another run of the version that gave `first`.
pub(super) async fn ask(
    shared: &Shared,
    judged: &Destination,
    name: &str,
    request: &[u8],
    (first, other, second): (&[Output], &[Output], Option<&[Output]>),
) -> Result<Pair, &'static str> {
    let namespace = &judged.service.spec.id.namespace;
    let id = ServiceId::new(ServiceKind::Inference, namespace, name);
    let judge = shared.table.read().services.get(&id).cloned();
    let judge = judge.and_then(|it| it.entry()).ok_or(NO_JUDGE)?;
    let request: Value = serde_json::from_slice(request).unwrap_or_default();
    let rows = |all: &[Output]| Vec::from_iter(all.iter().map(Output::to_json));
    let instance = |it| json!({"request": request, "reference": rows(first), "output": rows(it)});
    let instances = Vec::from_iter([other].into_iter().chain(second).map(instance));
    let scores = scores(shared, &judge, &instances).await;
    let scores = scores.filter(|all| all.len() == instances.len());
    let scores = scores.ok_or(NO_SCORE)?;
    Ok(Pair {
        disagreement: 1.0 - scores[0],
        own_disagreement: scores.get(1).map(|score| 1.0 - score),
    })
}

/// The request waits for a pod as any other does, so a judge may sleep.
async fn scores(shared: &Shared, judge: &Destination, instances: &[Value]) -> Option<Vec<f64>> {
    let request = Request::post(Protocol::V1.model_path(judge.model_name(None), ":predict"))
        .header(header::HOST, &judge.service.spec.id.name)
        .header(header::CONTENT_TYPE, JSON)
        .body(Body::whole(json!({"instances": instances}).to_string()));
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
