//! Has another pod read a long prompt for a decode pod, where a model has pods for that. Whatever
//! goes wrong here, the decode pod reads the prompt itself.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, header};
use hyper::body::Body as _;
use salver_http::{Body, BodyError, Buffer, SendError, read_within};
use tokio::time::{sleep, timeout};

use super::acquire;
use crate::context::{Context, Prefill};
use crate::error::Error;
use crate::lease::AnyPermit;
use crate::openai::{CachedAtMost, LARGEST_BODY, Operation, Transfer, for_prefill};
use crate::pool::{Hints, Member, Outcome, Progress};
use crate::schedule::{Job, Pick};
use crate::spec::PREFILL;
use crate::state::Shared;
use crate::table::Destination;

/// How the names end of the headers that name hosts to llm-d's routing sidecar.
const TARGETS: [&str; 3] = ["-host-port", "-hosts-ports", "-prefiller-url"];
/// After this, the decode pod had better read the prompt itself than go on keeping a slot for it.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// A decode pod reads fewer uncached tokens sooner than it could fetch their cache.
const FEWEST_TOKENS: u64 = 256;
/// A decode pod that has waited longer for a prefill pod could be taken to have stalled.
const SLOW: Duration = Duration::from_secs(5);

/// A pod that llm-d schedules has that sidecar, and its owner may have turned off its check.
pub(super) fn remove_targets(headers: &mut HeaderMap) {
    let is_target = |name: &&HeaderName| TARGETS.iter().any(|end| name.as_str().ends_with(end));
    for name in Vec::from_iter(headers.keys().filter(is_target).cloned()) {
        headers.remove(name);
    }
}

/// Returns the pod that has read the prompt. The request then tells the decode pod where to fetch it.
pub(super) async fn run(
    shared: &Shared,
    context: &mut Context,
    decoder: &Destination,
    pick: Pick,
) -> Option<Arc<Member>> {
    let prefill = decoder.service.component(PREFILL)?;
    // Both pods serve it. And a second try must not depend on what may have failed the first.
    let is_repeatable = context.prompt.as_ref()?.is_repeatable;
    let is_first = matches!(
        mem::replace(&mut context.prefill, Prefill::Over),
        Prefill::Untried
    );
    let is_long = pick.uncached >= FEWEST_TOKENS;
    if !(is_first && is_repeatable && is_long && prefill.pool().has_trusted_member()) {
        return None;
    }
    let original = context.request.body().try_clone()?;
    let json = original.read(LARGEST_BODY).await.ok()?;
    let body = for_prefill(&json, Operation::of(context.path())?)?;
    let _memory = shared.repeating_budget.reserve(Buffer::cost(json.len()))?;

    let job = Job {
        most_output: Some(1),
        // Its response is its first token.
        is_stream: true,
        ..Job::clone(context.hints.job.as_ref()?)
    };
    let used = Progress::Used {
        input: job.tokens,
        output: 1,
    };
    let hints = Hints {
        member: None,
        job: Some(Arc::new(job)),
        ..context.hints.clone()
    };
    let (mut permit, mut unread) = (None, Body::empty());
    let acquiring = acquire(shared, &prefill, &mut permit, &hints, &mut unread);
    let member = timeout(LONGEST_WAIT, acquiring).await.ok()?.ok()?.member;
    let mut permit = permit?;

    // A caller that leaves now has had its prompt read.
    context.set_sent(true);
    let (request, began) = (copy_with(&mut context.request, body), Instant::now());
    let reply = tokio::select! {
        reply = call(shared, &member, request) => reply,
        () = AnyPermit::stalled(Some(&mut permit)) => Err(Outcome::Stalled),
        () = member.gone.cancelled() => Err(Outcome::Broke),
        () = sleep(prefill.component().policy.timeout) => Err(Outcome::Broke),
    };
    context.set_sent(false);
    if let Some(permit) = context.permit.as_mut().filter(|_| began.elapsed() > SLOW) {
        permit.report(Progress::MoreTokens);
    }

    let (status, outcome) = match &reply {
        Err(outcome) => (StatusCode::BAD_GATEWAY, Some(*outcome)),
        Ok((status @ (StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE), _)) => {
            (*status, Some(Outcome::Refused))
        }
        // A 500 may be the prompt's fault or the engine's.
        Ok((status, _)) => (
            *status,
            (!status.is_server_error()).then_some(Outcome::Responded),
        ),
    };
    if let Some(outcome) = outcome {
        AnyPermit::note(Some(&mut permit), prefill.pool(), &member, outcome);
    }
    permit.report(Progress::Status(status.as_u16()));
    let (_, response) = reply.ok().filter(|_| status.is_success())?;
    permit.report(Progress::FirstToken);
    permit.report(used);

    let transfer = Transfer::of(&response)?;
    set_body(&mut context.request, transfer.add_to(json));
    if let Some(tally) = &mut context.tally {
        tally.most_cached = Some(transfer.cached);
    }
    context.prefill = Prefill::Done(Box::new(transfer));
    Some(member)
}

fn copy_with(original: &mut Request<Body>, body: Body) -> Request<Body> {
    // An older vLLM finds the cache by the request's ID, so both pods need the same.
    let id = || HeaderValue::from(fastrand::u64(..));
    original
        .headers_mut()
        .entry("x-request-id")
        .or_insert_with(id);
    let mut request = Request::new(Body::empty());
    (*request.method_mut(), *request.uri_mut()) =
        (original.method().clone(), original.uri().clone());
    *request.headers_mut() = original.headers().clone();
    set_body(&mut request, body);
    request
}

fn set_body(request: &mut Request<Body>, body: Body) {
    let length = body.size_hint().lower().into();
    request.headers_mut().insert(header::CONTENT_LENGTH, length);
    *request.body_mut() = body;
}

async fn call(
    shared: &Shared,
    member: &Member,
    request: Request<Body>,
) -> Result<(StatusCode, Bytes), Outcome> {
    let (head, body) = match member.upstream(0).send(request).await {
        Ok(response) => response.into_parts(),
        Err(SendError::NotSent { .. }) => return Err(Outcome::Unreachable),
        Err(_) => return Err(Outcome::Broke),
    };
    match read_within(&shared.reading_budget, body, LARGEST_BODY).await {
        Err(BodyError::Broken(_)) => Err(Outcome::Broke),
        // A lack of memory here is no fault of the pod's.
        read => Ok((head.status, read.unwrap_or_default())),
    }
}

/// Follows the decode pod's turn. With no response, the request goes to another pod, perhaps of
/// another service, and so becomes the caller's own again.
pub(in crate::stages) async fn finish(
    shared: &Shared,
    context: &mut Context,
    response: Option<Response<Body>>,
) -> Result<Option<Response<Body>>, Error> {
    let Prefill::Done(transfer) = mem::replace(&mut context.prefill, Prefill::Over) else {
        return Ok(response);
    };
    if let Some(mut response) = response {
        response.headers_mut().remove(header::CONTENT_LENGTH);
        let correct = |body| Body::new(CachedAtMost::new(body, transfer.cached));
        return Ok(Some(response.map(correct)));
    }
    let body = mem::take(context.request.body_mut());
    let json = read_within(&shared.reading_budget, body, usize::MAX).await?;
    set_body(&mut context.request, transfer.remove_from(json));
    if let Some(tally) = &mut context.tally {
        tally.most_cached = None;
    }
    Ok(None)
}
