//! One request, and what the stages have found out about it.

use std::net::IpAddr;

use http::{HeaderName, HeaderValue, Request, Uri};
use salver_http::{Body, ErrorFormat};

use crate::caller::Caller;
use crate::error::Error;
use crate::lease::AnyPermit;
use crate::openai::Transfer;
use crate::pool::Hints;
use crate::record::Record;
use crate::usage::Tally;

pub(crate) struct Context {
    /// `route` leaves it with the path and model name that the pod knows. `forward` takes it.
    pub request: Request<Body>,
    /// Set by `identify`.
    pub caller: Caller,
    /// Set by `cors`.
    pub page: Page,
    /// For the access log and traces, if either is on.
    pub record: Option<Record>,
    /// The form of error that the caller's client library shows.
    pub error_format: ErrorFormat,
    /// Whether the client should open a new connection for its next request.
    pub must_reconnect: bool,
    /// Set by `route`.
    pub hints: Hints,
    /// The model that the request is for, where the engine will call it by an alias.
    pub aliased_model: Option<String>,
    /// Set by `route`, if it has read the body.
    pub prompt: Option<Prompt>,
    /// Set by `meter`, for a request to a language model.
    pub tally: Option<Box<Tally>>,
    /// A health check or a listing. It is no load, so it wakes nothing and keeps nothing awake.
    pub is_poll: bool,
    /// Set by `pick`. The request counts as load for as long as this lives.
    pub permit: Option<AnyPermit>,
    /// Set by `pick`, for a model that has prefill pods.
    pub prefill: Prefill,
    /// The gateway's own headers for the response.
    pub notes: Vec<(HeaderName, HeaderValue)>,
}

/// Whether a web page may read the response.
pub(crate) enum Page {
    /// The settings leave that to the model's server.
    Unregulated,
    /// With its origin.
    Allowed(HeaderValue),
    NotAllowed,
}

pub(crate) enum Prefill {
    Untried,
    /// A prefill pod has read the prompt, and the request's body says where its cache is.
    Done(Box<Transfer>),
    Over,
}

pub(crate) struct Prompt {
    /// As the caller wrote it.
    pub model: Option<String>,
    pub estimated_tokens: u64,
    pub most_output: Option<u64>,
    pub will_report_usage: bool,
    /// The gateway has asked the engine for usage, and the caller has not.
    pub hides_usage: bool,
    /// Serving it twice would only make its tokens twice.
    pub is_repeatable: bool,
}

impl Context {
    /// The caller has the least rights until `identify` says otherwise.
    pub fn new(request: Request<Body>, address: IpAddr) -> Self {
        Self {
            error_format: ErrorFormat::of(&request),
            request,
            caller: Caller::new(address),
            page: Page::Unregulated,
            record: None,
            must_reconnect: false,
            hints: Hints::default(),
            aliased_model: None,
            prompt: None,
            tally: None,
            is_poll: false,
            permit: None,
            prefill: Prefill::Untried,
            notes: Vec::new(),
        }
    }

    pub fn path(&self) -> &str {
        self.request.uri().path()
    }

    pub fn is_grpc(&self) -> bool {
        self.error_format == ErrorFormat::Grpc
    }

    /// Whether the next hop has the request, so that it costs tokens even if the caller leaves.
    pub fn set_sent(&mut self, is_sent: bool) {
        if let Some(tally) = &mut self.tally {
            tally.set_sent(is_sent);
        }
        if let Some(record) = self.record.as_ref().filter(|_| is_sent) {
            record.begin_call(self.request.headers_mut());
        }
    }

    /// Replaces an earlier note of that name.
    pub fn note(&mut self, name: &'static str, value: &str) {
        self.notes.retain(|(earlier, _)| earlier != name);
        let value = HeaderValue::from_str(value).ok();
        (self.notes).extend(value.map(|value| (HeaderName::from_static(name), value)));
    }

    /// What is cached tells of other callers' prompts, so only the service's owner can let callers
    /// see the reason.
    pub fn explain_pick(&mut self, reason: String, is_for_caller: bool) {
        if is_for_caller {
            self.note("x-salver-pick", &reason);
        }
        if let Some(record) = &self.record {
            record.set_pick(reason);
        }
    }

    pub fn use_llm_errors(&mut self) {
        if !self.is_grpc() {
            self.error_format = match self.path().starts_with("/v1/messages") {
                true => ErrorFormat::Anthropic,
                false => ErrorFormat::OpenAi,
            };
        }
    }

    /// Keeps the query.
    pub fn set_path(&mut self, path: &str) -> Result<(), Error> {
        match self.request.uri().query() {
            Some(query) => self.set_path_and_query(format!("{path}?{query}")),
            None => self.set_path_and_query(path.to_owned()),
        }
    }

    pub fn set_path_and_query(&mut self, text: String) -> Result<(), Error> {
        let invalid =
            |error: http::Error| Error::BadRequest(format!("the path is invalid: {error}"));
        let mut parts = self.request.uri().clone().into_parts();
        parts.path_and_query = Some(
            text.try_into()
                .map_err(http::Error::from)
                .map_err(invalid)?,
        );
        *self.request.uri_mut() = Uri::from_parts(parts)
            .map_err(http::Error::from)
            .map_err(invalid)?;
        Ok(())
    }
}
