//! The way of every request, stage by stage.
//!
//! A new feature is a stage here, or a policy in [`spec`](crate::spec) that a stage reads. Who the
//! caller is belongs in `identify`. Whether that caller may use the service belongs in `admit`,
//! which sees the service that the request resolved to, however it was named.

use std::net::IpAddr;
use std::time::Duration;

use http::{Request, Response, Version};
use http_body_util::BodyExt;
use salver_http::Body;
use tokio::time::timeout;

use crate::context::Context;
use crate::error::Error;
use crate::listener::Listener;
use crate::stages::{
    Attempts, Next, admit, cors, forward, identify, limit, meter, observe, pick, route,
};
use crate::state::Shared;

const LONGEST_DISCARD: Duration = Duration::from_secs(1);

pub(crate) async fn handle(
    shared: &Shared,
    listener: &Listener,
    request: Request<Body>,
    address: IpAddr,
) -> Response<Body> {
    let mut context = Context::new(request, address);
    context.record = shared
        .recorder
        .begin(&context.request, address, listener.is_inner());
    let outcome = run_stages(shared, listener, &mut context).await;
    if outcome.is_err() && context.request.version() == Version::HTTP_2 && !context.is_grpc() {
        Box::pin(discard(context.request.body_mut())).await;
    }
    observe(shared, context, outcome)
}

/// A response that comes before the end of its request resets the stream, and curl then reports the
/// reset in place of the response.
async fn discard(body: &mut Body) {
    let reading = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = timeout(LONGEST_DISCARD, reading).await;
}

async fn run_stages(
    shared: &Shared,
    listener: &Listener,
    context: &mut Context,
) -> Result<Response<Body>, Error> {
    if let Some(preflight) = cors(shared, context) {
        return Ok(preflight);
    }
    identify(shared, listener, context)?;
    let destination = match route(shared, listener, context).await? {
        Next::Continue(destination) => destination,
        Next::Respond(response) => return Ok(response),
    };
    admit(shared, context, &destination).await?;
    meter(context, &destination);
    limit(shared, context, &destination).await?;
    let mut attempts = Attempts::default();
    loop {
        let hop = match pick(shared, context, &destination).await? {
            Next::Continue(hop) => hop,
            Next::Respond(response) => return Ok(response),
        };
        // With no response and no error, no byte was sent, and another pod may get the request.
        if let Some(response) = forward(shared, context, &destination, hop, &mut attempts).await? {
            return Ok(response);
        }
    }
}
