//! `salver operator`: the controller and its webhooks.

use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, miette};
use salver_api::env;
use salver_cluster::flags::PlanFlags;
use salver_cluster::webhooks::WebhookUrl;
use salver_operator::{Options, Worker};
use salver_plan::Installation;

use crate::cluster::{Connection, Served};
use crate::logs::Logs;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
// An install puts its user's arguments after its own.
#[command(args_override_self = true)]
pub struct Args {
    /// Run outside the cluster, where the API server reaches the webhooks at this https:// URL
    #[arg(long, value_name = "URL")]
    webhook_url: Option<WebhookUrl>,
    /// Where the webhooks listen [default: the URL's address, or port 9443 of every address]
    #[arg(long, value_name = "ADDR")]
    webhook_listen: Option<SocketAddr>,
    /// Where to serve /metrics, /healthz and /readyz [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    /// The namespace of the configuration, the certificate and the lease
    #[arg(
        short,
        long,
        env = env::POD_NAMESPACE,
        default_value_t = Installation::default().namespace
    )]
    namespace: String,
    /// Salver's image, which is the storage initializer
    #[arg(long, value_name = "REF", default_value_t = Installation::default().image)]
    image: String,
    #[command(flatten)]
    plan: PlanFlags,
    /// How many services to reconcile at once
    #[arg(long, value_name = "N", default_value = "8")]
    workers: NonZeroUsize,
    /// How long a certificate lasts; it is renewed after two thirds of that
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 90 * 24 * 3600,
        value_parser = clap::value_parser!(u32).range(10..)
    )]
    certificate_lifetime: u32,
    /// Issue a certificate for the gateway, in the Secret salver-gateway-tls
    #[arg(long)]
    certify_gateway: bool,
    /// One more name or address for that certificate
    #[arg(long, value_name = "HOST", requires = "certify_gateway")]
    gateway_host: Vec<String>,
    #[command(flatten)]
    served: Served,
    #[command(flatten)]
    logs: Logs,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let mut plan = args.plan;
    plan.cluster_domain = plan.cluster_domain.or_else(searched_domain);
    let options = Options {
        catalog: plan.catalog(),
        installation: plan.installation(&args.namespace, &args.image),
        webhook_url: args.webhook_url,
        webhook_listen: args.webhook_listen,
        metrics_listen: args.metrics_listen,
        namespaces: args.served.namespaces,
        workers: args.workers.get(),
        certificate_lifetime: Duration::from_secs(args.certificate_lifetime.into()),
        certifies_gateway: args.certify_gateway,
        gateway_hosts: args.gateway_host,
    };
    let (client, stop) = (args.connection.client().await?, stop_on_signal()?);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("reconciler")
        .enable_all()
        .build()
        .into_diagnostic()?;
    // A runtime may not be dropped from within another, and this one lasts as long as the process.
    let runtime = ManuallyDrop::new(runtime);
    let worker = {
        let _entered = runtime.enter();
        Worker {
            runtime: runtime.handle().clone(),
            client: args.connection.client().await?,
        }
    };
    salver_operator::run(client, worker, options, stop)
        .await
        .map_err(|error| miette!("{error}"))
}

/// The kubelet puts `svc.DOMAIN` in every pod's search list.
fn searched_domain() -> Option<String> {
    let config = std::fs::read_to_string("/etc/resolv.conf").ok()?;
    let searched = config
        .lines()
        .filter(|line| line.starts_with("search"))
        .flat_map(str::split_whitespace);
    searched
        .filter_map(|domain| domain.strip_prefix("svc."))
        .map(|domain| domain.trim_end_matches('.').to_owned())
        .next()
}
