//! Compare: while a component has several versions, counts how each does. In a release it also reads
//! some outputs, or sends the new version copies of requests.
//!
//! The caller's request and response only pass a tap. All else happens after its last byte.

mod copy;
mod judge;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, Response, StatusCode, header};
use salver_analysis::{Side, output};
use salver_api::release::{COPY_HEADER, VERSION_HEADER};
use salver_http::{Body, Buffer, Tap};

use self::copy::RequestCopy;
use crate::context::Context;
use crate::error::Error;
use crate::pool::{Comparison, Member};
use crate::state::Shared;
use crate::table::Destination;

const COPY: HeaderName = HeaderName::from_static(COPY_HEADER);
const VERSION: HeaderName = HeaderName::from_static(VERSION_HEADER);
/// Once parsed, a response may take forty times as much.
const LARGEST_OUTPUT: usize = 2 << 20;

/// One try of a request at a pod.
pub(crate) struct Observation {
    shared: Arc<Shared>,
    comparison: Arc<Comparison>,
    version: usize,
    sent: Instant,
    /// Whether it counts as a request, and whether its latency does, once it is dropped.
    is_counted: bool,
    is_timed: bool,
    is_error: bool,
    /// A caller that leaves before the first byte has been failed.
    has_begun: bool,
    purpose: Purpose,
    output: Option<Buffer>,
}

/// What its output is read for.
#[derive(Default)]
enum Purpose {
    #[default]
    None,
    Distribution(Side),
    Agreement(Box<RequestCopy>),
}

/// Before the request goes to `member`.
pub(crate) fn begin(
    shared: &Arc<Shared>,
    context: &mut Context,
    destination: &Destination,
    member: &Arc<Member>,
) -> Option<Box<Observation>> {
    if is_from_copy(context, destination) {
        let mark = member.copy_mark.clone();
        context.request.headers_mut().insert(COPY, mark);
        return None;
    }
    context.request.headers_mut().remove(COPY);
    if destination.component().versions.len() < 2 || context.is_poll {
        return None;
    }
    let (comparison, now) = (destination.pool().comparison()?, Instant::now());
    let version = (comparison.versions.iter()).position(|(name, _)| **name == *member.version)?;
    // Requests for metadata say nothing of a model, and could pass a step on their own.
    if comparison.trial.is_some() && context.request.method() != Method::POST {
        return None;
    }
    let side = [Side::Stable, Side::Candidate].get(version).copied();
    let purpose = match comparison.trial.as_ref().zip(side) {
        _ if context.is_grpc() => None,
        Some((trial, _)) if trial.is_copying => {
            RequestCopy::begin(shared, context, destination, &comparison, member)
                .map(|copy| Purpose::Agreement(Box::new(copy)))
        }
        Some((_, side)) if comparison.takes_sample(now) => Some(Purpose::Distribution(side)),
        _ => None,
    };
    if purpose.is_some() {
        // A compressed output could not be read.
        let headers = context.request.headers_mut();
        headers.remove(header::ACCEPT_ENCODING);
    }
    let warm_up = (comparison.trial.as_ref()).map_or(0, |it| it.policy.warm_up_seconds());
    let age = now.saturating_duration_since(*member.first_compared.get_or_init(|| now));
    Some(Box::new(Observation {
        shared: Arc::clone(shared),
        // An original is counted together with its copy.
        is_counted: comparison.copies().is_none(),
        comparison,
        version,
        sent: now,
        is_timed: age >= Duration::from_secs(warm_up),
        is_error: false,
        has_begun: false,
        purpose: purpose.unwrap_or_default(),
        output: None,
    }))
}

/// With what came of it. `Ok(None)` means that the pod has failed, and another will be tried.
pub(crate) fn end(
    observation: Option<Box<Observation>>,
    member: &Member,
    outcome: Result<Option<Response<Body>>, Error>,
) -> Result<Option<Response<Body>>, Error> {
    let Ok(Some(mut response)) = outcome else {
        if let Some(mut observation) = observation {
            // A request that broke off is its caller's fault.
            match matches!(&outcome, Err(error) if error.status().is_client_error()) {
                true => (observation.is_counted, observation.is_timed) = (false, false),
                false => observation.fail(),
            }
        }
        return outcome;
    };
    if let Some(revision) = &member.revision {
        response.headers_mut().insert(VERSION, revision.clone());
    }
    let Some(mut observation) = observation else {
        return Ok(Some(response));
    };
    observation.is_error = is_error(response.status()) || is_grpc_error(response.headers());
    if !observation.is_error && !matches!(observation.purpose, Purpose::None) {
        let budget = &observation.shared.comparing_budget;
        observation.output = Buffer::for_body(response.body(), budget, LARGEST_OUTPUT).ok();
    }
    Ok(Some(response.map(|body| body.tapped(Some(*observation)))))
}

/// A transformer that gets only copies makes only copies of its own calls.
fn is_from_copy(context: &Context, destination: &Destination) -> bool {
    let is_target = |other: Destination| {
        (other.pool().comparison()).is_some_and(|it| it.is_target(context.caller.address))
    };
    destination.service.spec.components.len() > 1
        && (destination.service.components())
            .filter(|it| it.component().trial.is_some())
            .any(is_target)
}

/// Bad requests reach both versions alike. If only one rejects them, its inputs have changed.
fn is_error(status: StatusCode) -> bool {
    status.is_client_error() || status.is_server_error()
}

fn is_grpc_error(headers: &HeaderMap) -> bool {
    headers.get("grpc-status").is_some_and(|it| it != "0")
}

impl Tap for Observation {
    fn add(mut self, data: &[u8]) -> Option<Self> {
        self.has_begun = true;
        self.output.take_if(|it| it.push(data).is_err());
        Some(self)
    }

    fn end(mut self, trailers: Option<&HeaderMap>) {
        self.is_error |= trailers.is_some_and(is_grpc_error);
        self.has_begun = true;
        let (shared, comparison) = (Arc::clone(&self.shared), Arc::clone(&self.comparison));
        let output = self.output.take().filter(|_| !self.is_error);
        match (
            std::mem::take(&mut self.purpose),
            output.map(Buffer::freeze),
        ) {
            (Purpose::Agreement(copy), output) => {
                if output.is_none() && !self.is_error {
                    return comparison.evidence.lock().skip_pair(copy::TOO_LARGE);
                }
                tokio::spawn(copy.run(shared, comparison, output, self.sent.elapsed()));
            }
            (Purpose::Distribution(side), Some(output)) => {
                let sampling = move || sample(&comparison, side, &output);
                tokio::spawn(async move { parse(&shared, sampling).await });
            }
            _ => {}
        }
    }

    fn fail(mut self) {
        self.is_error = true;
        self.end(None);
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let mut evidence = self.comparison.evidence.lock();
        if self.is_counted {
            evidence.add_request(self.version, self.is_error || !self.has_begun);
        }
        // A version must not look quick because it fails.
        if self.is_timed && !self.is_error {
            evidence.add_latency(self.version, self.sent.elapsed());
        }
    }
}

/// Runs `work` away from callers' requests, and one at a time, since no budget counts what it parses.
async fn parse<T: Send + 'static>(
    shared: &Shared,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let _turn = shared.parsing.lock().await;
    tokio::task::spawn_blocking(work).await.ok()
}

fn sample(comparison: &Comparison, side: Side, body: &Bytes) {
    let began = Instant::now();
    let rows = output::read(body).unwrap_or_default();
    (comparison.evidence.lock()).add_output(side, fastrand::choice(&rows), &comparison.tolerance);
    comparison.rest_after_sample(began);
}
