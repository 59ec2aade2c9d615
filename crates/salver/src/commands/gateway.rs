//! `salver gateway`: routes requests, and holds them while a model wakes.

use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use miette::{Result, miette};
use salver_api::gateway::{ADMIN_PORT, INTERNAL_PORT, PUBLIC_PORT};
use salver_gateway::Options;

use crate::cluster::{Connection, Served};
use crate::logs::Logs;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
pub struct Args {
    /// Where public services answer
    #[arg(long, value_name = "ADDR", default_value_t = anywhere(PUBLIC_PORT))]
    listen: SocketAddr,
    /// Where cluster-local services answer too; each service's own port is opened on this host
    #[arg(long, value_name = "ADDR", default_value_t = anywhere(INTERNAL_PORT))]
    internal_listen: SocketAddr,
    /// Where to answer /metrics, /healthz, /readyz and the operator
    #[arg(long, value_name = "ADDR", default_value_t = anywhere(ADMIN_PORT))]
    metrics_listen: SocketAddr,
    /// Once told to stop, take requests until no new connection has come for this long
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
        internal: args.internal_listen,
        admin: args.metrics_listen,
        namespaces: args.served.namespaces,
        linger: Duration::from_secs(args.linger.into()),
        drain: Duration::from_secs(args.drain.into()),
    };
    salver_gateway::run(
        args.connection.client().await?.into(),
        options,
        stop_on_signal()?,
    )
    .await
    .map_err(|error| miette!("{error}"))
}
