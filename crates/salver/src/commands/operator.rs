//! `salver operator`: the controller and its webhooks.

use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::ArgAction::Set;
use clap::builder::BoolishValueParser;
use miette::{IntoDiagnostic, Result, miette};
use salver_api::Kind;
use salver_operator::{Options, WebhookUrl, Worker};
use salver_plan::{Installation, Presets};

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
    /// Where the webhooks listen [default: the URL's address, or 0.0.0.0:9443]
    #[arg(long, value_name = "ADDR")]
    webhook_listen: Option<SocketAddr>,
    /// Where to answer /metrics, /healthz and /readyz [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    /// The namespace of the configuration, the certificate and the lease
    #[arg(short, long, env = "POD_NAMESPACE", default_value_t = Installation::default().namespace)]
    namespace: String,
    /// Salver's image, which is the storage initializer
    #[arg(long, value_name = "REF", default_value_t = Installation::default().image)]
    image: String,
    /// The cluster's DNS domain [default: from /etc/resolv.conf, or cluster.local]
    #[arg(long, value_name = "DOMAIN")]
    cluster_domain: Option<String>,
    /// Where Knative Serving runs [default: where its webhook does]
    #[arg(long, value_name = "NAME", env = "SYSTEM_NAMESPACE")]
    knative_namespace: Option<String>,
    /// Use the gateway in the same namespace
    #[arg(long)]
    gateway: bool,
    /// Do not add the built-in runtimes, the presets, or with no value either
    #[arg(long, value_name = "PART,...", num_args = 0..=1, require_equals = true, value_delimiter = ',', default_missing_value = "runtimes,presets")]
    no_catalog: Vec<Part>,
    /// What the names of LLM presets start with
    #[arg(long, value_name = "TEXT", env = "LLM_INFERENCE_SERVICE_CONFIG_PREFIX", default_value_t = Installation::default().presets.prefix)]
    preset_prefix: String,
    /// Keep each service on the presets that it first had, when the prefix changes
    #[arg(long, value_name = "BOOL", env = "LLM_INFERENCE_SERVICE_VERSIONED_CONFIG", default_value = "true", action = Set, value_parser = BoolishValueParser::new())]
    pin_presets: bool,
    /// Refuse to delete a preset from the operator's namespace
    #[arg(long, value_name = "BOOL", env = "PREVENT_WELL_KNOWN_CONFIG_DELETION", default_value = "true", action = Set, value_parser = BoolishValueParser::new())]
    protect_presets: bool,
    /// How many services to reconcile at once
    #[arg(long, value_name = "N", default_value = "8")]
    workers: NonZeroUsize,
    /// How long a webhook certificate lasts; it is renewed after two thirds of that
    #[arg(long, value_name = "SECONDS", default_value_t = 90 * 24 * 3600, value_parser = clap::value_parser!(u32).range(10..))]
    certificate_lifetime: u32,
    #[command(flatten)]
    served: Served,
    #[command(flatten)]
    logs: Logs,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Runtimes,
    Presets,
}

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let cluster_domain = args
        .cluster_domain
        .or_else(searched_domain)
        .unwrap_or(Installation::default().cluster_domain);
    let presets = Presets {
        prefix: args.preset_prefix,
        are_pinned: args.pin_presets,
        are_protected: args.protect_presets,
    };
    let parts = [
        (Part::Runtimes, Kind::ClusterServingRuntime),
        (Part::Presets, Kind::LlmConfig),
    ];
    let options = Options {
        installation: Installation {
            namespace: args.namespace,
            image: args.image,
            cluster_domain,
            presets,
            knative_namespace: args.knative_namespace,
            is_local: false,
            has_gateway: args.gateway,
        },
        webhook_url: args.webhook_url,
        webhook_listen: args.webhook_listen,
        metrics_listen: args.metrics_listen,
        catalog: parts
            .into_iter()
            .filter(|(part, _)| !args.no_catalog.contains(part))
            .map(|(_, kind)| kind)
            .collect(),
        namespaces: args.served.namespaces,
        workers: args.workers.get(),
        certificate_lifetime: Duration::from_secs(args.certificate_lifetime.into()),
    };
    let (client, stop) = (args.connection.client().await?.into(), stop_on_signal()?);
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
            client: args.connection.client().await?.into(),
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
