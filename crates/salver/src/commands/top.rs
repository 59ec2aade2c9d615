//! `salver top`: each service's requests, errors, latency, tokens and pods, as they are now.

use std::io::IsTerminal;
use std::time::Duration;

use miette::Result;
use salver_inspect::duration;
use salver_inspect::status::{ServiceStatus, StatusWatch};
use salver_inspect::traffic::{Gateways, Rates};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::cluster::{Connection, explain, label};
use crate::output::{self, CLEAR_SCREEN, Style};

#[derive(clap::Args)]
pub struct Args {
    /// [default: the context's]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    /// All namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The seconds over which rates are measured
    #[arg(long, value_name = "SECONDS", default_value_t = 2,
          value_parser = clap::value_parser!(u64).range(1..=3600))]
    interval: u64,
    /// Print one table and exit, as it does where the output is no terminal
    #[arg(long)]
    once: bool,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Style,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let (reader, current) = args.connection.reader().await?;
    let namespace = match args.all_namespaces {
        true => String::new(),
        false => args.namespace.clone().unwrap_or(current),
    };
    let watching = StatusWatch::start(&reader, &namespace, None);
    let mut watch = watching.await.map_err(explain)?;
    let gateways = Gateways::find(&reader).await;
    let is_live = !args.once && std::io::stdout().is_terminal();
    let mut earlier = gateways.read(&namespace).await;
    loop {
        let due = Instant::now() + Duration::from_secs(args.interval);
        while timeout_at(due, watch.changed()).await.is_ok() {}
        let now = gateways.read(&namespace).await;
        let rates =
            (now.as_ref().ok().zip(earlier.as_ref().ok())).map(|(now, then)| now.rates_since(then));
        let services = watch.services().await.map_err(explain)?;
        let with_rates = |service| {
            let ServiceStatus { key, .. } = &service;
            let own = rates
                .as_ref()
                .map(|all| all.get(key).copied().unwrap_or_default());
            (service, own)
        };
        let mut rows = Vec::from_iter(services.into_iter().map(with_rates));
        let busyness = |rates: &Option<Rates>| rates.map_or(0.0, |it| it.requests);
        rows.sort_by(|one, other| busyness(&other.1).total_cmp(&busyness(&one.1)));
        let clear = if is_live { CLEAR_SCREEN } else { "" };
        let is_read = output::is_read(&format!("{clear}{}", args.page(&rows)))?;
        if let Err(error) = now.as_ref().and(earlier.as_ref()) {
            eprintln!("There are no rates: {error}.");
        }
        if !is_read || !is_live {
            return Ok(());
        }
        earlier = now;
    }
}

impl Args {
    fn page(&self, rows: &[(ServiceStatus, Option<Rates>)]) -> String {
        if let Style::Json = self.output {
            let item = |(service, rates): &(_, _)| {
                let mut item = json!(service);
                item["rates"] = json!(rates);
                item
            };
            return format!(
                "{:#}\n",
                json!({"items": Vec::from_iter(rows.iter().map(item))})
            );
        }
        let head = [
            "NAMESPACE",
            "NAME",
            "PODS",
            "REQUESTS/S",
            "ERRORS",
            "MEDIAN",
            "P99",
            "ACTIVE",
            "TOKENS-IN/S",
            "TOKENS-OUT/S",
        ];
        let all = [head.map(str::to_owned)]
            .into_iter()
            .chain(rows.iter().map(row));
        let skipped = usize::from(!self.all_namespaces);
        output::columns(&Vec::from_iter(all.map(|row| row[skipped..].to_vec())))
    }
}

fn row((service, rates): &(ServiceStatus, Option<Rates>)) -> [String; 10] {
    let cell = |of: fn(Rates) -> Option<String>| rates.and_then(of).unwrap_or("-".to_owned());
    [
        service.key.namespace.clone(),
        service.key.name.clone(),
        service.replicas.to_string(),
        cell(|it| Some(format!("{:.1}", it.requests))),
        cell(|it| (it.requests > 0.0).then(|| format!("{:.1}%", 100.0 * it.errors / it.requests))),
        cell(|it| it.median_seconds.map(duration)),
        cell(|it| it.p99_seconds.map(duration)),
        cell(|it| Some(it.active.to_string())),
        cell(|it| (it.input_tokens > 0.0).then(|| format!("{:.0}", it.input_tokens))),
        cell(|it| (it.output_tokens > 0.0).then(|| format!("{:.0}", it.output_tokens))),
    ]
}
