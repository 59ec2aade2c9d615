//! Tells one version of a model from another, without downloading it.

use crate::{
    Env, Error, Result, Silent,
    digest::digest,
    engine::Object,
    filter::Filter,
    settings::Settings,
    source::{self, Context, Model},
    uri::Location,
};

/// 32 hexadecimal digits that change whenever a [`pull`](crate::pull) of `uri` would bring other
/// files. They come from the listing's ETags, generations or digests, or from the commit. For a
/// local path they cover the size and time of each top-level entry, since a pull links to whatever
/// lies deeper.
///
/// `None` means that only a download can tell, as when an HTTP server sends neither `ETag` nor
/// `Last-Modified`. [`Error::is_unreachable`] tells a missing network from other errors.
pub async fn revision(uri: &str, env: &Env) -> Result<Option<String>, Error> {
    // The caller has a copy to fall back on, so it should soon hear that there is no network.
    let settings = Settings::from_env(env)?.impatient();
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
