//! What serving needs to know of one InferenceService's plan.

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::inference_service::{InferenceService, Role};
use salver_api::{gateway, keys};
use salver_gateway::spec::{self, Access, ServiceId, ServiceKind};
use salver_inference::Protocol;
use salver_plan::offline::World;
use salver_scaffold::{requirements_gap, v1_gap};

use crate::console::say;
use crate::container::protocol_named;
use crate::error::{Doing, Error, Result};
use crate::feed::Limits;
use crate::format::{Format, HUGGING_FACE, Runtime, files_in};
use crate::models::local_path;
use crate::pod::args;
use crate::workload::named;

#[derive(Debug)]
pub struct Service {
    /// Its entry in the gateway's table, with no component yet.
    pub(crate) route: spec::Service,
    /// The manifest's folder, where relative paths start.
    pub(crate) folder: PathBuf,
    /// Set when MLServer can stand in for the predictor's runtime.
    pub(crate) format: Option<&'static Format>,
    /// What the predictor is declared to speak.
    pub(crate) protocol: Option<Protocol>,
    pub(crate) example_request: Option<String>,
    pub(crate) predictor: Pod,
    /// Each with its percent of the requests.
    pub(crate) canaries: Vec<(u32, Pod, Option<&'static Format>)>,
    pub(crate) transformer: Option<Pod>,
    pub(crate) explainer: Option<Pod>,
    /// For each role.
    pub(crate) limits: [Limits; 3],
}

impl Service {
    /// Takes a rendered service with its pods, and the file that it came from. A stopped one gives
    /// nothing.
    pub fn new(
        world: &World,
        rendered: &InferenceService,
        pods: &[Pod],
        file: &Path,
    ) -> Result<Option<Self>> {
        let (name, spec) = (rendered.name(), &rendered.spec.predictor);
        if pods.is_empty() && rendered.annotation(keys::STOP).is_some() {
            say(format_args!("{name} is stopped; passing over it"));
            return Ok(None);
        }
        let needs_cluster = |what: &str| Error::NeedsCluster {
            label: name.to_owned(),
            what: what.to_owned(),
        };
        if spec.worker_spec.is_some() {
            return Err(needs_cluster("the nodes of its workerSpec"));
        }
        let pod = |role: Role| {
            pods.iter()
                .find(|pod| component(pod) == Some(role.as_str()))
                .cloned()
        };

        let protocol = spec
            .model
            .as_ref()
            .and_then(|model| model.server.protocol_version.as_deref());
        let mut predictors = predictors(world, rendered, pods);
        let (predictor, format) = predictors
            .next()
            .ok_or_else(|| needs_cluster("ModelMesh"))?;
        let canaries = rendered.canaries().iter().zip(predictors);
        let canaries = canaries.map(|(canary, (pod, format))| {
            (
                canary.traffic_percent.clamp(0, 100) as u32,
                pod.clone(),
                format,
            )
        });
        let limits = Role::ALL.map(|role| {
            let spec = rendered.component(role);
            let sleeps = spec.is_some_and(|spec| spec.minimum() == 0);
            limits(
                &rendered.metadata,
                sleeps,
                spec.and_then(|spec| spec.container_concurrency),
            )
        });

        Ok(Some(Self {
            route: route(ServiceKind::Inference, &rendered.metadata),
            folder: folder_of(file)?,
            format,
            canaries: canaries.collect(),
            limits,
            protocol: protocol.and_then(protocol_named),
            example_request: rendered
                .annotation(keys::EXAMPLE_REQUEST)
                .map(str::to_owned),
            predictor: predictor.clone(),
            transformer: pod(Role::Transformer),
            explainer: pod(Role::Explainer),
        }))
    }
}

/// The predictor's own pod and then its canaries', each with its format if MLServer can stand in
/// for its runtime.
fn predictors<'a>(
    world: &World,
    rendered: &InferenceService,
    pods: &'a [Pod],
) -> impl Iterator<Item = (&'a Pod, Option<&'static Format>)> + use<'a> {
    let runtime = rendered
        .status
        .as_ref()
        .and_then(|status| status.cluster_serving_runtime_name.as_deref());
    let built_in = rendered
        .spec
        .predictor
        .model
        .as_ref()
        .filter(|_| runtime.is_some_and(|it| world.is_built_in(it)));
    let format = built_in.and_then(|model| Format::named(&model.model_format.name));
    let predictors = pods
        .iter()
        .filter(|pod| component(pod) == Some(Role::Predictor.as_str()));
    predictors.map(move |pod| {
        (
            pod,
            format.and(annotation(pod, keys::MODEL_FORMAT).map_or(format, Format::named)),
        )
    })
}

/// Why a cluster's runtime could not load the service's models, as far as a local folder or a URI's
/// ending tells.
pub fn unloadable(
    world: &World,
    rendered: &InferenceService,
    pods: &[Pod],
    file: &Path,
) -> Vec<String> {
    let cause = |(pod, format): (&Pod, Option<&Format>)| {
        let container = named(&pod.spec.as_ref()?.containers, keys::MAIN_CONTAINER)
            .filter(|it| it.command.is_none())?;
        let mut env = container.env.iter().flatten();
        let (runtime, folder) = match args::get(
            container.args.as_deref().unwrap_or_default(),
            Runtime::MODEL_FLAG,
        ) {
            Some(folder) => (Runtime::KServe, folder),
            None if format?.library.is_some() => (Runtime::Other, keys::MODEL_DIR),
            None => (
                Runtime::MlServer,
                env.find(|it| it.name == "MLSERVER_MODEL_URI")?
                    .value
                    .as_deref()?,
            ),
        };
        let uri =
            annotation(pod, keys::internal::SOURCE_URI).filter(|_| folder == keys::MODEL_DIR)?;
        let local = local_path(uri).map(|path| file.with_file_name("").join(path));
        let folder = local.as_ref().filter(|path| path.is_dir());
        let files = match folder {
            // A lone archive would be unpacked.
            Some(folder) => {
                Some(files_in(folder)).filter(|files| !files.iter().any(|name| is_archive(name)))?
            }
            None => {
                let name = uri.split(['?', '#']).next()?.rsplit('/').next()?;
                vec![
                    Some(name)
                        .filter(|name| Format::is_model_file(name))?
                        .to_owned(),
                ]
            }
        };
        match format?.loaded_by(runtime, &files) {
            Ok(name) => format?.misread_by(
                runtime,
                &folder.zip(name).map(|(it, name)| it.join(name)).or(local)?,
            ),
            Err(cause) => Some(cause),
        }
    };
    predictors(world, rendered, pods)
        .filter_map(cause)
        .collect()
}

/// What `serve` does for the service, and a cluster would not. Only a local model's files are seen.
pub fn cluster_gaps(
    world: &World,
    rendered: &InferenceService,
    pods: &[Pod],
    file: &Path,
) -> Vec<String> {
    let Some((pod, Some(format))) = predictors(world, rendered, pods).next() else {
        return Vec::new();
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let main = containers
        .clone()
        .find(|it| it.name == keys::MAIN_CONTAINER);
    let Some(main) = main.filter(|it| it.command.is_none()) else {
        return Vec::new();
    };
    let model = annotation(pod, keys::internal::SOURCE_URI).and_then(local_path);
    let files = model.map(|path| match file.with_file_name("").join(path) {
        folder if folder.is_dir() => files_in(&folder),
        model => files_in(&path::absolute(model).unwrap_or_default().with_file_name("")),
    });
    let args = main.args.as_deref().unwrap_or_default();
    let has_v1 = format.name == HUGGING_FACE || args::get(args, Runtime::MODEL_FLAG).is_some();
    let has_transformer = rendered.component(Role::Transformer).is_some()
        || containers
            .clone()
            .any(|it| it.name == keys::TRANSFORMER_CONTAINER);
    let gaps = [
        requirements_gap(files.iter().flatten().map(String::as_str)),
        (!has_v1 && !has_transformer).then(|| v1_gap(rendered.name())),
    ];
    gaps.into_iter().flatten().collect()
}

fn is_archive(name: &str) -> bool {
    name.split('.')
        .skip(1)
        .any(|part| ["zip", "tar", "tgz", "tbz2", "txz"].contains(&part))
}

fn annotation<'a>(pod: &'a Pod, key: &str) -> Option<&'a str> {
    pod.metadata
        .annotations
        .as_ref()?
        .get(key)
        .map(String::as_str)
}

pub(crate) fn route(kind: ServiceKind, metadata: &ObjectMeta) -> spec::Service {
    let [namespace, name] = [&metadata.namespace, &metadata.name].map(Option::as_deref);
    let id = ServiceId::new(
        kind,
        namespace.unwrap_or_default(),
        name.unwrap_or_default(),
    );
    let annotations = metadata.annotations.as_ref();
    let annotation = |key: &str| Some(annotations?.get(key)?.as_str());
    spec::Service {
        exposes_control_paths: annotation(gateway::EXPOSE_CONTROL_PATHS) == Some("true"),
        access: Access::of(annotation),
        fallback: annotation(gateway::FALLBACK)
            .filter(|_| kind != ServiceKind::Graph)
            .map(str::to_owned),
        explains_picks: annotation(gateway::EXPLAIN_PICKS) == Some("true"),
        ..spec::Service::new(id)
    }
}

pub(crate) fn limits(service: &ObjectMeta, sleeps: bool, concurrency: Option<i64>) -> Limits {
    let seconds = |key, default| {
        Duration::from_secs(
            salver_plan::gateway::number(service, key)
                .unwrap_or(default)
                .into(),
        )
    };
    Limits {
        concurrency: concurrency
            .and_then(|limit| limit.try_into().ok())
            .filter(|limit| *limit > 0),
        wait: seconds(gateway::WAIT_SECONDS, gateway::DEFAULT_WAIT),
        idle: sleeps.then(|| seconds(gateway::IDLE_SECONDS, gateway::DEFAULT_IDLE)),
    }
}

pub(crate) fn folder_of(file: &Path) -> Result<PathBuf> {
    let file = path::absolute(file).doing("find the folder of", file)?;
    Ok(file.parent().unwrap_or(&file).to_owned())
}

fn component(pod: &Pod) -> Option<&str> {
    pod.metadata
        .labels
        .as_ref()?
        .get(keys::COMPONENT_LABEL)
        .map(String::as_str)
}
