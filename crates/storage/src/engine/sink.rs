//! Takes the bodies of responses, and puts them in their place in a file.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::Response;

use super::{Object, Partial, range};
use crate::{
    checksum::Checksum,
    destination::Destination,
    net::{AttemptError, host},
};

/// A file of up to this size stays in memory until it is whole.
pub(super) const SMALL: u64 = 256 << 10;
/// Chunks of a larger one are gathered until they are worth a system call.
const BATCH: usize = 32 << 10;
/// How long it works before it reports progress.
const TURN: Duration = Duration::from_millis(100);

pub(super) struct Sink {
    object: Arc<Object>,
    partial: Arc<Partial>,
    /// Keeps other pulls out until the last write is over, even if this pull has been dropped.
    _destination: Destination,
    /// Where `unwritten` belongs.
    pub offset: u64,
    pub unwritten: Vec<u8>,
    end: Option<u64>,
    /// The object's checksum, if a response gave it.
    pub checksum: Option<Checksum>,
}

impl Sink {
    pub fn new(
        object: &Arc<Object>,
        partial: &Arc<Partial>,
        to: &Destination,
        offset: u64,
        end: Option<u64>,
    ) -> Self {
        let (object, partial, _destination) = (object.clone(), partial.clone(), to.clone());
        Self {
            object,
            partial,
            _destination,
            offset,
            unwritten: Vec::new(),
            end,
            checksum: None,
        }
    }

    /// The next byte that it needs.
    pub fn position(&self) -> u64 {
        self.offset + self.unwritten.len() as u64
    }

    /// Takes from a body for one turn, and returns whether the body has ended. It blocks while it
    /// writes.
    pub async fn take(&mut self, response: &mut Response) -> Result<bool, AttemptError> {
        let start = Instant::now();
        let is_small = self.object.size.is_some_and(|size| size <= SMALL);
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| AttemptError::transport(response.url(), error))?
        {
            let position = self.position();
            if self
                .end
                .is_some_and(|end| chunk.len() as u64 > end - position)
            {
                return Err(range::changed(&self.object).into());
            }
            if is_small || self.unwritten.len() + chunk.len() <= BATCH {
                self.unwritten.extend_from_slice(&chunk);
            } else {
                self.partial.write(&self.unwritten, self.offset)?;
                self.partial.write(&chunk, position)?;
                self.unwritten.clear();
                self.offset = position + chunk.len() as u64;
            }
            if start.elapsed() >= TURN {
                return Ok(false);
            }
        }
        if self.end.is_some_and(|end| end != self.position()) {
            return Err(AttemptError::transient(format!(
                "{} sent too few bytes",
                host(response.url())
            )));
        }
        Ok(true)
    }
}
