//! Reads the response to a watch request, which is one JSON document on each line.

use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::event::RawObject;
use crate::error::{ApiError, Status};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum ChangeType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

pub(super) struct Changes {
    body: Body,
    /// What has come, of which the first `consumed` bytes have been returned.
    buffer: Vec<u8>,
    consumed: usize,
    /// The server should have ended the response by then.
    deadline: Instant,
}

impl Changes {
    pub fn new(body: Body, deadline: Instant) -> Changes {
        Changes {
            body,
            buffer: Vec::new(),
            consumed: 0,
            deadline,
        }
    }

    /// `None` once the server has ended the response.
    pub async fn next(&mut self) -> Result<Option<(ChangeType, RawObject)>, ApiError> {
        let mut searched = self.consumed;
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.buffer[searched..]) {
                let line = &self.buffer[self.consumed..searched + offset];
                self.consumed = searched + offset + 1;
                return parse(line).map(Some);
            }
            self.buffer.drain(..std::mem::take(&mut self.consumed));
            if self.buffer.is_empty() {
                // An idle watch keeps no buffer.
                self.buffer = Vec::new();
            }
            searched = self.buffer.len();
            match timeout_at(self.deadline, self.body.frame()).await? {
                Some(frame) => {
                    let data = frame?.into_data().unwrap_or_default();
                    self.buffer.extend_from_slice(&data);
                }
                // The next request repeats a change that was cut off.
                None => return Ok(None),
            }
        }
    }
}

fn parse(line: &[u8]) -> Result<(ChangeType, RawObject), ApiError> {
    #[derive(Deserialize)]
    struct Change<'a> {
        r#type: ChangeType,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let change: Change = serde_json::from_slice(line)?;
    if change.r#type == ChangeType::Error {
        return Err(serde_json::from_str::<Status>(change.object.get())?.into());
    }
    Ok((change.r#type, RawObject::parse(change.object)?))
}
