//! One version of one service, from its first port to its last process.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use salver_gateway::spec::ServiceId;
use salver_gateway::{Gateway, Listener, LocalListener};
use salver_http::Server;
use salver_plan::offline::World;
use salver_scaffold::Task;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::cache::Cache;
use crate::container::Program;
use crate::error::{Error, Result};
use crate::feed::Feed;
use crate::models::{Download, Models};
use crate::plan::Workload;
use crate::ports::{Claims, bind_free_port, into_async};
use crate::process::{Reaper, Supervised};
use crate::python::Environments;
use crate::scratch::Scratch;
use crate::status::{Log, State};
use crate::watch::Stamps;
use crate::wiring::{WiredContainer, Wiring};

/// What all instances of a run share.
pub(crate) struct Host {
    pub gateway: Gateway,
    /// That of the user's port.
    pub listener: LocalListener,
    pub cache: Cache,
    pub python: Option<PathBuf>,
    /// Its lock lets one instance at a time fetch and install, so that progress can be followed.
    pub models: Mutex<Models>,
    pub scratch: Scratch,
    pub reaper: Reaper,
    pub tasks: TaskTracker,
    /// Stops every process.
    pub stop: CancellationToken,
    /// For each instance's number, at most a success and then a failure. A success has the task
    /// of a `huggingface` model.
    pub outcomes: mpsc::UnboundedSender<(u64, Result<Option<Task>>)>,
}

pub(crate) struct Instance {
    pub number: u64,
    pub feed: Arc<Feed>,
    pub state: State,
    pub workload: Arc<Workload>,
    /// Of the plan that it runs.
    pub digest: [u8; 32],
    /// Its local models, and how they were when it began.
    pub models: Vec<PathBuf>,
    pub stamps: Stamps,
    /// Whether a program of the user's loads its model, and so may write into that folder.
    pub has_command: bool,
    stop: CancellationToken,
}

/// What is left to do once a service is wired.
struct Work {
    downloads: Vec<Download>,
    containers: Vec<WiredContainer>,
    scratch: Scratch,
    _claims: Claims,
    /// Known once the model is here.
    task: Option<Task>,
}

impl Instance {
    /// Whether it has started is told through [`Host::outcomes`]. `services` are all of the plan.
    pub fn start(
        host: &Arc<Host>,
        (number, feed): (u64, Arc<Feed>),
        workload: &Arc<Workload>,
        (world, services): (&World, &[ServiceId]),
        log: &Log,
    ) -> Self {
        let mut instance = Self {
            number,
            feed,
            state: State::Starting,
            workload: Arc::clone(workload),
            digest: workload.digest(world),
            models: Vec::new(),
            stamps: Stamps::default(),
            has_command: false,
            stop: host.stop.child_token(),
        };
        match log.keep_during(|| instance.wire(host, world, services)) {
            Ok(work) => {
                let sources = work.downloads.iter().filter_map(Download::local_source);
                instance.models = sources.collect();
                instance.stamps = Stamps::of_models(&instance.models);
                instance.has_command = work.has_only_commands();
                let (feed, stop) = (Arc::clone(&instance.feed), instance.stop.clone());
                let running = work.run(Arc::clone(host), number, feed, stop, log.clone());
                host.tasks.spawn(log.keep(running));
            }
            Err(error) => drop(host.outcomes.send((number, Err(error)))),
        }
        instance
    }

    fn wire(&self, host: &Host, world: &World, services: &[ServiceId]) -> Result<Work> {
        let (scratch, claims) = (host.scratch.part()?, Claims::default());
        let mut wiring = Wiring::new(&self.feed, world, &scratch, &claims);
        match &*self.workload {
            Workload::Service(service) => wiring.add_service(service)?,
            Workload::Llm(llm) => wiring.add_llm(llm)?,
            Workload::Graph(graph) => {
                let (socket, port) = bind_free_port()?;
                self.serve_inner_port(host, socket, None)?;
                graph.start(&self.feed, graph.callees(services), port, self.stop.clone())?;
            }
            Workload::NeedsCluster { id, what } => {
                return Err(Error::NeedsCluster {
                    label: id.name.clone(),
                    what: what.clone(),
                });
            }
        }
        for (socket, component) in wiring.inner_ports {
            self.serve_inner_port(host, socket, Some(component))?;
        }
        Ok(Work {
            downloads: wiring.downloads,
            containers: wiring.processes,
            scratch,
            _claims: claims,
            task: None,
        })
    }

    fn serve_inner_port(
        &self,
        host: &Host,
        socket: TcpListener,
        component: Option<String>,
    ) -> Result<()> {
        let listener = Listener::Local(LocalListener {
            is_inner: true,
            component: component.map(|name| (self.feed.standby_id.clone(), name)),
            ..host.listener.clone()
        });
        let (socket, stop) = (into_async(socket)?, self.stop.clone());
        tokio::spawn(
            host.gateway
                .serve(socket, listener, Server::default(), stop),
        );
        Ok(())
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed { .. })
    }

    pub fn fail(&mut self, error: &Error) {
        self.state = State::failed(error);
        self.stop.cancel();
        self.feed.fail();
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.feed.withdraw();
        self.stop.cancel();
    }
}

impl Work {
    fn has_only_commands(&self) -> bool {
        let mut programs = self.containers.iter().map(|it| &it.container.program);
        programs.all(|program| matches!(program, Program::Command(_)))
    }

    /// Runs until `stop`, or until a process proves unable to start. When it returns, none is left.
    async fn run(
        mut self,
        host: Arc<Host>,
        number: u64,
        feed: Arc<Feed>,
        stop: CancellationToken,
        log: Log,
    ) {
        let report = |outcome| drop(host.outcomes.send((number, outcome)));
        let (processes, _model_files) = match stop.run_until_cancelled(self.prepare(&host)).await {
            Some(Ok(prepared)) => prepared,
            Some(Err(error)) => return report(Err(error)),
            None => return,
        };
        let run = |it: Supervised| log.keep(it.run(host.reaper.clone(), stop.clone()));
        let mut processes: JoinSet<_> = processes.into_iter().map(run).collect();
        let serving = async {
            while !feed.is_ready() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            report(Ok(self.task));
            stop.cancelled().await;
        };
        let outcome = tokio::select! {
            _ = stop.run_until_cancelled(serving) => Ok(()),
            Some(ended) = processes.join_next() => {
                ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
            }
        };
        stop.cancel();
        // First, so that the error comes after their last lines.
        processes.join_all().await;
        if let Err(error) = outcome {
            report(Err(error));
        }
    }

    /// Fetches the models, and installs what loads them.
    async fn prepare(&mut self, host: &Host) -> Result<(Vec<Supervised>, Option<Scratch>)> {
        let has_turn = !self.downloads.is_empty() || !self.has_only_commands();
        let mut models = match has_turn {
            true => Some(host.models.lock().await),
            false => None,
        };
        let model_files = match &mut models {
            Some(models) => models.provide(&self.downloads).await?,
            None => None,
        };

        let environments = Environments {
            cache: &host.cache,
            python: host.python.as_deref(),
            newest_python: None,
        };
        let mut processes = Vec::new();
        for WiredContainer {
            container,
            slot,
            is_essential,
        } in std::mem::take(&mut self.containers)
        {
            let launch = match container.program {
                Program::Command(launch) => launch,
                Program::MlServer(server) => {
                    self.task = self.task.or(server.task());
                    server.launch(&environments, &self.scratch).await?
                }
                Program::Engine(engine) => {
                    let (launch, abilities) = engine.launch(&environments, &self.scratch).await?;
                    if let Some(slot) = &slot {
                        slot.feed.change(|route| abilities.apply_to(route));
                    }
                    launch
                }
            };
            processes.push(Supervised {
                label: container.label,
                launch,
                slot,
                is_essential,
                readiness: container.readiness,
                model: container.model,
            });
        }
        Ok((processes, model_files))
    }
}
