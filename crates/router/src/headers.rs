//! Which of a request's headers its steps get.

use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRAILER, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use regex::Regex;
use salver_http::capitalized;

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub(crate) struct Propagation(Vec<Regex>);

impl Propagation {
    /// A pattern that is none is passed over: KServe's own example of the setting has one.
    pub fn new(patterns: Option<&str>) -> Propagation {
        let compile = |pattern: &str| {
            let report = |error: &regex::Error| {
                let cause = error.to_string().lines().last().map(str::to_owned);
                tracing::warn!(
                    pattern,
                    cause,
                    "this pattern for headers is no regular expression, and matches none"
                );
            };
            Regex::new(pattern).inspect_err(report).ok()
        };
        // An empty list in the configuration gives one empty pattern, which would hand on every
        // credential.
        let patterns = patterns
            .into_iter()
            .flat_map(|all| all.split(','))
            .filter(|pattern| !pattern.is_empty());
        Propagation(patterns.filter_map(compile).collect())
    }

    pub fn select(&self, given: &HeaderMap) -> HeaderMap {
        // With room for `Host` and the length, which each call adds.
        let mut selected = HeaderMap::with_capacity(6);
        for (name, value) in given
            .iter()
            .filter(|(name, _)| !self.0.is_empty() && !is_of_one_call(name))
        {
            let spelling = capitalized(name);
            if self.0.iter().any(|pattern| pattern.is_match(&spelling)) {
                selected.append(name, value.clone());
            }
        }
        selected.entry(CONTENT_TYPE).or_insert(JSON);
        selected
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static("salver-router"));
        selected
    }
}

/// A step gets another body, and its response must be readable. `Upstream` drops the headers of a
/// connection.
fn is_of_one_call(name: &HeaderName) -> bool {
    matches!(*name, HOST | CONTENT_LENGTH | TRAILER | ACCEPT_ENCODING)
}
