//! Where a request names its model. All else in the request stays as it was written.

use std::ops::Range;

use http::{HeaderMap, Uri, header};

use super::splice::Splice;
use super::{json, multipart};
use crate::schedule::Prefix;

const FIELD: &str = "model";

/// The `model` of a body, and how to put another in its place.
pub(crate) struct ModelField {
    pub value: Option<String>,
    /// Where the parts of the prompt stand, and what keeps it apart from others in a cache.
    pub(super) prompt: [Range<usize>; 3],
    pub(super) salt: Range<usize>,
    /// The ID of the stored response that it goes on from.
    pub previous_response: Option<String>,
    pub is_stream: bool,
    pub has_tools: bool,
    /// About how many tokens the prompt has.
    pub prompt_tokens: u64,
    pub most_output: Option<u64>,
    /// Given `usage_request`, nothing in the request keeps the usage out of its response.
    pub will_report_usage: bool,
    /// Asks for the usage at the end of a stream, if the request wants a stream and has not.
    pub usage_request: Option<Splice>,
    /// Where the value stands or, with `around`, where the field would go.
    pub(super) span: Range<usize>,
    pub(super) around: [String; 2],
    pub(super) encode: fn(&str) -> String,
}

impl ModelField {
    /// The error says why the body has no one model.
    pub fn find(headers: &HeaderMap, body: &[u8]) -> Result<Self, String> {
        let content_type = headers
            .get(header::CONTENT_TYPE)
            .and_then(|it| it.to_str().ok());
        match content_type.and_then(multipart::boundary) {
            Some(boundary) => multipart::find(body, boundary)
                .map_err(|cause| format!("the form is malformed: {cause}")),
            None => json::find(body).map_err(|cause| {
                format!("the request must be a JSON object with a `model`: {cause}")
            }),
        }
    }

    /// An engine caches the prompts of each `model` apart.
    pub fn prefix(&self, model: &str, body: &[u8]) -> Prefix {
        let parts = self.prompt.clone().map(|span| &body[span]);
        Prefix::of([model.as_bytes(), &body[self.salt.clone()]], parts)
    }

    /// What gives the body `model` for its model, if it has another.
    pub fn replacement(&self, model: &str) -> Option<Splice> {
        let [before, after] = &self.around;
        (self.value.as_deref() != Some(model)).then(|| Splice {
            span: self.span.clone(),
            text: format!("{before}{}{after}", (self.encode)(model)),
        })
    }
}

pub(crate) fn in_query(uri: &Uri) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    pairs
        .find(|(name, _)| name == FIELD)
        .map(|(_, value)| value.into_owned())
}

/// The path and query, with `model` as the only model.
pub(crate) fn query_with_model(uri: &Uri, model: &str) -> String {
    let is_model =
        |pair: &&str| form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == FIELD);
    let own = form_urlencoded::Serializer::new(String::new())
        .append_pair(FIELD, model)
        .finish();
    let others = uri
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !is_model(pair));
    let pairs = Vec::from_iter([own.as_str()].into_iter().chain(others));
    format!("{}?{}", uri.path(), pairs.join("&"))
}

#[cfg(test)]
pub(super) fn replaced(content_type: &str, body: &str, model: &str) -> Result<String, String> {
    let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, content_type.parse().unwrap())]);
    let field = ModelField::find(&headers, body.as_bytes())?;
    let splices = [field.replacement(model), field.usage_request];
    let new = super::spliced(body.to_owned().into(), splices.into_iter().flatten());
    let new = new.read(usize::MAX);
    Ok(String::from_utf8(futures::executor::block_on(new).unwrap().into()).unwrap())
}
