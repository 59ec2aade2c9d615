//! The model server, through the repository extension of the V2 protocol.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, redirect};

/// A server responds to a load only when it is done.
const LOAD_TIMEOUT: Duration = Duration::from_secs(1800);
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_QUOTED: usize = 500;

pub(super) enum LoadError {
    /// It is starting, or restarting, which is no fault of the model.
    ServerDown,
    Other(String),
}

impl From<std::io::Error> for LoadError {
    fn from(error: std::io::Error) -> LoadError {
        LoadError::Other(error.to_string())
    }
}

pub(super) struct Server {
    client: Client,
    base: String,
}

impl Server {
    pub fn new(port: u16) -> reqwest::Result<Server> {
        // A proxy among the pod's variables is for the downloads.
        let client = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .pool_max_idle_per_host(0);
        Ok(Server {
            client: client.tls_certs_only([]).build()?,
            base: format!("http://127.0.0.1:{port}/v2"),
        })
    }

    pub async fn load(&self, name: &str) -> Result<(), LoadError> {
        self.ask(name, "load").await
    }

    /// Servers differ in how they refuse to unload a model that they do not have.
    pub async fn unload(&self, name: &str) -> Result<(), LoadError> {
        match self.ask(name, "unload").await {
            Err(LoadError::Other(_)) if self.has(name).await == Some(false) => Ok(()),
            result => result,
        }
    }

    /// `None` if the server does not say.
    pub async fn has(&self, name: &str) -> Option<bool> {
        let request = self
            .client
            .get(format!("{}/models/{name}/ready", self.base))
            .timeout(CHECK_TIMEOUT);
        let status = request.send().await.ok()?.status();
        (!status.is_server_error()).then(|| status.is_success())
    }

    async fn ask(&self, name: &str, verb: &str) -> Result<(), LoadError> {
        let request = self
            .client
            .post(format!("{}/repository/models/{name}/{verb}", self.base));
        let request = request
            .header(CONTENT_TYPE, "application/json")
            .body("{}")
            .timeout(LOAD_TIMEOUT);
        let mut response = request
            .send()
            .await
            .map_err(|error| match error.is_connect() {
                true => LoadError::ServerDown,
                false => LoadError::Other(format!("the server gave no response: {error}")),
            })?;
        if response.status().is_success() {
            return Ok(());
        }
        let start = response.chunk().await.ok().flatten().unwrap_or_default();
        let start = String::from_utf8_lossy(&start[..start.len().min(MOST_QUOTED)]);
        Err(LoadError::Other(format!(
            "the server responded with {}: {start}",
            response.status()
        )))
    }
}
