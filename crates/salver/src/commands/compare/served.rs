//! A manifest that `salver serve` runs for one comparison, in a process of its own.

use std::path::Path;
use std::process::Stdio;

use miette::{IntoDiagnostic, Result, bail, miette};
use rustix::process::{Pid, Signal, kill_process};
use salver_api::Kind;
use salver_api::manifest::Document;
use salver_call::{Endpoint, Model};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use crate::inputs;

/// Of what the server has said, this much is kept in case it fails.
const LAST_WORDS: usize = 4 << 10;

pub(super) struct Served {
    process: Child,
    namespace: String,
    name: String,
    last_words: JoinHandle<String>,
}

impl Served {
    /// `wanted` chooses among several services.
    pub fn start(manifest: &Path, wanted: Option<&str>) -> Result<Self> {
        let documents = inputs::documents([&manifest.to_owned()].into_iter())?;
        let is_wanted = |it: &&Document| {
            Kind::ROUTED.iter().any(|kind| kind.name() == it.kind())
                && wanted.is_none_or(|name| it.metadata("name") == name)
        };
        let [service] = Vec::from_iter(documents.iter().filter(is_wanted))[..] else {
            let path = manifest.display();
            bail!(
                help = format!("name one, as in {path}#NAME"),
                "{path} must have exactly one such service"
            );
        };
        eprintln!("Serving {}", manifest.display());
        let mut process = Command::new(std::env::current_exe().into_diagnostic()?);
        process
            .args([
                "serve",
                "--listen=0",
                "--no-reload",
                "--fail-fast",
                "--filename",
            ])
            .arg(manifest);
        let piped = process
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = piped.spawn().into_diagnostic()?;
        let mut log = process
            .stderr
            .take()
            .ok_or_else(|| miette!("the server has no log"))?;
        let last_words = tokio::spawn(async move {
            let mut said = Vec::with_capacity(2 * LAST_WORDS);
            while log.read_buf(&mut said).await.is_ok_and(|length| length > 0) {
                said.drain(..said.len().saturating_sub(LAST_WORDS));
            }
            String::from_utf8_lossy(&said).into_owned()
        });
        let namespace = Some(service.metadata("namespace")).filter(|it| !it.is_empty());
        Ok(Self {
            process,
            namespace: namespace.unwrap_or("default").to_owned(),
            name: service.metadata("name").to_owned(),
            last_words,
        })
    }

    pub async fn ready(&mut self, label: &str, key: Option<&str>) -> Result<Model> {
        let announcement = format!("{} is ready at http://", self.name);
        let stdout = self
            .process
            .stdout
            .as_mut()
            .ok_or_else(|| miette!("the server has no output"))?;
        let mut lines = BufReader::new(stdout).lines();
        while let Some(line) = lines.next_line().await.into_diagnostic()? {
            if let Some(host) = line
                .strip_prefix(&announcement)
                .and_then(|it| it.split('/').next())
            {
                let url = format!("http://{host}/{}/{}", self.namespace, self.name);
                let endpoint = Endpoint::at(url.parse().into_diagnostic()?, key)
                    .map_err(|it| miette!("{it}"))?;
                return Ok(Model::of_service(
                    label.to_owned(),
                    endpoint,
                    Some(self.name.clone()),
                ));
            }
        }
        eprint!("{}", (&mut self.last_words).await.unwrap_or_default());
        bail!("{label} could not be served")
    }

    pub async fn stop(mut self) {
        if let Some(pid) = self.process.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process(pid, Signal::TERM);
        }
        let _ = self.process.wait().await;
    }
}
