//! `salver gateway`: routes requests, and queues them while a model wakes.

use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use miette::{Result, miette};
use salver_api::env;
use salver_api::gateway::{ADMIN_PORT, INTERNAL_PORT, PEER_PORT, PUBLIC_PORT, TLS_PORT};
use salver_operator::gateway::{self, Options};
use salver_plan::Installation;

use crate::cluster::{Connection, Served};
use crate::logs::Logs;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
pub struct Args {
    /// Where public services answer
    #[arg(long, value_name = "ADDR", default_value_t = anywhere(PUBLIC_PORT))]
    listen: SocketAddr,
    /// Where they answer over TLS, if there is a --tls-secret
    #[arg(long, value_name = "ADDR", default_value_t = anywhere(TLS_PORT))]
    tls_listen: SocketAddr,
    /// A Secret of its namespace with tls.crt and tls.key; with several, the name that a client asks for chooses
    #[arg(long, value_name = "NAME")]
    tls_secret: Vec<String>,
    /// On those two ports, require authentication for each service that does not say `salver.dev/auth: none`
    #[arg(long)]
    require_auth: bool,
    /// Where cluster-local services answer too; each service's own port is opened on this host
    #[arg(long, value_name = "ADDR", default_value_t = anywhere(INTERNAL_PORT))]
    internal_listen: SocketAddr,
    /// Where to serve the commands of users who may make keys, such as `predict` [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    pass_listen: Option<SocketAddr>,
    /// Where to take requests from the other gateways, which must use the same port
    #[arg(long, value_name = "ADDR", default_value_t = anywhere(PEER_PORT))]
    peer_listen: SocketAddr,
    /// Where to answer /metrics, /healthz, /readyz and the operator
    #[arg(long, value_name = "ADDR", default_value_t = anywhere(ADMIN_PORT))]
    metrics_listen: SocketAddr,
    /// Where the operator and the other gateways run
    #[arg(short, long, env = env::POD_NAMESPACE, default_value_t = Installation::default().namespace)]
    namespace: String,
    /// Once told to stop and out of all Services, take requests until no new connection has come for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    linger: u32,
    /// How long the requests under way then have to finish
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    drain: u32,
    #[command(flatten)]
    served: Served,
    #[command(flatten)]
    logs: Logs,
    #[command(flatten)]
    connection: Connection,
}

fn anywhere(port: u16) -> SocketAddr {
    (Ipv6Addr::UNSPECIFIED, port).into()
}

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let options = Options {
        public: args.listen,
        tls: args.tls_listen,
        tls_secrets: args.tls_secret,
        requires_auth: args.require_auth,
        internal: args.internal_listen,
        pass: args.pass_listen,
        peer: args.peer_listen,
        admin: args.metrics_listen,
        home: args.namespace,
        namespaces: args.served.namespaces,
        linger: Duration::from_secs(args.linger.into()),
        drain: Duration::from_secs(args.drain.into()),
    };
    gateway::run(args.connection.client().await?, options, stop_on_signal()?)
        .await
        .map_err(|error| miette!("{error}"))
}
