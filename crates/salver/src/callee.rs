//! The model that a command calls.

use std::time::Duration;

use miette::{Result, miette};
use salver_api::env;
use salver_call::{Access, Error, Model};

use crate::cluster::{Connection, label};

pub fn api_key() -> Option<String> {
    std::env::var(env::API_KEY).ok().filter(|it| !it.is_empty())
}

pub fn is_url(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

pub fn explain(error: Error) -> miette::Report {
    match &error.help {
        Some(help) => miette!(help = help.clone(), "{error}"),
        None => miette!("{error}"),
    }
}

pub async fn on_cluster(
    connection: &Connection,
    namespace: Option<&str>,
    name: &str,
) -> Result<Model> {
    let client = connection.client().await?;
    let namespace = namespace.unwrap_or(client.default_namespace());
    let access = Access::open(&client, namespace, name, api_key().as_deref()).await;
    Ok(Model::on_cluster(access.map_err(explain)?))
}

/// The options that `predict` and `chat` share.
#[derive(clap::Args)]
pub struct Callee {
    /// A service of the cluster, or a URL such as that of `salver serve`
    #[arg(value_name = "NAME")]
    name: String,
    /// The model, where the server has several
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// How long to wait for a response, which includes waking the model
    #[arg(long, value_name = "SECONDS", default_value_t = 330)]
    timeout: u32,
    /// [default: the context's]
    #[arg(short, long, value_parser = label)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Callee {
    pub async fn open(&self) -> Result<Model> {
        if is_url(&self.name) {
            let model = Model::at(&self.name, api_key().as_deref());
            return model.map_err(|cause| miette!("cannot call the model: {cause}"));
        }
        on_cluster(&self.connection, self.namespace.as_deref(), &self.name).await
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }
}
