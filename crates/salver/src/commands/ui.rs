//! `salver ui`: the console, for the cluster of the user's kubeconfig.

use std::io::IsTerminal;
use std::sync::Arc;

use miette::{IntoDiagnostic, Result, WrapErr};
use salver_console::{ClusterSource, Console};

use crate::callee::api_key;
use crate::cluster::{Connection, label};
use crate::output;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
pub struct Args {
    /// The port of 127.0.0.1 to listen on [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the link, as it does where the output is no terminal
    #[arg(long)]
    no_browser: bool,
    /// The one to show if you may not see all, and that forms begin with [default: the context's]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let (reader, current) = args.connection.reader().await?;
    let source = ClusterSource::new(reader, args.namespace.unwrap_or(current), api_key());
    let port = args.port.unwrap_or(0);
    let console = Console::bind(port, Arc::new(source))
        .await
        .into_diagnostic();
    let console = console.wrap_err_with(|| format!("cannot listen on 127.0.0.1:{port}"))?;
    eprintln!("Whoever has this link acts with your rights, until you press Ctrl-C:");
    output::print(&format!("{}\n", console.url()))?;
    // A browser's arguments show in the list of processes, so it is given a file that leads there.
    let mut opened = None;
    if !args.no_browser && std::io::stdout().is_terminal() {
        let file = tempfile::Builder::new()
            .suffix(".html")
            .tempfile()
            .into_diagnostic()?;
        let page = format!(
            r#"<meta http-equiv="refresh" content="0; url={}">"#,
            console.url()
        );
        std::fs::write(&file, page).into_diagnostic()?;
        if let Err(error) = open::that_detached(opened.insert(file).path()) {
            eprintln!("No browser could be opened: {error}");
        }
    }
    let stop = stop_on_signal()?;
    let outcome = stop.run_until_cancelled(console.serve()).await;
    outcome.unwrap_or(Ok(())).into_diagnostic()
}
