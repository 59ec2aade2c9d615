//! The OpenAI routes, which reach a language model by its path or by the `model` in a request.

use std::sync::Arc;

use http::{Method, Request, Response, StatusCode, header};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::error::Error;
use crate::question::{Question, card, names_a_model};
use crate::rename::Renamed;
use crate::wire::{self, Body, Style};
use crate::{Backend, LIMIT};

/// An LLMInferenceService, and its engine.
#[derive(Clone)]
pub struct Llm {
    pub namespace: String,
    pub name: String,
    /// The model's name, then those of its adapters.
    pub models: Vec<String>,
    pub backend: Arc<Backend>,
}

impl Llm {
    pub fn is_ready(&self) -> bool {
        self.backend.dialect().is_ok()
    }

    fn served(&self) -> &[String] {
        &self.models[..if self.backend.lacks_adapters() {
            1
        } else {
            self.models.len()
        }]
    }

    fn published(&self, model: &str) -> String {
        format!("publishers/{}/models/{model}", self.namespace)
    }

    /// The plain name of the model or adapter that `asked` means.
    fn model(&self, asked: &str) -> Option<&String> {
        self.served()
            .iter()
            .find(|model| *model == asked || self.published(model) == asked)
    }

    /// The rest of `path`, if it starts with one of the service's own.
    fn below<'a>(&self, path: &'a str) -> Option<&'a str> {
        let own = [
            format!("/{}/{}", self.namespace, self.name),
            format!("/{}", self.published(self.models.first()?)),
        ];
        let rest = own
            .iter()
            .filter_map(|own| path.strip_prefix(own.as_str()))
            .find(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some(if rest.is_empty() { "/" } else { rest })
    }

    pub(crate) fn cards(&self) -> impl Iterator<Item = Value> {
        self.served()
            .iter()
            .map(|model| card(model, &self.namespace))
    }
}

/// What a request is for, among the language models.
pub(crate) enum Target<'a> {
    /// These services, and this path on the engine of whichever has the model.
    Engines(&'a [Llm], &'a str),
    /// Salver answers by itself.
    Description(Value),
}

impl<'a> Target<'a> {
    pub fn find(all: &'a [Llm], path: &'a str) -> Option<Self> {
        let own = all
            .iter()
            .find_map(|llm| Some((std::slice::from_ref(llm), llm.below(path)?)));
        let (llms, path) = own.unwrap_or((all, path));
        let cards = || llms.iter().flat_map(Llm::cards);
        let asked = path
            .strip_prefix("/v1/models/")
            .map(|name| percent_decode_str(name).decode_utf8_lossy());
        match (
            path.trim_end_matches('/'),
            asked.and_then(|asked| cards().find(|card| card["id"] == *asked)),
        ) {
            (_, Some(card)) => Some(Self::Description(card)),
            ("/v1/models", _) if own.is_some() => Some(Self::Description(
                json!({"object": "list", "data": Vec::from_iter(cards())}),
            )),
            (route, _) if own.is_some() || (names_a_model(route) && !all.is_empty()) => {
                Some(Self::Engines(llms, path))
            }
            _ => None,
        }
    }

    pub async fn answer(self, request: Request<Body>) -> Response<Body> {
        let answer = match self {
            Self::Description(value) if request.method() == Method::GET => {
                Ok(wire::json(StatusCode::OK, &value))
            }
            Self::Description(_) => Err(Error::WrongMethod(Method::GET)),
            Self::Engines(llms, path)
                if request.method() == Method::POST && names_a_model(path) =>
            {
                generate(llms, path, request).await
            }
            Self::Engines([only], path) => send(only, path, request).await,
            Self::Engines(..) => Err(Error::WrongMethod(Method::POST)),
        };
        answer.unwrap_or_else(|error| error.respond(Style::OpenAi))
    }
}

async fn send(llm: &Llm, path: &str, request: Request<Body>) -> Result<Response<Body>, Error> {
    llm.backend.dialect()?;
    llm.backend.send(path, request).await
}

/// The request is read whole, since its `model` may come last. The answer is passed on as it
/// arrives.
async fn generate(
    llms: &[Llm],
    path: &str,
    request: Request<Body>,
) -> Result<Response<Body>, Error> {
    let (mut head, question) = request.into_parts();
    let question = question
        .read(LIMIT)
        .await
        .map_err(|error| Error::unread(error, Error::PromptTooLarge))?;
    let question =
        Question::parse(question).map_err(|malformed| Error::BadRequest(malformed.to_string()))?;
    let found = match (&question.model, llms) {
        (None, [only]) => only.models.first().map(|model| (only, model)),
        (asked, _) => llms
            .iter()
            .find_map(|llm| Some((llm, llm.model(asked.as_ref()?)?))),
    };
    let (llm, model) = found.ok_or_else(|| {
        let known =
            Vec::from_iter(llms.iter().flat_map(Llm::served).map(String::as_str)).join(", ");
        Error::UnknownModel {
            name: question.model.clone().unwrap_or_default(),
            known,
        }
    })?;

    let alias = llm.backend.alias();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::ACCEPT_ENCODING);
    head.headers.insert(header::CONTENT_TYPE, wire::JSON);
    let question = Body::whole(question.asking(alias.unwrap_or(model)));
    let mut answer = send(llm, path, Request::from_parts(head, question)).await?;
    let Some(alias) = alias else {
        return Ok(answer);
    };
    answer.headers_mut().remove(header::CONTENT_LENGTH);
    Ok(answer.map(|tokens| Body::new(Renamed::new(tokens, alias, model))))
}
