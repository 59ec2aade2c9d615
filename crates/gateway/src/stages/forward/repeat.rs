//! Sends a prompt to a second pod if the first fails before any byte of its response.
//!
//! An engine sends the head of a stream at once, long before its first token. So the head is kept
//! from the caller until some of the body has come.

use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::body::Body as _;
use salver_http::{Body, Buffer, Reservation};
use tokio::time::timeout;

use super::attempts::Attempts;
use super::until_gone::{self, Sending, Unserved};
use crate::context::{Context, Prefill};
use crate::lease::AnyPermit;
use crate::pool::{Member, Outcome, PoolError};
use crate::state::Shared;
use crate::table::Destination;

/// A second copy of a request, which shares the first one's bytes and keeps them in memory.
pub(super) struct Spare {
    pub request: Request<Body>,
    _memory: Reservation,
}

impl Spare {
    pub fn of(
        shared: &Shared,
        context: &Context,
        destination: &Destination,
        attempts: &Attempts,
    ) -> Option<Box<Self>> {
        // No other pod has the response that it goes on from.
        let is_bound = context.hints.member.is_some();
        let is_repeatable = context.prompt.as_ref()?.is_repeatable && !is_bound;
        let has_other_way =
            destination.pool().has_choice() || matches!(context.prefill, Prefill::Done(_));
        if !is_repeatable || !attempts.allows_repeat(has_other_way) {
            return None;
        }
        let original = &context.request;
        let size = original.body().size_hint().lower() as usize;
        let _memory = shared.repeating_budget.reserve(Buffer::cost(size))?;
        let mut request = Request::new(original.body().try_clone()?);
        (*request.method_mut(), *request.uri_mut()) =
            (original.method().clone(), original.uri().clone());
        (*request.version_mut(), *request.headers_mut()) =
            (original.version(), original.headers().clone());
        Some(Box::new(Self { request, _memory }))
    }
}

pub(super) async fn first_byte(
    sending: Sending<'_>,
    member: &Member,
    limit: Duration,
    permit: Option<&mut AnyPermit>,
) -> Result<Response<Body>, Unserved> {
    let lost = |outcome, cause| Unserved::Lost(outcome, PoolError::NoResponse(cause));
    let beginning = async {
        let mut response = until_gone::head(sending, member, limit).await?;
        // A sidecar says these for an engine that has died. No caller's input causes them.
        if let status @ (StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE) =
            response.status()
        {
            return Err(lost(Outcome::Refused, format!("it said {status}")));
        }
        if response.body().is_in_memory() || !response.status().is_success() {
            return Ok(response);
        }
        match timeout(limit, response.body_mut().peek(|data| !data.is_empty())).await {
            Ok(Err(error)) => Err(lost(Outcome::Broke, error.to_string())),
            Ok(Ok(data)) if data.is_empty() => {
                Err(lost(Outcome::Broke, "it sent only a head".to_owned()))
            }
            // If the head came in time, the caller decides how long to wait for the rest.
            _ => Ok(response),
        }
    };
    tokio::select! {
        biased;
        outcome = beginning => outcome,
        () = AnyPermit::stalled(permit) => Err(lost(Outcome::Stalled, "it has stalled".to_owned())),
    }
}
