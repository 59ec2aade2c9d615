//! What went wrong with a call, and the next step.

use bytes::Bytes;
use http::Response;
use salver_analysis::excerpt;
use serde_json::Value;

use super::Model;
use crate::endpoint::Endpoint;
use crate::error::Error;

impl Model {
    pub(crate) fn failure(&self, response: &Response<Bytes>) -> Error {
        let (status, text) = (response.status(), String::from_utf8_lossy(response.body()));
        let body: Value = serde_json::from_str(&text).unwrap_or_default();
        let said = [
            &body["error"]["message"],
            &body["error"],
            &body["message"],
            &body["detail"],
        ];
        let message = said.into_iter().find_map(Value::as_str).unwrap_or(&text);
        let error = Error::at(
            &self.label,
            format!("{status}: {}", excerpt(message.trim(), 500)),
        );
        match status.as_u16() {
            401 | 403 => error.help("set SALVER_API_KEY to a key for this service"),
            429 => error.help("try again later; `salver key list` shows a key's limits"),
            404 => error.help("check the model's name, which --model sets"),
            502..=504 => error.help(self.where_to_look()),
            _ => error,
        }
    }

    pub(crate) fn unreachable(&self, cause: String) -> Error {
        Error::at(&self.label, cause).help(self.where_to_look())
    }

    /// Fails for a status that says nothing of the path that was asked for.
    pub(crate) fn check_reached(&self, response: &Response<Bytes>) -> Result<(), Error> {
        match response.status().as_u16() {
            401 | 403 | 502..=504 => Err(self.failure(response)),
            _ => Ok(()),
        }
    }

    pub(crate) fn which_of(&self, names: &[&str]) -> Error {
        let names = excerpt(&names.join(", "), 500);
        Error::at(&self.label, format!("it has the models {names}")).help("choose one with --model")
    }

    pub(crate) fn no_probabilities(&self) -> Error {
        Error::at(&self.label, "its server has no output `predict_proba`").help(
            "MLServer has one for the classifiers of scikit-learn and XGBoost: give the service \
             `runtime: kserve-mlserver`, or leave out --probabilities",
        )
    }

    fn where_to_look(&self) -> String {
        match &self.endpoint {
            Endpoint::Url { .. } => "check the URL, and that its server runs".to_owned(),
            Endpoint::Cluster(access) => format!(
                "`salver status -n {} {}` says whether it runs",
                access.service.namespace, access.service.name
            ),
        }
    }
}
