//! `salver serve`: runs manifests on this machine.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use salver_api::{Kind, env};
use salver_local::{CertificateFiles, Graph, Llm, Options, Service, Workloads, console};
use salver_plan::Installation;

use crate::inputs::{self, Inputs};
use crate::key_files::KeyFiles;
use crate::signals::stop_on_signal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to answer: HOST:PORT, or a port of 127.0.0.1; port 0 takes any free one
    #[arg(long, value_name = "ADDR", env = env::LISTEN, default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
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

async fn serve(args: Args) -> miette::Result<()> {
    let certificates = pair(args.tls_cert, args.tls_key)?;
    let installation = Installation {
        is_local: true,
        ..Installation::default()
    };
    let manifests = args.inputs.read();
    let mut key_files = KeyFiles::new(&args.inputs, &manifests);
    let (world, problems) = args.inputs.admit_read(manifests, installation);
    problems.iter().for_each(console::say);
    inputs::refuse_errors(&problems)?;
    let mut workloads = Workloads::default();
    for (input, rendered) in inputs::render(&world)? {
        let (explain, file) = (
            |failure| inputs::explain(input, &failure),
            Path::new(input.origin.file()),
        );
        let pods = world.pods(&rendered).map_err(explain)?;
        if input.key.kind == Kind::LlmService {
            workloads.llms.extend(Llm::new(
                world.merged(&rendered).map_err(explain)?,
                &pods,
                file,
            )?);
        } else if input.key.kind == Kind::Graph {
            workloads.graphs.extend(Graph::new(
                &rendered.service.typed().map_err(explain)?,
                &pods,
            )?);
        } else {
            workloads.services.extend(Service::new(
                &world,
                &rendered.service.typed().map_err(explain)?,
                &pods,
                file,
            )?);
        }
    }
    let options = Options {
        listen: args.listen,
        certificates,
        allowed_hosts: args.allow_host,
        requires_auth: args.require_auth,
        cache: args.cache_dir,
        refresh: args.refresh,
        python: args.python,
    };
    let reread = Box::new(move || key_files.reread());
    Ok(salver_local::serve(&workloads, &world, options, reread, stop_on_signal()?).await?)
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
