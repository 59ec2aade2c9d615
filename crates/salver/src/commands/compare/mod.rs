//! `salver compare`: whether a new version of a model gives the outputs of the old one.

mod served;

use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::ProgressBar;
use miette::{IntoDiagnostic, Result, miette};
use salver_api::release::{MIN_AGREEMENT, MIN_COSINE, TOLERANCE};
use salver_call::Model;
use salver_call::requests::{Reading, Requests};
use salver_compare::{Options, Report, Tolerance, compare};

use self::served::Served;
use super::up_to;
use crate::cluster::{Connection, label};
use crate::signals::stop_on_signal;
use crate::{callee, output};

const LOGGED: &str = "logged";

#[derive(clap::Args)]
pub struct Args {
    /// A URL, a manifest to serve for the run, the name of a service of the cluster, or `logged` for the logged responses
    old: String,
    /// A URL, a manifest or a service
    new: String,
    /// JSON Lines of request bodies, rows in CSV or Parquet, or the logger's files; a folder stands for its files
    #[arg(long, value_name = "PATH")]
    requests: PathBuf,
    /// Exit with 1 if a smaller share of the outputs agree
    #[arg(long, value_name = "SHARE", default_value_t = MIN_AGREEMENT, value_parser = share)]
    min_agreement: f64,
    /// How far two numbers may differ: as a share of their size, or below 1 absolutely
    #[arg(long, value_name = "SHARE", default_value_t = TOLERANCE, value_parser = share)]
    tolerance: f64,
    /// The least cosine of two embeddings that agree
    #[arg(long, value_name = "SHARE", default_value_t = MIN_COSINE, value_parser = share)]
    min_cosine: f64,
    /// Fields of an output that do not count
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',')]
    ignore: Vec<String>,
    /// The columns of a table to send, in order [default: those that the model names, or else all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// The rows of a table in one request
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = up_to(100_000))]
    batch_size: usize,
    /// The requests that each version gets at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = up_to(1024))]
    concurrency: usize,
    /// Stop after so many rows or requests
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// How long one response may take
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// The namespace of a service of the cluster [default: the context's]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

/// Also as a percentage.
fn share(text: &str) -> Result<f64, &'static str> {
    let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
    let share = number.trim().parse::<f64>().map(|it| it / scale);
    let share = share.ok().filter(|it| (0.0..=1.0).contains(it));
    share.ok_or("write a share from 0 to 1, such as 0.99, or a percentage, such as 99%")
}

pub async fn run(args: Args) -> Result<()> {
    let (stop, mut servers, mut models) = (stop_on_signal()?, Vec::new(), Vec::new());
    let measuring = measure(&args, &mut servers, &mut models);
    let outcome = stop.run_until_cancelled(measuring).await;
    futures::future::join_all(models.iter().map(Model::close)).await;
    futures::future::join_all(servers.into_iter().map(Served::stop)).await;
    let report = outcome.ok_or_else(|| miette!("interrupted"))??;
    output::print(&match args.output {
        Format::Text => report.to_string(),
        Format::Json => serde_json::to_string_pretty(&report).into_diagnostic()? + "\n",
        Format::Html => report.to_html(),
    })?;
    if !report.passed {
        std::process::exit(1);
    }
    Ok(())
}

async fn measure(
    args: &Args,
    servers: &mut Vec<Served>,
    models: &mut Vec<Model>,
) -> Result<Report> {
    let reading = Reading {
        columns: args.columns.clone(),
        batch_size: args.batch_size,
        needs_responses: args.old == LOGGED,
        keeps_whole_rows: false,
        limit: args.limit,
    };
    let requests = Requests::open(&args.requests, reading).map_err(|error| miette!("{error}"))?;
    if args.old != LOGGED {
        models.push(side(&args.old, args, servers).await?);
    }
    models.push(side(&args.new, args, servers).await?);
    let (old, new) = models.split_at(models.len() - 1);
    let options = Options {
        tolerance: Tolerance {
            numbers: args.tolerance,
            least_cosine: args.min_cosine,
            ignored: args.ignore.clone(),
        },
        least_agreement: args.min_agreement,
        concurrency: args.concurrency,
        timeout: Duration::from_secs(args.timeout.into()),
    };
    // It shows only on a terminal.
    let spinner = ProgressBar::new_spinner();
    spinner.enable_steady_tick(Duration::from_millis(200));
    let progress = |compared, differing| {
        spinner.set_message(format!("{compared} outputs compared, {differing} differ"))
    };
    let report = compare((old.first(), &new[0]), requests, &options, progress).await;
    spinner.finish_and_clear();
    report.map_err(|error| miette!("{error}"))
}

async fn side(named: &str, args: &Args, servers: &mut Vec<Served>) -> Result<Model> {
    let key = callee::api_key();
    let (file, service) = named
        .rsplit_once('#')
        .map_or((named, None), |(it, name)| (it, Some(name)));
    if callee::is_url(named) {
        Model::at(named, key.as_deref()).map_err(|cause| miette!("cannot call a version: {cause}"))
    } else if label(named).is_err() || Path::new(file).is_file() {
        servers.push(Served::start(Path::new(file), service)?);
        let last = servers.len() - 1;
        servers[last].ready(named, key.as_deref()).await
    } else {
        callee::on_cluster(&args.connection, args.namespace.as_deref(), named).await
    }
}
