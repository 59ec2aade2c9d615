//! The example's language model, and OpenAI's client.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{Run, provided, repo};

/// PyTorch's threads spin while they wait for each other, which on a busy machine is nearly always.
pub const ONE_THREAD: (&str, &str) = ("OMP_NUM_THREADS", "1");

/// A cache of `salver serve` that outlives a test, since its engine is gigabytes.
pub fn chat_cache() -> Option<PathBuf> {
    Some(provided("SALVER_TEST_CACHE")?.join("chat"))
}

/// Has `python` stream a response from `url`, and checks it. Returns the names in the response, and
/// those listed.
#[track_caller]
pub fn stream_a_completion(python: &mut Command, url: &str, model: &str) -> (Value, Value) {
    let mut seen: Value = serde_json::from_str(
        &python
            .arg(repo("tests/e2e/chat.py"))
            .args([url, model])
            .run(),
    )
    .unwrap();
    let tokens = Vec::from_iter(
        seen["tokens"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(Value::as_str),
    );
    assert!(
        tokens.len() > 2 && tokens.concat().contains("Paris"),
        "{seen}"
    );
    (seen["models"].take(), seen["listed"].take())
}
