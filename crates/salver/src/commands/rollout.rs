//! `salver rollout`: follows and steers releases, and moves services to newer pods.

use std::time::Duration;

use miette::{Result, bail};
use salver_admin::rollout;
use salver_api::release::Phase;
use salver_inspect::release::{self, RolloutStatus, RunningVersion};
use salver_inspect::{printable, title};
use serde_json::json;

use crate::cluster::{Connection, NamedService, explain, label};
use crate::output::{self, Style};

const POLL: Duration = Duration::from_secs(2);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a service's versions with their shares, errors and latency, and how its release stands
    Status(StatusArgs),
    /// Promote a service's release now, whatever its evidence
    Promote(EndArgs),
    /// Roll a service's release back
    Abort(EndArgs),
    /// Take the pod templates that an upgrade or a takeover has left pending, which restarts those
    /// pods
    Update(UpdateArgs),
}

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    service: NamedService,
    /// Follow it until the newest spec serves, and exit with 1 if that is rolled back
    #[arg(short, long)]
    watch: bool,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Style,
}

#[derive(clap::Args)]
pub struct EndArgs {
    #[command(flatten)]
    service: NamedService,
    /// Do nothing if another revision than this is being released
    #[arg(long)]
    revision: Option<String>,
}

#[derive(clap::Args)]
pub struct UpdateArgs {
    /// The services; isvc/, llmisvc/ or ig/ may come first
    #[arg(
        value_name = "NAME",
        required_unless_present_any = ["all", "all_namespaces"],
        conflicts_with_all = ["all", "all_namespaces"]
    )]
    names: Vec<String>,
    /// Every service of the namespace
    #[arg(long)]
    all: bool,
    /// [default: the context's]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    /// Every service of all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Status(args) => status(args).await,
        Command::Promote(args) => end(args, Phase::Promoted).await,
        Command::Abort(args) => end(args, Phase::Rejected).await,
        Command::Update(args) => update(args).await,
    }
}

async fn status(args: StatusArgs) -> Result<()> {
    let ((reader, namespace), mut said) = (args.service.open().await?, None);
    loop {
        let service = reader.service(&namespace, &args.service.name).await;
        let reading = release::status(&reader, service.map_err(explain)?, salver_storage::redact);
        let status = reading.await.map_err(explain)?;
        if !args.watch || status.is_rolled_out.is_some() {
            output::print(&match args.output {
                Style::Json => format!("{:#}\n", json!(status)),
                Style::Text => page(&status),
            })?;
            if args.watch && status.is_rolled_out == Some(false) {
                bail!("the release of {} was rolled back", title(&status.key));
            }
            return Ok(());
        }
        if status.message != said {
            said = status.message;
            said.iter().for_each(|it| eprintln!("{}", printable(it)));
        }
        tokio::time::sleep(POLL).await;
    }
}

fn page(status: &RolloutStatus) -> String {
    let message = printable(&status.summary());
    let mut versions = vec![Vec::from(RunningVersion::COLUMNS.map(str::to_uppercase))];
    let mut checks = vec![Vec::from(
        ["CHECK", "RESULT", "EVIDENCE"].map(str::to_owned),
    )];
    for component in &status.components {
        versions.extend(
            component
                .rows()
                .map(|row| Vec::from(row.map(|it| printable(&it)))),
        );
        checks.extend(component.checks.iter().map(|check| {
            let name = format!("{} {}", component.name, check.name);
            vec![
                name,
                check.result.as_str().to_owned(),
                printable(&check.evidence),
            ]
        }));
    }
    let tables = [versions, checks].into_iter().filter(|rows| rows.len() > 1);
    let tables = String::from_iter(tables.map(|rows| format!("\n{}", output::columns(&rows))));
    format!("{}: {message}\n{tables}", title(&status.key))
}

async fn end(EndArgs { service, revision }: EndArgs, phase: Phase) -> Result<()> {
    let (reader, namespace) = service.open().await?;
    let found = reader.service(&namespace, &service.name).await;
    let ending = rollout::end(&reader, found.map_err(explain)?, revision.as_deref(), phase);
    eprintln!("{}", ending.await.map_err(explain)?);
    Ok(())
}

async fn update(args: UpdateArgs) -> Result<()> {
    let (session, current) = args.connection.session(0).await?;
    let namespace = if args.all_namespaces {
        String::new()
    } else {
        args.namespace.unwrap_or(current)
    };
    rollout::update(&session, &namespace, &args.names)
        .await
        .map_err(explain)
}
