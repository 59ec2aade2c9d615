//! `salver takeover` and `salver handback`: move a live cluster from KServe to Salver, and back.

use clap::builder::BoolishValueParser;
use miette::Result;
use salver_admin::Error;
use salver_admin::takeover::{self, Takeover};

use crate::cluster::{Installed, explain};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Salver's image [default: the one that runs, or this version's]
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    /// Use Salver's image for new initializers, agents and routers too; --images=false undoes that
    #[arg(
        long,
        value_name = "BOOL",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true",
        value_parser = BoolishValueParser::new()
    )]
    images: Option<bool>,
    /// Leave out the gateway, and with it scaling from zero
    #[arg(long)]
    no_gateway: bool,
    /// The cluster's DNS domain, if it is not cluster.local
    #[arg(long, value_name = "DOMAIN")]
    cluster_domain: Option<String>,
    /// Go on even if a service would restart, or cannot be planned
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    installed: Installed,
}

pub async fn run(args: Args) -> Result<()> {
    let (session, home) = args.installed.session().await?;
    let flags = Vec::from_iter(
        args.cluster_domain
            .map(|domain| format!("--cluster-domain={domain}")),
    );
    let Args {
        image,
        images,
        force,
        ..
    } = args;
    let options = Takeover {
        home,
        image,
        gateway: !args.no_gateway,
        flags,
        images,
        force,
    };
    takeover::takeover(&session, options).await.map_err(explain)
}

#[derive(clap::Args)]
pub struct BackArgs {
    /// Go on even if KServe would restart, wake or fail to update a service, or leave a protected one open
    #[arg(long, conflicts_with = "dry_run")]
    force: bool,
    /// Only list those services
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    installed: Installed,
}

pub async fn run_back(args: BackArgs) -> Result<()> {
    let (session, home) = args.installed.session().await?;
    let warnings = takeover::forecast(&session, &home).await.map_err(explain)?;
    output::print(&String::from_iter(
        warnings.iter().map(|warning| format!("{warning}\n")),
    ))?;
    if !args.force {
        salver_admin::protected::require_none(&session)
            .await
            .map_err(explain)?;
    }
    match (args.dry_run, args.force || warnings.is_empty()) {
        (true, _) => Ok(()),
        (false, true) => takeover::handback(&session, &home).await.map_err(explain),
        (false, false) => Err(explain(Error::Objection)),
    }
}
