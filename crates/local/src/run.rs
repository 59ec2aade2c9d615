//! One run of `salver serve`, from the first port to the last process.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use salver_gateway::{Budgets, Gateway, Listener, LocalListener};
use salver_http::{CertificateFiles, Certificates, Port, Server};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::cache::Cache;
use crate::console::say;
use crate::edits::Edits;
use crate::error::{Doing, Error, Result};
use crate::fleet::Fleet;
use crate::instance::Host;
use crate::keys::{Keys, Ledgers, Reread};
use crate::models::Models;
use crate::plan::{Plan, Replan};
use crate::process::Reaper;
use crate::scratch::Scratch;
use crate::status::{Origins, Status};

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
    /// End the run when any service cannot start.
    pub fails_fast: bool,
    /// With this, edits are followed. The paths are those from which the first plan was read.
    pub replan: Option<(Vec<PathBuf>, Replan)>,
    /// Kept up to date while the run lasts.
    pub status: Option<Status>,
}

/// Serves until `stop`, or until no service has proved able to start. When it returns, no server is
/// left.
pub async fn serve(
    plan: Plan,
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
    if plan.workloads.is_empty() {
        return Err(Error::NothingToServe);
    }
    plan.check_names()?;
    let gateway = Gateway::new(Budgets::default());
    let requires_auth =
        options.requires_auth || plan.world.settings().auth.is_required_by_default();
    if requires_auth {
        gateway.require_auth();
    }
    gateway.set_log_writer(|line| say(line));
    let ledgers = Ledgers::open(options.cache.clone())?;
    let keys = Keys::new(gateway.clone(), ledgers, &plan.world.api_keys(), reread)?;
    let is_shown = options.status.is_some();
    let status = options.status.unwrap_or_default();
    let edits = options.replan.map(|it| Edits::new(it, status.clone()));
    let mut edits = edits.transpose()?;

    let (cache, (outcomes, mut outcome)) = (Cache::open(options.cache)?, mpsc::unbounded_channel());
    let host = Arc::new(Host {
        gateway,
        listener: LocalListener {
            is_exposed: !address.ip().is_loopback(),
            allowed_hosts: options.allowed_hosts,
            ..LocalListener::default()
        },
        models: Models::new(cache.clone(), options.refresh).into(),
        cache,
        python: options.python,
        scratch: Scratch::new()?,
        reaper: Reaper::new(None).doing("start", "/bin/sh")?,
        tasks: TaskTracker::new(),
        stop: CancellationToken::new(),
        outcomes,
    });
    let stop = stop.child_token();
    let _guards = (stop.clone().drop_guard(), host.stop.clone().drop_guard());
    host.tasks.spawn(keys.run(host.stop.clone()));
    let origin = origin(scheme, address);
    if is_shown {
        let origins = Origins {
            public: origin.clone(),
            plain: serve_plain(&host, &stop).map_err(cannot_listen)?,
        };
        let mut account = status.lock();
        (account.origins, account.gateway) = (origins, Some(host.gateway.clone()));
    }
    let mut fleet = Fleet::new(Arc::clone(&host), status, origin, options.fails_fast);
    fleet.apply(plan);

    let port = Port {
        socket,
        certificates,
    };
    let server = Server {
        drain: DRAIN,
        ..Server::default()
    };
    let listener = Listener::Local(host.listener.clone());
    let serving = tokio::spawn(host.gateway.serve(port, listener, server, stop.clone()));
    say(format_args!("Listening on {scheme}://{address}"));
    if host.listener.is_exposed && !requires_auth {
        say(
            "This address is open to other machines, and only a service with salver.dev/auth asks who they are",
        );
    }

    let ended = loop {
        let edited = async {
            match &mut edits {
                Some(edits) => edits.until_due().await,
                None => std::future::pending().await,
            }
        };
        let step = tokio::select! {
            biased;
            () = stop.cancelled() => break Ok(()),
            Some((number, outcome)) = outcome.recv() => fleet.note(number, outcome),
            () = edited => {
                edits.iter_mut().for_each(|edits| edits.look(&mut fleet));
                Ok(())
            }
        };
        if step.is_err() {
            break step;
        }
    };

    // Requests under way need the processes, so those stop only after the user's port has drained.
    stop.cancel();
    let _ = serving.await;
    host.stop.cancel();
    host.tasks.close();
    host.tasks.wait().await;
    ended
}

/// For the console, which may neither trust the certificate nor be among its names.
fn serve_plain(host: &Host, stop: &CancellationToken) -> std::io::Result<String> {
    let socket = salver_http::listen((Ipv4Addr::LOCALHOST, 0).into())?;
    let origin = origin("http", socket.local_addr()?);
    let listener = Listener::Local(host.listener.clone());
    tokio::spawn((host.gateway).serve(socket, listener, Server::default(), stop.clone()));
    Ok(origin)
}

/// What a caller on this machine starts its URLs with.
fn origin(scheme: &str, mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("{scheme}://{address}")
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
