//! One run of `salver serve`, from the first port to the last process.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use salver_plan::offline::World;
use salver_proxy::{Model, Protocol, Router};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::console::{announce, announce_llm, say};
use crate::container::{LocalContainer, Program};
use crate::error::{Doing, Error, Result};
use crate::graph::{self, Graph};
use crate::llm::Llm;
use crate::models::{Download, Models};
use crate::process::{Duty, Reaper, Supervised};
use crate::python::Environments;
use crate::scratch::Scratch;
use crate::service::Service;
use crate::wiring::Wiring;

pub struct Options {
    pub listen: SocketAddr,
    /// By default, `salver` in the user's cache folder.
    pub cache: Option<PathBuf>,
    /// Download models again, even if the cache has them.
    pub refresh: bool,
    /// The Python for the servers that Salver installs. By default, the newest on PATH that
    /// MLServer supports.
    pub python: Option<PathBuf>,
}

/// Serves until `stop`, or until a process proves unable to start. When it returns, no server is
/// left.
pub async fn serve(
    services: &[Service],
    llms: &[Llm],
    graphs: &[Graph],
    world: &World,
    options: Options,
    stop: CancellationToken,
) -> Result<()> {
    // First, so that no inner port can take it.
    let cannot_listen = |cause| Error::Listen {
        address: options.listen,
        cause,
    };
    let listener = TcpListener::bind(options.listen)
        .await
        .map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let scratch = Scratch::new()?;
    let Wiring {
        mut models,
        llms,
        inner_ports,
        downloads,
        servers,
        canaries,
        sidecars,
    } = Wiring::new(services, llms, world, &scratch)?;
    if servers.is_empty() && graphs.is_empty() {
        return Err(Error::NothingToServe);
    }

    // Requests under way need the processes, so those stop only after the user's port has drained.
    let (stop, stop_processes) = (stop.child_token(), CancellationToken::new());
    let _guards = (
        stop.clone().drop_guard(),
        stop_processes.clone().drop_guard(),
    );
    models.extend(graph::start_all(graphs, &models, &stop_processes)?);
    let front = tokio::spawn(salver_proxy::serve(
        listener,
        Router::new(models.clone(), llms.clone()),
        stop.clone(),
    ));
    for (listener, router) in inner_ports {
        let listener = listener
            .set_nonblocking(true)
            .and_then(|()| TcpListener::from_std(listener));
        tokio::spawn(salver_proxy::serve(
            listener.doing("listen on", "127.0.0.1")?,
            router,
            stop_processes.clone(),
        ));
    }
    say(format_args!("Listening on http://{address}"));
    if !address.ip().is_loopback() {
        say("This address is open to other machines, and requests are not authenticated");
    }

    let containers = [
        (servers, Duty::Server),
        (canaries, Duty::Canary),
        (sidecars, Duty::Sidecar),
    ];
    let Some(prepared) = stop
        .run_until_cancelled(prepare(&downloads, containers, &options, &scratch))
        .await
    else {
        return Ok(());
    };
    let (processes, _model_files) = prepared?;
    let reaper = Reaper::new(None).doing("start", "/bin/sh")?;
    let run = |process: Supervised| process.run(reaper.clone(), stop_processes.clone());
    let mut processes: JoinSet<_> = processes.into_iter().map(run).collect();
    let outcome = tokio::select! {
        () = stop.cancelled() => Ok(()),
        never = announce_each(services, graphs, &models, llms, address) => match never {},
        Some(ended) = processes.join_next() => ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())),
    };

    stop.cancel();
    let _ = front.await;
    stop_processes.cancel();
    processes.join_all().await;
    outcome
}

/// Fetches the models, and installs what loads them. One at a time, so that progress can be
/// followed.
async fn prepare(
    downloads: &[Download],
    containers: [(Vec<LocalContainer>, Duty); 3],
    options: &Options,
    scratch: &Scratch,
) -> Result<(Vec<Supervised>, Option<Scratch>)> {
    let cache = Cache::open(options.cache.clone())?;
    let model_files = Models {
        cache: &cache,
        refresh: options.refresh,
    }
    .provide(downloads)
    .await?;

    let environments = Environments {
        cache: &cache,
        python: options.python.as_deref(),
    };
    let containers = containers
        .into_iter()
        .flat_map(|(all, duty)| all.into_iter().map(move |container| (container, duty)));
    let mut processes = Vec::new();
    for (
        LocalContainer {
            label,
            program,
            backend,
            probe,
            ..
        },
        duty,
    ) in containers
    {
        let launch = match program {
            Program::Command(launch) => launch,
            Program::MlServer(server) => server.launch(&environments, scratch).await?,
            Program::Engine(engine) => engine.launch(&environments, scratch).await?,
        };
        processes.push(Supervised {
            label,
            launch,
            duty,
            backend,
            probe,
        });
    }
    Ok((processes, model_files))
}

/// Prints each service's URL when it first becomes ready.
async fn announce_each(
    services: &[Service],
    graphs: &[Graph],
    models: &[Model],
    mut llms: Vec<salver_proxy::Llm>,
    mut address: SocketAddr,
) -> std::convert::Infallible {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let examples = services
        .iter()
        .map(|service| (&service.example_request, Protocol::V1));
    let examples = examples.chain(
        graphs
            .iter()
            .map(|graph| (&graph.example_request, graph.protocol())),
    );
    let mut waiting: Vec<_> = examples.zip(models).collect();
    while !waiting.is_empty() || !llms.is_empty() {
        llms.extract_if(.., |llm| llm.is_ready())
            .for_each(|llm| announce_llm(&format!("http://{address}"), &llm));
        for ((example, protocol), model) in waiting.extract_if(.., |(_, model)| model.is_ready()) {
            announce(
                &format!("http://{address}"),
                &model.name,
                protocol,
                example.as_deref(),
            );
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    std::future::pending().await
}
