//! How commands name a service, in their input and in their output.

use std::str::FromStr;

use salver_api::{Kind, keys};
use salver_plan::Key;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::error::Error;

const SHORT_NAMES: [(&str, Kind); 3] = [
    ("isvc", Kind::InferenceService),
    ("llmisvc", Kind::LlmService),
    ("ig", Kind::Graph),
];

/// As in `InferenceService team/iris`.
pub fn title(key: &Key) -> String {
    if key.namespace.is_empty() {
        key.to_string()
    } else {
        format!("{} {}/{}", key.kind, key.namespace, key.name)
    }
}

/// A pod writes its own log and termination message, which must not control the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

/// As in `isvc`.
pub fn short_kind(kind: Kind) -> &'static str {
    let mut names = SHORT_NAMES.into_iter();
    names
        .find(|it| it.1 == kind)
        .map_or(kind.plural(), |it| it.0)
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.1} ms", seconds * 1000.0),
        _ => format!("{seconds:.1} s"),
    }
}

/// The selector of a service's pods and other children.
pub fn children_selector(service: &Key) -> String {
    match service.kind {
        Kind::LlmService => format!("{},{}={}", keys::OF_LLMS, keys::NAME_LABEL, service.name),
        Kind::Graph => format!("{}={}", keys::GRAPH_LABEL, service.name),
        _ => format!("{}={}", keys::SERVICE_LABEL, service.name),
    }
}

/// A key as `-o json` prints it.
pub(crate) fn serialize_key<S: Serializer>(key: &Key, serializer: S) -> Result<S::Ok, S::Error> {
    json!({"kind": key.kind.name(), "namespace": key.namespace, "name": key.name})
        .serialize(serializer)
}

/// A name as a user writes it: `iris`, or with a kind as in `isvc/iris`.
pub struct ServiceName {
    pub name: String,
    pub(crate) kinds: Vec<Kind>,
}

impl ServiceName {
    pub fn matches(&self, key: &Key) -> bool {
        key.name == self.name && self.kinds.contains(&key.kind)
    }
}

impl FromStr for ServiceName {
    type Err = Error;

    fn from_str(text: &str) -> Result<ServiceName, Error> {
        let (prefix, name) = text.rsplit_once('/').unwrap_or(("", text));
        let is_meant = |(short, kind): &(&str, Kind)| {
            ["", short, kind.name(), kind.plural()]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(prefix))
        };
        let meant = SHORT_NAMES.into_iter().filter(is_meant);
        let kinds = Vec::from_iter(meant.map(|(_, kind)| kind));
        if kinds.is_empty() {
            return Err(Error::Input(format!(
                "{prefix:?} is no kind of service; use isvc, llmisvc or ig"
            )));
        }
        // The name goes into a selector, where other characters would be syntax.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
        if name.is_empty() || !name.chars().all(is_plain) {
            return Err(Error::NoSuchService(format!("{name:?}")));
        }
        let name = name.to_owned();
        Ok(ServiceName { name, kinds })
    }
}
