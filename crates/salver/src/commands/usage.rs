//! `salver usage`: what each key has used.

use std::path::PathBuf;

use jiff::Timestamp;
use miette::Result;
use salver_admin::amounts::grouped;
use salver_api::api_key::ApiKey;
use salver_api::env;
use salver_gateway::ledger::{Ledger, Month, Row};
use salver_gateway::spec;
use salver_local::Ledgers;
use salver_plan::Installation;
use salver_plan::offline::World;
use serde_json::{Value, json};

use super::key::Place;
use crate::inputs;
use crate::output::{self, Style};

#[derive(clap::Args)]
pub struct Args {
    /// Show what `salver serve` has counted for the keys in these manifests, and ask no cluster
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// All namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// One of the last twelve, such as 2027-01, or `all` [default: this one, in UTC]
    #[arg(long, value_parser = month)]
    month: Option<String>,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Style,
    /// The cache of `salver serve` [default: ~/.cache/salver]
    #[arg(long, value_name = "DIR", env = env::CACHE_DIR)]
    cache_dir: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

fn month(text: &str) -> Result<String, &'static str> {
    let numbers = text
        .split_once(['-', '/', '.'])
        .and_then(|(year, month)| year.parse().ok().zip(month.parse().ok()));
    match numbers {
        Some((year @ 2000..=9999_u16, month @ 1..=12_u8)) => Ok(format!("{year}-{month:02}")),
        _ if text.eq_ignore_ascii_case("all") => Ok(String::new()),
        _ => Err("write the year and the month, such as 2027-01"),
    }
}

pub async fn run(args: Args) -> Result<()> {
    let keys = match args.paths.is_empty() {
        true => args.place.keys(args.all_namespaces).await?,
        false => of_serve(&args)?,
    };
    let this_month = Month::of(Timestamp::now().as_second()).to_string();
    let month = args.month.unwrap_or(this_month);
    let rows = keys
        .iter()
        .flat_map(|(key, ledger)| ledger.rows().into_iter().map(move |row| (key, row)));
    let rows = rows.filter(|(_, row)| row.month.to_string().starts_with(&month));
    match args.output {
        Style::Json => output::print(&format!("{:#}\n", Value::from_iter(rows.map(object)))),
        Style::Text => {
            let head = [
                "MONTH",
                "NAMESPACE",
                "KEY",
                "SERVICE",
                "MODEL",
                "REQUESTS",
                "INPUT",
                "CACHED",
                "OUTPUT",
            ];
            output::table(
                &head,
                rows.map(line).collect(),
                "No key has been used in that time.",
            )
        }
    }
}

fn of_serve(args: &Args) -> Result<Vec<(ApiKey, Ledger)>> {
    let namespace = args.place.namespace.as_deref().unwrap_or("default");
    let world = World::new(
        inputs::documents(args.paths.iter())?,
        namespace,
        Installation::default(),
    );
    let ledgers = Ledgers::open(args.cache_dir.clone())?;
    let with_ledger = |key: ApiKey| {
        let ledger = spec::ApiKey::of(&key)
            .map(|it| ledgers.read(&it))
            .transpose()?;
        Ok((key, ledger.unwrap_or_default()))
    };
    world.api_keys().into_iter().map(with_ledger).collect()
}

fn object((key, row): (&ApiKey, Row)) -> Value {
    json!({
        "month": row.month.to_string(),
        "namespace": key.namespace(),
        "key": key.name(),
        "service": row.service,
        "model": row.model,
        "requests": row.counts.requests,
        "inputTokens": row.counts.input,
        "cachedInputTokens": row.counts.cached,
        "outputTokens": row.counts.output,
    })
}

fn line(
    (
        key,
        Row {
            month,
            service,
            model,
            counts,
        },
    ): (&ApiKey, Row),
) -> Vec<String> {
    // A tenant names its model, and a terminal would obey control characters.
    let names = [
        month.to_string(),
        key.namespace().to_owned(),
        key.name().to_owned(),
        service,
        model.escape_debug().to_string(),
    ];
    let counts = [counts.requests, counts.input, counts.cached, counts.output];
    names.into_iter().chain(counts.map(grouped)).collect()
}
