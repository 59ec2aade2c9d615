//! Observe: every request ends here, with a response or an error, and is metered.

use http::{HeaderValue, Response, StatusCode, header};
use salver_http::Body;

use super::cors;
use crate::context::Context;
use crate::error::Error;
use crate::lease::AnyPermit;
use crate::ledger::Counts;
use crate::pool::Progress;
use crate::state::Shared;
use crate::usage::{Follower, metered};

pub(crate) fn observe(
    shared: &Shared,
    mut context: Context,
    outcome: Result<Response<Body>, Error>,
) -> Response<Body> {
    if let Err(error @ (Error::Unauthenticated(_) | Error::Forbidden(_) | Error::OverLimit(_))) =
        &outcome
    {
        let code = [("code", error.status().as_u16())];
        shared.denied.get_or_create(&code).inc();
    }
    let mut response = outcome.unwrap_or_else(|error| error.into_response(context.error_format));
    if let Some(permit) = &mut context.permit {
        permit.report(Progress::Status(response.status().as_u16()));
    }
    response.headers_mut().extend(context.notes);
    if let Some(mut tally) = context.tally {
        if let Some(permit) = context.permit.take_if(|_| context.hints.job.is_some()) {
            tally.follower = Some(Box::new(permit));
        }
        let hides_usage = context.prompt.is_some_and(|prompt| prompt.hides_usage);
        response = metered(response, *tally, hides_usage);
    }
    cors::mark(context.page, response.headers_mut());
    if let Some(record) = context.record {
        record.set_caller(&context.caller);
        record.set_response(&response);
        response = response.map(|body| body.with_guard(record));
    }
    if context.must_reconnect && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    // The permit is dropped with the last byte, and then records the status and the duration.
    match context.permit {
        Some(permit) => response.map(|body| body.with_guard(permit)),
        None => response,
    }
}

/// A prompt's permit tells the scheduler of its tokens.
impl Follower for AnyPermit {
    fn on_token(&mut self, is_first: bool) {
        self.report(match is_first {
            true => Progress::FirstToken,
            false => Progress::MoreTokens,
        });
    }

    fn on_end(&mut self, Counts { input, output, .. }: Counts) {
        self.report(Progress::Used { input, output });
    }
}
