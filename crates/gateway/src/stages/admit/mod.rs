//! Admit: whether this caller may send this request to the component that it resolved to.

mod control_paths;
mod transfers;

pub(super) use control_paths::is_control_path;
use hyper::body::Body as _;

use super::authorize::{authorize, introduce};
use crate::context::Context;
use crate::error::Error;
use crate::pool::PoolError;
use crate::state::Shared;
use crate::table::Destination;

pub(crate) async fn admit(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
) -> Result<(), Error> {
    let service = &destination.service.spec;
    authorize(shared, context, destination).await?;
    introduce(context, service);
    if let Some(record) = &context.record {
        record.set_caller(&context.caller);
    }
    if context.caller.is_outside
        && !service.exposes_control_paths
        && is_control_path(context.request.method(), context.path())
    {
        return Err(Error::Forbidden(format!(
            "this path controls the server of {}, and is closed to callers from outside; its owner \
             can open it with the annotation salver.dev/expose-control-paths: \"true\"",
            service.id
        )));
    }
    if destination.has_prefill() && !context.request.body().is_end_stream() {
        Box::pin(transfers::check(shared, context)).await?;
    }
    // A transformer would only pass on a less clear error.
    for needed in destination.needs() {
        if let Err(cause @ PoolError::NoPod(_)) = needed.pool().any_member() {
            return Err(Error::of(&needed, cause));
        }
    }
    Ok(())
}
