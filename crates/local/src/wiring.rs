//! Connects a service's components as a cluster's Services and routes would. Nothing is fetched or started yet.

use std::net::TcpListener;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use salver_plan::{inject, offline::World};
use salver_proxy::{Backend, Model, Protocol, Router};
use salver_storage::Env;
use serde_json::Value;

use crate::container::{LocalContainer, Predictor, Surroundings};
use crate::error::{Error, Result};
use crate::launch::{Variables, bind_free_port};
use crate::mlserver::Format;
use crate::models::Download;
use crate::pod::{Context, Volumes};
use crate::scratch::Scratch;
use crate::service::Service;
use crate::workload::{Containers, Runnable};

/// All that has to be done to serve.
#[derive(Default)]
pub(crate) struct Wiring {
    /// What the user's port serves, in the order of the services.
    pub models: Vec<Model>,
    /// Ports on which components call predictors. They translate too, so that each end can keep its protocol.
    pub inner_ports: Vec<(TcpListener, Router)>,
    pub downloads: Vec<Download>,
    pub servers: Vec<LocalContainer>,
    pub sidecars: Vec<LocalContainer>,
}

impl Wiring {
    pub fn new(services: &[Service], world: &World, scratch: &Scratch) -> Result<Self> {
        let mut wiring = Self::default();
        for service in services {
            if wiring.models.iter().any(|model| model.name == service.name) {
                return Err(Error::SameName(service.name.clone()));
            }
            let model = Builder { wiring: &mut wiring, service, world, scratch }.model()?;
            wiring.models.push(model);
        }
        if wiring.models.is_empty() { Err(Error::NothingToServe) } else { Ok(wiring) }
    }
}

/// The container of a pod that its Service would send requests to.
struct Endpoint {
    backend: Arc<Backend>,
    grpc_port: u16,
}

struct Builder<'a> {
    wiring: &'a mut Wiring,
    service: &'a Service,
    world: &'a World,
    scratch: &'a Scratch,
}

impl Builder<'_> {
    fn model(mut self) -> Result<Model> {
        let service = self.service;
        let first = self.wiring.servers.len();
        let predictor = self.pod("predictor", &service.predictor, service.format, service.protocol, None)?;
        let dependencies = self.wiring.servers[first..].iter().map(|server| Arc::clone(&server.backend)).collect();

        let mut caller = |component, pod: &Option<Pod>| -> Result<_> {
            let Some(pod) = pod else { return Ok(None) };
            let address = self.expose(&predictor)?;
            Ok(Some(self.pod(component, pod, None, None, Some(address))?.backend))
        };
        let transformer = caller("transformer", &service.transformer)?;
        let explainer = caller("explainer", &service.explainer)?;
        Ok(Model {
            name: service.name.clone(),
            entry: transformer.unwrap_or(predictor.backend),
            explainer,
            dependencies,
        })
    }

    fn pod(
        &mut self,
        component: &str,
        pod: &Pod,
        format: Option<&'static Format>,
        protocol: Option<Protocol>,
        predictor: Option<Predictor>,
    ) -> Result<Endpoint> {
        let (service, scratch) = (self.service, self.scratch);
        let label = format!("{}-{component}", service.name);
        let containers = Containers::of(pod, &label, format)?;
        let downloads = inject::downloads(pod);
        let pod = Context { label: &label, pod, world: self.world };
        let volumes = Volumes::create(pod, &containers.all(), scratch)?;

        if let Some(initializer) = containers.initializer {
            let mounts = volumes.mounts(initializer);
            let variables = pod.environment(initializer, &Variables::new())?;
            let env = storage_env(Env::from_process(), variables, |value| mounts.rewrite(value));
            for (uri, folder) in downloads {
                let outside = || Error::NeedsCluster { label: label.clone(), what: format!("the folder {folder}") };
                let destination = mounts.locate(&folder).ok_or_else(outside)?;
                let download = Download { uri, base: service.folder.clone(), env: env.clone(), destination };
                self.wiring.downloads.push(download);
            }
        }

        let localize = |runnable: &Runnable<'_>, protocol, predictor| {
            let mounts = volumes.mounts(runnable.container);
            Surroundings { service, pod, mounts, predictor, protocol, scratch }.localize(runnable)
        };
        for sidecar in &containers.sidecars {
            self.wiring.sidecars.push(localize(sidecar, None, predictor)?);
        }
        let main = self.add(localize(&containers.main, protocol, predictor)?);
        let Some(transformer) = &containers.transformer else { return Ok(main) };
        let address = self.expose(&main)?;
        Ok(self.add(localize(transformer, None, Some(address))?))
    }

    fn add(&mut self, server: LocalContainer) -> Endpoint {
        let endpoint = Endpoint { backend: Arc::clone(&server.backend), grpc_port: server.ports.grpc };
        self.wiring.servers.push(server);
        endpoint
    }

    fn expose(&mut self, endpoint: &Endpoint) -> Result<Predictor> {
        let (listener, http) = bind_free_port()?;
        let model = Model::new(&self.service.name, Arc::clone(&endpoint.backend));
        self.wiring.inner_ports.push((listener, Router::new(vec![model])));
        Ok(Predictor { http, grpc: endpoint.grpc_port })
    }
}

/// The initializer's variables over the user's own, so that a model needs no Secret when the shell has credentials.
fn storage_env(mut env: Env, variables: Variables, rewrite: impl Fn(&str) -> String) -> Env {
    let entry = variables.get("STORAGE_CONFIG").and_then(|json| serde_json::from_str::<Value>(json).ok());
    if variables.contains_key("AWS_ACCESS_KEY_ID") || entry.is_some_and(|entry| entry.get("access_key_id").is_some()) {
        // The shell's token belongs to the shell's key.
        env = env.with("AWS_SESSION_TOKEN", "");
    }
    env.extend(variables.into_iter().map(|(name, value)| (name, rewrite(&value))));
    env
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shells_token_goes_only_with_the_shells_key() {
        for (name, value, expected) in [
            ("AWS_ACCESS_KEY_ID", "key", None),
            ("STORAGE_CONFIG", r#"{"type": "s3", "access_key_id": "key"}"#, None),
            ("STORAGE_CONFIG", r#"{"type": "s3", "region": "eu-west-1"}"#, Some("token")),
        ] {
            let shell = Env::default().with("AWS_SESSION_TOKEN", "token");
            let env = storage_env(shell, Variables::from([(name.into(), value.into())]), str::to_owned);
            assert_eq!(env.get("AWS_SESSION_TOKEN"), expected, "{value}");
        }
    }
}
