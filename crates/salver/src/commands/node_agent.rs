//! `salver node-agent`: what the DaemonSet of a LocalModelNodeGroup runs.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use miette::Result;
use salver_api::env;
use salver_node::Options;

use crate::cluster::Connection;
use crate::logs::Logs;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
pub struct Args {
    /// This node
    #[arg(long, value_name = "NAME", env = env::NODE_NAME)]
    node: String,
    /// The LocalModelNodeGroup whose folder this is
    #[arg(long, value_name = "NAME")]
    group: String,
    /// Where the group's folder is mounted
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// The group's folder on the node
    #[arg(long, value_name = "DIR")]
    host_path: String,
    /// Spare the files of every PersistentVolume, and not only of those that Salver made
    #[arg(long)]
    all_volumes: bool,
    /// How often to look for models that have vanished from the disk
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    check_every: NonZeroU32,
    #[command(flatten)]
    logs: Logs,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let check_every = Duration::from_secs(args.check_every.get().into());
    let options = Options {
        node: args.node,
        group: args.group,
        folder: args.dir,
        host_path: args.host_path,
        has_foreign_volumes: args.all_volumes,
        check_every,
    };
    salver_node::run(args.connection.client().await?, options, stop_on_signal()?).await;
    Ok(())
}
