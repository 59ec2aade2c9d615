//! Asks the pods of multi-model services which TrainedModels they have loaded.
//!
//! The operator dials, so a model's pod needs no right in the cluster, and no other pod can speak
//! for it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use http::{Request, StatusCode};
use salver_api::trained_model::{Load, LoadReport, REPORT_PATH, fingerprint};
use salver_api::{Kind, keys};
use salver_cluster::cache::Puller;
use salver_http::{Body, Upstream, root_cause};
use salver_plan::{Key, Tag, View};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::context::Operator;

const ROUND: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_REPORT: usize = 8 << 20;
/// A server is asked about each model apart, and so the less often the more it has.
const PAUSE_PER_REQUEST: Duration = Duration::from_millis(50);
const AT_ONCE: usize = 8;

/// A pod's name, and its puller.
type Pod = (String, Puller);
/// A TrainedModel, and its [`fingerprint`].
type Model = (Key, String);

/// It runs in the leader. Each service has a task of its own, so that a silent pod delays no other
/// service.
pub(crate) async fn run(operator: Arc<Operator>) {
    // Another leader may have heard otherwise since.
    operator.cache.forget_loads();
    let mut tasks = JoinSet::new();
    let mut busy = HashMap::new();
    loop {
        while let Some(ended) = tasks.try_join_next_with_id() {
            let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
            busy.retain(|_, task| *task != id);
        }
        for (service, models) in operator.cache.look(salver_plan::trained_models) {
            busy.entry(service).or_insert_with_key(|service| {
                let pods = operator.cache.look(|view| pods(service, view));
                tasks.spawn(survey(operator.clone(), pods, models)).id()
            });
        }
        tokio::time::sleep(ROUND).await;
    }
}

fn pods(service: &Key, view: &View) -> Vec<Pod> {
    let pods = view
        .peek(&Tag::For(service.clone()))
        .filter(|it| it.key.kind == Kind::Pod && !it.terminating);
    pods.filter_map(|pod| Some((pod.key.name.clone(), Puller::of(pod)?)))
        .collect()
}

/// A model is loaded once every pod that gets requests has it. With no such pod, the last report
/// stands.
async fn survey(operator: Arc<Operator>, pods: Vec<Pod>, models: Vec<(Key, String)>) {
    if pods.is_empty() {
        return;
    }
    let models = Vec::from_iter(
        models
            .into_iter()
            .map(|(key, uri)| (key.clone(), fingerprint(&key.name, &uri))),
    );
    let mut worst = vec![Load::Loaded; models.len()];
    let mut pause = Duration::ZERO;
    for (name, puller) in &pods {
        let loads = match ask_puller(puller, &models).await {
            Some(loads) => loads,
            None => {
                pause = PAUSE_PER_REQUEST * u32::try_from(models.len()).unwrap_or_default();
                ask_server(puller, &models).await
            }
        };
        for (worst, mut load) in worst.iter_mut().zip(loads) {
            if let Load::Failed(cause) | Load::Unknown(cause) = &mut load {
                *cause = format!("pod {name} {cause}");
            }
            *worst = load.max(worst.clone());
        }
    }
    for ((key, fingerprint), load) in models.into_iter().zip(worst) {
        operator.cache.note_load(key, fingerprint, load);
    }
    tokio::time::sleep(pause).await;
}

/// The state of each of `models` in one pod, unless its puller is KServe's or of an earlier
/// release.
async fn ask_puller(puller: &Puller, models: &[Model]) -> Option<Vec<Load>> {
    let port = u16::try_from(keys::AGENT_METRICS_PORT)
        .ok()
        .filter(|_| puller.may_report)?;
    let cause = match get(
        &Upstream::at(SocketAddr::new(puller.address, port)),
        REPORT_PATH,
    )
    .await
    {
        Ok((StatusCode::OK, body)) => {
            let mut report: LoadReport = serde_json::from_slice(&body).ok()?;
            return Some(
                models
                    .iter()
                    .map(|(_, model)| report.remove(model).unwrap_or(Load::Waiting))
                    .collect(),
            );
        }
        Ok(_) => return None,
        Err(cause) => cause,
    };
    Some(vec![
        Load::Unknown(format!(
            "cannot be asked on port {port}: {cause}"
        ));
        models.len()
    ])
}

/// The server knows neither where a model came from nor why one is missing.
async fn ask_server(puller: &Puller, models: &[Model]) -> Vec<Load> {
    let server = Upstream::at(SocketAddr::new(puller.address, puller.server_port));
    let paths = Vec::from_iter(
        models
            .iter()
            .map(|(key, _)| format!("/v2/models/{}/ready", key.name)),
    );
    let requests = Vec::from_iter(paths.iter().map(|path| get(&server, path)));
    let mut responses = stream::iter(requests).buffered(AT_ONCE);
    let mut loads = Vec::new();
    while let Some(response) = responses.next().await {
        match response {
            Ok((status, _)) if status.is_success() => loads.push(Load::Loaded),
            Ok(_) => loads.push(Load::Unknown(
                "does not have the model; see the log of its container agent".into(),
            )),
            Err(cause) => {
                let cause = format!("cannot be asked on port {}: {cause}", puller.server_port);
                return vec![Load::Unknown(cause); models.len()];
            }
        }
    }
    loads
}

async fn get(upstream: &Upstream, path: &str) -> Result<(StatusCode, bytes::Bytes), String> {
    let exchange = async {
        let request = Request::get(path)
            .body(Body::empty())
            .map_err(|error| error.to_string())?;
        let (head, body) = upstream
            .send(request)
            .await
            .map_err(|error| root_cause(&error))?
            .into_parts();
        Ok((
            head.status,
            body.read(LONGEST_REPORT)
                .await
                .map_err(|error| error.to_string())?,
        ))
    };
    timeout(TIMEOUT, exchange)
        .await
        .unwrap_or_else(|_| Err("it did not respond in time".to_owned()))
}
