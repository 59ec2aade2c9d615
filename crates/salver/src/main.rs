//! The `salver` command.

mod callee;
mod cluster;
mod commands;
mod files;
mod inputs;
mod key_files;
mod logs;
mod output;
mod problem;
mod progress;
mod signals;

use clap::Parser;
use miette::IntoDiagnostic;

fn main() -> miette::Result<()> {
    output::install_error_style();
    let cli = commands::Cli::parse_from(commands::arguments());
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if cli.wants_one_thread() {
        runtime.worker_threads(1);
    }
    runtime
        .enable_all()
        .build()
        .into_diagnostic()?
        .block_on(cli.run())
}
