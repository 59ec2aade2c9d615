//! One request, and what the stages have found out about it.

use std::net::IpAddr;

use http::{Request, Uri};
use salver_http::{Body, ErrorFormat};

use crate::error::Error;
use crate::pool::{Hints, Permit};
use crate::table::Audience;
use crate::usage::Tally;

pub(crate) struct Context {
    /// `route` leaves it with the path and model name that the pod knows. `forward` takes it.
    pub request: Request<Body>,
    /// Set by `identify`.
    pub caller: Caller,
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
    pub permit: Option<Permit>,
}

pub(crate) struct Prompt {
    /// As the caller wrote it.
    pub model: Option<String>,
    pub estimated_tokens: u64,
    /// The gateway has asked the engine for usage, and the caller has not.
    pub hides_usage: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub address: IpAddr,
    /// Which services exist for it.
    pub audience: Audience,
    /// It could not reach a pod without the gateway.
    pub is_outside: bool,
    /// It is another gateway, which has routed and admitted the request.
    pub is_peer: bool,
}

impl Context {
    /// The caller has the least rights until `identify` says otherwise.
    pub fn new(request: Request<Body>, address: IpAddr) -> Self {
        Self {
            error_format: ErrorFormat::of(&request),
            request,
            caller: Caller {
                address,
                audience: Audience::Public,
                is_outside: true,
                is_peer: false,
            },
            must_reconnect: false,
            hints: Hints::default(),
            aliased_model: None,
            prompt: None,
            tally: None,
            is_poll: false,
            permit: None,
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
            tally.is_accepted = is_sent;
        }
    }

    pub fn use_openai_errors(&mut self) {
        if !self.is_grpc() {
            self.error_format = ErrorFormat::OpenAi;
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
