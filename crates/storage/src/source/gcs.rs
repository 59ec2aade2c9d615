//! `gs://`: Google Cloud Storage, through its JSON API.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use http::StatusCode;
use object_store::gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder};
use serde::Deserialize;
use url::Url;

use super::{
    Context,
    bucket::{self, Bucket, Entry, Page},
};
use crate::{
    Env, Error, Result,
    engine::{Algorithm, Checksum, Listing, Version},
    net::{
        Document, Refusal, Remote, Request, Service,
        client::{self, Trust},
        endpoint, extend,
        identity::{self, Connector},
        secret_header,
    },
    uri::Prefix,
};

const HELP: &str = "set GOOGLE_APPLICATION_CREDENTIALS to the key file of an account that may list and read the bucket";

pub(crate) async fn list(prefix: &Prefix, context: &Context<'_>) -> Result<Listing> {
    let Context { env, settings, .. } = *context;
    let api = api(env)?;
    let client = client::build(env, &settings, Trust::Default)?;
    let list_as = |credentials| {
        let gcs = Gcs { api: api.clone(), bucket: prefix.bucket.clone(), credentials };
        let remote = Remote::new(client.clone(), &api, gcs.clone(), settings);
        async move { bucket::list(&gcs, remote, &prefix.key, context).await }
    };

    if let Some(file) = key_file(env) {
        let builder = GoogleCloudStorageBuilder::new().with_application_credentials(file.to_string_lossy());
        return list_as(Some(provider(builder, Connector::new(client.clone()))?)).await;
    }
    // Asking anonymously first spares a public model the wait for a metadata server that most clusters lack.
    match list_as(None).await {
        Err(denied @ Error::Denied { .. }) if may_have_identity(env) => {
            let workload = provider(GoogleCloudStorageBuilder::new(), Connector::nearby(env, settings)?)?;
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
    let builder = GoogleCloudStorageBuilder::new();
    let credentials = match key_file(env) {
        Some(file) => Some(provider(
            builder.with_application_credentials(file.to_string_lossy()),
            Connector::new(client.clone()),
        )?),
        None if may_have_identity(env) => Some(provider(builder, Connector::nearby(env, settings)?)?),
        None => None,
    };
    let url = extend(&api, ["upload", "storage", "v1", "b", bucket, "o"], &[("uploadType", "media")]);
    Ok((Remote::new(client, &url, Gcs { api, bucket: bucket.to_owned(), credentials }, settings), url))
}

fn api(env: &Env) -> Result<Url> {
    endpoint("STORAGE_EMULATOR_HOST", env.get("STORAGE_EMULATOR_HOST").unwrap_or("https://storage.googleapis.com"))
}

fn may_have_identity(env: &Env) -> bool {
    env.get("STORAGE_EMULATOR_HOST").is_none() && env.get("KUBERNETES_SERVICE_HOST").is_some()
}

/// The named key file, or the one that `gcloud auth application-default login` leaves.
fn key_file(env: &Env) -> Option<PathBuf> {
    env.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from).or_else(|| {
        let file = Path::new(env.get("HOME")?).join(".config/gcloud/application_default_credentials.json");
        file.exists().then_some(file)
    })
}

fn provider(builder: GoogleCloudStorageBuilder, connector: Connector) -> Result<GcpCredentialProvider> {
    let store =
        builder.with_bucket_name("unused").with_http_connector(connector).with_retry(identity::retries()).build();
    // The parser's own message could quote the key.
    let reason = "the Google key file is unreadable, or is not of a service account or a user".to_owned();
    Ok(store.map_err(|_| Error::Credentials { reason, help: HELP })?.credentials().clone())
}

#[derive(Clone)]
struct Gcs {
    api: Url,
    bucket: String,
    credentials: Option<GcpCredentialProvider>,
}

#[async_trait]
impl Service for Gcs {
    async fn authorize(&self, request: &mut Request) -> Result<()> {
        if let Some(provider) = &self.credentials {
            let token = &identity::current(&**provider, HELP).await?.bearer;
            request.headers.extend([secret_header(
                "authorization",
                &format!("Bearer {token}"),
                "Google's access token",
            )?]);
        }
        Ok(())
    }

    fn explain(&self, refusal: &Refusal) -> Error {
        // An object is asked for by its listed generation, which is gone once it is overwritten.
        let object = refusal.url.path().split_once("/download/storage/").and_then(|(_, path)| path.rsplit('/').next());
        match (refusal.status, object) {
            (StatusCode::NOT_FOUND, Some(key)) => {
                Error::Changed(percent_encoding::percent_decode_str(key).decode_utf8_lossy().into_owned())
            }
            (StatusCode::NOT_FOUND, None) => Error::NoBucket { kind: "bucket", name: self.bucket.clone() },
            _ => refusal.by_status(HELP),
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
        let entries = page.items.into_iter().map(|Item { name, size, generation, content_encoding, crc32c }| {
            let path = ["download", "storage", "v1", "b", &self.bucket, "o", &name];
            let url = extend(&self.api, path, &[("alt", "media"), ("generation", &generation)]);
            // Google unzips such an object on the way, so its stored size and checksum say nothing.
            let size = size.parse().ok().filter(|_| content_encoding.as_deref() != Some("gzip"));
            let checksum = size.and(crc32c).and_then(|crc| Checksum::from_base64(Algorithm::Crc32c, &crc));
            Entry { key: name, url, size, version: Some(Version::Pinned), checksum }
        });
        Ok(Page { entries: entries.collect(), next: page.next_page_token })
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
