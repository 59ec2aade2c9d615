//! The transformer and the explainer: servers that call the predictor.

use k8s_openapi::api::core::v1::Container;
use salver_api::config::Explainers;
use salver_api::extended::Extended;
use salver_api::inference_service::{Art, Component, Explainer, Mode, Role};
use salver_api::keys::{self, internal};

use super::{Base, InjectionAnnotations, ResolvedComponent, custom_uri, tracing};
use crate::core::pod::{ContainerExt, given};
use crate::core::{PlanFailure, Result};
use crate::inference_service::Context;

pub(in crate::inference_service) fn explainer_uri(explainer: &Explainer) -> Option<&str> {
    explainer
        .art
        .as_ref()
        .map_or(custom_uri(&explainer.component.pod), |art| {
            given(&art.storage_uri)
        })
}

pub(super) fn transformer(cx: &mut Context) -> Result<Option<ResolvedComponent>> {
    let Some(spec) = cx
        .service
        .spec
        .transformer
        .as_ref()
        .map(|transformer| transformer.component.clone())
    else {
        return Ok(None);
    };
    let mesh = match (
        cx.mode,
        cx.previous
            .component(Role::Predictor)
            .and_then(|status| status.url.as_deref()),
    ) {
        (Mode::ModelMesh, None) => return Ok(None),
        (Mode::ModelMesh, Some(url)) => Some(model_mesh_endpoint(url)?),
        _ => None,
    };
    let mut container = first_container(&spec, Role::Transformer)?;
    let mut flags = Flags::over(&container);
    if let Some((_, protocol)) = &mesh {
        flags.default("--protocol", Some(protocol));
    }
    flags.add_shared(cx, &spec, mesh.as_ref().map(|(host, _)| host.clone()));
    container.args = Some(flags.all);
    container.set_var("INFERENCE_SERVICE_NAME", cx.service.name());
    let transformer = component(
        cx,
        Role::Transformer,
        &spec,
        container.into(),
        custom_uri(&spec.pod),
    )?;
    if let Some((host, protocol)) = mesh {
        let notes = [
            (internal::PREDICTOR_HOST.to_owned(), host),
            (internal::PREDICTOR_PROTOCOL.to_owned(), protocol.to_owned()),
        ];
        cx.service
            .metadata
            .annotations
            .get_or_insert_default()
            .extend(notes);
    }
    Ok(Some(transformer))
}

pub(super) fn explainer(cx: &Context) -> Result<Option<ResolvedComponent>> {
    let Some(explainer) = &cx.service.spec.explainer else {
        return Ok(None);
    };
    let spec = Component {
        batcher: None,
        ..explainer.component.clone()
    };
    let container = match &explainer.art {
        Some(art) => art_container(cx, art, &spec),
        None => {
            let container = first_container(&spec, Role::Explainer)?;
            let mut flags = Flags::over(&container);
            flags.add_shared(cx, &spec, None);
            Extended::from(Container {
                args: Some(flags.all),
                ..container
            })
        }
    };
    component(
        cx,
        Role::Explainer,
        &spec,
        container,
        explainer_uri(explainer),
    )
    .map(Some)
}

fn component(
    cx: &Context,
    role: Role,
    spec: &Component,
    mut main: Extended<Container>,
    uri: Option<&str>,
) -> Result<ResolvedComponent> {
    tracing::container(cx, &mut main, role, None);
    let mut pod = spec.pod.clone();
    pod.newer = pod.newer.and(main.newer.in_pod(&main.name));
    pod.known.containers = [main.known]
        .into_iter()
        .chain(pod.known.containers.into_iter().skip(1))
        .collect();
    let notes = InjectionAnnotations::new(spec, uri, cx)?;
    let workload = super::workload(cx, role, spec, pod, Base::default(), &notes);
    Ok(ResolvedComponent::new(
        role,
        super::with_mounts(cx, workload, spec.mounts(), None)?,
    ))
}

fn first_container(spec: &Component, role: Role) -> Result<Container> {
    spec.pod
        .containers
        .first()
        .cloned()
        .ok_or_else(|| PlanFailure::invalid(format!("the {role} has no container")))
}

fn art_container(cx: &Context, art: &Art, spec: &Component) -> Extended<Container> {
    let own = art.container.args.clone().unwrap_or_default();
    let mut flags = Flags {
        all: Vec::new(),
        own: own.clone(),
    };
    flags.add("--model_name", cx.service.name());
    flags.add("--http_port", keys::HTTP_PORT);
    flags.default("--predictor_host", Some(predictor_host(cx)));
    flags.default("--workers", spec.container_concurrency);
    if given(&art.storage_uri).is_some() {
        flags.add("--storage_uri", keys::MODEL_DIR);
    }
    flags.add("--adversary_type", &art.r#type);
    for (name, value) in art.config.iter().flatten() {
        flags.add(&format!("--{name}"), value);
    }
    flags.all.extend(own);
    let config = &cx.view.config::<Explainers>().art;
    let stock = || {
        format!(
            "{}:{}",
            config.image,
            given(&art.runtime_version).unwrap_or(&config.default_image_version)
        )
    };
    let image = given(&art.container.image).map_or_else(stock, str::to_owned);
    art.container.clone().map(|written| Container {
        name: keys::MAIN_CONTAINER.to_owned(),
        image: Some(image),
        args: Some(flags.all),
        ..written
    })
}

fn predictor_host(cx: &Context) -> String {
    format!("{}.{}", cx.name_of(Role::Predictor), cx.service.namespace())
}

/// The host and protocol of the predictor that ModelMesh reports.
fn model_mesh_endpoint(url: &str) -> Result<(String, &'static str)> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let host = rest.split('/').next().unwrap_or_default().to_owned();
    match scheme {
        "grpc" => Ok((host, "grpc-v2")),
        "http" | "https" => Ok((host, "v2")),
        _ => Err(PlanFailure::invalid(format!(
            "ModelMesh reports the predictor at {url}, which is neither HTTP nor gRPC"
        ))),
    }
}

/// The command line of a server written with KServe's Python package.
struct Flags {
    all: Vec<String>,
    own: Vec<String>,
}

impl Flags {
    fn over(container: &Container) -> Flags {
        let own = container.args.clone().unwrap_or_default();
        Flags {
            all: own.clone(),
            own,
        }
    }

    fn add(&mut self, flag: &str, value: impl ToString) {
        self.all.extend([flag.to_owned(), value.to_string()]);
    }

    /// Adds the flag unless the user gave it.
    fn default(&mut self, flag: &str, value: Option<impl ToString>) {
        if let Some(value) =
            value.filter(|_| !self.own.iter().any(|argument| argument.starts_with(flag)))
        {
            self.add(flag, value);
        }
    }

    fn add_shared(&mut self, cx: &Context, spec: &Component, host: Option<String>) {
        self.default("--model_name", Some(cx.service.name()));
        self.default(
            "--predictor_host",
            host.or_else(|| Some(predictor_host(cx))),
        );
        self.default("--http_port", Some(keys::HTTP_PORT));
        self.default("--workers", spec.container_concurrency);
    }
}
