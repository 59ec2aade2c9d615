//! The OpenAI paths: the `model` of a request chooses the service, and its prompt the pod.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Response, StatusCode, header};
use hyper::body::Body as _;
use salver_http::{Body, Buffer, JSON, read_within};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Routed;
use crate::caller::Identity;
use crate::context::{Context, Prompt};
use crate::error::{Error, quoted};
use crate::openai::{self, LARGEST_BODY, MODELS, ModelField, OpenAiPath, Operation, Splice};
use crate::peers::{PeerMessage, Placement};
use crate::schedule::{Job, Prefix, name_hash};
use crate::stages::Next;
use crate::stages::authorize::{authorize, learn_rights};
use crate::state::Shared;
use crate::table::{Destination, Resolution, ServiceEntry};
use crate::usage::prompt_tokens;

/// It keeps a few slow uploads from holding all the memory that there is for reading.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// A request to the base URL that all language models share. If it names no model, it goes to
/// `default`.
pub(super) async fn among_all(
    shared: &Shared,
    context: &mut Context,
    path: OpenAiPath,
    default: Option<Destination>,
) -> Routed {
    context.use_llm_errors();
    let in_query = openai::in_query(context.request.uri());
    if context.request.method() == Method::OPTIONS && in_query.is_none() {
        return Ok(Next::Respond(preflight(context)));
    }
    let named = match &path {
        OpenAiPath::Models(name) => {
            let cards = list_models(shared, context).await?;
            return describe(context, name.as_deref(), cards);
        }
        OpenAiPath::StoredResponse(id) => match find_response(shared, context, id).await {
            Some(destination) => return Ok(Next::Continue(destination)),
            None if in_query.is_none() && default.is_none() => {
                return Err(Error::NotFound(format!(
                    "the gateway knows no response {}; add ?model=MODEL to ask that model",
                    quoted(id)
                )));
            }
            None => Named::InQueryOnly,
        },
        OpenAiPath::NamesModel { .. } if context.request.method() == Method::POST => {
            read(shared, context).await?
        }
        OpenAiPath::NamesModel { has_prompt: true } if in_query.is_none() => {
            return Err(Error::WrongMethod(Method::POST));
        }
        OpenAiPath::NamesModel { .. } => Named::InQueryOnly,
    };
    let asked = named.model(in_query)?;
    let destination = match (&asked, default) {
        (Some(asked), _) => resolve(shared, context, asked).await?,
        (None, Some(default)) => default,
        (None, None) => {
            return Err(Error::BadRequest(format!(
                "the request has no `model`; {MODELS} lists them"
            )));
        }
    };
    // Several services may share the requests for one model.
    let earlier = find_previous(shared, context, &named).await;
    let namespace = &destination.service.spec.id.namespace;
    let has_model = |it: &Destination| {
        let is_named = |name: &String| it.service.model(name).is_some();
        it.service.spec.id.namespace == *namespace && asked.as_ref().is_some_and(is_named)
    };
    let destination = earlier.filter(has_model).unwrap_or(destination);
    rewrite(context, &destination, named, asked.as_deref())?;
    Ok(Next::Continue(destination))
}

/// A request whose host, path or port has named a language model's service.
pub(super) async fn within_service(
    shared: &Shared,
    context: &mut Context,
    destination: Destination,
) -> Routed {
    context.use_llm_errors();
    authorize(shared, context, &destination).await?;
    let (service, method) = (&destination.service, context.request.method());
    let checks_names = service.spec.engine.is_some();
    match OpenAiPath::parse(context.path()) {
        // Clients poll this, and it must wake nothing.
        Some(OpenAiPath::Models(name)) => {
            let is_awake = matches!(destination.pool().any_member(), Ok(Some(_)));
            if checks_names || !(is_awake || service.is_stopped()) {
                return describe(
                    context,
                    name.as_deref(),
                    openai::cards_of_service(service).await,
                );
            }
            context.is_poll = method == Method::GET;
        }
        Some(OpenAiPath::StoredResponse(id)) => drop(find_response(shared, context, &id).await),
        Some(OpenAiPath::NamesModel { has_prompt })
            if method == Method::POST && (has_prompt || checks_names) =>
        {
            let named = read(shared, context).await?;
            // What the gateway cannot read is for the engine to judge, if it does judge.
            let asked = named
                .model(None)
                .or_else(|error| if checks_names { Err(error) } else { Ok(None) })?;
            find_previous(shared, context, &named).await;
            rewrite(context, &destination, named, asked.as_deref())?;
        }
        _ => {}
    }
    Ok(Next::Continue(destination))
}

/// A prompt that no model's name has routed, such as one for an InferenceService.
pub(super) async fn read_prompt(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
) -> Result<(), Error> {
    authorize(shared, context, destination).await?;
    if let Named::InBody(body, field) = read(shared, context).await? {
        set_body(context, destination, body, field.ok(), None);
    }
    Ok(())
}

/// Makes a request for one language model a request for `model` of another service.
pub(in crate::stages) async fn readdress(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
    model: &str,
) -> Result<(), Error> {
    let hides_usage = context.prompt.take().is_some_and(|it| it.hides_usage);
    context.aliased_model = None;
    let named = read(shared, context).await?;
    rewrite(context, destination, named, Some(model))?;
    if let Some(prompt) = &mut context.prompt {
        (prompt.model, prompt.hides_usage) = (Some(model.to_owned()), hides_usage);
    }
    Ok(())
}

/// Where a request can name its model.
enum Named {
    InQueryOnly,
    /// The error says why the body has no one model.
    InBody(Bytes, Result<Box<ModelField>, String>),
}

impl Named {
    /// The body counts before the query, as it does for the engine.
    fn model(&self, in_query: Option<String>) -> Result<Option<String>, Error> {
        match self {
            Self::InBody(_, Ok(field)) => Ok(field.value.clone().or(in_query)),
            Self::InBody(_, Err(cause)) if in_query.is_none() => {
                Err(Error::BadRequest(cause.clone()))
            }
            _ => Ok(in_query),
        }
    }
}

/// The body is read whole, since its `model` may come last.
async fn read(shared: &Shared, context: &mut Context) -> Result<Named, Error> {
    let body = read_body(shared, context).await?;
    let field = ModelField::find(context.request.headers(), &body).map(Box::new);
    Ok(Named::InBody(body, field))
}

/// The request keeps its body, which is then in one piece.
pub(in crate::stages) async fn read_body(
    shared: &Shared,
    context: &mut Context,
) -> Result<Bytes, Error> {
    let body = std::mem::take(context.request.body_mut());
    let budget = match context.caller.requires_auth && context.caller.rejection().is_some() {
        true => &shared.strangers_budget,
        false => &shared.reading_budget,
    };
    let reading = timeout(READ_TIMEOUT, read_within(budget, body, LARGEST_BODY));
    let body = reading
        .await
        .map_err(|_| Error::TooSlow(READ_TIMEOUT.as_secs()))??;
    *context.request.body_mut() = Body::whole(body.clone());
    Ok(body)
}

/// The cards of the models that the caller may use. A client that lists models to try its key must
/// not take an empty list for success.
pub(super) async fn list_models(
    shared: &Shared,
    context: &mut Context,
) -> Result<Vec<Value>, Error> {
    let is_listed = |it: &&Arc<ServiceEntry>| {
        !it.spec.models.is_empty() && !it.is_stopped() && context.caller.sees(&it.spec)
    };
    let mut services = Vec::from_iter(
        shared
            .table
            .read()
            .services
            .values()
            .filter(is_listed)
            .cloned(),
    );
    learn_rights(shared, context, &services).await?;
    let (caller, had_some) = (&context.caller, !services.is_empty());
    services.retain(|service| caller.may_use(&service.spec));
    match caller.rejection() {
        Some(rejection) if services.is_empty() && (had_some || caller.requires_auth) => {
            Err(rejection.into())
        }
        _ => Ok(openai::cards_of_all(&shared.table, &services, caller).await),
    }
}

async fn resolve(
    shared: &Shared,
    context: &mut Context,
    asked: &str,
) -> Result<Destination, Error> {
    if matches!(
        context.caller.identity,
        Identity::Unchecked(_) | Identity::User(_)
    ) {
        let claimants = Vec::from_iter(shared.table.read().names.claimants(asked).cloned());
        learn_rights(shared, context, &claimants).await?;
    }
    let resolution = shared.table.read().names.model(&context.caller, asked);
    match resolution {
        Resolution::Found(destination) => Ok(destination),
        Resolution::Unknown => Err(unknown_model(asked)),
        Resolution::Ambiguous(names) => Err(Error::BadRequest(format!(
            "more than one namespace has a model named {}; use its qualified name: {}",
            quoted(asked),
            names.join(" or ")
        ))),
    }
}

fn unknown_model(asked: &str) -> Error {
    Error::NotFound(format!(
        "there is no model named {}; {MODELS} lists them",
        quoted(asked)
    ))
}

/// Gives the request the name by which the engine knows the model.
fn rewrite(
    context: &mut Context,
    destination: &Destination,
    named: Named,
    asked: Option<&str>,
) -> Result<(), Error> {
    let (service, engine) = (
        &destination.service,
        destination.service.spec.engine.as_ref(),
    );
    let model = match (asked, engine) {
        (Some(asked), Some(_)) => Some(service.model(asked).ok_or_else(|| unknown_model(asked))?),
        (Some(asked), None) => service.model(asked),
        (None, Some(_)) => service.spec.models.first(),
        (None, None) => None,
    };
    let alias = engine.and_then(|engine| engine.alias.as_ref());
    let name = alias.or(model.map(|model| &model.name)).map(String::as_str);
    // An InferenceService lists no models.
    let name = name.or(asked.filter(|_| service.spec.models.is_empty()));
    if let Some(model) = model.filter(|_| alias.is_some()) {
        context.aliased_model = Some(model.name.clone());
        context
            .request
            .headers_mut()
            .remove(header::ACCEPT_ENCODING);
    }
    if let Some(name) = name
        && openai::in_query(context.request.uri()).is_some_and(|it| it != name)
    {
        context.set_path_and_query(openai::query_with_model(context.request.uri(), name))?;
    }
    let Named::InBody(body, field) = named else {
        return Ok(());
    };
    let field = field.ok();
    // `curl -d` calls JSON a form, and these engines would reject it.
    if engine.is_some() && body.trim_ascii_start().starts_with(b"{") {
        let headers = context.request.headers_mut();
        headers.insert(header::CONTENT_TYPE, JSON);
    }
    let renaming = field.as_ref().zip(name);
    let renaming = renaming.and_then(|(field, name)| field.replacement(name));
    set_body(context, destination, body, field, renaming);
    Ok(())
}

/// Gives the request the body that the engine gets, and notes its prompt.
fn set_body(
    context: &mut Context,
    destination: &Destination,
    body: Bytes,
    field: Option<Box<ModelField>>,
    renaming: Option<Splice>,
) {
    let operation = Operation::of(context.path());
    let prompt = field.as_deref().zip(operation);
    context.hints.job =
        prompt.map(|(field, operation)| Arc::new(job(destination, operation, field, &body)));
    // The Responses API may run its tools at the server.
    let is_repeatable = prompt.is_some_and(|(field, operation)| {
        operation != Operation::Responses || (field.will_report_usage && !field.has_tools)
    });
    let most_output = field.as_ref().and_then(|it| it.most_output);
    let will_report_usage = field.as_ref().is_some_and(|it| it.will_report_usage);
    let (model, estimated_tokens, usage_request) = match field {
        Some(field) => (field.value, field.prompt_tokens, field.usage_request),
        None => (None, prompt_tokens(&body), None),
    };
    let is_optional = operation.is_some_and(Operation::has_optional_usage);
    let usage_request = usage_request.filter(|_| is_optional);
    context.prompt = Some(Prompt {
        model: model.or_else(|| openai::in_query(context.request.uri())),
        estimated_tokens,
        most_output,
        will_report_usage,
        hides_usage: usage_request.is_some(),
        is_repeatable,
    });
    let body = openai::spliced(body, renaming.into_iter().chain(usage_request));
    let length = body.size_hint().lower().into();
    let headers = context.request.headers_mut();
    headers.insert(header::CONTENT_LENGTH, length);
    *context.request.body_mut() = body;
}

fn job(destination: &Destination, operation: Operation, field: &ModelField, body: &[u8]) -> Job {
    let model = destination.model_name(field.value.as_deref());
    Job {
        // With one pod there is no choice to make, and so nothing to hash.
        prefix: match destination.pool().has_choice() || destination.has_prefill() {
            true => field.prefix(model, body),
            false => Prefix::default(),
        },
        tokens: field.prompt_tokens,
        most_output: (operation == Operation::Embeddings)
            .then_some(0)
            .or(field.most_output.map(|it| it.max(1))),
        model: name_hash(model),
        is_stream: field.is_stream,
        bytes: Buffer::cost(body.len()),
        flow: 0,
    }
}

async fn find_previous(
    shared: &Shared,
    context: &mut Context,
    named: &Named,
) -> Option<Destination> {
    let Named::InBody(_, Ok(field)) = named else {
        return None;
    };
    Box::pin(find_response(
        shared,
        context,
        field.previous_response.as_ref()?,
    ))
    .await
}

/// The service that has stored a response. It also notes the pod.
async fn find_response(shared: &Shared, context: &mut Context, id: &str) -> Option<Destination> {
    let placement = match shared.responses.find(id) {
        Some(placement) => placement,
        None => {
            let message = PeerMessage::FindResponse(id.to_owned());
            let replies = shared.peers.ask_all::<Option<Placement>>(&message).await;
            replies.into_iter().flatten().next()?
        }
    };
    context.hints.member = placement.member;
    let found = shared.table.read().destination(&placement.destination);
    found.filter(|destination| context.caller.sees(&destination.service.spec))
}

fn describe(context: &Context, name: Option<&str>, cards: Vec<Value>) -> Routed {
    let found = match (context.request.method(), name) {
        (&Method::GET | &Method::HEAD, None) => Some(json!({"object": "list", "data": cards})),
        (&Method::GET | &Method::HEAD, Some(name)) => cards.into_iter().find(|it| it["id"] == name),
        _ => None,
    };
    let unknown = "no language model has this name; for another service, use its host, or start \
                   the path with /NAMESPACE/NAME";
    let found = found.ok_or_else(|| Error::NotFound(unknown.to_owned()))?;
    Ok(Next::Respond(salver_http::json(StatusCode::OK, &found)))
}

/// A browser's CORS preflight names no model, so no engine can be asked. This lets the request be
/// sent, without cookies. Whether the page may read the response is still for the engine to say.
fn preflight(context: &Context) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::NO_CONTENT;
    let (asked, headers) = (context.request.headers(), response.headers_mut());
    let methods = HeaderValue::from_static("GET, POST, DELETE, OPTIONS");
    headers.insert(header::ALLOW, methods.clone());
    if asked.contains_key(header::ORIGIN) {
        headers.insert(
            header::ACCESS_CONTROL_ALLOW_ORIGIN,
            HeaderValue::from_static("*"),
        );
        headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, methods);
    }
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    response
}
