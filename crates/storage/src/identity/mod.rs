//! Cloud identities: how each is found, exchanged for a short-lived credential, and renewed.
//!
//! The vendors' own crates would each bring an HTTP stack, and would read this process's variables
//! where a pull has its own. So the exchanges run over `net`, with the same certificates, proxies
//! and retries as a download.

pub(crate) mod aws;
pub(crate) mod delegated;
pub(crate) mod google;

use std::{
    fs,
    path::Path,
    process::Stdio,
    time::{Duration, SystemTime},
};

use http::HeaderMap;
use serde::de::DeserializeOwned;
use tokio::{io::AsyncWriteExt, process::Command, sync::Mutex, time::timeout};

use crate::{
    Env, Error, Result, Silent,
    net::{
        Document, Plain, Remote, Request,
        client::{self, Trust},
    },
    settings::Settings,
};

/// A credential is renewed this long before it expires, or at half its life if that is later.
const MARGIN: Duration = Duration::from_secs(300);
/// A program may be waiting for its user to sign in.
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(300);

/// A credential, and when it expires.
type Expiring<T> = (T, Option<SystemTime>);

/// Holds a credential, and when to renew it.
struct Cache<T>(Mutex<Option<(T, Option<SystemTime>)>>);

impl<T: Clone> Cache<T> {
    fn new() -> Self {
        Self(Mutex::new(None))
    }

    async fn get(&self, renew: impl Future<Output = Result<Expiring<T>>>) -> Result<T> {
        let mut cached = self.0.lock().await;
        if let Some((value, due)) = &*cached
            && due.is_none_or(|due| SystemTime::now() < due)
        {
            return Ok(value.clone());
        }
        let (value, expiry) = renew.await?;
        let life =
            |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
        *cached = Some((
            value.clone(),
            expiry.map(|expiry| expiry - MARGIN.min(life(expiry) / 2)),
        ));
        Ok(value)
    }
}

/// Calls token services for one cloud.
#[derive(Clone)]
struct Issuer {
    env: Env,
    settings: Settings,
    trust: Trust<'static>,
    /// Where this cloud's credentials come from.
    help: &'static str,
}

impl Issuer {
    fn unusable(&self, reason: impl Into<String>) -> Error {
        Error::Credentials {
            reason: reason.into(),
            help: self.help,
        }
    }

    async fn call(&self, request: Request) -> Result<Document> {
        let client = client::build(&self.env, &self.settings, self.trust)?;
        let response = self.exchange(client, self.settings, &request).await;
        response.map_err(|error| match error {
            Error::Network(_) | Error::Certificate(_) => error,
            other => self.rejected(other),
        })
    }

    /// For a metadata service, which is on the local network or not there at all.
    async fn call_nearby(&self, request: Request) -> Result<Document> {
        let settings = impatient(self.settings);
        self.exchange(client::direct(&self.env, &settings)?, settings, &request)
            .await
            .map_err(|e| self.rejected(e))
    }

    async fn exchange(
        &self,
        client: reqwest::Client,
        settings: Settings,
        request: &Request,
    ) -> Result<Document> {
        let service = Plain {
            headers: HeaderMap::new(),
            help: self.help,
        };
        Remote::new(client, &request.url, service, settings)
            .exchange(request, &Silent)
            .await
    }

    fn rejected(&self, error: Error) -> Error {
        match error {
            Error::Denied { reason, .. } => self.unusable(reason),
            other => self.unusable(other.to_string()),
        }
    }

    /// The parser's message could quote a secret, so it is left out.
    fn parse<T: DeserializeOwned>(&self, json: &[u8], origin: &str) -> Result<T> {
        serde_json::from_slice(json)
            .map_err(|_| self.unusable(format!("{origin} gave no valid credentials")))
    }

    fn read(&self, path: &Path) -> Result<String> {
        let text = fs::read_to_string(path).map(|text| text.trim().to_owned());
        text.map_err(|error| self.unusable(format!("cannot read {}: {error}", path.display())))
    }
}

fn impatient(settings: Settings) -> Settings {
    let timeout = Duration::from_secs(2);
    Settings {
        connect_timeout: timeout,
        stall_timeout: timeout,
        attempts: settings.attempts.min(4),
        ..settings
    }
}

/// A time in RFC 3339.
fn time(text: &str) -> Option<SystemTime> {
    text.parse::<jiff::Timestamp>().ok().map(Into::into)
}

/// Runs a program that prints credentials. Its arguments and its messages may hold some too, so
/// neither is shown.
pub(crate) async fn run(command_line: &str, input: &str, env: &Env) -> Result<Vec<u8>, String> {
    let words = shlex::split(command_line).unwrap_or_default();
    let (program, arguments) = words
        .split_first()
        .ok_or("its command is empty, or has an open quote")?;
    let mut command = Command::new(program);
    command.args(arguments).envs(env.iter()).kill_on_drop(true);
    let child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn();
    let mut child = child.map_err(|error| format!("cannot run {program}: {error}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        // It need not read its input.
        let _ = stdin.write_all(input.as_bytes()).await;
    }
    match timeout(PROGRAM_TIMEOUT, child.wait_with_output()).await {
        Ok(Ok(output)) if output.status.success() => Ok(output.stdout),
        Ok(Ok(output)) => Err(format!("{program} failed with {}", output.status)),
        Ok(Err(error)) => Err(format!("cannot run {program}: {error}")),
        Err(_) => Err(format!(
            "{program} did not end within {} seconds",
            PROGRAM_TIMEOUT.as_secs()
        )),
    }
}
