//! Moves bytes from a connection to their place in a file.

use std::{mem, ops::Range};

use http::{StatusCode, header};
use reqwest::Response;

use super::{Checksum, Download, Engine, answer};
use crate::{
    Error, Result, blocking,
    net::{Backoff, Failure, host},
};

/// Bytes gathered for one write. With the number of connections, it bounds the memory of a pull.
pub(super) const BATCH: usize = 512 << 10;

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

/// The bytes that have arrived and are not yet written.
#[derive(Default)]
pub(super) struct Batch {
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// The object's checksum, if an answer gave it.
    pub checksum: Option<Checksum>,
}

impl Batch {
    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

impl Engine<'_> {
    /// Fetches one part, unless an earlier pull did.
    pub(super) async fn part(&self, download: &Download, range: Range<u64>) -> Result<(), Stop> {
        if download.partial.has_part(&range) {
            self.count(download, range.end - range.start);
            return Ok(());
        }
        let _connection = self.connections.acquire().await;
        let Batch { offset, bytes, .. } = self.range(download, range.clone()).await?;
        let partial = download.partial.clone();
        let finish = move |_: &_| partial.write(&bytes, offset).and_then(|()| partial.mark_part(&range));
        Ok(blocking(self.destination, finish).await?)
    }

    /// Fetches a range, and returns its last batch unwritten. A retry goes on from the last byte that arrived.
    pub(super) async fn range(&self, download: &Download, range: Range<u64>) -> Result<Batch, Stop> {
        let object = &*download.object;
        let mut backoff = Backoff::new(self.remote.settings.attempts, self.progress);
        let bytes = Vec::with_capacity((range.end - range.start).min(BATCH as u64) as usize);
        let mut batch = Batch { offset: range.start, bytes, checksum: None };
        while batch.end() < range.end {
            let rest = batch.end()..range.end;
            let mut request = object.request();
            let is_whole = rest.start == 0 && Some(rest.end) == object.size;
            if !is_whole {
                self.remote.service.narrow(&mut request, &rest);
            }
            let in_header = request.headers.contains_key(header::RANGE);
            let outcome = match self.remote.send(&request).await {
                Ok(response) if in_header && response.status() == StatusCode::OK => return Err(Stop::NoRanges),
                Ok(response) => {
                    answer::check(object, &response, rest.start, (!is_whole && !in_header).then_some(&rest))?;
                    if is_whole {
                        batch.checksum = self.remote.service.checksum(response.headers());
                    }
                    self.receive(download, response, &mut batch, Some(range.end)).await
                }
                Err(failure) => Err(failure),
            };
            if batch.end() > rest.start {
                backoff.reset();
            }
            match outcome {
                Err(Failure::Transient { .. }) if batch.end() == range.end => {}
                Err(failure) => backoff.wait(failure).await?,
                Ok(()) => {}
            }
        }
        Ok(batch)
    }

    /// Fetches a file that cannot be split, and returns its size. A retry starts again from its first byte.
    pub(super) async fn stream(&self, download: &Download) -> Result<u64> {
        let _connection = self.connections.acquire().await;
        let attempt = || async {
            self.uncount(download);
            let response = self.remote.send(&download.object.request()).await?;
            answer::check(&download.object, &response, 0, None)?;
            let mut batch = Batch::default();
            self.receive(download, response, &mut batch, download.object.size).await?;
            Ok(batch)
        };
        let last = self.remote.persist(self.progress, attempt).await?;
        let (partial, size) = (download.partial.clone(), last.end());
        let finish = move |_: &_| partial.write(&last.bytes, last.offset).and_then(|()| partial.truncate(size));
        blocking(self.destination, finish).await.map(|()| size)
    }

    /// Adds a body to `batch`, up to `end`, and writes the batch whenever it is full.
    async fn receive(
        &self,
        download: &Download,
        mut response: Response,
        batch: &mut Batch,
        end: Option<u64>,
    ) -> Result<(), Failure> {
        while let Some(chunk) = response.chunk().await.map_err(|error| Failure::transport(response.url(), error))? {
            let length = chunk.len() as u64;
            if end.is_some_and(|end| length > end - batch.end()) {
                return Err(answer::changed(&download.object).into());
            }
            if batch.bytes.len() + chunk.len() > BATCH {
                let (partial, offset, bytes) = (download.partial.clone(), batch.offset, mem::take(&mut batch.bytes));
                batch.bytes =
                    blocking(self.destination, move |_| partial.write(&bytes, offset).map(|()| bytes)).await?;
                batch.offset = batch.end();
                batch.bytes.clear();
            }
            batch.bytes.extend_from_slice(&chunk);
            self.count(download, length);
        }
        if end.is_some_and(|end| end != batch.end()) {
            return Err(Failure::transient(format!("{} sent too few bytes", host(response.url()))));
        }
        Ok(())
    }
}
