//! The logs of the long-running commands: JSON, or text on a terminal.

use std::io::IsTerminal;

use miette::{Result, miette};
use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
pub struct Logs {
    /// Which logs to write: a level, or filters such as info,salver_operator=debug
    #[arg(
        long,
        value_name = "FILTER",
        env = salver_api::env::LOG,
        default_value = "info,kube_client=off"
    )]
    log: String,
}

impl Logs {
    pub fn start(&self) -> Result<()> {
        let filter = EnvFilter::try_new(&self.log).map_err(|error| miette!("--log: {error}"))?;
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(std::io::stderr);
        if std::io::stderr().is_terminal() {
            logs.init()
        } else {
            logs.json().flatten_event(true).with_span_list(false).init()
        }
        Ok(())
    }
}
