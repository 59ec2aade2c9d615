//! Applies a child to a CRD that is older than some of its fields.
//!
//! An update would drop such a field, as KServe's do. An apply refuses the whole object, and names
//! the field.

use serde_json::Value;
use tracing::warn;

use crate::api::{Api, ApiError, MANAGER};

/// A refusal names one field of each mapping at a time.
const ATTEMPTS: usize = 5;

pub(super) async fn apply_declared(
    api: &Api,
    path: &str,
    wanted: &mut Value,
) -> Result<Value, ApiError> {
    let mut reply = api.apply(path, MANAGER, wanted).await;
    for _ in 0..ATTEMPTS {
        let Err(error) = &reply else { break };
        let dropped = drop_named(wanted, &error.to_string());
        let Some(first) = dropped.first() else { break };
        warn!(path, "the CRD does not have {first}, so that is left out");
        reply = api.apply(path, MANAGER, wanted).await;
    }
    reply
}

fn drop_named(object: &mut Value, refusal: &str) -> Vec<String> {
    let fields = refusal.lines().filter_map(|line| {
        line.strip_suffix(": field not declared in schema")?
            .rsplit(' ')
            .next()
    });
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
