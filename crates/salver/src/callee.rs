//! The model that a command calls.

use miette::{Result, miette};
use salver_api::env;
use salver_call::{Access, Error, Model};

use crate::cluster::Connection;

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
