//! The little of gRPC that the stages read and write: the model that a call names, and a yes or no.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, header};
use hyper::body::Frame;
use salver_http::{Body, BodyError};

/// A flag for compression, and the length of the message.
const FRAME_HEAD: usize = 5;
const LONGEST_NAME: usize = 1 << 10;
/// The key of field 1, for a string and for a number.
const FIRST_STRING: u8 = 0x0a;
const FIRST_NUMBER: u8 = 0x08;

const INFERENCE_SERVICE: &str = "/inference.GRPCInferenceService/";
const STATUS: HeaderName = HeaderName::from_static("grpc-status");

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    ServerLive,
    ServerReady,
    ModelReady,
    /// Another whose first field is the name of a model.
    ForModel,
    Other,
}

impl Call {
    pub fn of(path: &str) -> Self {
        match path.strip_prefix(INFERENCE_SERVICE) {
            Some("ServerLive") => Self::ServerLive,
            Some("ServerReady") => Self::ServerReady,
            Some("ModelReady") => Self::ModelReady,
            Some("ModelInfer" | "ModelStreamInfer" | "ModelMetadata" | "ModelConfig") => {
                Self::ForModel
            }
            None if path == "/grpc.health.v1.Health/Check" => Self::ServerReady,
            _ => Self::Other,
        }
    }
}

/// The first field of a call's first message. Protobuf libraries write fields in order.
pub(super) async fn model_name(body: &mut Body) -> Result<Option<String>, BodyError> {
    let beginning = body.peek(|data| first_string(data).is_some()).await?;
    Ok(first_string(&beginning).flatten().map(str::to_owned))
}

/// `None` while more is needed to tell.
fn first_string(data: &[u8]) -> Option<Option<&str>> {
    let (head, message) = data.split_at_checked(FRAME_HEAD)?;
    if head[0] != 0 || head[1..] == [0; 4] || *message.first()? != FIRST_STRING {
        return Some(None);
    }
    let (length, start) = match usize::from(*message.get(1)?) {
        short @ ..0x80 => (short, 2),
        low => (low & 0x7f | usize::from(*message.get(2)?) << 7, 3),
    };
    if length > LONGEST_NAME {
        return Some(None);
    }
    Some(str::from_utf8(message.get(start..start + length)?).ok())
}

/// The response to any of the health calls. Each has a first field that is 1 for yes.
pub(super) fn verdict(is_yes: bool) -> Response<Body> {
    let message: &[u8] = if is_yes {
        &[0, 0, 0, 0, 2, FIRST_NUMBER, 1]
    } else {
        &[0; FRAME_HEAD]
    };
    let trailers = HeaderMap::from_iter([(STATUS, HeaderValue::from(0))]);
    let frames = [
        Frame::data(Bytes::from_static(message)),
        Frame::trailers(trailers),
    ];
    let mut response = Response::new(Body::empty().after(frames));
    let content_type = HeaderValue::from_static("application/grpc");
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, content_type);
    response
}

/// Whether a server's response to `ModelReady` says that it has the model, if it says.
pub(super) async fn has_model(response: &mut Response<Body>) -> Result<Option<bool>, BodyError> {
    const NOT_FOUND: &str = "5";
    if let Some(status) = response.headers().get(STATUS) {
        return Ok((status == NOT_FOUND).then_some(false));
    }
    let beginning = response
        .body_mut()
        .peek(|data| data.len() >= FRAME_HEAD)
        .await?;
    Ok(beginning.get(1..FRAME_HEAD).map(|length| length != [0; 4]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_known_only_once_it_is_whole() {
        for name in ["iris".to_owned(), "x".repeat(200)] {
            let length: &[u8] = if name.len() < 128 { &[4] } else { &[0xc8, 1] };
            let call = [&[0, 0, 0, 1, 0, FIRST_STRING], length, name.as_bytes()].concat();
            assert!((0..call.len()).all(|end| first_string(&call[..end]).is_none()));
            assert_eq!(first_string(&call), Some(Some(name.as_str())));
        }
        let (empty, compressed) = ([0; 5], [1, 0, 0, 0, 9]);
        assert_eq!(
            [first_string(&empty), first_string(&compressed)],
            [Some(None); 2]
        );
    }
}
