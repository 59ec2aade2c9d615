//! `salver install`: puts Salver on a cluster.

use std::time::Duration;

use miette::{Result, miette};
use salver_api::manifest;
use salver_operator::install::{self, Options};
use salver_plan::Installation;

use crate::cluster::Connection;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print the manifests, for `kubectl apply -f -`, and change nothing
    #[arg(long)]
    print: bool,
    /// Salver's image
    #[arg(long, value_name = "REF", default_value_t = Installation::default().image)]
    image: String,
    /// Install the CRDs and permissions only, to run `salver operator --webhook-url` yourself
    #[arg(long)]
    no_operator: bool,
    /// Leave out the gateway, and with it scaling from zero
    #[arg(long)]
    no_gateway: bool,
    /// The namespace of the operator and its configuration
    #[arg(short, long, default_value_t = Installation::default().namespace)]
    namespace: String,
    /// How long to wait
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let options = Options {
        namespace: args.namespace,
        image: args.image,
        operator: !args.no_operator,
        gateway: !args.no_gateway,
    };
    if args.print {
        return output::print(&manifest::to_yaml(&install::manifests(&options)));
    }
    let (client, timeout) = (args.connection.client().await?, Duration::from_secs(args.timeout.into()));
    install::install(client, &options, timeout, |step| eprintln!("{step}")).await.map_err(|error| match error.help() {
        Some(help) => miette!(help = help, "{error}"),
        None => miette!("{error}"),
    })
}
