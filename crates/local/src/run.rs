//! One run of `salver serve`, from the first port to the last process.

use std::collections::HashSet;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use salver_gateway::spec::ServiceId;
use salver_gateway::{Listener, LocalListener};
use salver_http::{CertificateFiles, Certificates, Port, Server};
use salver_inference::Protocol;
use salver_plan::offline::World;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::console::{announce, announce_llm, say};
use crate::container::Program;
use crate::error::{Doing, Error, Result};
use crate::feed::Feed;
use crate::graph::Graph;
use crate::keys::{Keys, Ledgers, Reread};
use crate::llm::Llm;
use crate::models::{Download, Models};
use crate::ports::{bind_free_port, into_async};
use crate::process::{Reaper, Supervised};
use crate::python::Environments;
use crate::scratch::Scratch;
use crate::service::Service;
use crate::wiring::{WiredContainer, Wiring};

/// For the requests under way when `serve` is told to stop.
const DRAIN: Duration = Duration::from_secs(5);

pub struct Options {
    pub listen: SocketAddr,
    /// With any, the port speaks TLS.
    pub certificates: Vec<CertificateFiles>,
    /// Names that may stand in a request's `Host` or `Origin`, besides this machine's.
    pub allowed_hosts: Vec<String>,
    /// For each service whose owner has not said.
    pub requires_auth: bool,
    /// By default, `salver` in the user's cache folder.
    pub cache: Option<PathBuf>,
    /// Download models again, even if the cache has them.
    pub refresh: bool,
    /// The Python for the servers that Salver installs. By default, the newest on PATH that
    /// MLServer supports.
    pub python: Option<PathBuf>,
}

/// What the manifests ask to be served.
#[derive(Default)]
pub struct Workloads {
    pub services: Vec<Service>,
    pub llms: Vec<Llm>,
    pub graphs: Vec<Graph>,
}

/// Serves until `stop`, or until a process proves unable to start. When it returns, no server is
/// left.
pub async fn serve(
    workloads: &Workloads,
    world: &World,
    options: Options,
    reread: Reread,
    stop: CancellationToken,
) -> Result<()> {
    salver_http::raise_descriptor_limit();
    // First, so that no inner port can take it.
    let cannot_listen = |cause| Error::Listen {
        address: options.listen,
        cause,
    };
    let socket = salver_http::listen(options.listen).map_err(cannot_listen)?;
    let address = socket.local_addr().map_err(cannot_listen)?;
    let certificates = follow_certificates(&options.certificates)?;
    let scheme = certificates.as_ref().map_or("http", |_| "https");
    let (scratch, feed) = (Scratch::new()?, Feed::new());
    workloads.check_names()?;
    let requires_auth = options.requires_auth || world.settings().auth.is_required_by_default();
    if requires_auth {
        feed.gateway.require_auth();
    }
    feed.gateway.set_log_writer(|line| say(line));
    feed.gateway.configure(world.settings().into());
    let ledgers = Ledgers::open(options.cache.clone())?;
    let keys = Keys::new(feed.gateway.clone(), ledgers, &world.api_keys(), reread)?;
    let mut wiring = Wiring::new(&feed, world, &scratch);
    workloads
        .services
        .iter()
        .try_for_each(|service| wiring.add_service(service))?;
    workloads
        .llms
        .iter()
        .try_for_each(|llm| wiring.add_llm(llm))?;

    // Requests under way need the processes, so those stop only after the user's port has drained.
    let (stop, stop_processes) = (stop.child_token(), CancellationToken::new());
    let _guards = (
        stop.clone().drop_guard(),
        stop_processes.clone().drop_guard(),
    );
    let is_exposed = !address.ip().is_loopback();
    let keeping = tokio::spawn(keys.run(stop_processes.clone()));
    let serve = |port: Port, is_inner, component| {
        let stop = if is_inner { &stop_processes } else { &stop };
        let allowed_hosts = options.allowed_hosts.clone();
        let listener = Listener::Local(LocalListener {
            is_exposed,
            allowed_hosts,
            is_inner,
            component,
        });
        let server = Server {
            drain: DRAIN,
            ..Server::default()
        };
        tokio::spawn(feed.gateway.serve(port, listener, server, stop.clone()))
    };
    for (socket, component) in wiring.inner_ports {
        serve(into_async(socket)?.into(), true, Some(component));
    }
    if !workloads.graphs.is_empty() {
        let (socket, port) = bind_free_port()?;
        serve(into_async(socket)?.into(), true, None);
        for graph in &workloads.graphs {
            graph.start(&feed, &workloads.services, port, stop_processes.clone())?;
        }
    }
    let port = Port {
        socket,
        certificates,
    };
    let serving = serve(port, false, None);
    say(format_args!("Listening on {scheme}://{address}"));
    if is_exposed && !requires_auth {
        say(
            "This address is open to other machines, and only a service with salver.dev/auth asks who they are",
        );
    }

    let preparing = prepare(&wiring.downloads, wiring.processes, &options, &scratch);
    let Some(prepared) = stop.run_until_cancelled(preparing).await else {
        return Ok(());
    };
    let (processes, _model_files) = prepared?;
    let reaper = Reaper::new(None).doing("start", "/bin/sh")?;
    let run = |process: Supervised| process.run(reaper.clone(), stop_processes.clone());
    let mut processes: JoinSet<_> = processes.into_iter().map(run).collect();
    let outcome = tokio::select! {
        () = stop.cancelled() => Ok(()),
        never = workloads.announce(&feed, scheme, address) => match never {},
        Some(ended) = processes.join_next() => {
            ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
        }
    };

    stop.cancel();
    let _ = serving.await;
    stop_processes.cancel();
    processes.join_all().await;
    let _ = keeping.await;
    outcome
}

fn follow_certificates(files: &[CertificateFiles]) -> Result<Option<Arc<Certificates>>> {
    if files.is_empty() {
        return Ok(None);
    }
    let certificates = Certificates::load(files)?;
    tokio::spawn(Arc::clone(&certificates).follow(files.to_vec(), |error| {
        say(format_args!("Keeping the earlier certificate: {error}"));
    }));
    Ok(Some(certificates))
}

/// Fetches the models, and installs what loads them. One at a time, so that progress can be
/// followed.
async fn prepare(
    downloads: &[Download],
    containers: Vec<WiredContainer>,
    options: &Options,
    scratch: &Scratch,
) -> Result<(Vec<Supervised>, Option<Scratch>)> {
    let cache = Cache::open(options.cache.clone())?;
    let models = Models {
        cache: &cache,
        refresh: options.refresh,
    };
    let model_files = models.provide(downloads).await?;

    let environments = Environments {
        cache: &cache,
        python: options.python.as_deref(),
    };
    let mut processes = Vec::new();
    for WiredContainer {
        container,
        slot,
        is_essential,
    } in containers
    {
        let launch = match container.program {
            Program::Command(launch) => launch,
            Program::MlServer(server) => server.launch(&environments, scratch).await?,
            Program::Engine(engine) => {
                let (launch, abilities) = engine.launch(&environments, scratch).await?;
                if let Some(slot) = &slot {
                    slot.feed
                        .change(&slot.service, |route| abilities.apply_to(route));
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

impl Workloads {
    /// One port has no namespaces.
    fn check_names(&self) -> Result<()> {
        if self.services.is_empty() && self.llms.is_empty() && self.graphs.is_empty() {
            return Err(Error::NothingToServe);
        }
        let mut names = HashSet::new();
        if let Some(second) = self
            .services
            .iter()
            .find(|it| !names.insert(&it.route.id.name))
        {
            return Err(Error::SameName(second.route.id.name.clone()));
        }
        match self.graphs.iter().find(|it| !names.insert(&it.id.name)) {
            Some(graph) => Err(Error::Graph {
                name: graph.id.name.clone(),
                cause:
                    "a service or another graph has its name, and one port cannot tell them apart"
                        .to_owned(),
            }),
            None => Ok(()),
        }
    }

    /// Prints each service's URL when it first becomes ready.
    async fn announce(
        &self,
        feed: &Arc<Feed>,
        scheme: &str,
        mut address: SocketAddr,
    ) -> Infallible {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let origin = format!("{scheme}://{address}");
        let services = self
            .services
            .iter()
            .map(|it| (&it.route.id, Protocol::V1, &it.example_request));
        let graphs = self
            .graphs
            .iter()
            .map(|it| (&it.id, it.protocol(), &it.example_request));
        let mut models: Vec<(&ServiceId, _, _)> = services.chain(graphs).collect();
        let mut llms = Vec::from_iter(self.llms.iter().map(Llm::route));
        while !models.is_empty() || !llms.is_empty() {
            for llm in llms.extract_if(.., |llm| feed.is_ready(&llm.id)) {
                announce_llm(&origin, &llm);
            }
            for (id, protocol, example) in models.extract_if(.., |(id, ..)| feed.is_ready(id)) {
                announce(&origin, &id.name, protocol, example.as_deref());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        std::future::pending().await
    }
}
