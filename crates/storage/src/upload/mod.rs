//! Writing objects to S3, GCS or Azure Blob, with the credentials and retries of a pull.

mod file;
mod multipart;

use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use http::{HeaderName, HeaderValue, Method, header};
use tokio::sync::OnceCell;
use url::Url;

pub use self::file::LocalFile;
use self::multipart::Multipart;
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

    /// For objects that take long to send, which are worth more tries. Until a response begins, a
    /// request counts as stalled.
    pub fn patient(self) -> Self {
        Self {
            is_patient: true,
            ..self
        }
    }

    /// Writes the object `name` in one request, replacing any of that name.
    pub async fn put(&self, name: &str, content: Bytes) -> Result<(), Error> {
        let (remote, url) = self.locate(&[name], "media").await?;
        self.put_at(remote, url, content).await
    }

    /// Writes `file` at `path`, which may have folders, or nothing if it has changed since it was
    /// read. `sent` gets the size of each part that has arrived.
    pub async fn put_file(
        &self,
        path: &str,
        file: &LocalFile,
        sent: &dyn Fn(u64),
    ) -> Result<(), Error> {
        let (path, parts, size) = (Vec::from_iter(path.split('/')), file.parts()?, file.size());
        if file.has_one_part() {
            let put = async |part: file::Part| {
                let (remote, url) = self.locate(&path, "media").await?;
                self.put_at(remote, url, part.content).await
            };
            return parts.try_for_each(put).await.map(|()| sent(size));
        }
        let (remote, url) = self.locate(&path, "resumable").await?;
        let upload = Multipart {
            remote,
            url,
            size,
            sent,
        };
        match self.store {
            Store::S3 => upload.to_s3(parts).await,
            Store::Gcs => upload.to_gcs(parts).await,
            Store::Azure { .. } => upload.to_azure(parts).await,
        }
    }

    async fn put_at(&self, remote: &Remote, url: Url, content: Bytes) -> Result<()> {
        let request = match self.store {
            Store::S3 => with_body(Method::PUT, url, content),
            Store::Gcs => with_body(Method::POST, url, content),
            Store::Azure { .. } => with_body(Method::PUT, url, content)
                .with(HeaderName::from_static("x-ms-blob-type"), "BlockBlob"),
        };
        remote.exchange(&request, &Silent).await.map(drop)
    }

    /// Where to write the object. Only GCS asks for the `upload_type`.
    async fn locate(&self, path: &[&str], upload_type: &str) -> Result<(&Remote, Url)> {
        if path
            .iter()
            .any(|it| it.contains('/') || matches!(*it, "" | "." | ".."))
        {
            return Err(Error::UnsafePath {
                name: path.join("/"),
                reason: "it is not the name of a file",
            });
        }
        let (remote, base) = self.connection.get_or_try_init(|| self.connect()).await?;
        let folders = self.prefix.key.split('/').filter(|it| !it.is_empty());
        let key = folders.chain(path.iter().copied());
        let url = match self.store {
            Store::Gcs => {
                let name = Vec::from_iter(key).join("/");
                extend(base, [], &[("uploadType", upload_type), ("name", &name)])
            }
            Store::S3 | Store::Azure { .. } => extend(base, key, &[]),
        };
        Ok((remote, url))
    }

    async fn connect(&self) -> Result<(Remote, Url)> {
        // The caller knows better whether a later try is worth its wait.
        let mut settings = Settings {
            attempts: 2,
            ..Settings::from_env(&self.env)?
        };
        if self.is_patient {
            settings.attempts = 4;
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

fn with_body(method: Method, url: Url, body: Bytes) -> Request {
    let length = HeaderValue::from(body.len());
    let mut request = Request {
        method,
        ..Request::post(url, "application/octet-stream", body)
    };
    // Azure's signature covers the length, which the client would add too late.
    request.headers.insert(header::CONTENT_LENGTH, length);
    request
}
