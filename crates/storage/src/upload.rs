//! Writing small objects to S3, GCS or Azure Blob, with the credentials and retries of a pull.

use bytes::Bytes;
use http::{HeaderValue, Method, header};
use tokio::sync::OnceCell;
use url::Url;

use crate::{
    Env, Error, Result, Silent,
    net::{Remote, Request, extend},
    settings::Settings,
    source::{Context, azure, gcs, s3},
    uri::{self, Prefix},
};

/// A folder in a bucket: `s3://BUCKET/PATH`, `gs://BUCKET/PATH` or `abfs://CONTAINER[@ACCOUNT.HOST]/PATH`.
pub struct Folder {
    store: Store,
    prefix: Prefix,
    env: Env,
    /// Made at the first write, and again after that has failed.
    connection: OnceCell<(Remote, Url)>,
}

enum Store {
    S3,
    Gcs,
    Azure { host: Option<String> },
}

impl Folder {
    /// Nothing is sent yet, and no credential is read.
    pub fn new(uri: &str, env: Env) -> Result<Self, Error> {
        if uri.contains(['?', '#']) {
            return Err(Error::InvalidUri("a folder to write to has no query or fragment"));
        }
        let (store, path) = match uri.split_once("://") {
            Some(("s3", path)) => (Store::S3, path.to_owned()),
            Some(("gs", path)) => (Store::Gcs, path.to_owned()),
            Some(("abfs" | "abfss", rest)) => {
                let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
                let (container, host) = authority.split_once('@').map_or((authority, None), |(c, h)| (c, Some(h)));
                if host.is_some_and(|host| !uri::is_name(host)) {
                    return Err(Error::InvalidUri("what follows its '@' is not a host name"));
                }
                (Store::Azure { host: host.map(str::to_owned) }, format!("{container}/{key}"))
            }
            _ => return Err(Error::InvalidUri("its scheme is not s3, gs or abfs")),
        };
        Ok(Self { store, prefix: uri::prefix(&path)?, env, connection: OnceCell::new() })
    }

    /// The folder at `path` inside this one.
    pub fn join(mut self, path: &str) -> Result<Self, Error> {
        let Prefix { bucket, key } = &self.prefix;
        self.prefix = uri::prefix(&format!("{bucket}/{key}/{path}"))?;
        Ok(self)
    }

    /// Writes the object `name` in one request, replacing any of that name.
    pub async fn put(&self, name: &str, content: Bytes) -> Result<(), Error> {
        if name.contains('/') || matches!(name, "" | "." | "..") {
            return Err(Error::UnsafePath { name: name.to_owned(), reason: "it is not the name of a file" });
        }
        let (remote, base) = self.connection.get_or_try_init(|| self.connect()).await?;
        let key = self.prefix.key.split('/').filter(|part| !part.is_empty()).chain([name]);
        let (method, url) = match self.store {
            Store::Gcs => (Method::POST, extend(base, [], &[("name", &Vec::from_iter(key).join("/"))])),
            Store::S3 | Store::Azure { .. } => (Method::PUT, extend(base, key, &[])),
        };
        let length = HeaderValue::from(content.len());
        let mut request = Request { method, ..Request::post(url, "application/octet-stream", content) };
        // Azure's signature covers the length, which the client would add too late.
        request.headers.insert(header::CONTENT_LENGTH, length);
        if let Store::Azure { .. } = self.store {
            request.headers.insert("x-ms-blob-type", HeaderValue::from_static("BlockBlob"));
        }
        remote.exchange(&request, &Silent).await.map(drop)
    }

    async fn connect(&self) -> Result<(Remote, Url)> {
        let settings = Settings { attempts: 3, ..Settings::from_env(&self.env)? };
        let context = Context { env: &self.env, settings, filter: Default::default(), progress: &Silent };
        match &self.store {
            Store::S3 => s3::for_writing(&self.prefix.bucket, &context).await,
            Store::Gcs => gcs::for_writing(&self.prefix.bucket, &context),
            Store::Azure { host } => azure::for_writing(host.as_deref(), &self.prefix.bucket, &context),
        }
    }
}
