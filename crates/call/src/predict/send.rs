//! Gets the results of one case, through passing failures, and finds the row that a model rejects.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use salver_analysis::excerpt;
use salver_analysis::output;
use serde_json::Value;
use tokio::time::timeout;

use crate::error::Error;
use crate::model::{Model, PROBABILITIES, retry};
use crate::requests::{Case, Payload};

/// One value for each row, or the whole response to a request's body.
pub(super) type Part = Result<(Case, Vec<Value>), Error>;

/// The parts are in order, and only the last can be an error.
pub(super) async fn in_parts(model: &Model, case: Case, patience: Duration) -> Vec<Part> {
    let (mut parts, mut waiting) = (Vec::new(), vec![case]);
    while let Some(mut case) = waiting.pop() {
        let response = timeout(patience, persist(model, &case.payload)).await;
        let response = response.unwrap_or_else(|_| {
            let cause = format!("no response within {} seconds", patience.as_secs());
            Err(Error::at(&model.label, cause).help("raise --timeout, or lower --batch-size"))
        });
        let results = match response {
            Ok(response) if response.status().is_success() => read(model, &case, response.body()),
            Ok(response) if is_unknown_form(&case, &response) => {
                Err(model.failure(&response).help(
                    r#"put rows in a request, as in {"instances": [...]}, or give the whole URL"#,
                ))
            }
            Ok(response) if !blames_input(response.status()) => Err(model.failure(&response)),
            Ok(response) => match case.split_off(case.rows() / 2) {
                Some(second) => {
                    waiting.extend([second, case]);
                    continue;
                }
                None => Err(rejection(model, &case, &response)),
            },
            Err(error) => Err(error),
        };
        if results.is_err() {
            waiting.clear();
        }
        parts.push(results.map(|results| (case, results)));
    }
    parts
}

/// Such a body goes to the server's root, where few take any.
fn is_unknown_form(case: &Case, response: &Response<Bytes>) -> bool {
    let Payload::Body(body) = &case.payload else {
        return false;
    };
    matches!(response.status().as_u16(), 404 | 405) && !Model::knows_form(body)
}

fn blames_input(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400 | 413 | 422 | 500)
}

async fn persist(model: &Model, payload: &Payload) -> Result<Response<Bytes>, Error> {
    let fitted = model.fit(payload).await?;
    let response = retry::persist(|| model.exchange(payload, fitted.clone())).await;
    response.map_err(|cause| model.unreachable(cause))
}

fn rejection(model: &Model, case: &Case, response: &Response<Bytes>) -> Error {
    let error = Error::at(case.place(0), model.failure(response));
    match (&case.payload, model.columns.get()) {
        (Payload::Rows(_), Some(columns)) => error.help(format!(
            "the model got the columns {}; correct the row, or choose others with --columns",
            excerpt(&columns.join(", "), 500)
        )),
        _ => error.help("correct the request"),
    }
}

fn read(model: &Model, case: &Case, body: &[u8]) -> Result<Vec<Value>, Error> {
    let unusable = |cause| Error::at(&model.label, cause);
    if model.wants_probabilities && !has_probabilities(body) {
        return Err(model.no_probabilities());
    }
    if let Payload::Body(request) = &case.payload {
        return Ok(vec![model.as_asked(request, body).map_err(unusable)?]);
    }
    let outputs = output::read(body).map_err(unusable)?;
    if outputs.len() != case.rows() {
        let cause = format!("it gave {} results for {} rows", outputs.len(), case.rows());
        return Err(unusable(cause).help("send one row at a time, with --batch-size 1"));
    }
    Ok(outputs.iter().map(output::Output::to_json).collect())
}

/// A server may ignore which outputs a request names.
fn has_probabilities(body: &[u8]) -> bool {
    let response: Value = serde_json::from_slice(body).unwrap_or_default();
    salver_api::json::each(&response["outputs"]).any(|it| it["name"] == PROBABILITIES)
}
