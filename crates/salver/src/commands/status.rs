//! `salver status`: what runs, and why the rest does not.

use std::io::IsTerminal;

use miette::Result;
use salver_inspect::Error;
use salver_inspect::status::{self, ServiceStatus, StatusWatch};
use serde_json::json;

use crate::cluster::{Connection, explain, label};
use crate::output::{self, CLEAR_SCREEN, Style};

#[derive(clap::Args)]
pub struct Args {
    /// Draw this service down to its pods; isvc/, llmisvc/ or ig/ may come first
    name: Option<String>,
    /// [default: the context's]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    /// All namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Print it again whenever it changes; JSON is then one line each time
    #[arg(short, long)]
    watch: bool,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Style,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let (reader, current) = args.connection.reader().await?;
    let namespace = if args.all_namespaces {
        String::new()
    } else {
        args.namespace.clone().unwrap_or(current)
    };
    let mut watch = StatusWatch::start(&reader, &namespace, args.name.as_deref())
        .await
        .map_err(explain)?;
    let mut shown = None;
    loop {
        let services = match watch.services().await {
            // It may yet be created.
            Err(Error::NoSuchService(_)) if args.watch => Vec::new(),
            services => services.map_err(explain)?,
        };
        let page = args.page(&services);
        if shown.as_ref() != Some(&page) {
            let between = match args.output {
                Style::Text if args.watch && std::io::stdout().is_terminal() => CLEAR_SCREEN,
                Style::Text if shown.is_some() => "\n",
                _ => "",
            };
            if services.is_empty() {
                eprintln!("No service was found.");
            }
            if !output::is_read(&format!("{between}{page}"))? || !args.watch {
                return Ok(());
            }
            shown = Some(page);
        }
        watch.changed().await;
    }
}

impl Args {
    fn page(&self, services: &[ServiceStatus]) -> String {
        match self.output {
            Style::Json if self.watch => format!("{}\n", json!({"items": services})),
            Style::Json => format!("{:#}\n", json!({"items": services})),
            _ if self.name.is_some() || services.is_empty() => {
                Vec::from_iter(services.iter().map(ToString::to_string)).join("\n")
            }
            _ => output::columns(&status::table(services, self.all_namespaces)),
        }
    }
}
