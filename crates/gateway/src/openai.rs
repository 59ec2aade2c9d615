//! The OpenAI routes: the `model` of a request chooses the service, and its prompt the pod.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use percent_encoding::percent_decode_str;
use salver_api::llm::published;
use salver_proxy::LIMIT;
use salver_proxy::pool::Via;
use salver_proxy::question::{Question, card, names_a_model};
use salver_proxy::wire::{self, Body, Peer, Style};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::Gateway;
use crate::dispatch::{Audience, send};
use crate::table::{Name, Service, Table, Target};

const MODELS: &str = "/v1/models";
const READ_WITHIN: Duration = Duration::from_secs(60);

/// Whether the gateway takes this path for itself, where no host names a service.
pub(crate) fn is_shared(path: &str) -> bool {
    names_a_model(path)
        || path
            .strip_prefix(MODELS)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A plain name cannot pass for a published one, or it could stand for another namespace's model.
fn find<'a>(table: &'a Table, audience: Audience, model: &str) -> Option<&'a Target> {
    audience.find(
        table,
        if model.starts_with("publishers/") {
            Name::Published
        } else {
            Name::Model
        },
        model,
    )
}

/// The name by which the engine knows what was asked for.
fn plain<'a>(service: &'a Service, asked: &str) -> Option<&'a String> {
    service
        .route
        .models
        .keys()
        .find(|model| *model == asked || published(&service.id.namespace, model) == asked)
}

pub(crate) async fn by_model(
    gateway: &Gateway,
    audience: Audience,
    request: Request<Body>,
    peer: Peer,
) -> Response<Body> {
    if !names_a_model(request.uri().path()) {
        return describe(&request, cards(&gateway.table.read(), audience));
    } else if request.method() != Method::POST {
        return Style::OpenAi.refuse(
            StatusCode::METHOD_NOT_ALLOWED,
            "this path takes POST requests",
        );
    }
    let (head, body) = request.into_parts();
    let json = match read(gateway, body).await {
        Ok(read) => read,
        Err(refusal) => return refusal,
    };
    let question = match Question::parse(json) {
        Ok(question) => question,
        Err(malformed) => return Style::OpenAi.refuse(StatusCode::BAD_REQUEST, malformed),
    };
    let Some(asked) = &question.model else {
        return Style::OpenAi.refuse(
            StatusCode::BAD_REQUEST,
            format_args!("the request has no `model`; {MODELS} lists them"),
        );
    };
    let found = find(&gateway.table.read(), audience, asked).cloned();
    let Some(target) = found else {
        let message = format!(
            "there is no model named {:?}; {MODELS} lists them",
            &asked[..asked.floor_char_boundary(200)]
        );
        return Style::OpenAi.refuse(StatusCode::NOT_FOUND, message);
    };
    let json = question.asking(plain(&target.service, asked).unwrap_or(asked));
    let via = Via {
        prefix: question.into_prefix(),
        ..Via::default()
    };
    send(&target, None, via, with_body(head, json), peer).await
}

/// A request whose path or port has named the service. What the gateway cannot read is the engine's
/// to judge.
pub(crate) async fn to_service(
    gateway: &Gateway,
    target: &Target,
    request: Request<Body>,
    peer: Peer,
) -> Response<Body> {
    let (service, generates) = (&target.service, names_a_model(request.uri().path()));
    if !generates && !service.is_stopped() && !service.pools[target.index].has_replica() {
        // Clients poll this, and it must wake nothing.
        return describe(
            &request,
            service
                .route
                .models
                .keys()
                .map(|model| card(model, &service.id.namespace))
                .collect(),
        );
    } else if !generates || request.method() != Method::POST {
        let is_poll = request.method() == Method::GET;
        return send(
            target,
            None,
            Via {
                is_poll,
                ..Via::default()
            },
            request,
            peer,
        )
        .await;
    }
    let (head, body) = request.into_parts();
    let mut json = match read(gateway, body).await {
        Ok(read) => read,
        Err(refusal) => return refusal,
    };
    let question = Question::parse(json.clone()).ok();
    if let Some((question, model)) = question
        .as_ref()
        .and_then(|it| Some((it, plain(service, it.model.as_ref()?)?)))
    {
        json = question.asking(model);
    }
    let via = Via {
        prefix: question.and_then(Question::into_prefix),
        ..Via::default()
    };
    send(target, None, via, with_body(head, json), peer).await
}

fn with_body(mut head: http::request::Parts, json: Bytes) -> Request<Body> {
    head.headers
        .insert(header::CONTENT_LENGTH, HeaderValue::from(json.len()));
    Request::from_parts(head, Body::whole(json))
}

/// The deadline keeps a few slow uploads from holding all the memory that there is for this.
async fn read(gateway: &Gateway, body: Body) -> Result<Bytes, Response<Body>> {
    let late = |_| {
        let message = format!(
            "the request did not arrive within {} seconds",
            READ_WITHIN.as_secs()
        );
        Style::OpenAi.refuse(StatusCode::REQUEST_TIMEOUT, message)
    };
    let read = timeout(READ_WITHIN, gateway.reading.read(body, LIMIT))
        .await
        .map_err(late)?;
    read.map_err(|error| Style::OpenAi.refuse_body(&error))
}

/// Each model under the shortest name that reaches it.
fn cards(table: &Table, audience: Audience) -> Vec<Value> {
    let mut cards = Vec::new();
    for service in table
        .services
        .values()
        .filter(|service| !service.is_stopped())
    {
        let namespace = &service.id.namespace;
        let reaches = |name: &String| {
            find(table, audience, name).is_some_and(|target| target.service.id == service.id)
        };
        let names = service.route.models.keys().filter_map(|model| {
            [model.clone(), published(namespace, model)]
                .into_iter()
                .find(reaches)
        });
        cards.extend(names.map(|name| card(&name, namespace)));
    }
    cards.sort_by(|a, b| a["id"].as_str().cmp(&b["id"].as_str()));
    cards
}

fn describe(request: &Request<Body>, cards: Vec<Value>) -> Response<Body> {
    let name = percent_decode_str(request.uri().path()[MODELS.len()..].trim_matches('/'))
        .decode_utf8_lossy();
    let found = match request.method() {
        &Method::GET | &Method::HEAD if name.is_empty() => {
            Some(json!({"object": "list", "data": cards}))
        }
        &Method::GET | &Method::HEAD => cards.into_iter().find(|card| card["id"] == *name),
        _ => None,
    };
    let unknown = "no language model has this name; for another service, use its host, or start \
                   the path with /NAMESPACE/NAME";
    found.map_or_else(
        || Style::OpenAi.refuse(StatusCode::NOT_FOUND, unknown),
        |found| wire::json(StatusCode::OK, &found),
    )
}
