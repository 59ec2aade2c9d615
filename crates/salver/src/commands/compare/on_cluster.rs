//! A service of the cluster, reached through the API server and the gateway's internal listener.

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, Request, StatusCode};
use miette::{Result, bail};
use salver_api::Kind;
use salver_api::gateway::INTERNAL_SERVICE;
use salver_cluster::Client;
use salver_compare::{Side, Transport};
use salver_inspect::installed;
use salver_plan::Key;

use crate::cluster::{Connection, explain};

struct Proxied {
    client: Client,
    /// Where Salver is installed.
    home: String,
    prefix: String,
    key: Option<String>,
}

pub(super) async fn side(
    connection: &Connection,
    namespace: Option<&str>,
    name: &str,
    key: Option<String>,
) -> Result<Side> {
    let (reader, own) = connection.reader().await?;
    let namespace = namespace.unwrap_or(&own);
    let mut exists = false;
    for kind in Kind::ROUTED {
        let found = reader.get_metadata(&Key::new(*kind, namespace, name)).await;
        exists |= found.map_err(explain)?.is_some();
    }
    if !exists {
        bail!(
            help = "for a manifest's folder, write ./FOLDER",
            "the namespace {namespace} has no service {name}"
        );
    }
    let transport = Proxied {
        home: installed::home(&reader).await.map_err(explain)?,
        client: reader.client,
        prefix: format!("/{namespace}/{name}"),
        key,
    };
    Ok(Side::of_service(
        format!("{namespace}/{name}"),
        transport,
        Some(name.to_owned()),
    ))
}

impl Transport for Proxied {
    fn send<'a>(
        &'a self,
        path: &'a str,
        body: Option<Bytes>,
    ) -> BoxFuture<'a, Result<(StatusCode, Bytes), String>> {
        let request = Request::builder()
            .method(body.as_ref().map_or(Method::GET, |_| Method::POST))
            .uri([&self.prefix, path].concat())
            .header("content-type", "application/json");
        // The API server keeps `Authorization` for itself.
        let request = self.key.iter().fold(request, |request, key| {
            request.header("x-api-key", key.trim())
        });
        Box::pin(async move {
            let request = request
                .body(body.unwrap_or_default().into())
                .map_err(|it| it.to_string())?;
            let response = self
                .client
                .proxy((&self.home, INTERNAL_SERVICE), request)
                .await;
            let (head, body) = response.map_err(|it| it.to_string())?.into_parts();
            Ok((head.status, body))
        })
    }
}
