//! Whether a caller may use a service. `admit` asks for every request. `route` asks first where it
//! would read a body or respond for the service, so that a stranger costs and learns nothing.

use std::sync::Arc;

use futures::future::try_join_all;
use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::identify::{check_token, forged_headers, remove_credentials};
use crate::caller::{Caller, Identity};
use crate::context::Context;
use crate::error::Error;
use crate::openai::Operation;
use crate::spec::Service;
use crate::state::Shared;
use crate::table::{Destination, ServiceEntry};

const CALLER: HeaderName = HeaderName::from_static("x-salver-caller");
const GROUPS: HeaderName = HeaderName::from_static("x-salver-groups");
/// For one request, so that a listing of many models leaves turns for other callers.
const REVIEWS_AT_ONCE: usize = 4;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b',').add(b' ');

pub(super) async fn authorize(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
) -> Result<(), Error> {
    let service = &destination.service.spec;
    if let Some(record) = &context.record {
        record.set_destination(&service.id, &destination.component().name);
    }
    if !context.caller.must_authenticate_for(service) || context.caller.is_granted(service) {
        return Ok(());
    }
    if Operation::of(context.path()).is_some() {
        context.use_llm_errors();
    }
    let caller = &mut context.caller;
    if !caller.is_outside
        && let Some(owner) = shared.table.read().insider(caller.address, &service.id)
    {
        caller.identity = Identity::Insider(owner.clone());
        return Ok(());
    }
    let one = std::slice::from_ref(&destination.service);
    Box::pin(learn_rights(shared, context, one)).await?;
    match context.caller.rejection() {
        Some(rejection) => Err(rejection.into()),
        None if context.caller.is_granted(service) => Ok(()),
        None => Err(Error::Forbidden(why_not(&context.caller, service))),
    }
}

/// Has the caller's token checked for those of `services` that need that, so that
/// [`Caller::may_use`] knows.
pub(super) async fn learn_rights(
    shared: &Shared,
    context: &mut Context,
    services: &[Arc<ServiceEntry>],
) -> Result<(), Error> {
    let caller = &context.caller;
    let services = services.iter().map(|service| &service.spec);
    let protected = services.filter(|it| caller.sees(it) && caller.must_authenticate_for(it));
    let protected = Vec::from_iter(protected.map(|service| &service.id));
    if !protected.is_empty() {
        check_token(shared, context).await;
    }
    if let Identity::User(session) = &context.caller.identity {
        for part in protected.chunks(REVIEWS_AT_ONCE) {
            try_join_all(part.iter().map(|id| shared.users.authorize(session, id))).await?;
        }
    }
    Ok(())
}

fn why_not(caller: &Caller, service: &Service) -> String {
    let remedy = match &caller.identity {
        Identity::User(session) if session.is_reviewed() => "it needs the right to `get` it",
        Identity::User(_) => "it is in none of the groups of salver.dev/allowed-groups",
        _ => "the key is for other services",
    };
    let name = caller.name().unwrap_or_default();
    format!("{name} may not use {}: {remedy}", service.id)
}

/// Tells the model who is calling, if the credential is for its service.
pub(super) fn introduce(context: &mut Context, service: &Service) {
    let (caller, headers) = (&context.caller, context.request.headers_mut());
    let is_protected = caller.must_authenticate_for(service);
    if is_protected && !matches!(caller.identity, Identity::Insider(_)) {
        remove_credentials(headers);
        for name in forged_headers(headers, true) {
            headers.remove(name);
        }
    }
    if !(is_protected || caller.is_granted(service)) {
        return;
    }
    let name = || list(caller.name().as_slice());
    let (name, groups) = match &caller.identity {
        Identity::Key(key) => (key.header.get_or_init(name).clone(), None),
        Identity::User(session) => (name(), list(&session.user.groups)),
        _ => (name(), None),
    };
    for (header, value) in [(CALLER, name), (GROUPS, groups)] {
        if let Some(value) = value {
            headers.insert(header, value);
        }
    }
}

fn list(items: &[String]) -> Option<HeaderValue> {
    let escaped = items
        .iter()
        .map(|item| utf8_percent_encode(item, ESCAPED).to_string());
    let list = Vec::from_iter(escaped).join(",");
    HeaderValue::try_from(list).ok().filter(|it| !it.is_empty())
}
