//! Kubernetes' rules for names, and the names that several kinds share.

use md5::{Digest, Md5};

/// The longest DNS label, and the longest label value.
pub const MAX_LABEL: usize = 63;

/// The value of the `app` label, by which a Deployment and its Service select pods.
pub fn app(component: &str) -> String {
    format!("isvc.{component}")
}

pub fn model_config(service: &str) -> String {
    format!("modelconfig-{service}-0")
}

fn is_part(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || c == '-')
}

pub fn is_service_name(name: &str) -> bool {
    is_part(name) && name.starts_with(|c: char| c.is_ascii_lowercase())
}

pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_part)
}

pub fn is_label_value(value: &str) -> bool {
    let is_inner = |c: char| "-_.".contains(c);
    value.len() <= MAX_LABEL
        && value.trim_matches(is_inner) == value
        && value
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || is_inner(c))
}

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
