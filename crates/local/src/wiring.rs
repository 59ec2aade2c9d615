//! Connects a service's components as a cluster's Services and routes would. Nothing is fetched or
//! started yet.

use std::net::TcpListener;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use salver_api::inference_service::Role;
use salver_api::{env, gateway, keys};
use salver_inference::Protocol;
use salver_plan::offline::World;

use crate::container::{LocalContainer, Program, Surroundings};
use crate::downloads::downloads;
use crate::error::{Error, Result};
use crate::feed::{Endpoint, Feed, Limits, Slot};
use crate::format::{Format, HUGGING_FACE};
use crate::llm::Llm;
use crate::mlserver::UNUSED_FILES;
use crate::models::Download;
use crate::pod::{Context, Volumes};
use crate::ports::{Claims, bind_free_port};
use crate::scratch::Scratch;
use crate::service::{Service, limits};
use crate::workload::{Containers, named};

/// All that has to be done to serve one service.
pub(crate) struct Wiring<'a> {
    /// Ports on which one process calls another, each with its component. They go
    /// through the gateway too, so that each end can keep its protocol and sleep by itself.
    pub inner_ports: Vec<(TcpListener, String)>,
    pub downloads: Vec<Download>,
    pub processes: Vec<WiredContainer>,
    feed: &'a Arc<Feed>,
    world: &'a World,
    scratch: &'a Scratch,
    claims: &'a Claims,
}

pub(crate) struct WiredContainer {
    pub container: LocalContainer,
    /// `None` for a sidecar.
    pub slot: Option<Slot>,
    pub is_essential: bool,
}

/// One pod of a component.
#[derive(Clone, Copy)]
struct PodPlan<'a> {
    role: Role,
    pod: &'a Pod,
    format: Option<&'static Format>,
    protocol: Option<Protocol>,
    is_canary: bool,
}

/// The container that gets the requests for a pod or a part of it.
struct Entry {
    container: LocalContainer,
    /// The components that stand behind it.
    needs: Vec<String>,
    is_essential: bool,
}

impl<'a> Wiring<'a> {
    pub fn new(
        feed: &'a Arc<Feed>,
        world: &'a World,
        scratch: &'a Scratch,
        claims: &'a Claims,
    ) -> Self {
        let (inner_ports, downloads, processes) = Default::default();
        Self {
            inner_ports,
            downloads,
            processes,
            feed,
            world,
            scratch,
            claims,
        }
    }

    pub fn add_service(&mut self, service: &Service) -> Result<()> {
        let plan = |role, pod| PodPlan {
            role,
            pod,
            format: None,
            protocol: None,
            is_canary: false,
        };
        let stable = PodPlan {
            format: service.format,
            protocol: service.protocol,
            ..plan(Role::Predictor, &service.predictor)
        };
        let of_canaries: u32 = service.canaries.iter().map(|(percent, ..)| percent).sum();
        let entry = self.add_pod(service, stable, None)?;
        let name = Role::Predictor.as_str();
        let needs = [entry.needs.as_slice(), &[name.to_owned()]].concat();
        let mut versions = vec![(100u32.saturating_sub(of_canaries), entry)];
        for (percent, pod, format) in &service.canaries {
            let canary = PodPlan {
                pod,
                format: *format,
                is_canary: true,
                ..stable
            };
            versions.push((*percent, self.add_pod(service, canary, None)?));
        }
        let limits = |role| service.limits[role as usize];
        self.add_component(name, limits(Role::Predictor), versions);

        for (role, pod) in [
            (Role::Transformer, &service.transformer),
            (Role::Explainer, &service.explainer),
        ] {
            if let Some(pod) = pod {
                let predictor = self.inner_port(name)?;
                let mut entry = self.add_pod(service, plan(role, pod), Some(predictor))?;
                entry.needs.extend_from_slice(&needs);
                self.add_component(role.as_str(), limits(role), vec![(100, entry)]);
            }
        }
        Ok(())
    }

    /// Requests pass a pod's agent, then its collocated transformer, and then reach its server.
    fn add_pod(
        &mut self,
        service: &Service,
        plan: PodPlan<'_>,
        predictor: Option<u16>,
    ) -> Result<Entry> {
        let (id, limits) = (&service.route.id, service.limits[plan.role as usize]);
        let label = plan.pod.metadata.name.as_deref().unwrap_or_default();
        let containers = Containers::of(plan.pod, label, plan.format)?;
        let (pod, scratch) = (
            Context {
                label,
                pod: plan.pod,
                world: self.world,
            },
            self.scratch,
        );
        let claims = self.claims;
        let volumes = Volumes::create(pod, &containers.all(), scratch)?;
        let mut downloads = downloads(pod, containers.initializer, &volumes, &service.folder)?;
        if (containers.main.format).is_some_and(|it| it.name == HUGGING_FACE) {
            for download in &mut downloads {
                download.is_only_read = true;
                if download.env.get(env::STORAGE_IGNORE_PATTERNS).is_none() {
                    download
                        .env
                        .extend([(env::STORAGE_IGNORE_PATTERNS, UNUSED_FILES)]);
                }
            }
        }
        self.downloads.extend(downloads);
        let surroundings = |container, predictor, protocol| Surroundings {
            name: &id.name,
            folder: &service.folder,
            pod,
            mounts: volumes.mounts(container),
            predictor,
            protocol,
            scratch,
            claims,
        };

        for sidecar in &containers.sidecars {
            let container = surroundings(sidecar.container, predictor, None).localize(sidecar)?;
            self.processes.push(WiredContainer {
                container,
                slot: None,
                is_essential: false,
            });
        }
        let (main, is_essential) = (&containers.main, !plan.is_canary);
        let container = surroundings(main.container, predictor, plan.protocol).localize(main)?;
        let mut entry = Entry {
            container,
            needs: Vec::new(),
            is_essential,
        };
        if let Some(transformer) = &containers.transformer {
            let (port, needs) = self.put_behind(limits, entry)?;
            let container =
                surroundings(transformer.container, Some(port), None).localize(transformer)?;
            entry = Entry {
                container,
                needs,
                is_essential,
            };
        }
        if let Some(agent) = containers.agent {
            let model = entry.container.model.clone();
            let (port, needs) = self.put_behind(limits, entry)?;
            let container = surroundings(agent, None, None).localize_agent(agent, port, model)?;
            entry = Entry {
                container,
                needs,
                is_essential,
            };
        }
        Ok(entry)
    }

    /// Makes a container a component of its own. Returns its port, and what a caller then needs.
    fn put_behind(&mut self, limits: Limits, entry: Entry) -> Result<(u16, Vec<String>)> {
        let name = entry.container.label.clone();
        let needs = [entry.needs.as_slice(), std::slice::from_ref(&name)].concat();
        self.add_component(&name, limits, vec![(100, entry)]);
        Ok((self.inner_port(&name)?, needs))
    }

    pub fn add_llm(&mut self, llm: &Llm) -> Result<()> {
        let Llm {
            service,
            folder,
            pod,
        } = llm;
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
            world: self.world,
        };
        let volumes = Volumes::create(
            pod,
            &Vec::from_iter([engine].into_iter().chain(initializer)),
            self.scratch,
        )?;
        let downloads = downloads(pod, initializer, &volumes, folder)?;
        let surroundings = Surroundings {
            name,
            folder,
            pod,
            mounts: volumes.mounts(engine),
            predictor: None,
            protocol: None,
            scratch: self.scratch,
            claims: self.claims,
        };
        let container = surroundings.localize_engine(engine, service)?;
        let is_only_read = matches!(container.program, Program::Engine(_));
        self.downloads.extend(
            downloads
                .into_iter()
                .map(|it| Download { is_only_read, ..it }),
        );

        let sleeps = service.annotation(gateway::SCALE_TO_ZERO) == Some("true");
        let entry = Entry {
            container,
            needs: Vec::new(),
            is_essential: true,
        };
        self.add_component(
            "engine",
            limits(&service.metadata, sleeps, None),
            vec![(100, entry)],
        );
        Ok(())
    }

    /// `versions` has the percent of each, and the stable one first.
    fn add_component(&mut self, name: &str, limits: Limits, versions: Vec<(u32, Entry)>) {
        let endpoints = versions.iter().map(
            |(
                percent,
                Entry {
                    container, needs, ..
                },
            )| Endpoint {
                label: container.label.clone(),
                percent: *percent,
                http_port: container.readiness.port,
                grpc_port: container.grpc_port,
                model: container.model.clone(),
                needs: needs.clone(),
            },
        );
        let slots = self.feed.add_component(name, limits, endpoints.collect());
        for (
            (
                _,
                Entry {
                    container,
                    is_essential,
                    ..
                },
            ),
            slot,
        ) in versions.into_iter().zip(slots)
        {
            self.processes.push(WiredContainer {
                container,
                slot: Some(slot),
                is_essential,
            });
        }
    }

    fn inner_port(&mut self, component: &str) -> Result<u16> {
        let (listener, port) = bind_free_port()?;
        self.inner_ports.push((listener, component.to_owned()));
        Ok(port)
    }
}
