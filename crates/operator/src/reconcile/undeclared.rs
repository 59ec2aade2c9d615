//! Applies a child to a CRD that is older than some of its fields.
//!
//! An update would drop such a field, as KServe's do. An apply refuses the whole object, and names
//! the field.

use std::borrow::Cow;

use salver_cluster::names::MANAGER;
use salver_cluster::{ApiError, Client, Locate};
use salver_plan::Key;
use serde_json::Value;
use tracing::warn;

/// An error names one field of each mapping at a time.
const ATTEMPTS: usize = 5;
const UNDECLARED: &str = ": field not declared in schema";

pub(super) async fn apply_declared(
    client: &Client,
    key: &Key,
    wanted: &Value,
) -> Result<Value, ApiError> {
    let mut wanted = Cow::Borrowed(wanted);
    let mut response = client.apply(key, MANAGER, &wanted).await;
    for _ in 0..ATTEMPTS {
        let message = match &response {
            Err(ApiError::Status { message, .. }) if message.contains(UNDECLARED) => message,
            _ => break,
        };
        let dropped = drop_named(wanted.to_mut(), message);
        let Some(first) = dropped.first() else { break };
        warn!(path = %key.path(), "the CRD does not have {first}, so that is left out");
        response = client.apply(key, MANAGER, &wanted).await;
    }
    response
}

fn drop_named(object: &mut Value, message: &str) -> Vec<String> {
    let fields = message
        .lines()
        .filter_map(|line| line.strip_suffix(UNDECLARED)?.rsplit(' ').next());
    let mut drop = |field: &str| {
        let pointer = field.replace(['.', '['], "/").replace(']', "");
        let (parent, name) = pointer.rsplit_once('/')?;
        object
            .pointer_mut(parent)?
            .as_object_mut()?
            .remove(name)
            .map(|_| field.to_owned())
    };
    fields.filter_map(&mut drop).collect()
}
