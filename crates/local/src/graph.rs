//! An InferenceGraph: its router runs in this process, and is one more model on the user's port.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use salver_api::graph::{GraphSpec, HEADERS_VARIABLE, READY_PATH};
use salver_api::keys;
use salver_proxy::{Backend, Limits, Model, Probe, Protocol};
use salver_router::{Options, Router};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::ports::bind_free_port;

pub struct Graph {
    pub(crate) name: String,
    pub(crate) example_request: Option<String>,
    /// As the router's pod would get it, with the URLs that a cluster has.
    spec: GraphSpec,
    propagate: Option<String>,
}

impl Graph {
    /// Takes a rendered graph with its router's pod. A stopped one has none, and gives nothing.
    pub fn new(rendered: &salver_api::graph::Graph, pods: &[Pod]) -> Result<Option<Self>> {
        let name = rendered.name().to_owned();
        let Some(router) = pods
            .first()
            .and_then(|pod| pod.spec.as_ref()?.containers.first())
        else {
            say(format_args!("{name} is stopped; passing over it"));
            return Ok(None);
        };
        let argument = router
            .args
            .iter()
            .flatten()
            .last()
            .map_or("", String::as_str);
        let variable = router
            .env
            .iter()
            .flatten()
            .find(|variable| variable.name == HEADERS_VARIABLE);
        Ok(Some(Self {
            example_request: rendered
                .annotation(keys::EXAMPLE_REQUEST)
                .map(str::to_owned),
            spec: serde_json::from_str(argument).map_err(|cause| invalid(&name, cause))?,
            propagate: variable.and_then(|variable| variable.value.clone()),
            name,
        }))
    }

    /// What callers are taken to send: V2 if that is what every step takes.
    pub(crate) fn protocol(&self) -> Protocol {
        let urls = self
            .spec
            .nodes
            .values()
            .flat_map(|node| &node.steps)
            .map(|step| &step.service_url);
        let mut urls = urls.filter(|url| !url.is_empty()).peekable();
        if urls.peek().is_some() && urls.all(|url| is_v2(url)) {
            Protocol::V2
        } else {
            Protocol::V1
        }
    }

    /// Starts the router. `port` serves `models`, and stays open while the user's port drains.
    pub(crate) fn start(
        &self,
        models: &[Model],
        port: u16,
        stop: CancellationToken,
    ) -> Result<Model> {
        let (mut spec, mut awaited) = (self.spec.clone(), Vec::new());
        for step in spec
            .steps_mut()
            .filter(|step| !step.service_name.is_empty())
        {
            let name = &step.service_name;
            awaited.extend(models.iter().find(|model| model.name == *name).cloned());
            let path = if is_v2(&step.service_url) {
                format!("v2/models/{name}/infer")
            } else {
                format!("v1/models/{name}:predict")
            };
            step.service_url = format!("http://127.0.0.1:{port}/{path}");
        }
        let options = Options {
            propagate: self.propagate.clone(),
            sidecar: None,
            is_post_only: true,
        };
        let router = Router::new(
            &spec.nodes,
            &spec.router_timeouts.unwrap_or_default(),
            &options,
        );
        let router = router.map_err(|cause| invalid(&self.name, cause))?;
        let (listener, own_port) = listen()?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, own_port));
        let mut backend = Backend::new(
            &self.name,
            address,
            &self.name,
            Some(self.protocol()),
            Limits::default(),
        );
        backend.takes_either_protocol = router.takes_either_protocol();
        tokio::spawn(router.serve(listener, Duration::ZERO, stop.clone()));

        let backend = Arc::new(backend);
        let model = Model::new(&self.name, Arc::clone(&backend));
        // Only at the start. Later, it is for each step's `dependency` to say what a service that
        // is down means.
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            while !(awaited.iter().all(Model::is_ready)
                && backend.probe(&Probe::Get(READY_PATH.to_owned())).await)
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }));
        Ok(model)
    }
}

/// Starts the graphs, and gives a model for each.
pub(crate) fn start_all(
    graphs: &[Graph],
    models: &[Model],
    stop: &CancellationToken,
) -> Result<Vec<Model>> {
    let mut started: Vec<Model> = Vec::new();
    if graphs.is_empty() {
        return Ok(started);
    }
    let (listener, port) = listen()?;
    tokio::spawn(salver_proxy::serve(
        listener,
        salver_proxy::Router::new(models.to_vec(), Vec::new()),
        stop.clone(),
    ));
    for graph in graphs {
        if models
            .iter()
            .chain(&started)
            .any(|model| model.name == graph.name)
        {
            return Err(invalid(
                &graph.name,
                "a service or another graph has its name, and one port cannot tell them apart",
            ));
        }
        started.push(graph.start(models, port, stop.clone())?);
    }
    Ok(started)
}

fn is_v2(url: &str) -> bool {
    url.contains("/v2/models/")
}

fn listen() -> Result<(TcpListener, u16)> {
    let (listener, port) = bind_free_port()?;
    let listener = listener
        .set_nonblocking(true)
        .and_then(|()| TcpListener::from_std(listener));
    Ok((listener.doing("listen on", "127.0.0.1")?, port))
}

fn invalid(name: &str, cause: impl ToString) -> Error {
    Error::Graph {
        name: name.to_owned(),
        cause: cause.to_string(),
    }
}
