//! `salver router`: the pod of an InferenceGraph. It is called as KServe's is.

use std::net::SocketAddr;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr};
use salver_api::graph::HEADERS_VARIABLE;
use salver_router::{Options, Router};

use crate::logs::Logs;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
pub struct Args {
    /// The spec of an InferenceGraph, with a serviceUrl in each step that calls a service
    #[arg(long, value_name = "JSON")]
    graph_json: String,
    /// Regular expressions, with commas between, for the names of the headers that steps get
    #[arg(long, value_name = "PATTERNS", env = HEADERS_VARIABLE)]
    propagate_headers: Option<String>,
    /// Where to answer; by default on every interface, as a pod must
    #[arg(long, value_name = "ADDR", default_value = "[::]:8080")]
    listen: SocketAddr,
    /// How long to go on answering after SIGTERM, while /readyz fails
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    linger: u32,
    /// Where an Istio sidecar would answer. If one does, https steps are called in plain HTTP, for
    /// it to encrypt
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:15000")]
    sidecar: SocketAddr,
    #[command(flatten)]
    logs: Logs,
}

pub async fn run(args: Args) -> Result<()> {
    args.logs.start()?;
    let options = Options {
        propagate: args.propagate_headers,
        sidecar: Some(args.sidecar),
        is_post_only: false,
    };
    let router = Router::from_json(&args.graph_json, &options)
        .into_diagnostic()
        .wrap_err("--graph-json is invalid")?;
    let stop = stop_on_signal()?;
    let listener = salver_router::listen(args.listen).into_diagnostic();
    let listener = listener.wrap_err_with(|| format!("cannot listen on {}", args.listen))?;
    router
        .serve(listener, Duration::from_secs(args.linger.into()), stop)
        .await;
    Ok(())
}
