//! Writing objects to S3, GCS or Azure Blob, with the credentials and retries of a pull.

use std::time::Duration;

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

/// A folder in a bucket.
pub struct Folder {
    store: Store,
    prefix: Prefix,
    env: Env,
    is_patient: bool,
    /// Made at the first write, and again after that has failed.
    connection: OnceCell<(Remote, Url)>,
}

/// The kind of store that a [`Folder`] is in.
pub enum Store {
    S3,
    Gcs,
    /// With no host, the variables name the account.
    Azure {
        host: Option<String>,
    },
}

impl Folder {
    /// `path` is `BUCKET/FOLDER`. Nothing is sent yet, and no credential is read.
    pub fn new(store: Store, path: &str, env: Env) -> Result<Self, Error> {
        Ok(Self {
            store,
            prefix: uri::prefix(uri::without_dots(path)?)?,
            env,
            is_patient: false,
            connection: OnceCell::new(),
        })
    }

    /// For objects that take long to send. Until a response begins, a request counts as stalled.
    pub fn patient(self) -> Self {
        Self {
            is_patient: true,
            ..self
        }
    }

    /// Writes the object `name` in one request, replacing any of that name.
    pub async fn put(&self, name: &str, content: Bytes) -> Result<(), Error> {
        self.write(name, &[name], content).await
    }

    /// Like [`Folder::put`], for a path that may have folders.
    pub async fn put_below(&self, path: &str, content: Bytes) -> Result<(), Error> {
        self.write(path, &Vec::from_iter(path.split('/')), content)
            .await
    }

    async fn write(&self, name: &str, parts: &[&str], content: Bytes) -> Result<(), Error> {
        if parts
            .iter()
            .any(|it| it.contains('/') || matches!(*it, "" | "." | ".."))
        {
            return Err(Error::UnsafePath {
                name: name.to_owned(),
                reason: "it is not the name of a file",
            });
        }
        let (remote, base) = self.connection.get_or_try_init(|| self.connect()).await?;
        let key = self
            .prefix
            .key
            .split('/')
            .filter(|part| !part.is_empty())
            .chain(parts.iter().copied());
        let (method, url) = match self.store {
            Store::Gcs => (
                Method::POST,
                extend(base, [], &[("name", &Vec::from_iter(key).join("/"))]),
            ),
            Store::S3 | Store::Azure { .. } => (Method::PUT, extend(base, key, &[])),
        };
        let length = HeaderValue::from(content.len());
        let mut request = Request {
            method,
            ..Request::post(url, "application/octet-stream", content)
        };
        // Azure's signature covers the length, which the client would add too late.
        request.headers.insert(header::CONTENT_LENGTH, length);
        if let Store::Azure { .. } = self.store {
            request
                .headers
                .insert("x-ms-blob-type", HeaderValue::from_static("BlockBlob"));
        }
        remote.exchange(&request, &Silent).await.map(drop)
    }

    async fn connect(&self) -> Result<(Remote, Url)> {
        // The caller knows better whether a later try is worth its wait.
        let mut settings = Settings {
            attempts: 2,
            ..Settings::from_env(&self.env)?
        };
        if self.is_patient {
            settings.stall_timeout = settings.stall_timeout.max(Duration::from_secs(3600));
        }
        let context = Context {
            env: &self.env,
            settings,
            filter: Default::default(),
            progress: &Silent,
        };
        match &self.store {
            Store::S3 => s3::for_writing(&self.prefix.bucket, &context).await,
            Store::Gcs => gcs::for_writing(&self.prefix.bucket, &context),
            Store::Azure { host } => {
                azure::for_writing(host.as_deref(), &self.prefix.bucket, &context)
            }
        }
    }
}
