//! `salver uninstall`: takes Salver off a cluster.

use miette::Result;
use salver_admin::{protected, uninstall};

use crate::cluster::{Installed, explain};

#[derive(clap::Args)]
pub struct Args {
    /// Also delete every service, graph, cache, runtime, preset and key, with the CRDs and the
    /// configuration
    #[arg(long)]
    delete_services: bool,
    /// Go on even if that leaves open a service that requires authentication
    #[arg(long)]
    force: bool,
    /// Do only what the Helm chart's first hook does, while the release still runs
    #[arg(long, hide = true, conflicts_with_all = ["delete_services", "after_helm"])]
    before_helm: bool,
    /// Do only what the Helm chart leaves to its second hook
    #[arg(long, hide = true, conflicts_with = "delete_services")]
    after_helm: bool,
    #[command(flatten)]
    installed: Installed,
}

pub async fn run(args: Args) -> Result<()> {
    let (session, home) = args.installed.session().await?;
    if !(args.force || args.delete_services || args.after_helm) {
        protected::require_none(&session).await.map_err(explain)?;
    }
    if args.before_helm {
        return uninstall::stand_down(&session, &home, true)
            .await
            .map_err(explain);
    }
    if args.after_helm {
        return uninstall::after_helm(&session, &home)
            .await
            .map_err(explain);
    }
    uninstall::uninstall(&session, &home, args.delete_services)
        .await
        .map_err(explain)
}
