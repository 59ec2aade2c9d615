//! `salver diff`: shows what Salver would change on a cluster, and changes nothing.

use std::path::PathBuf;

use miette::{Result, miette};
use salver_inspect::diff::{self, Options, Report};
use serde_json::json;

use crate::cluster::{Connection, explain, label};
use crate::inputs;
use crate::output::{self, Style};

#[derive(clap::Args)]
pub struct Args {
    /// Manifests to see as applied: files, folders, or - for standard input
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The same as PATH
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// Only this namespace, which is also that of manifests that name none [default: all]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    /// All namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Salver's image, to see what an upgrade would do [default: the one that runs]
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Style,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let documents = inputs::documents(args.paths.iter().chain(&args.filename))?;
    let (reader, current) = args.connection.reader().await?;
    let options = Options {
        default_namespace: args.namespace.clone().unwrap_or(current),
        namespace: args.namespace.filter(|_| !args.all_namespaces),
        image: args.image,
        documents,
    };
    let reports = diff::diff(&reader, options).await.map_err(explain)?;
    output::print(&match args.output {
        Style::Text => reports.iter().map(ToString::to_string).collect(),
        Style::Json => format!("{:#}\n", json!({"items": reports})),
    })?;
    let count = |test: fn(&Report) -> bool| reports.iter().filter(|report| test(report)).count();
    eprintln!(
        "{} would change, {} would restart or stop pods, {} pending, {} would fail.",
        count(|report| !report.changes.is_empty()),
        count(|report| report.changes.iter().any(|change| change.restarts)),
        count(|report| !report.pending.is_empty()),
        count(Report::fails),
    );
    if count(Report::fails) > 0 {
        Err(miette!("Salver could not carry out all of this"))
    } else {
        Ok(())
    }
}
