//! Connects a service's components as a cluster's Services and routes would. Nothing is fetched or
//! started yet.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Container, Pod};
use salver_api::inference_service::Role;
use salver_api::{gateway, keys};
use salver_plan::{inject, offline::World};
use salver_proxy::{Backend, Model, Protocol, Router};
use salver_storage::Env;
use serde_json::Value;

use crate::container::{LocalContainer, Predictor, Program, Surroundings};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::launch::Variables;
use crate::llm::Llm;
use crate::models::Download;
use crate::pod::{Context, Volumes};
use crate::ports::bind_free_port;
use crate::scratch::Scratch;
use crate::service::{Service, limits};
use crate::workload::{Containers, Runnable, named};

/// All that has to be done to serve.
#[derive(Default)]
pub(crate) struct Wiring {
    /// What the user's port serves, in the order of the services.
    pub models: Vec<Model>,
    pub llms: Vec<salver_proxy::Llm>,
    /// Ports on which components call predictors. They translate too, so that each end can keep its
    /// protocol.
    pub inner_ports: Vec<(TcpListener, Router)>,
    pub downloads: Vec<Download>,
    pub servers: Vec<LocalContainer>,
    /// Servers whose failure to start ends nothing.
    pub canaries: Vec<LocalContainer>,
    pub sidecars: Vec<LocalContainer>,
}

impl Wiring {
    pub fn new(
        services: &[Service],
        llms: &[Llm],
        world: &World,
        scratch: &Scratch,
    ) -> Result<Self> {
        let mut wiring = Self::default();
        for service in services {
            if wiring.models.iter().any(|model| model.name == service.name) {
                return Err(Error::SameName(service.name.clone()));
            }
            let model = Builder {
                wiring: &mut wiring,
                service,
                world,
                scratch,
            }
            .model()?;
            wiring.models.push(model);
        }
        llms.iter()
            .try_for_each(|llm| wiring.add_llm(llm, world, scratch))?;
        Ok(wiring)
    }

    fn add_llm(
        &mut self,
        Llm {
            service,
            folder,
            pod,
        }: &Llm,
        world: &World,
        scratch: &Scratch,
    ) -> Result<()> {
        let (name, spec) = (service.name(), pod.spec.clone().unwrap_or_default());
        let needs_cluster = |what: &str| Error::NeedsCluster {
            label: name.to_owned(),
            what: what.to_owned(),
        };
        if spec.share_process_namespace == Some(true) && service.spec.model.uri.starts_with("oci") {
            return Err(needs_cluster("a model in an OCI image"));
        }
        let engine = named(&spec.containers, keys::ENGINE_CONTAINER)
            .ok_or_else(|| needs_cluster("a container"))?;
        let initializer = named(
            spec.init_containers.as_deref().unwrap_or_default(),
            keys::INITIALIZER_CONTAINER,
        );
        let pod = Context {
            label: name,
            pod,
            world,
        };
        let volumes = Volumes::create(
            pod,
            &Vec::from_iter([engine].into_iter().chain(initializer)),
            scratch,
        )?;
        let first = self.downloads.len();
        initializer
            .into_iter()
            .try_for_each(|initializer| self.add_downloads(pod, initializer, &volumes, folder))?;
        let surroundings = Surroundings {
            name,
            folder,
            pod,
            mounts: volumes.mounts(engine),
            predictor: None,
            protocol: None,
            limits: limits(
                &service.metadata,
                service.annotation(gateway::SCALE_TO_ZERO) == Some("true"),
                None,
            ),
            scratch,
        };
        let server = surroundings.localize_engine(engine, service)?;
        let is_only_read = matches!(server.program, Program::Engine(_));
        self.downloads[first..]
            .iter_mut()
            .for_each(|download| download.is_only_read = is_only_read);
        let (namespace, models) = (
            service.namespace().to_owned(),
            service.model_names().map(str::to_owned).collect(),
        );
        self.llms.push(salver_proxy::Llm {
            namespace,
            name: name.to_owned(),
            models,
            backend: Arc::clone(&server.backend),
        });
        self.servers.push(server);
        Ok(())
    }

    /// `base` is where a relative path starts.
    fn add_downloads(
        &mut self,
        pod: Context<'_>,
        initializer: &Container,
        volumes: &Volumes,
        base: &Path,
    ) -> Result<()> {
        let mounts = volumes.mounts(initializer);
        let variables = pod.environment(initializer, &Variables::new())?;
        let env = storage_env(Env::from_process(), variables, |value| {
            mounts.rewrite(value)
        });
        for (uri, folder) in inject::downloads(pod.pod) {
            let outside = || Error::NeedsCluster {
                label: pod.label.to_owned(),
                what: format!("the folder {folder}"),
            };
            let destination = mounts.locate(&folder).ok_or_else(outside)?;
            self.downloads.push(Download {
                uri,
                base: base.to_owned(),
                env: env.clone(),
                destination,
                is_only_read: false,
            });
        }
        Ok(())
    }
}

/// The container of a pod that its Service would send requests to.
struct Endpoint {
    backend: Arc<Backend>,
    grpc_port: u16,
    canaries: Vec<(u32, Arc<Backend>)>,
}

impl Endpoint {
    fn model(&self, name: &str) -> Model {
        Model {
            canaries: self.canaries.clone(),
            ..Model::new(name, Arc::clone(&self.backend))
        }
    }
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
        let mut predictor = self.pod(
            Role::Predictor,
            &service.predictor,
            service.format,
            service.protocol,
            None,
        )?;
        let dependencies = self.wiring.servers[first..]
            .iter()
            .map(|server| Arc::clone(&server.backend))
            .collect();
        let first = self.wiring.servers.len();
        for (percent, pod, format) in &service.canaries {
            predictor.canaries.push((
                *percent,
                self.pod(Role::Predictor, pod, *format, service.protocol, None)?
                    .backend,
            ));
        }
        self.wiring
            .canaries
            .extend(self.wiring.servers.drain(first..));

        let mut caller = |component, pod: &Option<Pod>| -> Result<_> {
            let Some(pod) = pod else { return Ok(None) };
            let address = self.expose(&predictor)?;
            Ok(Some(
                self.pod(component, pod, None, None, Some(address))?.backend,
            ))
        };
        let transformer = caller(Role::Transformer, &service.transformer)?;
        let explainer = caller(Role::Explainer, &service.explainer)?;
        let entry = transformer.map_or_else(
            || predictor.model(&service.name),
            |entry| Model::new(&service.name, entry),
        );
        Ok(Model {
            explainer,
            dependencies,
            ..entry
        })
    }

    fn pod(
        &mut self,
        role: Role,
        pod: &Pod,
        format: Option<&'static Format>,
        protocol: Option<Protocol>,
        predictor: Option<Predictor>,
    ) -> Result<Endpoint> {
        let (service, scratch) = (self.service, self.scratch);
        let (label, limits) = (
            pod.metadata.name.clone().unwrap_or_default(),
            service.limits[role as usize],
        );
        let containers = Containers::of(pod, &label, format)?;

        let pod = Context {
            label: &label,
            pod,
            world: self.world,
        };
        let volumes = Volumes::create(pod, &containers.all(), scratch)?;

        if let Some(initializer) = containers.initializer {
            self.wiring
                .add_downloads(pod, initializer, &volumes, &service.folder)?;
        }

        let localize = |runnable: &Runnable<'_>, protocol, predictor| {
            let mounts = volumes.mounts(runnable.container);
            Surroundings {
                name: &service.name,
                folder: &service.folder,
                pod,
                mounts,
                predictor,
                protocol,
                limits,
                scratch,
            }
            .localize(runnable)
        };
        for sidecar in &containers.sidecars {
            self.wiring
                .sidecars
                .push(localize(sidecar, None, predictor)?);
        }
        let main = self.add(localize(&containers.main, protocol, predictor)?);
        let Some(transformer) = &containers.transformer else {
            return Ok(main);
        };
        let address = self.expose(&main)?;
        Ok(self.add(localize(transformer, None, Some(address))?))
    }

    fn add(&mut self, server: LocalContainer) -> Endpoint {
        let endpoint = Endpoint {
            backend: Arc::clone(&server.backend),
            grpc_port: server.ports.grpc,
            canaries: Vec::new(),
        };
        self.wiring.servers.push(server);
        endpoint
    }

    fn expose(&mut self, endpoint: &Endpoint) -> Result<Predictor> {
        let (listener, http) = bind_free_port()?;
        let model = endpoint.model(&self.service.name);
        self.wiring
            .inner_ports
            .push((listener, Router::new(vec![model], Vec::new())));
        Ok(Predictor {
            http,
            grpc: endpoint.grpc_port,
        })
    }
}

/// The initializer's variables over the user's own, so that a model needs no Secret when the shell
/// has credentials.
fn storage_env(mut env: Env, variables: Variables, rewrite: impl Fn(&str) -> String) -> Env {
    let entry = variables
        .get("STORAGE_CONFIG")
        .and_then(|json| serde_json::from_str::<Value>(json).ok());
    if variables.contains_key("AWS_ACCESS_KEY_ID")
        || entry.is_some_and(|entry| entry.get("access_key_id").is_some())
    {
        // The shell's token belongs to the shell's key.
        env = env.with("AWS_SESSION_TOKEN", "");
    }
    env.extend(
        variables
            .into_iter()
            .map(|(name, value)| (name, rewrite(&value))),
    );
    env
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shells_token_goes_only_with_the_shells_key() {
        for (name, value, expected) in [
            ("AWS_ACCESS_KEY_ID", "key", None),
            (
                "STORAGE_CONFIG",
                r#"{"type": "s3", "access_key_id": "key"}"#,
                None,
            ),
            (
                "STORAGE_CONFIG",
                r#"{"type": "s3", "region": "eu-west-1"}"#,
                Some("token"),
            ),
        ] {
            let shell = Env::default().with("AWS_SESSION_TOKEN", "token");
            let env = storage_env(
                shell,
                Variables::from([(name.into(), value.into())]),
                str::to_owned,
            );
            assert_eq!(env.get("AWS_SESSION_TOKEN"), expected, "{value}");
        }
    }
}
