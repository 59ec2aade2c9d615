//! The logger's records, in which a request and its response share an ID.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Of the records whose partners are in files yet to be read.
const MOST_UNPAIRED: usize = 1 << 30;

pub(super) fn is_entry(has_field: impl Fn(&str) -> bool) -> bool {
    ["reqType", "bytes", "id"].into_iter().all(has_field)
}

pub(super) struct Logs {
    needs_responses: bool,
    /// By component and ID, with whether each is the request.
    unpaired: HashMap<String, (bool, Vec<u8>)>,
    bytes: usize,
}

impl Logs {
    pub fn new(needs_responses: bool) -> Self {
        Self {
            needs_responses,
            unpaired: HashMap::new(),
            bytes: 0,
        }
    }

    /// Gives a request once it is complete, with its response if that is needed. A request that is no
    /// JSON object, such as a GET or gRPC, cannot be sent again.
    pub fn add(&mut self, entry: &Value) -> Result<(Option<Value>, Option<Vec<u8>>), String> {
        let is_request = entry["reqType"]
            .as_str()
            .is_some_and(|it| it.ends_with("request"));
        let body = BASE64_STANDARD.decode(entry["bytes"].as_str().unwrap_or_default());
        let body = body.map_err(|error| format!("its `bytes` are no base64: {error}"))?;
        let parsed = |body: &[u8]| serde_json::from_slice(body).ok().filter(Value::is_object);
        if !self.needs_responses {
            return Ok((is_request.then(|| parsed(&body)).flatten(), None));
        }
        let key = format!("{} {}", entry["component"], entry["id"]);
        let earlier = self.unpaired.remove(&key);
        self.bytes -= earlier.as_ref().map_or(0, |(_, it)| it.len() + key.len());
        match earlier {
            Some((true, request)) if !is_request => Ok((parsed(&request), Some(body))),
            Some((false, response)) if is_request => Ok((parsed(&body), Some(response))),
            _ if self.bytes > MOST_UNPAIRED => Err(
                "over 1 GiB of records wait for their partners; compare fewer files at a time"
                    .to_owned(),
            ),
            _ => {
                self.bytes += body.len() + key.len();
                self.unpaired.insert(key, (is_request, body));
                Ok((None, None))
            }
        }
    }
}
