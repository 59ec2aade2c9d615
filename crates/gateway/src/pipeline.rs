//! The way of every request, stage by stage.
//!
//! A new feature is a stage here, or a policy in [`spec`](crate::spec) that a stage reads. Who the
//! caller is belongs in `identify`. Whether that caller may use the service belongs in `admit`,
//! which sees the service that the request resolved to, however it was named.

use std::mem;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, Version};
use http_body_util::BodyExt;
use salver_http::Body;
use tokio::time::timeout;

use crate::context::Context;
use crate::error::Error;
use crate::listener::Listener;
use crate::pool::PoolError;
use crate::stages::{
    Attempts, Next, Standby, admit, compare, cors, forward, identify, limit, meter, observe, pick,
    route, wake,
};
use crate::state::Shared;

const LONGEST_DISCARD: Duration = Duration::from_secs(1);

pub(crate) async fn handle(
    shared: &Arc<Shared>,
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
    shared: &Arc<Shared>,
    listener: &Listener,
    context: &mut Context,
) -> Result<Response<Body>, Error> {
    if let Some(preflight) = cors(shared, context) {
        return Ok(preflight);
    }
    identify(shared, listener, context)?;
    let mut destination = match route(shared, listener, context).await? {
        Next::Continue(destination) => destination,
        Next::Respond(response) => return Ok(response),
    };
    let mut standby = match destination.service.spec.fallback {
        Some(_) => Box::pin(Standby::find(shared, context, &destination)).await?,
        None => None,
    };
    let (mut attempts, mut is_admitted) = (Attempts::new(standby.is_some()), false);
    loop {
        let mut passed_over = None;
        if let Some(standby) = standby.take_if(|it| it.is_better_than(&destination)) {
            let fallback = Box::pin(standby.take_over(shared, context)).await?;
            (passed_over, is_admitted) = (Some(mem::replace(&mut destination, fallback)), false);
        }
        if !mem::replace(&mut is_admitted, true) {
            admit(shared, context, &destination).await?;
            meter(context, &destination);
            limit(shared, context, &destination).await?;
        }
        passed_over.iter().for_each(wake);
        let hop = match pick(shared, context, &destination).await {
            Ok(Next::Continue(hop)) => hop,
            Ok(Next::Respond(response)) => return Ok(response),
            // Its last pod has gone while it waited.
            Err(Error::Component {
                cause: PoolError::NoPod(_),
                ..
            }) if standby
                .as_ref()
                .is_some_and(|it| it.is_better_than(&destination)) =>
            {
                continue;
            }
            Err(error) => return Err(error),
        };
        let member = Arc::clone(&hop.member);
        let observation = compare::begin(shared, context, &destination, &member);
        let outcome = forward(shared, context, &destination, hop, &mut attempts).await;
        // With no response and no error, another pod may get the request.
        if let Some(response) = compare::end(observation, &member, outcome)? {
            return Ok(response);
        }
    }
}
