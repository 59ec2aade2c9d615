//! A request that names its service by its host, or by the beginning of its path.

use std::borrow::Cow;

use crate::caller::Caller;
use crate::context::Context;
use crate::error::Error;
use crate::openai::OpenAiPath;
use crate::spec::EXPLAINER;
use crate::table::{Destination, Resolution, Table};

/// A model's name may hold slashes, but this many are enough.
const MOST_SEGMENTS: usize = 12;

pub(super) fn find(table: &Table, context: &mut Context) -> Result<Option<Destination>, Error> {
    let host = salver_http::host(&context.request).map(lower_case);
    let found = match host.and_then(|host| table.names.host(&context.caller, &host)) {
        Some(destination) => Some(destination),
        None => strip_prefix(table, context)?,
    };
    Ok(found.map(|destination| explainer_if_asked(destination, context.path())))
}

fn lower_case(host: &str) -> Cow<'_, str> {
    match host.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => host.to_ascii_lowercase().into(),
        false => host.into(),
    }
}

/// The service that the path begins with. The request keeps the rest of the path.
pub(super) fn strip_prefix(
    table: &Table,
    context: &mut Context,
) -> Result<Option<Destination>, Error> {
    let Some((destination, length)) = prefix(table, &context.caller, context.path()) else {
        return Ok(None);
    };
    let whole = context
        .request
        .uri()
        .path_and_query()
        .map_or("", |it| it.as_str());
    let rest = whole.get(length..).unwrap_or_default();
    let slash = if rest.starts_with('/') { "" } else { "/" };
    context.set_path_and_query([slash, rest].concat())?;
    Ok(Some(destination))
}

fn prefix(table: &Table, caller: &Caller, path: &str) -> Option<(Destination, usize)> {
    let mut ends = path
        .match_indices('/')
        .map(|(at, _)| at)
        .skip(1)
        .chain([path.len()]);
    let after_publishers = path.strip_prefix("/publishers/");
    if after_publishers.is_some_and(|rest| rest.split('/').nth(1) == Some("models")) {
        let ends = Vec::from_iter(ends.take(MOST_SEGMENTS));
        return ends.into_iter().rev().find_map(|end| {
            match table.names.model(caller, &path[1..end]) {
                Resolution::Found(destination) => Some((destination, end)),
                _ => None,
            }
        });
    }
    let end = ends.nth(1)?;
    let destination = table.names.path(caller, &path[..end])?;
    // The shared paths come before a namespace that is named `v1` or `v2`.
    OpenAiPath::parse(path)
        .is_none()
        .then_some((destination, end))
}

pub(super) fn explainer_if_asked(destination: Destination, path: &str) -> Destination {
    let is_asked = destination.is_entry() && path.trim_end_matches('/').ends_with(":explain");
    let explainer = is_asked.then(|| destination.service.component(EXPLAINER));
    explainer.flatten().unwrap_or(destination)
}
