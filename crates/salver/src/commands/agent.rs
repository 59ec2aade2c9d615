//! `salver agent`: the sidecar of a model server. Its flags are those of KServe's.

use std::path::PathBuf;

use miette::{Result, miette};
use salver_agent::Options;
use salver_api::keys;

use crate::logs::Logs;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
pub struct Args {
    /// Download the models that models.json lists, and have the server load them
    #[arg(long, required = true)]
    enable_puller: bool,
    /// The folder that holds models.json
    #[arg(long, value_name = "DIR", default_value = "/mnt/configs")]
    config_dir: PathBuf,
    /// The server's model repository
    #[arg(long, value_name = "DIR", default_value = keys::MODEL_DIR)]
    model_dir: PathBuf,
    /// Where the server listens, on 127.0.0.1
    #[arg(long, value_name = "PORT", default_value_t = keys::HTTP_PORT as u16)]
    component_port: u16,
    /// The port to open, on every interface, once each model has been tried
    #[arg(long, value_name = "PORT", default_value_t = keys::AGENT_PORT as u16)]
    port: u16,
    #[command(flatten)]
    logs: Logs,
}

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let Args { config_dir, model_dir, component_port, port, .. } = args;
    let options = Options { config_dir, model_dir, component_port, port };
    salver_agent::run(options, stop_on_signal()?).await.map_err(|error| miette!("{error}"))
}
