//! Requests the bytes of an object, again and again until they are there.

use std::ops::Range;

use http::{StatusCode, header};
use reqwest::Response;

use super::{Download, Engine, range, sink::Sink};
use crate::{
    Error, Result, blocking,
    net::{AttemptError, Backoff, is_gzip, threads},
};

/// Why the parts of a file were given up.
pub(super) enum Stop {
    /// The server responds to a range with the whole file.
    NoRanges,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Engine<'_> {
    /// Fetches one part, unless an earlier pull did.
    pub(super) async fn part(&self, download: &Download, range: Range<u64>) -> Result<(), Stop> {
        if download.partial.has_part(&range) {
            self.count(download, range.end - range.start);
            return Ok(());
        }
        let Sink {
            offset, unwritten, ..
        } = self.range(download, range.clone()).await?;
        let partial = download.partial.clone();
        let finish = move |_: &_| {
            partial
                .write(&unwritten, offset)
                .and_then(|()| partial.mark_part(&range))
        };
        Ok(blocking(self.destination, finish).await?)
    }

    /// Fetches a range, and leaves its last bytes unwritten. A retry goes on from the last byte
    /// that arrived.
    pub(super) async fn range(&self, download: &Download, range: Range<u64>) -> Result<Sink, Stop> {
        let object = &download.object;
        let mut backoff = Backoff::new(&self.remote.settings, self.progress);
        let mut sink = Sink::new(
            object,
            &download.partial,
            self.destination,
            range.start,
            Some(range.end),
        );
        // Of signed URLs. After the second, each may be good for one request only, so none is
        // shared any more.
        let mut rejections = 0;
        while sink.position() < range.end {
            let rest = sink.position()..range.end;
            let request = match rejections {
                0 | 1 => download.location.request(object, &self.remote).await,
                _ => Ok(object.request()),
            };
            let mut request = match request {
                Ok(request) => request,
                Err(failure) => {
                    backoff.wait(failure).await?;
                    continue;
                }
            };
            let is_signed = request.url != object.url;
            let is_whole = rest.start == 0 && Some(rest.end) == object.size;
            if !is_whole {
                self.remote.service.narrow(&mut request, &rest);
            }
            let in_header = request.headers.contains_key(header::RANGE);
            let outcome = match self.remote.send(&request).await {
                Ok(response) if in_header && response.status() == StatusCode::OK => {
                    return Err(Stop::NoRanges);
                }
                Ok(response) => {
                    range::check(
                        object,
                        &response,
                        rest.start,
                        (!is_whole && !in_header).then_some(&rest),
                    )?;
                    if is_whole {
                        sink.checksum = self.remote.service.checksum(response.headers());
                    }
                    let outcome;
                    (sink, outcome) = self.receive(download, response, sink).await?;
                    outcome
                }
                Err(AttemptError::Fatal(_)) if is_signed => {
                    download.location.forget(&request.url).await;
                    rejections += 1;
                    continue;
                }
                Err(failure) => Err(failure),
            };
            if sink.position() > rest.start {
                backoff.reset();
            }
            match outcome {
                Err(AttemptError::Transient { .. }) if sink.position() == range.end => {}
                Err(failure) => backoff.wait(failure).await?,
                Ok(()) => {}
            }
        }
        Ok(sink)
    }

    /// Fetches a file that cannot be split, and returns its size. A retry starts again from its
    /// first byte.
    pub(super) async fn stream(&self, download: &Download) -> Result<u64> {
        let _connection = self.connections.acquire().await;
        let attempt = || async {
            self.uncount(download);
            let response = self.remote.send(&download.object.request()).await?;
            range::check(&download.object, &response, 0, None)?;
            let sink = Sink::new(
                &download.object,
                &download.partial,
                self.destination,
                0,
                download.object.size,
            );
            let (sink, outcome) = self.receive(download, response, sink).await?;
            outcome.map(|()| sink)
        };
        let sink = self.remote.persist(self.progress, attempt).await?;
        let (partial, size) = (download.partial.clone(), sink.position());
        let finish = move |_: &_| {
            partial
                .write(&sink.unwritten, sink.offset)
                .and_then(|()| partial.truncate(size))
        };
        blocking(self.destination, finish).await.map(|()| size)
    }

    /// Gives a body to the sink, which comes back with whatever arrived, even if the body then
    /// failed.
    async fn receive(
        &self,
        download: &Download,
        mut response: Response,
        mut sink: Sink,
    ) -> Result<(Sink, Result<(), AttemptError>)> {
        if download.object.is_decodable() && is_gzip(response.headers()) {
            download.partial.mark_gzip()?;
        }
        loop {
            let before = sink.position();
            let ended;
            (ended, sink, response) =
                threads::run(async move { (sink.take(&mut response).await, sink, response) })
                    .await?;
            self.count(download, sink.position() - before);
            if !matches!(ended, Ok(false)) {
                return Ok((sink, ended.map(drop)));
            }
        }
    }
}
