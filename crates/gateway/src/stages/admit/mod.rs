//! Admit: whether this caller may send this request to the component that it resolved to.

mod control_paths;

use crate::context::Context;
use crate::error::Error;
use crate::pool::PoolError;
use crate::table::Destination;

pub(crate) fn admit(context: &Context, destination: &Destination) -> Result<(), Error> {
    let service = &destination.service.spec;
    if context.caller.is_outside
        && !service.exposes_control_paths
        && control_paths::is_control_path(context.request.method(), context.path())
    {
        return Err(Error::Forbidden(format!(
            "this path controls the server of {}, and is closed to callers from outside; its owner \
             can open it with the annotation salver.dev/expose-control-paths: \"true\"",
            service.id
        )));
    }
    // A transformer would only pass on a less clear error.
    for needed in destination.needs() {
        if let Err(cause @ PoolError::NoPod(_)) = needed.pool().any_member() {
            return Err(Error::of(&needed, cause));
        }
    }
    Ok(())
}
