//! Engines that pass KV caches to each other connect to whatever host a request names, so only the
//! gateway may name one.

use crate::context::Context;
use crate::error::Error;
use crate::openai::check_names_no_host;
use crate::stages::route::read_body;
use crate::state::Shared;

/// On every path, since an engine has more paths for prompts than the gateway knows.
pub(super) async fn check(shared: &Shared, context: &mut Context) -> Result<(), Error> {
    let body = read_body(shared, context).await?;
    check_names_no_host(&body)
        .map_err(|cause| Error::BadRequest(format!("this model has prefill pods, so {cause}")))
}
