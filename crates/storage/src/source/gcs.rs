//! `gs://`: Google Cloud Storage, through its JSON API.

use std::sync::Arc;

use async_trait::async_trait;
use http::StatusCode;
use salver_api::env as vars;
use serde::Deserialize;
use url::Url;

use super::{
    Context,
    bucket::{self, Bucket, Entry, Page},
};
use crate::{
    Env, Error, Result,
    checksum::{Algorithm, Checksum},
    engine::{Listing, Version},
    identity::google::{Credentials, HELP},
    net::{
        Document, ErrorResponse, Remote, Request, Service,
        client::{self, Trust},
        endpoint, extend, secret_header,
    },
    uri::Prefix,
};

pub(crate) async fn list(prefix: &Prefix, context: &Context<'_>) -> Result<Listing> {
    let Context { env, settings, .. } = *context;
    let api = api(env)?;
    let client = client::build(env, &settings, Trust::Default)?;
    let list_as = |credentials| {
        let gcs = Gcs {
            api: api.clone(),
            bucket: prefix.bucket.clone(),
            credentials,
        };
        let remote = Remote::new(client.clone(), &api, gcs.clone(), settings);
        async move { bucket::list(&gcs, remote, &prefix.key, context).await }
    };

    if let Some(credentials) = Credentials::of_file(env, settings)? {
        return list_as(Some(Arc::new(credentials))).await;
    }
    // Asking anonymously first spares a public model the wait for a metadata server that most
    // clusters lack.
    match list_as(None).await {
        Err(denied @ Error::Denied { .. }) if may_have_identity(env) => {
            let workload = Arc::new(Credentials::of_metadata_server(env, settings));
            match list_as(Some(workload)).await {
                Err(Error::Credentials { .. }) => Err(denied),
                listing => listing,
            }
        }
        listing => listing,
    }
}

/// The means to write to a bucket, and the URL that takes an object's name and content.
pub(crate) fn for_writing(bucket: &str, context: &Context<'_>) -> Result<(Remote, Url)> {
    let Context { env, settings, .. } = *context;
    let (api, client) = (api(env)?, client::build(env, &settings, Trust::Default)?);
    let workload =
        || may_have_identity(env).then(|| Credentials::of_metadata_server(env, settings));
    let credentials = Credentials::of_file(env, settings)?
        .or_else(workload)
        .map(Arc::new);
    let url = extend(&api, ["upload", "storage", "v1", "b", bucket, "o"], &[]);
    Ok((
        Remote::new(
            client,
            &url,
            Gcs {
                api,
                bucket: bucket.to_owned(),
                credentials,
            },
            settings,
        ),
        url,
    ))
}

fn api(env: &Env) -> Result<Url> {
    endpoint(
        vars::STORAGE_EMULATOR_HOST,
        env.get(vars::STORAGE_EMULATOR_HOST)
            .unwrap_or("https://storage.googleapis.com"),
    )
}

fn may_have_identity(env: &Env) -> bool {
    env.get(vars::STORAGE_EMULATOR_HOST).is_none()
        && env.get(vars::KUBERNETES_SERVICE_HOST).is_some()
}

#[derive(Clone)]
struct Gcs {
    api: Url,
    bucket: String,
    credentials: Option<Arc<Credentials>>,
}

#[async_trait]
impl Service for Gcs {
    async fn authorize(&self, request: &mut Request) -> Result<()> {
        if let Some(credentials) = &self.credentials {
            let token = credentials.current().await?;
            request.headers.extend([secret_header(
                "authorization",
                &format!("Bearer {token}"),
                "Google's access token",
            )?]);
        }
        Ok(())
    }

    fn explain(&self, response: &ErrorResponse) -> Error {
        // An object is asked for by its listed generation, which is gone once it is overwritten.
        let object = response
            .url
            .path()
            .split_once("/download/storage/")
            .and_then(|(_, path)| path.rsplit('/').next());
        match (response.status, object) {
            (StatusCode::NOT_FOUND, Some(key)) => Error::Changed(
                percent_encoding::percent_decode_str(key)
                    .decode_utf8_lossy()
                    .into_owned(),
            ),
            (StatusCode::NOT_FOUND, None) => Error::NoBucket {
                kind: "bucket",
                name: self.bucket.clone(),
            },
            _ => response.by_status(HELP),
        }
    }
}

impl Bucket for Gcs {
    fn page_url(&self, prefix: &str, token: Option<&str>) -> Url {
        let mut query = vec![("prefix", prefix)];
        query.extend(token.map(|token| ("pageToken", token)));
        extend(&self.api, ["storage", "v1", "b", &self.bucket, "o"], &query)
    }

    fn parse(&self, page: &Document) -> Result<Page> {
        let page: Objects = page.json()?;
        Ok(Page {
            entries: page
                .items
                .into_iter()
                .map(|item| self.entry(item))
                .collect(),
            next: page.next_page_token,
        })
    }

    fn stat(&self, key: &str) -> Request {
        Request::get(extend(
            &self.api,
            ["storage", "v1", "b", &self.bucket, "o", key],
            &[],
        ))
    }

    fn parse_stat(&self, _: &str, response: &Document) -> Result<Entry> {
        response.json().map(|item| self.entry(item))
    }
}

impl Gcs {
    fn entry(
        &self,
        Item {
            name,
            size,
            generation,
            content_encoding,
            crc32c,
        }: Item,
    ) -> Entry {
        let path = ["download", "storage", "v1", "b", &self.bucket, "o", &name];
        let url = extend(
            &self.api,
            path,
            &[("alt", "media"), ("generation", &generation)],
        );
        // Google may unzip such an object on the way, so its stored size and checksum say nothing.
        let size = size
            .parse()
            .ok()
            .filter(|_| content_encoding.as_deref() != Some("gzip"));
        let checksum = size
            .and(crc32c)
            .and_then(|crc| Checksum::from_base64(Algorithm::Crc32c, &crc));
        Entry {
            key: name,
            url,
            size,
            version: Some(Version::Pinned),
            checksum,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Objects {
    #[serde(default)]
    items: Vec<Item>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    name: String,
    size: String,
    generation: String,
    content_encoding: Option<String>,
    crc32c: Option<String>,
}
