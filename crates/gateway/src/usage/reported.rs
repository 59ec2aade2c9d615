//! The `usage` object, in the forms of OpenAI's and Anthropic's APIs.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Usage {
    /// Those from the cache included.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

#[derive(Deserialize)]
struct Fields {
    prompt_tokens: Option<u32>,
    input_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    output_tokens: Option<u32>,
    /// A reranker may give this alone.
    total_tokens: Option<u32>,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    /// Anthropic's `input_tokens` leaves these two out.
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct Details {
    cached_tokens: Option<u32>,
}

/// Those of the prompt that a `usage` object says were cached.
pub(crate) fn cached_tokens(usage: &[u8]) -> u64 {
    Usage::parse(usage).map_or(0, |it| it.cached)
}

impl Usage {
    /// `None` if it counts no tokens, like that of a transcription, which counts seconds.
    pub fn parse(json: &[u8]) -> Option<Self> {
        let fields: Fields = serde_json::from_slice(json).ok()?;
        let count = |count: Option<u32>| u64::from(count.unwrap_or_default());
        let output = fields.completion_tokens.or(fields.output_tokens);
        let input = match fields.prompt_tokens.or(fields.input_tokens) {
            Some(input) => u64::from(input),
            None => u64::from(fields.total_tokens.or(output)?).saturating_sub(count(output)),
        };
        let read = fields.cache_read_input_tokens;
        let details = fields.prompt_tokens_details.or(fields.input_tokens_details);
        Some(Self {
            input: input + count(read) + count(fields.cache_creation_input_tokens),
            cached: count(details.and_then(|it| it.cached_tokens).or(read)),
            output: count(output),
        })
    }

    /// Each report of a stream counts from its beginning, and may leave some counts out.
    pub fn merge(self, later: Self) -> Self {
        Self {
            input: self.input.max(later.input),
            cached: self.cached.max(later.cached),
            output: self.output.max(later.output),
        }
    }
}
