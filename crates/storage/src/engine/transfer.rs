//! Moves bytes from a connection to their place in a file.

use std::ops::Range;

use http::{StatusCode, header};
use reqwest::Response;

use super::{Download, Engine, Object, Version};
use crate::{
    Error, Result, blocking,
    net::{Backoff, Failure, header_text, host},
};

/// Bytes gathered for one write. With the number of connections, it bounds the memory of a pull.
const BATCH: usize = 1 << 20;

/// Why the parts of a file were given up.
pub(super) enum Stop {
    /// The server answers a range with the whole file.
    NoRanges,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Engine<'_> {
    /// Fetches one part. A retry goes on from the last byte that arrived.
    pub(super) async fn part(&self, download: &Download, index: u64, range: Range<u64>) -> Result<(), Stop> {
        if download.partial.has_part(index) {
            self.count(download, range.end - range.start);
            return Ok(());
        }
        let _connection = self.connections.acquire().await;
        let object = &*download.object;
        let mut backoff = Backoff::new(self.remote.settings.attempts, self.progress);
        let mut position = range.start;
        while position < range.end {
            let start = position;
            let is_whole = start == 0 && Some(range.end) == object.size;
            let header = (!is_whole).then(|| format!("bytes={start}-{}", range.end - 1));
            let outcome = match self.remote.get(&object.url, header.as_deref()).await {
                Ok(response) if !is_whole && response.status() == StatusCode::OK => return Err(Stop::NoRanges),
                Ok(response) => self.receive(download, response, &mut position, Some(range.end)).await,
                Err(failure) => Err(failure),
            };
            if position > start {
                backoff.reset();
            }
            match outcome {
                Err(Failure::Transient { .. }) if position == range.end => {}
                Err(failure) => backoff.wait(failure).await?,
                Ok(()) => {}
            }
        }
        let partial = download.partial.clone();
        Ok(blocking(self.destination, move |_| partial.mark_part(index)).await?)
    }

    /// Fetches a file that cannot be split. A retry starts again from its first byte.
    pub(super) async fn stream(&self, download: &Download) -> Result<()> {
        let _connection = self.connections.acquire().await;
        let mut backoff = Backoff::new(self.remote.settings.attempts, self.progress);
        loop {
            let mut position = 0;
            let outcome = match self.remote.get(&download.object.url, None).await {
                Ok(response) => self.receive(download, response, &mut position, download.object.size).await,
                Err(failure) => Err(failure),
            };
            let Err(failure) = outcome else {
                let partial = download.partial.clone();
                return blocking(self.destination, move |_| partial.truncate(position)).await;
            };
            self.uncount(download);
            backoff.wait(failure).await?;
        }
    }

    /// Writes a body from `position`, which advances even if the body then fails, up to `end`.
    async fn receive(
        &self,
        download: &Download,
        mut response: Response,
        position: &mut u64,
        end: Option<u64>,
    ) -> Result<(), Failure> {
        let object = &*download.object;
        check_headers(object, &response, *position)?;
        let url = response.url().clone();
        let mut batch = Vec::new();
        loop {
            let next = response.chunk().await;
            let chunk = next.as_ref().ok().and_then(Option::as_deref);
            let is_full = chunk.is_none_or(|chunk| batch.len() + chunk.len() > BATCH);
            if is_full && !batch.is_empty() {
                let (partial, offset, length) = (download.partial.clone(), *position, batch.len() as u64);
                if end.is_some_and(|end| length > end - offset) {
                    return Err(changed(object).into());
                }
                batch = blocking(self.destination, move |_| partial.write(&batch, offset).map(|()| batch)).await?;
                batch.clear();
                *position += length;
                self.count(download, length);
            }
            match next {
                Ok(Some(chunk)) => batch.extend_from_slice(&chunk),
                Ok(None) if end.is_none_or(|end| end == *position) => return Ok(()),
                Ok(None) => return Err(Failure::transient(format!("{} sent too few bytes", host(&url)))),
                Err(error) => return Err(Failure::transport(&url, error)),
            }
        }
    }
}

/// Makes sure that an answer is about the listed content, and starts at `start`.
fn check_headers(object: &Object, response: &Response, start: u64) -> Result<()> {
    let header = |name| header_text(response.headers(), name);
    let (first, size) = match response.status() {
        StatusCode::OK => (Some(0), response.content_length()),
        StatusCode::PARTIAL_CONTENT => header(header::CONTENT_RANGE).map_or((None, None), content_range),
        _ => (None, None),
    };
    let same_version = match &object.version {
        Some(Version::ETag(listed)) => header(header::ETAG).is_none_or(|etag| bare(etag) == bare(listed)),
        Some(Version::LastModified(listed)) => header(header::LAST_MODIFIED).is_none_or(|date| date == listed),
        Some(Version::Pinned) | None => true,
    };
    if !same_version || object.size.zip(size).is_some_and(|(listed, size)| listed != size) {
        return Err(changed(object));
    }
    if first != Some(start) {
        let (host, path) = (host(response.url()), object.path.as_str());
        return Err(Error::Protocol(format!(
            "{host} answered {} without the wanted bytes of {path:?}",
            response.status()
        )));
    }
    Ok(())
}

/// The first byte and the total size in `bytes FIRST-LAST/SIZE`.
pub(crate) fn content_range(value: &str) -> (Option<u64>, Option<u64>) {
    let first = value.strip_prefix("bytes ").and_then(|range| range.split_once('-')?.0.parse().ok());
    (first, value.rsplit_once('/').and_then(|(_, size)| size.parse().ok()))
}

/// Listings and headers differ on quotes, and proxies weaken tags.
fn bare(etag: &str) -> &str {
    etag.trim_start_matches("W/").trim_matches('"')
}

fn changed(object: &Object) -> Error {
    Error::Changed(object.path.as_str().to_owned())
}
