//! `salver rollout`: moves services to newer pods.

use miette::Result;
use salver_admin::rollout;

use crate::cluster::{Connection, explain, label};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take the pod templates that an upgrade or a takeover has left pending, which restarts those
    /// pods
    Update(UpdateArgs),
}

#[derive(clap::Args)]
pub struct UpdateArgs {
    /// The services; isvc/, llmisvc/ or ig/ may come first
    #[arg(
        value_name = "NAME",
        required_unless_present_any = ["all", "all_namespaces"],
        conflicts_with_all = ["all", "all_namespaces"]
    )]
    names: Vec<String>,
    /// Every service of the namespace
    #[arg(long)]
    all: bool,
    /// [default: the context's]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    /// Every service of all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(Command::Update(args): Command) -> Result<()> {
    let (session, current) = args.connection.session(0).await?;
    let namespace = if args.all_namespaces {
        String::new()
    } else {
        args.namespace.unwrap_or(current)
    };
    rollout::update(&session, &namespace, &args.names)
        .await
        .map_err(explain)
}
