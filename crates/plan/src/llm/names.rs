//! The names of a service's objects, and the values of their `app.kubernetes.io/component` label.

use md5::{Digest, Md5};

use crate::service::names::MAX_LABEL;

pub const WORKLOAD: &str = "llminferenceservice-workload";
pub const ROUTER: &str = "llminferenceservice-router";
pub const SCHEDULER: &str = "llminferenceservice-router-scheduler";
pub const TOKENIZER: &str = "tokenizer";

pub const SERVICE_SUFFIX: &str = "-kserve-workload-svc";
pub const POOL_SUFFIX: &str = "-inference-pool";
pub const ROUTE_SUFFIX: &str = "-kserve-route";
pub const TOKENIZER_SUFFIX: &str = "-tokenizer";

/// Where an engine or its routing sidecar listens.
pub const PORT: i32 = 8000;

/// `parent` and `suffix`, with a hash in place of what does not fit in 63 characters. The scheme is
/// Knative's.
pub fn child_name(parent: &str, suffix: &str) -> String {
    const BESIDE_HASH: usize = MAX_LABEL - 32;
    let hash = |text: &str| {
        Md5::digest(text)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    };
    let start = |text: &str, length| text[..text.floor_char_boundary(length)].to_owned();
    if parent.len() + suffix.len() <= MAX_LABEL {
        format!("{parent}{suffix}")
    } else if suffix.len() < BESIDE_HASH {
        start(parent, BESIDE_HASH - suffix.len()) + &hash(parent) + suffix
    } else {
        let name = start(parent, BESIDE_HASH) + &hash(&format!("{parent}{suffix}")) + suffix;
        start(&name, MAX_LABEL)
            .trim_end_matches(|c: char| !c.is_ascii_alphanumeric())
            .to_owned()
    }
}
