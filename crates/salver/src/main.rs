//! The `salver` command.

mod cluster;
mod commands;
mod inputs;
mod logs;
mod output;
mod signals;

use clap::Parser;

#[tokio::main]
async fn main() -> miette::Result<()> {
    output::install_error_style();
    commands::Cli::parse_from(commands::arguments()).run().await
}
