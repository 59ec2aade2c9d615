//! Tells one version of a model from another, without downloading it.

use std::time::Duration;

use crate::{
    Env, Error, Result, Silent,
    digest::digest,
    engine::Object,
    filter::Filter,
    settings::Settings,
    source::{self, Context, Model},
    uri::Location,
};

/// The caller has a copy to fall back on, so it should soon hear that there is no network.
const ATTEMPTS: u32 = 2;
const TIMEOUT: Duration = Duration::from_secs(5);

/// 32 hexadecimal digits that change whenever a [`pull`](crate::pull) of `uri` would bring other
/// files. They come from the listing's ETags, generations or digests, or from the commit. For a
/// local path they cover the size and time of each top-level entry, since a pull links to whatever
/// lies deeper.
///
/// `None` means that only a download can tell, as when an HTTP server sends neither `ETag` nor
/// `Last-Modified`. [`Error::is_unreachable`] tells a missing network from other errors.
pub async fn revision(uri: &str, env: &Env) -> Result<Option<String>, Error> {
    let usual = Settings::from_env(env)?;
    let settings = Settings {
        attempts: usual.attempts.min(ATTEMPTS),
        connect_timeout: TIMEOUT,
        max_retry_after: TIMEOUT,
        ..usual
    };
    let context = Context {
        env,
        settings,
        filter: Filter::from_env(env)?,
        progress: &Silent,
    };
    of(
        &source::find(Location::parse(uri)?, &context).await?,
        &context,
    )
}

pub(crate) fn of(model: &Model, context: &Context<'_>) -> Result<Option<String>> {
    let parts = match model {
        Model::Local(path) => Some(source::local::describe(path, &context.filter)?),
        Model::Git(repository) => Some(vec![repository.commit(), context.filter.describe()]),
        Model::Objects(listing) => listing.objects.iter().map(Object::revision).collect(),
    };
    Ok(parts.map(|mut parts| {
        parts.sort();
        parts.extend(crate::confidential::key_id(context.env).map(str::to_owned));
        digest(parts)
    }))
}
