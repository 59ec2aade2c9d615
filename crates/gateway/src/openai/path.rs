//! The paths that all language models share.

use percent_encoding::percent_decode_str;

pub(crate) const MODELS: &str = "/v1/models";

/// A request whose JSON has a prompt, whose beginning an engine may have cached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Chat,
    Completion,
    Embeddings,
    Messages,
    Responses,
}

impl Operation {
    /// KServe's own servers have these paths below `/openai`. Servers decode a path before they
    /// match it, so no spelling of one escapes the meter.
    pub fn of(path: &str) -> Option<Self> {
        let path = percent_decode_str(path).decode_utf8().ok()?;
        let path = path.trim_end_matches('/');
        Self::at(path.strip_prefix("/openai").unwrap_or(path))
    }

    fn at(path: &str) -> Option<Self> {
        Some(match path {
            "/v1/chat/completions" => Self::Chat,
            "/v1/completions" => Self::Completion,
            "/v1/embeddings" => Self::Embeddings,
            "/v1/messages" => Self::Messages,
            "/v1/responses" => Self::Responses,
            _ => return None,
        })
    }

    /// What OpenTelemetry calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat | Self::Messages | Self::Responses => "chat",
            Self::Completion => "text_completion",
            Self::Embeddings => "embeddings",
        }
    }

    /// Whether its stream has usage only if `stream_options` asks for that.
    pub fn has_optional_usage(self) -> bool {
        matches!(self, Self::Chat | Self::Completion)
    }
}

const WITH_MODEL: [&str; 16] = [
    "/v1/messages/count_tokens",
    "/v1/responses/input_tokens",
    "/v1/responses/compact",
    "/v1/moderations",
    "/v1/realtime",
    "/v1/rerank",
    "/v2/rerank",
    "/rerank",
    "/v1/score",
    "/score",
    "/v1/tokenize",
    "/tokenize",
    "/v1/detokenize",
    "/detokenize",
    "/classify",
    "/pooling",
];
const FAMILIES_WITH_MODEL: [&str; 3] = ["/v1/audio/", "/v1/images/", "/v1/realtime/"];

#[derive(Debug, PartialEq)]
pub(crate) enum OpenAiPath {
    /// The list of models, or one of them.
    Models(Option<String>),
    /// The request names its model in its JSON, in a form field or in the query.
    NamesModel { has_prompt: bool },
    /// A response that one pod has stored, by its ID.
    StoredResponse(String),
}

impl OpenAiPath {
    pub fn parse(path: &str) -> Option<Self> {
        let path = path.trim_end_matches('/');
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let has_prompt = Operation::at(path).is_some();
        if has_prompt
            || WITH_MODEL.contains(&path)
            || FAMILIES_WITH_MODEL
                .iter()
                .any(|family| path.starts_with(family))
        {
            return Some(Self::NamesModel { has_prompt });
        }
        if let Some(rest) = path.strip_prefix("/v1/responses/") {
            return rest
                .split('/')
                .next()
                .map(decoded)
                .map(Self::StoredResponse);
        }
        match path.strip_prefix(MODELS)? {
            "" => Some(Self::Models(None)),
            rest => Some(Self::Models(Some(decoded(rest.strip_prefix('/')?)))),
        }
    }
}
