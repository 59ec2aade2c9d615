//! `salver gateway`: a gateway that is fed from a cluster.
//!
//! It runs in pods of its own, and writes nothing to the cluster. Routes come from the services'
//! statuses, which only the operator writes, and the operator fetches the load and the usage.

mod feed;
mod pods;
mod reviews;
mod routes;
mod settings;
mod withdrawal;

use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use salver_cluster::Client;
use salver_gateway::{Budgets, Gateway, Listener, ServicePorts};
use salver_http::{Certificates, Port, Server};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use self::feed::Feed;
use self::reviews::Reviews;

/// Load balancers and ingress controllers may go on sending for this long after a pod has left its
/// Services.
const LONGEST_LINGER: Duration = Duration::from_secs(120);

/// How long a gateway that has drained waits for the operator to store what its keys have used.
const LONGEST_STORING: Duration = Duration::from_secs(9);

pub struct Options {
    pub public: SocketAddr,
    /// The public listener again, if there are `tls_secrets`.
    pub tls: SocketAddr,
    /// In `home`.
    pub tls_secrets: Vec<String>,
    /// On the public listener, for a service whose owner has not said.
    pub requires_auth: bool,
    /// Cluster-local services are served here too. Each Service's own port is opened on this host.
    pub internal: SocketAddr,
    /// Where callers with a pass are served, if anywhere.
    pub pass: Option<SocketAddr>,
    /// Every gateway must use the same port.
    pub peer: SocketAddr,
    pub admin: SocketAddr,
    /// Where Salver is installed.
    pub home: String,
    /// The only namespaces to serve. With none, all are.
    pub namespaces: Vec<String>,
    pub linger: Duration,
    pub drain: Duration,
}

impl Options {
    /// The namespaces to watch. The empty one stands for all.
    fn scopes(&self) -> Vec<&str> {
        match self.namespaces.is_empty() {
            true => vec![""],
            false => self.namespaces.iter().map(String::as_str).collect(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {0}: {1}")]
pub struct ListenError(SocketAddr, std::io::Error);

/// Runs until `stop`, then until no Service leads here, and then until the requests under way have
/// ended.
pub async fn run(
    client: Client,
    options: Options,
    stop: CancellationToken,
) -> Result<(), ListenError> {
    salver_http::raise_descriptor_limit();
    let listen =
        |address| salver_http::listen(address).map_err(|error| ListenError(address, error));
    let mut listeners = vec![
        (Port::from(listen(options.public)?), Listener::Public),
        (listen(options.internal)?.into(), Listener::Internal),
        (listen(options.peer)?.into(), Listener::Peer),
    ];
    if let Some(address) = options.pass {
        listeners.push((listen(address)?.into(), Listener::Pass));
    }
    let certificates = Certificates::new(options.tls_secrets.len());
    if !options.tls_secrets.is_empty() {
        let (socket, certificates) = (listen(options.tls)?, Some(certificates.clone()));
        listeners.push((
            Port {
                socket,
                certificates,
            },
            Listener::Public,
        ));
    }
    let gateway = Gateway::new(Budgets::default());
    if options.requires_auth {
        gateway.require_auth();
    }
    gateway.set_reviewer(Reviews(client.clone()));
    gateway.set_log_writer(|line| drop(writeln!(std::io::stdout(), "{line}")));
    tokio::spawn(gateway.serve_admin(listen(options.admin)?));

    let server = Server {
        linger: options.linger,
        longest_linger: LONGEST_LINGER,
        drain: options.drain,
        ..Server::default()
    };
    let (servers, close) = (TaskTracker::new(), CancellationToken::new());
    let ports = ServicePorts::new(
        gateway.clone(),
        options.internal.ip(),
        server,
        servers.clone(),
        close.clone(),
    );
    let mut status = Feed::start(&client, &options, gateway.clone(), ports, certificates);
    let synced = async { status.wait_for(|status| status.is_synced).await.is_ok() };
    if stop.run_until_cancelled(synced).await == Some(true) {
        for (socket, listener) in listeners {
            servers.spawn(gateway.serve(socket, listener, server, close.clone()));
        }
        gateway.set_ready(true);
        info!(version = env!("CARGO_PKG_VERSION"), "ready");
        stop.cancelled().await;
        gateway.set_ready(false);
        let own_addresses = status.borrow().own_addresses.clone();
        withdrawal::wait(&client, &options.scopes(), &own_addresses).await;
    }

    info!("draining");
    close.cancel();
    servers.close();
    servers.wait().await;
    let stored = async {
        gateway.share_usage().await;
        while !gateway.unstored_usage().is_empty() {
            sleep(Duration::from_millis(100)).await;
        }
    };
    if timeout(LONGEST_STORING, stored).await.is_err() {
        warn!("the operator has not stored the last usage of keys; only other gateways have it");
    }
    Ok(())
}
