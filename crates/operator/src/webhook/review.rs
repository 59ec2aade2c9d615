//! Answers admission and conversion reviews with the planner's own functions.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{DefaultBodyLimit, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use salver_api::field::FieldError;
use salver_api::{Kind, keys, llm};
use salver_plan::{Key, View, admit, inject};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::Operator;
use crate::cache::Fetched;

/// The API server takes objects of up to 3 MiB, and a review holds the old one too.
const MAX_REVIEW: usize = 8 << 20;
/// The cost of a review grows with its size. A larger one than this leaves the webhooks' thread to
/// the others.
const QUICK_REVIEW: usize = 32 << 10;
/// A list is converted in one request.
const MAX_CONVERSION: usize = 256 << 20;

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    /// Null for a deletion.
    #[serde(default)]
    object: Value,
    old_object: Option<Value>,
    #[serde(default)]
    options: Value,
}

#[derive(Default)]
struct Allowed {
    patch: json_patch::Patch,
    warnings: Vec<FieldError>,
}

type Webhook = fn(&Request, &View) -> Result<Allowed, String>;

pub(super) fn router(operator: Arc<Operator>) -> Router {
    let webhooks: [(_, Webhook); 3] = [
        ("default", default),
        ("validate", validate),
        ("inject", inject),
    ];
    let router = webhooks
        .into_iter()
        .fold(Router::new(), |router, (name, webhook)| {
            let handler = post(move |State(operator), body| answer(operator, name, webhook, body));
            router
                .route(&format!("/{name}"), handler.clone())
                .route(&format!("/{name}/{{token}}"), handler)
        });
    router
        .fallback(async || StatusCode::NOT_FOUND)
        .layer(middleware::from_fn_with_state(
            operator.clone(),
            only_registered,
        ))
        // It gives back nothing but what it was sent.
        .route(
            "/convert",
            post(convert).layer(DefaultBodyLimit::max(MAX_CONVERSION)),
        )
        .layer(DefaultBodyLimit::max(MAX_REVIEW))
        .with_state(operator)
}

async fn only_registered(
    State(operator): State<Arc<Operator>>,
    request: axum::extract::Request,
    next: Next,
) -> Response {
    match operator
        .webhook_paths
        .admit(request.uri().path(), &operator.prompt_api)
        .await
    {
        true => next.run(request).await,
        false => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn answer(
    operator: Arc<Operator>,
    name: &'static str,
    webhook: Webhook,
    body: Bytes,
) -> Result<Json<Value>, Response> {
    let started = Instant::now();
    let Json(Review { request }) = Json::from_bytes(&body).map_err(IntoResponse::into_response)?;
    // A validation plans the service, and a small one may name a costly runtime.
    let is_quick = body.len() <= QUICK_REVIEW && name != "validate";
    let review = |view: &View| {
        let verdict = if is_quick {
            webhook(&request, view)
        } else {
            block_in_place(|| webhook(&request, view))
        };
        view.config_error()
            .filter(|error| !error.has_fallback)
            .map_or(verdict, |error| Err(error.to_string()))
    };
    let verdict = operator
        .cache
        .consult(&operator.prompt_api, &mut Fetched::new(), None, review)
        .await;
    let mut response = match verdict {
        Ok(Ok(Allowed { patch, warnings })) => {
            let mut response = json!({"allowed": true, "warnings": warnings.iter().map(ToString::to_string).collect::<Vec<_>>()});
            if !patch.0.is_empty() {
                response["patchType"] = json!("JSONPatch");
                response["patch"] = json!(ByteString(json!(patch).to_string().into_bytes()));
            }
            response
        }
        Ok(Err(message)) => json!({"allowed": false, "status": {"code": 400, "message": message}}),
        Err(error) => {
            json!({"allowed": false, "status": {"code": 500, "message": error.to_string()}})
        }
    };
    response["uid"] = json!(request.uid);
    operator
        .metrics
        .admitted(name, response["allowed"] == true, started.elapsed());
    Ok(Json(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    ))
}

/// A long list takes seconds, for which the webhooks' one thread cannot be spared.
async fn convert(body: Bytes) -> Response {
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
    let mut reply = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"});
    reply["response"] = json!({"uid": request["uid"], "result": result});
    reply["response"]["convertedObjects"] = objects;
    Json(reply)
}

impl Request {
    /// The kind to check the object as. A deletion, or a change of finalizers or of the operator's
    /// state, must pass whatever the rest looks like.
    fn checked_kind(&self) -> Option<Kind> {
        fn annotations(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
            object["metadata"]["annotations"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| *key != keys::STATE)
        }
        let (object, parts) = (&self.object, ["/spec", "/disabled", "/metadata/labels"]);
        let is_same = self.old_object.as_ref().is_some_and(|old| {
            parts
                .iter()
                .all(|part| old.pointer(part) == object.pointer(part))
                && annotations(old).eq(annotations(object))
        });
        let is_exempt = is_same || !object["metadata"]["deletionTimestamp"].is_null();
        Kind::find(object["apiVersion"].as_str()?, object["kind"].as_str()?).filter(|_| !is_exempt)
    }

    fn deleted(&self) -> Option<Key> {
        let old = self.old_object.as_ref().filter(|_| self.object.is_null())?;
        let kind = Kind::find(old["apiVersion"].as_str()?, old["kind"].as_str()?)?;
        // Its volumes and claims stay, and so do the files behind them.
        if Kind::OF_CACHES.contains(&kind) && self.options["propagationPolicy"] == "Orphan" {
            return None;
        }
        Some(Key::new(
            kind,
            &self.namespace,
            old["metadata"]["name"].as_str()?,
        ))
    }
}

fn joined(errors: &[FieldError]) -> String {
    errors
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join("; ")
}

fn default(request: &Request, view: &View) -> Result<Allowed, String> {
    let Some(kind) = request.checked_kind() else {
        return Ok(Allowed::default());
    };
    let mut object = request.object.clone();
    request
        .old_object
        .iter()
        .for_each(|old| admit::refit_resources(&mut object, old, view));
    admit::default(kind, &mut object, view).map_err(|errors| joined(&errors))?;
    match request
        .old_object
        .as_ref()
        .map(|old| old["metadata"]["annotations"].get(keys::STATE))
    {
        None => {
            admit::note_restore(kind, &mut object, view);
            admit::set_first_finalizer(kind, &mut object);
        }
        // An edit that replaces the whole object must not lose it, nor bring back the one of an old
        // export.
        Some(Some(state)) => object["metadata"]["annotations"][keys::STATE] = state.clone(),
        Some(None) => {}
    }
    Ok(Allowed {
        patch: json_patch::diff(&request.object, &object),
        ..Allowed::default()
    })
}

fn validate(request: &Request, view: &View) -> Result<Allowed, String> {
    let findings = match (request.checked_kind(), request.deleted()) {
        (Some(kind), _) => {
            admit::validate(kind, &request.object, request.old_object.as_ref(), view)
        }
        (_, Some(key)) => admit::validate_deletion(&key, view),
        _ => return Ok(Allowed::default()),
    };
    match findings {
        admit::Findings { errors, warnings } if errors.is_empty() => Ok(Allowed {
            warnings,
            ..Allowed::default()
        }),
        findings => Err(joined(&findings.errors)),
    }
}

fn inject(request: &Request, view: &View) -> Result<Allowed, String> {
    let mut pod = Pod::deserialize(&request.object)
        .map_err(|error| format!("the pod is malformed: {error}"))?;
    // Both sides of the diff lack the fields that our types do not know, so the patch leaves those
    // alone.
    let before = json!(pod);
    inject::inject(&mut pod, &request.namespace, view).map_err(|failure| failure.message)?;
    Ok(Allowed {
        patch: json_patch::diff(&before, &json!(pod)),
        ..Allowed::default()
    })
}
