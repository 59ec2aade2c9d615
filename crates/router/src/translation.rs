//! The call of a step in V1 with a request in V2, or the reverse, where one request must suit steps
//! of both kinds.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use salver_inference::Protocol;
use salver_inference::translate::{self, Signature};
use serde_json::json;

use crate::service::{Service, StepResponse};

/// A translation can be several times as large as its original, and counts against no budget.
const LIMIT: usize = 8 << 20;

/// Calls `service` in its own protocol, and gives its response in the request's.
pub(crate) async fn call(
    service: &Service,
    headers: &HeaderMap,
    body: Bytes,
) -> Result<StepResponse, String> {
    let is_foreign =
        |own| translate::protocol_of_request(&body).is_some_and(|written| written != own);
    let Some((own, model)) = service.protocol().filter(|(own, _)| is_foreign(*own)) else {
        return service.call(headers, body).await;
    };
    let signature = match own {
        Protocol::V1 => Signature::default(),
        // Asked each time, since columns that are named by an older model's metadata could be in
        // the wrong order.
        Protocol::V2 => {
            serde_json::from_slice(&service.metadata(headers).await?.body).unwrap_or_default()
        }
    };
    let request = convert(body, move |body| {
        Ok(match own {
            Protocol::V1 => translate::request_to_v1(body).map(|request| (request, signature)),
            Protocol::V2 => translate::request_to_v2(body, &signature)
                .map(|request| ((request, None), signature)),
        })
    });
    let ((request, id), signature) = match request.await? {
        Ok(translated) => translated,
        Err(error) => {
            return Ok(StepResponse::json(
                StatusCode::BAD_REQUEST,
                json!({"error": error}).to_string().into(),
            ));
        }
    };

    let (response, model) = (
        service.call(headers, request.into()).await?,
        model.to_owned(),
    );
    if !response.status.is_success() {
        return Ok(response);
    }
    let body = convert(response.body, move |body| match own {
        Protocol::V1 => translate::response_to_v2(body, model, id),
        Protocol::V2 => translate::response_to_v1(body, &signature),
    });
    Ok(StepResponse::json(response.status, body.await?.into()))
}

/// A large body takes long enough to hold up other requests, so this runs on another thread.
async fn convert<T: Send + 'static>(
    body: Bytes,
    work: impl FnOnce(&[u8]) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let converted = if body.len() > LIMIT {
        Err(format!("a body is over the limit of {} MiB", LIMIT >> 20))
    } else {
        tokio::task::spawn_blocking(move || work(&body))
            .await
            .unwrap_or_else(|error| Err(error.to_string()))
    };
    converted.map_err(|cause| format!("cannot translate between V1 and V2: {cause}"))
}
