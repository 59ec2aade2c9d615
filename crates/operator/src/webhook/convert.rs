//! The conversion webhook, between the versions of the LLM kinds.

use axum::Json;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use salver_api::llm;
use serde_json::{Value, json};

/// A long list takes seconds, for which the webhooks' one thread cannot be spared.
pub(super) async fn convert(body: Bytes) -> Response {
    let work = move || {
        Json::from_bytes(&body)
            .map(|Json(review)| converted(review))
            .into_response()
    };
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn converted(mut review: Value) -> Json<Value> {
    let mut request = review
        .get_mut("request")
        .map(Value::take)
        .unwrap_or_default();
    let mut objects = request
        .get_mut("objects")
        .map(Value::take)
        .unwrap_or_default();
    let version = request["desiredAPIVersion"].as_str().unwrap_or_default();
    let result = match objects
        .as_array_mut()
        .into_iter()
        .flatten()
        .try_for_each(|object| llm::convert::convert(object, version))
    {
        Ok(()) => json!({"status": "Success"}),
        Err(message) => json!({"status": "Failure", "message": message}),
    };
    let mut response = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"});
    response["response"] = json!({"uid": request["uid"], "result": result});
    response["response"]["convertedObjects"] = objects;
    Json(response)
}
