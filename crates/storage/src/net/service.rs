//! What one kind of store adds to plain HTTP.

use std::ops::Range;

use async_trait::async_trait;
use http::{HeaderMap, HeaderValue, header};
use url::Url;

use super::{ErrorResponse, Remote, Request};
use crate::{Error, Progress, Result, checksum::Checksum};

#[async_trait]
pub(crate) trait Service: Send + Sync {
    /// Adds credentials to a request. It is called for every try, so a token may expire in a long
    /// pull.
    async fn authorize(&self, request: &mut Request) -> Result<()>;

    /// Turns a response that is not worth a retry into an error that a user can act on.
    fn explain(&self, response: &ErrorResponse) -> Error;

    /// Makes the request for an object ask for only some of its bytes.
    fn narrow(&self, request: &mut Request, range: &Range<u64>) {
        let value = HeaderValue::try_from(format!("bytes={}-{}", range.start, range.end - 1));
        request
            .headers
            .extend(value.map(|value| (header::RANGE, value)));
    }

    /// Whether a HEAD of an object is worth sending, for [`Self::checksum`].
    fn has_checksums_in_headers(&self) -> bool {
        false
    }

    /// The checksum in the headers of a whole object, for a store whose listing has none.
    fn checksum(&self, _headers: &HeaderMap) -> Option<Checksum> {
        None
    }

    /// An object's present [stamp](crate::engine::Version::Stamp).
    async fn stamp(
        &self,
        _remote: &Remote,
        _object: &Url,
        _progress: &dyn Progress,
    ) -> Result<Option<String>> {
        Ok(None)
    }
}

/// A service that needs only the same headers on every request.
pub(crate) struct Plain {
    pub headers: HeaderMap,
    /// Where its credentials come from.
    pub help: &'static str,
}

#[async_trait]
impl Service for Plain {
    async fn authorize(&self, request: &mut Request) -> Result<()> {
        for (name, value) in &self.headers {
            request.headers.entry(name).or_insert_with(|| value.clone());
        }
        Ok(())
    }

    fn explain(&self, response: &ErrorResponse) -> Error {
        response.by_status(self.help)
    }
}
