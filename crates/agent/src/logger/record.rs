//! What is logged of one request or response.

use std::collections::BTreeMap;
use std::fmt::Write;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use uuid::Uuid;

use salver_http::Reservation;

const ID: HeaderName = HeaderName::from_static("ce-id");

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Request,
    Response,
}

impl Kind {
    pub fn event_type(self) -> &'static str {
        match self {
            Self::Request => "org.kubeflow.serving.inference.request",
            Self::Response => "org.kubeflow.serving.inference.response",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Response => "response",
        }
    }
}

/// What a request and its response have in common.
#[derive(Clone)]
pub(crate) struct Call {
    pub(super) id: HeaderValue,
    /// If the caller chose the ID, what tells this call from others with the same one.
    pub(super) suffix: Option<u64>,
    /// The chosen headers of the request, as [`ascii_json`].
    pub(super) metadata: HeaderValue,
    pub(super) content_type: Option<HeaderValue>,
    pub(super) content_encoding: Option<HeaderValue>,
}

impl Call {
    pub(super) fn of(headers: &HeaderMap, chosen: &[(HeaderName, String)]) -> Self {
        let named = headers.get(ID).filter(|id| !id.is_empty()).map(detached);
        let values = |name| Vec::from_iter(headers.get_all(name).iter().map(text));
        let present = chosen.iter().filter(|(name, _)| headers.contains_key(name));
        let metadata: BTreeMap<_, _> = present.map(|(name, key)| (key, values(name))).collect();
        let fresh = || {
            header(
                Uuid::new_v4()
                    .hyphenated()
                    .encode_lower(&mut Uuid::encode_buffer()),
            )
        };
        Self {
            suffix: named.as_ref().map(|_| random_suffix()),
            id: named.unwrap_or_else(fresh),
            metadata: if metadata.is_empty() {
                HeaderValue::from_static("{}")
            } else {
                ascii_json(&metadata)
            },
            content_type: headers.get(http::header::CONTENT_TYPE).map(detached),
            content_encoding: headers.get(http::header::CONTENT_ENCODING).map(detached),
        }
    }

    pub(super) fn size(&self) -> usize {
        [&self.id, &self.metadata]
            .into_iter()
            .chain(&self.content_type)
            .chain(&self.content_encoding)
            .map(HeaderValue::len)
            .sum()
    }
}

pub(super) struct Record {
    pub kind: Kind,
    pub call: Call,
    pub time: Timestamp,
    pub body: Bytes,
    /// Its place in the queue, which it keeps until it is delivered.
    pub reservation: Reservation,
}

/// Twelve hexadecimal digits' worth.
fn random_suffix() -> u64 {
    Uuid::new_v4().as_u64_pair().1 & 0xffff_ffff_ffff
}

/// A copy. A clone would keep the connection's whole read buffer alive for as long as the record
/// waits.
pub(super) fn detached(value: &HeaderValue) -> HeaderValue {
    HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone())
}

pub(super) fn text(value: &HeaderValue) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}

/// For text of our own making, which has no control characters.
pub(super) fn header(text: &str) -> HeaderValue {
    HeaderValue::from_str(text).unwrap_or(HeaderValue::from_static(""))
}

/// JSON that every HTTP server reads alike, whichever encoding it assumes for headers.
pub(super) fn ascii_json(value: &impl serde::Serialize) -> HeaderValue {
    let json = serde_json::to_string(value).unwrap_or_default();
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => ascii.push(byte.into()),
            _ => drop(write!(ascii, "\\u{unit:04x}")),
        }
    }
    header(&ascii)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_survives_a_header(text in any::<String>(), controls in r#"[\x00-\x1f\x7f"\\]{0,3}"#) {
            let value = [text, controls];
            let json = ascii_json(&value);
            prop_assert_eq!(serde_json::from_str::<[String; 2]>(json.to_str().unwrap()).unwrap(), value);
        }
    }
}
