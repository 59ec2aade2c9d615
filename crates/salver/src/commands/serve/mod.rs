//! `salver serve`: runs models and manifests on this machine.

mod models;
mod planner;
mod ui;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use salver_api::env;
use salver_local::{CertificateFiles, Options, Replan, console};
use salver_scaffold::{Choices, Format};

use self::planner::Planner;
use crate::inputs::Inputs;
use crate::key_files::KeyFiles;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
#[command(mut_arg("paths", |it| it.help(
    "A model's file, folder or URI; or manifests: files, folders with their subfolders, or - for standard input"
)))]
#[command(mut_arg("filename", |it| it.help("Manifests, as for PATH, and never a model")))]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The model's name [default: the file's stem, or the folder's or the repository's name]
    #[arg(long)]
    name: Option<String>,
    /// The model's format, such as sklearn, xgboost, lightgbm, mlflow, onnx, huggingface, llm or gguf [default: what its files show]
    #[arg(long)]
    format: Option<Format>,
    /// Do not follow edits to manifests and local models; keys are still followed
    #[arg(long)]
    no_reload: bool,
    /// Exit when any service cannot start, and not only when none can
    #[arg(long)]
    fail_fast: bool,
    /// Where to answer: HOST:PORT, or a port of 127.0.0.1; port 0 takes any free one
    #[arg(long, value_name = "ADDR", env = env::LISTEN, default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// Serve the console on this port of 127.0.0.1, or with 0 on any [default: any in a terminal, and elsewhere no console]
    #[arg(long, value_name = "PORT")]
    ui_port: Option<u16>,
    /// Speak TLS with this PEM certificate and its chain; with several, the name that a client asks for chooses
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Vec<PathBuf>,
    /// The PEM private key of each --tls-cert, in the same order
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Vec<PathBuf>,
    /// Require a key for each service that does not say `salver.dev/auth: none`
    #[arg(long)]
    require_auth: bool,
    /// Also take requests whose Host or Origin has this name, such as a web page's; * allows any
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Where to keep models and Python environments [default: ~/.cache/salver]
    #[arg(long, value_name = "DIR", env = env::CACHE_DIR)]
    cache_dir: Option<PathBuf>,
    /// Download models again, even if they have not changed
    #[arg(long)]
    refresh: bool,
    /// The Python for MLServer and transformers [default: the newest of 3.9 to 3.12 on PATH]
    #[arg(long, value_name = "PATH", env = env::PYTHON)]
    python: Option<PathBuf>,
}

/// Everything goes through the console, the last error too, so that a stream that nobody reads
/// holds nothing up.
pub async fn run(args: Args) -> miette::Result<()> {
    let outcome = serve(args).await;
    if let Err(report) = &outcome {
        console::say(format_args!("Error: {report:?}"));
    }
    console::flush();
    // Not a return, which would wait for a download's or a copy's thread.
    std::process::exit(outcome.is_err().into())
}

async fn serve(mut args: Args) -> miette::Result<()> {
    let certificates = pair(args.tls_cert, args.tls_key)?;
    let choices = Choices {
        name: args.name,
        format: args.format,
    };
    let paths = args.inputs.bare_paths();
    let models = models::take(paths, &choices, args.cache_dir.clone()).await?;
    let mut manifests = args.inputs.read();
    let mut key_files = KeyFiles::new(&args.inputs, &manifests, args.no_reload);
    manifests.documents.extend(models);
    let mut planner = Planner::new(&args.inputs, &manifests);
    let sources = planner.sources(&manifests);
    let plan = planner.first(manifests)?;
    let replan: Replan = Box::new(move || planner.again());
    let options = Options {
        listen: args.listen,
        certificates,
        allowed_hosts: args.allow_host,
        requires_auth: args.require_auth,
        cache: args.cache_dir,
        refresh: args.refresh,
        python: args.python,
        fails_fast: args.fail_fast,
        replan: (!args.no_reload).then_some((sources, replan)),
        status: ui::start(args.ui_port).await?,
    };
    let reread = Box::new(move || key_files.reread());
    Ok(salver_local::serve(plan, options, reread, stop_on_signal()?).await?)
}

fn pair(chains: Vec<PathBuf>, keys: Vec<PathBuf>) -> miette::Result<Vec<CertificateFiles>> {
    miette::ensure!(
        chains.len() == keys.len(),
        "there are {} of --tls-cert and {} of --tls-key; give one key for each certificate",
        chains.len(),
        keys.len()
    );
    let files = |(chain, key)| CertificateFiles { chain, key };
    Ok(chains.into_iter().zip(keys).map(files).collect())
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text
        .to_socket_addrs()
        .map_err(|error| format!("{error}; write it as 127.0.0.1:8080"))?;
    // `localhost` often lists ::1 first, which fewer clients try.
    found
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| "the host has no address".to_owned())
}
