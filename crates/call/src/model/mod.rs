//! A model. It gets each case in the form that its server takes, under its own name.

mod failure;
pub(crate) mod retry;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Response, StatusCode};
use reqwest::Url;
use salver_analysis::excerpt;
use salver_analysis::output::{self, Output};
use salver_api::json::each;
use salver_inference::Protocol;
use salver_inference::translate::{
    Signature, protocol_of_request, request_to_v1, request_to_v2, response_to_v1, response_to_v2,
};
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::access::Access;
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::requests::{Payload, Rows, columns};

const OPENAI_PATHS: [&str; 5] = [
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/embeddings",
    "/v1/messages",
    "/v1/responses",
];

/// A sleeping model may take this long to load.
const PATIENCE: Duration = Duration::from_secs(600);

/// MLServer's names for a classifier's outputs.
pub(crate) const LABELS: &str = "predict";
pub(crate) const PROBABILITIES: &str = "predict_proba";

pub struct Model {
    pub label: String,
    pub endpoint: Endpoint,
    /// The path that its URL has named, if that is more than the service's address.
    path: Option<String>,
    /// The name that its server knows it by. With none, it is the server's only model.
    pub name: Option<String>,
    pub wants_probabilities: bool,
    /// The model of each prompt, whichever that names.
    chosen: Option<String>,
    /// A prompt for a model that the server lacks is sent as it is, and not to the server's first.
    is_strict: bool,
    predictor: OnceCell<Predictor>,
    language_models: OnceCell<Vec<String>>,
    /// Those of a table that it gets.
    pub columns: OnceLock<Vec<String>>,
}

/// What a server of V1 or V2 says of its model.
#[derive(Default)]
struct Predictor {
    /// `None` for a server of neither.
    model: Option<String>,
    /// The server's models, if it has several and none was named.
    listed: Vec<String>,
    /// `None` if it takes both, or does not say.
    protocol: Option<Protocol>,
    /// It has said that it takes both, and then has had no path for V1.
    lacks_v1: AtomicBool,
    has_metadata: bool,
    signature: Signature,
    inputs: Vec<String>,
    /// Why it is not known whether the model names its inputs.
    doubt: Option<Error>,
}

pub struct Reply {
    pub outputs: Result<Vec<Output>, String>,
    pub took: Duration,
    /// The server has responded, with an error.
    pub is_refusal: bool,
}

impl Model {
    /// `model` is the name that a server of V1 or V2 knows its model by, if it lists none.
    pub fn of_service(label: String, endpoint: Endpoint, model: Option<String>) -> Self {
        Self {
            label,
            endpoint,
            path: None,
            name: model,
            wants_probabilities: false,
            chosen: None,
            is_strict: false,
            predictor: OnceCell::new(),
            language_models: OnceCell::new(),
            columns: OnceLock::new(),
        }
    }

    pub fn on_cluster(access: Access) -> Self {
        let (namespace, name) = (&access.service.namespace, &access.service.name);
        let served = access
            .route
            .components
            .first()
            .and_then(|it| it.model.clone());
        let (label, model) = (format!("{namespace}/{name}"), served.or(Some(name.clone())));
        Self::of_service(label, Endpoint::Cluster(Box::new(access)), model)
    }

    /// No other model then stands in for the one that `name`, or else a request, asks for.
    pub fn insist_on(&mut self, name: Option<String>) {
        self.name = name.clone().or(self.name.take());
        (self.chosen, self.is_strict) = (name, true);
    }

    /// See [`Access::close`].
    pub async fn close(&self) {
        if let Endpoint::Cluster(access) = &self.endpoint {
            access.close().await;
        }
    }

    /// The URL is a service's address, or one of its paths for predictions or prompts.
    pub fn at(url: &str, key: Option<&str>) -> Result<Self, String> {
        let mut url = Url::parse(url).map_err(|error| format!("it is no URL: {error}"))?;
        let mut shown = url.clone();
        let _ = (
            shown.set_password(None),
            shown.set_username(""),
            shown.set_query(None),
        );
        let whole = url.path().trim_end_matches('/').to_owned();
        let of_model = ["/v1/models/", "/v2/models/"]
            .iter()
            .find_map(|it| whole.rfind(it));
        let of_prompts = OPENAI_PATHS
            .iter()
            .chain(&["/v1"])
            .find_map(|it| whole.strip_suffix(it));
        let (base, path) =
            whole.split_at(of_model.or(of_prompts.map(str::len)).unwrap_or(whole.len()));
        if !path.is_empty() {
            url.set_path(base);
        }
        let model = of_model.and_then(|_| path.split(['/', ':']).nth(3));
        let is_whole =
            OPENAI_PATHS.contains(&path) || path.ends_with(":predict") || path.ends_with("/infer");
        if !is_whole && of_model.is_some() && path.split(['/', ':']).count() > 4 {
            return Err("end the URL with the model's name, :predict or /infer".to_owned());
        }
        Ok(Self {
            path: is_whole.then(|| path.to_owned()),
            ..Self::of_service(
                shown.to_string(),
                Endpoint::at(url, key)?,
                model.map(str::to_owned),
            )
        })
    }

    async fn get(&self, path: &str) -> Option<Value> {
        let response = timeout(PATIENCE, self.endpoint.fetch(path, None)).await;
        let response = response.ok()?.ok().filter(|it| it.status().is_success())?;
        serde_json::from_slice(response.body()).ok()
    }

    /// An error means that it may have some, which could not be read.
    async fn metadata(&self, name: &str) -> Result<Option<Value>, Error> {
        let path = Protocol::V2.model_path(name, "");
        let response = retry::persist(|| self.endpoint.fetch(&path, None));
        let response = timeout(PATIENCE, response).await;
        let response = response.unwrap_or_else(|_| Err("its metadata has not come".to_owned()));
        let response = response.map_err(|cause| self.unreachable(cause))?;
        match response.status().as_u16() {
            200..300 => Ok(serde_json::from_slice(response.body()).ok()),
            429 | 502..=504 => Err(self.failure(&response)),
            _ => Ok(None),
        }
    }

    async fn find_predictor(&self) -> Predictor {
        let mut listed = Vec::from_iter(self.name.clone());
        for path in ["/v1/models", "/v2/models"] {
            if listed.is_empty() {
                let list = self.get(path).await.unwrap_or_default();
                let names = each(&list["models"]).filter_map(Value::as_str);
                listed.extend(names.map(str::to_owned));
            }
        }
        let [name] = &listed[..] else {
            return Predictor {
                listed,
                ..Predictor::default()
            };
        };
        let metadata = self.metadata(name).await;
        let (doubt, metadata) = (metadata.clone().err(), metadata.unwrap_or_default());
        let protocol = match &self.path {
            Some(path) if path.ends_with("/infer") => Some(Protocol::V2),
            Some(_) => Some(Protocol::V1),
            None => match (
                self.get(&Protocol::V1.model_path(name, "")).await,
                &metadata,
            ) {
                (None, Some(_)) => Some(Protocol::V2),
                (Some(_), None) => Some(Protocol::V1),
                _ => None,
            },
        };
        let has_metadata = metadata.is_some();
        let metadata = metadata.unwrap_or_default();
        let inputs = metadata["inputs"].as_array().into_iter().flatten();
        Predictor {
            inputs: inputs
                .filter_map(|it| Some(it["name"].as_str()?.to_owned()))
                .collect(),
            signature: serde_json::from_value(metadata).unwrap_or_default(),
            model: Some(name.clone()),
            listed: Vec::new(),
            lacks_v1: AtomicBool::new(false),
            has_metadata,
            doubt,
            protocol,
        }
    }

    async fn predictor(&self) -> &Predictor {
        self.predictor.get_or_init(|| self.find_predictor()).await
    }

    /// The names that its metadata gives its inputs.
    pub async fn inputs(&self) -> &[String] {
        &self.predictor().await.inputs
    }

    /// The names by which an OpenAI client may ask for it. A predictive model has none.
    pub async fn language_models(&self) -> &[String] {
        let listing = || async {
            let list = self.get("/v1/models").await.unwrap_or_default();
            let cards = list["data"].as_array().into_iter().flatten();
            cards
                .filter_map(|it| Some(it["id"].as_str()?.to_owned()))
                .collect()
        };
        self.language_models.get_or_init(listing).await
    }

    /// Fails at once for a model that cannot be called, where each step of learning its protocol
    /// would wait in turn.
    pub async fn discover(&self, patience: Duration) -> Result<(), Error> {
        let path = match &self.name {
            Some(name) => Protocol::V2.model_path(name, ""),
            None => "/v1/models".to_owned(),
        };
        let response = timeout(patience, self.endpoint.fetch(&path, None)).await;
        let silent = |_| Err(format!("no response within {} seconds", patience.as_secs()));
        let response = response.unwrap_or_else(silent);
        self.check_reached(&response.map_err(|cause| self.unreachable(cause))?)
    }

    /// The columns of a table that it has got, if only their order tells it which is which.
    pub fn columns_by_position(&self) -> Option<String> {
        let (sent, named) = (self.columns.get()?, &self.predictor.get()?.inputs);
        (sent != named && sent.len() > 1).then(|| columns::list(sent))
    }

    /// The base model of a language model of the cluster.
    pub(crate) fn base_model(&self) -> Option<&str> {
        match &self.endpoint {
            Endpoint::Cluster(access) => access.route.base_model.as_deref(),
            Endpoint::Url { .. } => None,
        }
    }

    pub(crate) fn knows_form(body: &Value) -> bool {
        path_of_prompt(body).is_some() || protocol_of_request(body.to_string().as_bytes()).is_some()
    }

    /// The path and the body of its request. An error means that none of this kind can be sent.
    pub async fn fit(&self, payload: &Payload) -> Result<(String, Bytes), Error> {
        match payload {
            Payload::Rows(rows) => self.prediction(self.instances(rows).await?).await,
            Payload::Body(body) => match path_of_prompt(body) {
                Some(path) => Ok(self.prompt(path, body).await),
                None => self.prediction(body.to_string().into()).await,
            },
        }
    }

    /// Sends what [`Model::fit`] has made of `payload`. While a model sleeps, the gateway says that it
    /// is ready in either protocol. So only a prediction shows that its server lacks V1.
    pub(crate) async fn exchange(
        &self,
        payload: &Payload,
        (path, body): (String, Bytes),
    ) -> Result<Response<Bytes>, String> {
        let response = self.endpoint.fetch(&path, Some(body)).await?;
        let claims_both = self
            .predictor
            .get()
            .filter(|it| it.has_metadata && it.protocol.is_none());
        match claims_both {
            Some(predictor)
                if response.status() == StatusCode::NOT_FOUND && path.ends_with(":predict") =>
            {
                predictor.lacks_v1.store(true, Relaxed);
                let (path, body) = self.fit(payload).await.map_err(|it| it.message)?;
                self.endpoint.fetch(&path, Some(body)).await
            }
            _ => Ok(response),
        }
    }

    /// A response in the protocol in which `request` was written, whichever the server speaks.
    pub(crate) fn as_asked(&self, request: &Value, response: &[u8]) -> Result<Value, String> {
        let parse = |json: &[u8]| {
            let text = || excerpt(&String::from_utf8_lossy(json), 200);
            serde_json::from_slice(json).map_err(|_| format!("the response is no JSON: {}", text()))
        };
        let (parsed, unknown): (Value, _) = (parse(response)?, Predictor::default());
        let predictor = self.predictor.get().unwrap_or(&unknown);
        match protocol_of_request(request.to_string().as_bytes()) {
            Some(Protocol::V1) if parsed["outputs"][0]["datatype"].is_string() => {
                parse(&response_to_v1(response, &predictor.signature)?)
            }
            Some(Protocol::V2) if parsed["predictions"].is_array() => {
                let name = predictor.model.clone().unwrap_or_default();
                let id = request["id"].as_str().map(str::to_owned);
                parse(&response_to_v2(response, name, id)?)
            }
            _ => Ok(parsed),
        }
    }

    /// An error means that no request of this kind can be sent.
    pub async fn call(&self, payload: &Payload, patience: Duration) -> Result<Reply, Error> {
        let fitted = self.fit(payload).await?;
        let began = Instant::now();
        let response = timeout(patience, self.exchange(payload, fitted)).await;
        let took = began.elapsed();
        let response = response.map(|it| it.map(|it| (it.status(), it.into_body())));
        let is_refusal = matches!(&response, Ok(Ok((status, _))) if !status.is_success());
        let outputs = match response {
            Ok(Ok((status, body))) if status.is_success() => output::read(&body),
            Ok(Ok((status, body))) => Err(format!(
                "{status}: {}",
                excerpt(&String::from_utf8_lossy(&body), 200)
            )),
            Ok(Err(cause)) => Err(cause),
            Err(_) => Err(format!("no response within {} seconds", patience.as_secs())),
        };
        Ok(Reply {
            outputs,
            took,
            is_refusal,
        })
    }

    /// If the model names its inputs and the file has them all, it gets those alone, in its own order.
    async fn instances(&self, rows: &Rows) -> Result<Bytes, Error> {
        let Predictor { inputs, doubt, .. } = self.predictor().await;
        if let Some(doubt) = doubt {
            return Err(doubt.clone());
        }
        let positions = match columns::positions(&rows.columns, inputs) {
            // A single input is usually a tensor of whole rows.
            Err(cause) if inputs.len() > 1 && !rows.is_ordered => {
                let help = "rename the columns, or list them in that order with --columns";
                let takes = format!("the model takes {}", columns::list(inputs));
                return Err(
                    Error::new(format!("{takes}, and the table does not fit: {cause}")).help(help),
                );
            }
            found => found.ok().filter(|all| !all.is_empty()),
        };
        self.columns.get_or_init(|| {
            positions
                .as_ref()
                .map_or(&*rows.columns, |_| inputs)
                .to_vec()
        });
        let instances = match positions {
            Some(positions) => Value::from_iter(rows.values.iter().map(|row| {
                let cells = positions.iter().map(|at| row[*at].clone());
                Map::from_iter(inputs.iter().cloned().zip(cells))
            })),
            // A column of texts is a list of documents.
            None if rows
                .values
                .iter()
                .all(|row| matches!(row[..], [Value::String(_) | Value::Array(_)])) =>
            {
                Value::from_iter(rows.values.iter().flatten().cloned())
            }
            None => json!(rows.values),
        };
        Ok(format!(r#"{{"instances":{instances}}}"#).into())
    }

    async fn prediction(&self, body: Bytes) -> Result<(String, Bytes), Error> {
        let (predictor, written) = (self.predictor().await, protocol_of_request(&body));
        if written.is_some() && !predictor.listed.is_empty() {
            let names = Vec::from_iter(predictor.listed.iter().map(String::as_str));
            return Err(self.which_of(&names));
        }
        // A server with an API of its own gets the body as it is, at the URL as it was given.
        let Some((model, written)) = predictor.model.as_ref().zip(written) else {
            return Ok((self.path.clone().unwrap_or_default(), body));
        };
        let protocol = match (self.wants_probabilities, predictor.protocol) {
            (true, Some(Protocol::V1)) => return Err(self.no_probabilities()),
            (true, _) => Protocol::V2,
            (false, None) if predictor.lacks_v1.load(Relaxed) => Protocol::V2,
            (false, spoken) => spoken.unwrap_or(written),
        };
        let unfit = |cause: String| Error::at(&self.label, cause);
        let mut body = match (written, protocol) {
            (Protocol::V1, Protocol::V2) => request_to_v2(&body, &predictor.signature)
                .map_err(unfit)?
                .into(),
            (Protocol::V2, Protocol::V1) => request_to_v1(&body).map_err(unfit)?.0.into(),
            _ => body,
        };
        if self.wants_probabilities {
            let mut fields: Map<String, Value> =
                serde_json::from_slice(&body).map_err(Error::new)?;
            let outputs = json!([{"name": LABELS}, {"name": PROBABILITIES}]);
            fields.insert("outputs".to_owned(), outputs);
            body = Value::Object(fields).to_string().into();
        }
        let usual = || protocol.model_path(model, protocol.infer_suffix());
        Ok((self.path.clone().unwrap_or_else(usual), body))
    }

    /// It asks for one whole response, of the server's first model unless that has the one named.
    async fn prompt(&self, path: &str, body: &Value) -> (String, Bytes) {
        let models = self.language_models().await;
        let mut fields = body.as_object().cloned().unwrap_or_default();
        fields.retain(|name, _| !["stream", "stream_options"].contains(&name.as_str()));
        let is_kept = |asked: &str| self.is_strict || models.iter().any(|it| it == asked);
        let first = models
            .first()
            .filter(|_| !body["model"].as_str().is_some_and(is_kept));
        if let Some(model) = self.chosen.as_ref().or(first) {
            fields.insert("model".to_owned(), json!(model));
        }
        let path = self.path.as_deref().unwrap_or(path);
        (path.to_owned(), Value::Object(fields).to_string().into())
    }
}

/// `None` for a body that is not in one of OpenAI's or Anthropic's forms.
fn path_of_prompt(body: &Value) -> Option<&'static str> {
    let has = |name: &str| body.get(name).is_some();
    let generates = ["instructions", "max_output_tokens", "tools"]
        .into_iter()
        .any(has);
    let [chat, completions, embeddings, messages, responses] = OPENAI_PATHS;
    match () {
        () if has("messages") => Some(if has("system") { messages } else { chat }),
        () if has("prompt") => Some(completions),
        () if has("input") => Some(if generates { responses } else { embeddings }),
        () => None,
    }
}
