//! An InferenceGraph: its router runs in this process, and is one more model on the user's port.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use salver_api::graph::{GraphSpec, HEADERS_VARIABLE};
use salver_api::keys;
use salver_gateway::spec::{self, Access, Dialect, ServiceId, ServiceKind};
use salver_inference::Protocol;
use salver_router::{Options, Router};
use tokio_util::sync::CancellationToken;

use crate::console::say;
use crate::error::{Error, Result};
use crate::feed::{Endpoint, Feed, Limits};
use crate::ports::{bind_free_port, into_async};

#[derive(Debug)]
pub struct Graph {
    pub(crate) id: ServiceId,
    access: Access,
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
            access: Access::of(|key| rendered.annotation(key)),
            id: ServiceId::new(ServiceKind::Graph, rendered.namespace(), &name),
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

    /// Its entry in the gateway's table, with no component yet.
    pub(crate) fn route(&self) -> spec::Service {
        spec::Service {
            access: self.access.clone(),
            ..spec::Service::new(self.id.clone())
        }
    }

    /// Those of `services` that its steps call.
    pub(crate) fn callees(&self, services: &[ServiceId]) -> Vec<ServiceId> {
        let steps = self.spec.nodes.values().flat_map(|node| &node.steps);
        let is_called = |id: &&ServiceId| {
            id.kind == ServiceKind::Inference && steps.clone().any(|it| it.service_name == id.name)
        };
        services.iter().filter(is_called).cloned().collect()
    }

    /// Starts the router, which is ready once all of `awaited` are.
    /// `port` serves every service, and stays open while the user's port drains.
    pub(crate) fn start(
        &self,
        feed: &Arc<Feed>,
        awaited: Vec<ServiceId>,
        port: u16,
        stop: CancellationToken,
    ) -> Result<()> {
        let (mut spec, name) = (self.spec.clone(), &self.id.name);
        for step in spec
            .steps_mut()
            .filter(|step| !step.service_name.is_empty())
        {
            let protocol = if is_v2(&step.service_url) {
                Protocol::V2
            } else {
                Protocol::V1
            };
            let path = protocol.model_path(&step.service_name, protocol.infer_suffix());
            step.service_url = format!("http://127.0.0.1:{port}{path}");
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
        let router = router.map_err(|cause| invalid(name, cause))?;
        let dialect = Arc::new(Dialect {
            model: name.clone(),
            protocol: self.protocol(),
            translates: router.takes_either_protocol(),
            signature: Default::default(),
        });
        let (socket, own_port) = bind_free_port()?;
        tokio::spawn(router.serve(into_async(socket)?, Duration::ZERO, stop.clone()));

        let endpoint = Endpoint {
            label: name.clone(),
            percent: 100,
            http_port: own_port,
            grpc_port: own_port,
            model: name.clone(),
            needs: Vec::new(),
        };
        let slots = feed.add_component("router", Limits::default(), vec![endpoint]);
        // Only at the start. Later, it is for each step's `dependency` to say what a service that
        // is down means.
        let feed = Arc::clone(feed);
        tokio::spawn(async move {
            let serving = async {
                while !awaited.iter().all(|id| feed.gateway.is_service_healthy(id)) {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                slots[0].set_ready(Some(dialect));
                std::future::pending::<()>().await
            };
            stop.run_until_cancelled(serving).await;
            slots[0].set_unready(None);
        });
        Ok(())
    }
}

fn is_v2(url: &str) -> bool {
    url.contains("/v2/models/")
}

fn invalid(name: &str, cause: impl ToString) -> Error {
    Error::Graph {
        name: name.to_owned(),
        cause: cause.to_string(),
    }
}
