//! `salver predict`: a model's results for a request, or for each row of a file.

use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use miette::{Result, bail, miette};
use salver_admin::amounts::grouped;
use salver_call::predict::{Destination, Options, predict};
use salver_call::requests::{Reading, Requests};
use salver_call::{Endpoint, Model};

use super::up_to;
use crate::callee::{Callee, explain};
use crate::progress::Progress;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    callee: Callee,
    /// JSON such as '[[6.8, 2.8, 4.8, 1.4]]', or a file of JSON, JSON Lines, CSV or Parquet [default: JSON from stdin]
    input: Option<String>,
    /// Write the results here; the same command goes on with a file that was interrupted [default: stdout]
    #[arg(long, value_name = "FILE")]
    output_file: Option<PathBuf>,
    /// Start that file again if it exists
    #[arg(long, requires = "output_file")]
    overwrite: bool,
    /// Also give a classifier's probability for each class
    #[arg(long)]
    probabilities: bool,
    /// The columns of a table to send, in order [default: those that the model names, or else all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// The rows of a table in one request
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = up_to(100_000))]
    batch_size: usize,
    /// The requests that the model gets at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = up_to(1024))]
    concurrency: usize,
}

pub async fn run(args: Args) -> Result<()> {
    let requests = args.requests()?;
    let stop = stop_on_signal()?;
    let opened = stop.run_until_cancelled(args.callee.open()).await;
    let mut model = opened.ok_or_else(|| miette!("interrupted"))??;
    model.wants_probabilities = args.probabilities;
    model.insist_on(args.callee.model.clone());
    let mut done = 0;
    let sending = send(&args, &model, requests, &mut done);
    let outcome = stop.run_until_cancelled(sending).await;
    model.close().await;
    let outcome = outcome.unwrap_or_else(|| Err(miette!("interrupted")));
    if let (Some(file), 1..) = (&args.output_file, done) {
        let (file, done) = (file.display(), grouped(done));
        match outcome {
            Ok(()) => eprintln!("{file} has all results: {done}."),
            Err(_) => eprintln!("{file} has the first results: {done}. The same command goes on."),
        }
    }
    outcome
}

async fn send(args: &Args, model: &Model, requests: Requests, done: &mut u64) -> Result<()> {
    let mut destination = match &args.output_file {
        Some(file) => {
            let service = match &model.endpoint {
                Endpoint::Cluster(access) => &access.uid,
                Endpoint::Url { .. } => &model.label,
            };
            let run = (service, &model.name, &args.columns, args.probabilities);
            let run = serde_json::json!(run).to_string();
            Destination::file(file, run, args.overwrite).map_err(explain)?
        }
        None => Destination::stdout(),
    };
    let (progress, earlier) = (Progress::start(), destination.done());
    if earlier > 0 {
        progress.say(&format!("Going on after result {}.", grouped(earlier)));
    }
    progress.show(format!("Waiting for {}", model.label));
    let timeout = args.callee.timeout();
    model.discover(timeout).await.map_err(explain)?;
    if args.output_file.is_none() && stdout().is_terminal() {
        progress.clear();
    }
    let options = Options {
        concurrency: args.concurrency,
        timeout,
    };
    let began = Instant::now();
    let mut is_first = args.columns.is_empty();
    let advanced = |rows: u64| {
        if std::mem::take(&mut is_first)
            && let Some(columns) = model.columns_by_position()
        {
            progress.say(&format!("The model gets these columns by position, unless --columns chooses others: {columns}"));
        }
        *done = rows;
        let rate = (rows - earlier) as f64 / began.elapsed().as_secs_f64();
        progress.show(format!(
            "{} done, {} a second",
            grouped(rows),
            grouped(rate as u64)
        ));
    };
    let outcome = predict(model, requests, &options, &mut destination, advanced).await;
    *done = if outcome.is_ok() {
        destination.done()
    } else {
        *done
    };
    outcome.map_err(explain)
}

impl Args {
    fn requests(&self) -> Result<Requests> {
        let reading = Reading {
            columns: self.columns.clone(),
            batch_size: self.batch_size,
            needs_responses: false,
            keeps_whole_rows: true,
            limit: None,
        };
        match self.input.as_deref() {
            None if stdin().is_terminal() => bail!(
                help = "give JSON, as in '[[6.8, 2.8, 4.8, 1.4]]', or a file",
                "there is no input"
            ),
            None | Some("-") => {
                self.check_output(Path::new("/dev/stdin"))?;
                Ok(Requests::of_json("stdin", stdin(), reading))
            }
            Some(text)
                if text.trim_start().starts_with(['{', '[']) && !Path::new(text).exists() =>
            {
                let text = std::io::Cursor::new(text.to_owned());
                Ok(Requests::of_json("the argument", text, reading))
            }
            Some(path) => {
                self.check_output(Path::new(path))?;
                Requests::open(Path::new(path), reading).map_err(explain)
            }
        }
    }

    fn check_output(&self, input: &Path) -> Result<()> {
        let Some(output) = &self.output_file else {
            return Ok(());
        };
        let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path));
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let is_same = identity(output).is_some() && identity(output) == identity(input);
        if is_same
            || matches!((real(output), real(input)), (Ok(output), Ok(input)) if output.starts_with(&input))
        {
            bail!(
                help = "name another file",
                "the output file would be part of the input"
            );
        }
        let ending = output.extension().unwrap_or_default();
        if ["parquet", "xlsx"]
            .iter()
            .any(|it| ending.eq_ignore_ascii_case(it))
        {
            bail!(
                help = "name a file that ends in .csv",
                "a table's results are written as CSV"
            );
        }
        Ok(())
    }
}
