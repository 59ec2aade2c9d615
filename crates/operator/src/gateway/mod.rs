//! `salver gateway`: a gateway that is fed from a cluster.
//!
//! It runs in pods of its own, and writes nothing to the cluster. Routes come from the services'
//! statuses, which only the operator writes, and load goes back through the scaler's link.

mod feed;
mod pods;
mod routes;
mod withdrawal;

use std::net::SocketAddr;
use std::time::Duration;

use salver_cluster::Client;
use salver_gateway::{Budgets, Gateway, Listener, ServicePorts};
use salver_http::Server;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::info;

use self::feed::Feed;

/// Load balancers and ingress controllers may go on sending for this long after a pod has left its
/// Services.
const LONGEST_LINGER: Duration = Duration::from_secs(120);

pub struct Options {
    pub public: SocketAddr,
    /// Cluster-local services are served here too. Each Service's own port is opened on this host.
    pub internal: SocketAddr,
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
    let listeners = [
        (listen(options.public)?, Listener::Public),
        (listen(options.internal)?, Listener::Internal),
        (listen(options.peer)?, Listener::Peer),
    ];
    let gateway = Gateway::new(Budgets::default());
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
    let mut status = Feed::start(&client, &options, gateway.clone(), ports);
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
    Ok(())
}
