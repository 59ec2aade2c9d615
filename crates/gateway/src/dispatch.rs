//! Finds the service that a request means, and sends the request to its pool.

use std::borrow::Cow;
use std::sync::Arc;

use http::{HeaderName, HeaderValue, Request, Response, StatusCode, Uri, header};
use salver_api::Kind;
use salver_api::inference_service::Role;
use salver_proxy::pool::{Refusal, Via};
use salver_proxy::wire::{Body, Peer, Style, is_grpc};

use crate::table::{Name, Table, Target};
use crate::{Gateway, openai};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// A model's name may hold slashes, but this many are enough.
const MOST_SEGMENTS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    Public,
    Internal,
}

impl Audience {
    /// To the public, a cluster-local service does not exist. Its names are still its own.
    pub fn find<'a>(self, table: &'a Table, kind: Name, name: &str) -> Option<&'a Target> {
        table
            .find(kind, name)
            .filter(|target| self == Self::Internal || !target.service.route.is_private)
    }
}

pub(crate) async fn answer(
    gateway: Arc<Gateway>,
    audience: Audience,
    mut request: Request<Body>,
    peer: Peer,
) -> Response<Body> {
    let found = find(&gateway.table.read(), audience, &request);
    match found {
        Some((target, prefix)) => {
            strip(request.uri_mut(), prefix);
            forward(&gateway, &target, None, request, peer).await
        }
        None if openai::is_shared(request.uri().path()) => {
            Box::pin(openai::by_model(&gateway, audience, request, peer)).await
        }
        None => Style::of(&request).refuse(
            StatusCode::NOT_FOUND,
            "no service has this host or path; use a service's host, or start the path with \
             /NAMESPACE/NAME",
        ),
    }
}

/// The target, and how much of the path named it.
fn find(table: &Table, audience: Audience, request: &Request<Body>) -> Option<(Target, usize)> {
    let path = request.uri().path();
    let (target, prefix) = match host(request)
        .and_then(|host| audience.find(table, Name::Host, &host))
    {
        Some(target) => (target, 0),
        // These come before a namespace that is named `v1` or `publishers`.
        None if openai::is_shared(path) => return None,
        None => {
            let ends = path
                .match_indices('/')
                .map(|(at, _)| at)
                .skip(1)
                .chain([path.len()]);
            if path
                .strip_prefix("/publishers/")
                .is_some_and(|rest| rest.split('/').nth(1) == Some("models"))
            {
                let named =
                    |end: usize| Some((audience.find(table, Name::Published, &path[1..end])?, end));
                ends.take(MOST_SEGMENTS).filter_map(named).last()?
            } else {
                let end = ends.into_iter().nth(1)?;
                (audience.find(table, Name::Path, &path[..end])?, end)
            }
        }
    };
    let explains = target.index == 0 && path.ends_with(":explain");
    let explainer = explains
        .then(|| target.service.index_of(Role::Explainer.as_str()))
        .flatten();
    Some((
        Target {
            index: explainer.unwrap_or(target.index),
            ..target.clone()
        },
        prefix,
    ))
}

fn host(request: &Request<Body>) -> Option<Cow<'_, str>> {
    let host = request
        .uri()
        .host()
        .or_else(|| request.headers().get(header::HOST)?.to_str().ok())?;
    let host = host.split(':').next()?.trim_end_matches('.');
    Some(if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
        host.to_ascii_lowercase().into()
    } else {
        host.into()
    })
}

fn strip(uri: &mut Uri, prefix: usize) {
    let Some(rest) = uri
        .path_and_query()
        .filter(|_| prefix > 0)
        .map(|whole| &whole.as_str()[prefix..])
    else {
        return;
    };
    let rest = if rest.starts_with('/') {
        rest.parse()
    } else {
        format!("/{rest}").parse()
    };
    let mut parts = std::mem::take(uri).into_parts();
    parts.path_and_query = rest.ok();
    *uri = Uri::from_parts(parts).unwrap_or_default();
}

/// With no `port`, the request's protocol chooses one.
pub(crate) async fn forward(
    gateway: &Gateway,
    target: &Target,
    port: Option<usize>,
    request: Request<Body>,
    peer: Peer,
) -> Response<Body> {
    if target.service.id.kind == Kind::LlmService && openai::is_shared(request.uri().path()) {
        return Box::pin(openai::to_service(gateway, target, request, peer)).await;
    }
    send(target, port, Via::default(), request, peer).await
}

pub(crate) async fn send(
    Target { service, index }: &Target,
    port: Option<usize>,
    via: Via,
    mut request: Request<Body>,
    Peer(peer): Peer,
) -> Response<Body> {
    let (component, is_grpc) = (&service.route.components[*index], is_grpc(&request));
    let port = port
        .or_else(|| {
            component
                .ports
                .iter()
                .position(|port| port.is_grpc == is_grpc)
        })
        .unwrap_or(0);
    if let Ok(peer) = HeaderValue::try_from(peer.to_string()) {
        request.headers_mut().append(FORWARDED_FOR, peer);
    }
    service.pools[*index]
        .send(request, Via { port, ..via })
        .await
        .unwrap_or_else(|refusal| {
            let style = match service.id.kind {
                _ if is_grpc => Style::Grpc,
                Kind::LlmService => Style::OpenAi,
                _ => Style::Inference,
            };
            let name = format!("{}/{}", service.id.namespace, service.id.name);
            match &refusal {
                Refusal::Request(_) => style.refuse(refusal.status(), &refusal),
                _ if service.is_stopped() => {
                    style.refuse(refusal.status(), format_args!("{name} is stopped"))
                }
                _ => style.refuse(
                    refusal.status(),
                    format_args!("the {} of {name} {refusal}", component.name),
                ),
            }
        })
}
