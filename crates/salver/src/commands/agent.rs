//! `salver agent`: the sidecar of a model server. It takes every flag of KServe's.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args as _, value_parser};
use miette::{Result, miette};
use salver_agent::{BatcherOptions, LoggerOptions, Options, PullerOptions};
use salver_api::{env, keys, release, sidecar};

use crate::logs::Logs;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
#[command(mut_args(switch))]
pub struct Args {
    /// The port for requests. With the puller, it opens once each model has been tried
    #[arg(long, value_name = "PORT", default_value_t = keys::AGENT_PORT as u16)]
    port: u16,
    /// The port for /metrics
    #[arg(long, value_name = "PORT", default_value_t = keys::AGENT_METRICS_PORT as u16)]
    metrics_port: u16,
    /// The address of both ports [default: every interface]
    #[arg(long, value_name = "IP")]
    address: Option<IpAddr>,
    /// Where the server listens, on 127.0.0.1
    #[arg(long, value_name = "PORT", default_value_t = keys::HTTP_PORT as u16)]
    component_port: u16,
    /// The server's Kubernetes probe, or a list of them [default: connect to it]
    #[arg(
        long,
        value_name = "JSON",
        env = env::SERVING_READINESS_PROBE,
        hide_env_values = true
    )]
    readiness_probe: Option<String>,
    /// How long to go on taking requests after SIGTERM [default: 5s; 35s under Knative]
    #[arg(long, value_name = "TIME", value_parser = sidecar::duration)]
    drain_period: Option<Duration>,
    /// KServe's agent takes this too, and ignores it.
    #[arg(long, hide = true)]
    probe_period: Option<String>,
    #[command(flatten)]
    logs: Logs,
    #[command(flatten, next_help_heading = "Puller")]
    puller: PullerArgs,
    #[command(flatten, next_help_heading = "Batcher")]
    batcher: BatcherArgs,
    #[command(flatten, next_help_heading = "Logger")]
    logger: LoggerArgs,
}

#[derive(clap::Args)]
struct PullerArgs {
    /// Download the models that models.json lists, and have the server load them
    #[arg(long)]
    enable_puller: bool,
    /// The folder that holds models.json
    #[arg(long, value_name = "DIR", default_value = "/mnt/configs")]
    config_dir: PathBuf,
    /// The server's model repository
    #[arg(long, value_name = "DIR", default_value = keys::MODEL_DIR)]
    model_dir: PathBuf,
}

#[derive(clap::Args)]
struct BatcherArgs {
    /// Join the instances of V1 predictions into batches
    #[arg(long)]
    enable_batcher: bool,
    /// Send a batch once it has this many instances
    #[arg(long, value_name = "COUNT", default_value_t = 32, value_parser = sidecar::count)]
    max_batchsize: u32,
    /// Send a batch once it is this old
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 5000, value_parser = sidecar::count)]
    max_latency: u32,
    /// Refuse requests while those in the batcher take this much
    #[arg(long, value_name = "MIB", default_value_t = 256, value_parser = value_parser!(u16).range(1..))]
    batch_queue_size: u16,
}

#[derive(clap::Args)]
struct LoggerArgs {
    /// Log requests and responses: to http(s):// as CloudEvents, or to s3://, gs:// or abfs:// as
    /// files
    #[arg(
        long,
        value_name = "URL",
        default_value = "",
        hide_default_value = true
    )]
    log_url: String,
    /// What to log
    #[arg(long, value_name = "MODE", default_value = "all", value_parser = ["all", "request", "response"])]
    log_mode: String,
    /// Events or files to deliver at once [default: 128 events, or 16 files]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    workers: Option<u16>,
    /// Drop records while those that are not yet delivered take this much
    #[arg(long, value_name = "MIB", default_value_t = 128, value_parser = value_parser!(u16).range(1..))]
    log_queue_size: u16,
    /// The source of each record [default: http://localhost:PORT/]
    #[arg(long, value_name = "URI")]
    source_uri: Option<String>,
    /// The service to name in each record
    #[arg(long, value_name = "NAME")]
    inference_service: Option<String>,
    /// Its namespace
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Its component
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    /// Its endpoint
    #[arg(long, value_name = "NAME")]
    endpoint: Option<String>,
    /// The headers of a request to put in its records
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    metadata_headers: Vec<String>,
    /// The annotations to put in each record
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = annotations)]
    metadata_annotations: Vec<BTreeMap<String, String>>,
    /// The sink's certificate authority, in /etc/tls/logger. Without that file, the system's are
    /// used
    #[arg(long, value_name = "FILE", default_value = "service-ca.crt")]
    logger_ca_cert_file: String,
    /// Accept any certificate from the sink
    #[arg(long)]
    logger_tls_skip_verify: bool,
    /// The last folder of each file's key
    #[arg(long, value_name = "PATH")]
    log_store_path: Option<String>,
    /// json, csv or parquet
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    log_store_format: String,
    /// Records in a file
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = sidecar::log_batch_size)]
    log_batch_size: u32,
    /// Write a file that is not full after this long [default: only on shutdown]
    #[arg(long, value_name = "TIME", value_parser = sidecar::duration)]
    log_batch_interval: Option<Duration>,
    /// A service that turns records into a file, in place of the format
    #[arg(long, value_name = "URL")]
    log_marshaller_url: Option<String>,
    /// Where KServe's agent runs its own marshaller. A URL of that port means the format.
    #[arg(long, hide = true, default_value_t = 9083)]
    log_marshaller_port: u16,
}

/// Whether an argument is one of these flags.
pub fn has_flag(argument: &str) -> bool {
    let name = argument
        .strip_prefix("--")
        .and_then(|flag| flag.split('=').next());
    name.is_some()
        && Args::augment_args(clap::Command::new("agent"))
            .get_arguments()
            .any(|flag| flag.get_long() == name)
}

/// KServe's pod webhook gives a switch a value, and passes a user's text as it is, even if it
/// starts with a dash.
fn switch(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag.allow_hyphen_values(true);
    }
    let flag = flag
        .action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .num_args(0..=1);
    flag.default_value("false")
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
}

/// The webhook joins annotations with commas and escapes nothing, so a comma ends a value only
/// before another key.
fn annotations(list: &str) -> Result<BTreeMap<String, String>, &'static str> {
    let is_key = |key: &str| {
        !key.is_empty()
            && key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "./_-".contains(c))
    };
    let mut pairs = Vec::<(String, String)>::new();
    for piece in list.split(',').filter(|_| !list.is_empty()) {
        match piece.split_once('=').filter(|(key, _)| is_key(key)) {
            Some((key, value)) => pairs.push((key.to_owned(), value.to_owned())),
            None => pairs
                .last_mut()
                .ok_or("it must start with KEY=")?
                .1
                .extend([",", piece]),
        }
    }
    Ok(pairs.into_iter().collect())
}

impl LoggerArgs {
    fn options(self, port: u16) -> LoggerOptions {
        let format = sidecar::log_format(&self.log_store_format)
            .inspect_err(|cause| tracing::warn!("--log-store-format {cause}; writing JSON"));
        let built_in = ["localhost", "127.0.0.1"]
            .map(|host| format!("http://{host}:{}/", self.log_marshaller_port));
        let is_foreign = |url: &String| {
            !url.is_empty()
                && !built_in
                    .iter()
                    .any(|own| format!("{url}/").starts_with(own))
        };
        let source = self.source_uri.filter(|uri| !uri.is_empty());
        let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
        let version = variable(env::MODEL_VERSION).map(|it| (release::VERSION_KEY.to_owned(), it));
        let annotations = self.metadata_annotations.into_iter().flatten();
        LoggerOptions {
            url: self.log_url,
            logs_requests: self.log_mode != "response",
            logs_responses: self.log_mode != "request",
            workers: self.workers.map(usize::from),
            queue_bytes: usize::from(self.log_queue_size) << 20,
            source: source.unwrap_or_else(|| format!("http://localhost:{port}/")),
            service: self.inference_service.unwrap_or_default(),
            namespace: self.namespace.unwrap_or_default(),
            component: self.component.unwrap_or_default(),
            endpoint: self.endpoint.unwrap_or_default(),
            headers: self.metadata_headers,
            annotations: annotations.chain(version).collect(),
            pod_uid: variable(env::POD_UID),
            ca_file: self.logger_ca_cert_file,
            skip_verify: self.logger_tls_skip_verify,
            store_path: self.log_store_path.unwrap_or_default(),
            format: format.unwrap_or(sidecar::LogFormat::Json),
            marshaller: self.log_marshaller_url.filter(is_foreign),
            batch_size: self.log_batch_size as usize,
            batch_interval: self
                .log_batch_interval
                .filter(|interval| !interval.is_zero()),
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let Args {
        puller,
        batcher,
        logger,
        ..
    } = args;
    // Knative's queue-proxy passes requests on for 30 seconds after its own signal.
    let usual_drain = match std::env::var_os(env::QUEUE_SERVING_PORT) {
        Some(_) => 35,
        None if logger.log_url.is_empty() && !batcher.enable_batcher => 0,
        None => 5,
    };
    let options = Options {
        address: args.address,
        port: args.port,
        metrics_port: args.metrics_port,
        component_port: args.component_port,
        readiness_probe: args.readiness_probe.filter(|json| !json.is_empty()),
        drain_period: args
            .drain_period
            .unwrap_or(Duration::from_secs(usual_drain)),
        puller: (puller.enable_puller).then_some(PullerOptions {
            config_dir: puller.config_dir,
            model_dir: puller.model_dir,
        }),
        batcher: batcher.enable_batcher.then(|| BatcherOptions {
            size: batcher.max_batchsize as usize,
            latency: Duration::from_millis(batcher.max_latency.into()),
            queue_bytes: usize::from(batcher.batch_queue_size) << 20,
        }),
        logger: (!logger.log_url.is_empty()).then(|| logger.options(args.port)),
    };
    salver_agent::run(options, stop_on_signal()?)
        .await
        .map_err(|error| miette!("{error}"))
}
