//! Fits a request to a pod whose [`Dialect`] is known: its name for the model, and its protocol.

use std::sync::Arc;

use http::{Method, Request, Response, StatusCode, Uri, header};
use salver_http::{Body, JSON};
use salver_inference::{Action, InferencePath, Protocol};
use serde_json::json;

use super::translate::Translation;
use crate::context::Context;
use crate::error::Error;
use crate::pool::PoolError;
use crate::spec::{Dialect, EXPLAINER};
use crate::stages::Next;
use crate::state::Shared;
use crate::table::Destination;

/// What was done to a request.
pub(super) struct Adaptation {
    original_uri: Uri,
    translation: Option<Translation>,
}

pub(super) async fn adapt(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
    dialect: &Arc<Dialect>,
) -> Result<Next<Option<Box<Adaptation>>>, Error> {
    let original_uri = context.request.uri().clone();
    let InferencePath::Model(path) = InferencePath::parse(original_uri.path()) else {
        return Ok(Next::Continue(None));
    };
    let (service, request) = (&destination.service, &mut context.request);
    let is_translated = path.protocol != dialect.protocol && !dialect.translates;
    let mut translation = None;
    let (protocol, rest) = match (path.action, path.protocol, dialect.protocol) {
        (Action::Infer, _, spoken) if is_translated && request.method() == Method::POST => {
            translation = Some(Translation::begin(request, dialect, &shared.reading_budget).await?);
            (spoken, spoken.infer_suffix())
        }
        (Action::Infer, Protocol::V2, _) => {
            label_as_json(request);
            (path.protocol, path.rest)
        }
        (Action::Explain, _, Protocol::V2) if service.component(EXPLAINER).is_none() => {
            let name = &service.spec.id.name;
            return Err(Error::NotFound(format!(
                "{name} has no explainer; add one to its spec"
            )));
        }
        (Action::Metadata, _, Protocol::V2) => (Protocol::V2, ""),
        // V1 does not describe tensors.
        (Action::Metadata, Protocol::V2, Protocol::V1) => {
            let name = &service.spec.id.name;
            let metadata =
                json!({"name": name, "versions": [], "platform": "", "inputs": [], "outputs": []});
            return Ok(Next::Respond(salver_http::json(StatusCode::OK, &metadata)));
        }
        _ => (path.protocol, path.rest),
    };
    context.set_path(&protocol.model_path(&dialect.model, rest))?;
    Ok(Next::Continue(Some(Box::new(Adaptation {
        original_uri,
        translation,
    }))))
}

/// V2 has no forms. This is what `curl -d` and urllib call JSON unless told otherwise, and MLServer
/// would reject it.
fn label_as_json(request: &mut Request<Body>) {
    let content_type = request.headers().get(header::CONTENT_TYPE);
    if content_type.is_some_and(|it| it == "application/x-www-form-urlencoded") {
        request.headers_mut().insert(header::CONTENT_TYPE, JSON);
    }
}

impl Adaptation {
    /// The next pod may have another dialect.
    pub fn undo(self, request: &mut Request<Body>) {
        *request.uri_mut() = self.original_uri;
        if let Some(translation) = self.translation {
            *request.body_mut() = Body::whole(translation.original);
        }
    }

    pub async fn finish(
        self,
        shared: &Shared,
        response: Response<Body>,
    ) -> Result<Response<Body>, PoolError> {
        match self.translation {
            Some(translation) => translation.finish(response, &shared.reading_budget).await,
            None => Ok(response),
        }
    }
}
