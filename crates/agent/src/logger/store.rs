//! The sink that writes batches of records to object storage.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use reqwest::{Client, Url, redirect};
use salver_api::sidecar::{self, LogStore};
use salver_http::tls::{self, ClientConfig};
use salver_http::{Reservation, root_cause};
use salver_storage::{Env, Folder, redact};

use super::formats;
use super::record::Record;
use super::retry::{ErrorKind, SinkError};
use crate::options::LoggerOptions;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b':');
/// Stores that keep objects as files take 255 bytes for a name.
const LONGEST_ID: usize = 180;
const MARSHALLER_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Store {
    folder: Folder,
    marshaller: Option<(Client, Url)>,
    options: Arc<LoggerOptions>,
}

/// A batch of records, which keep their place in the queue until it is written.
pub(super) struct File {
    /// The same at every try, so that a write whose response was lost makes no second file.
    stem: String,
    content: Bytes,
    _reservations: Vec<Reservation>,
}

impl Store {
    pub fn new(
        store: LogStore,
        folder: &str,
        options: &Arc<LoggerOptions>,
    ) -> Result<Self, String> {
        let LoggerOptions {
            namespace,
            service,
            component,
            store_path,
            ..
        } = &**options;
        let store_path =
            sidecar::store_path(store_path).map_err(|cause| format!("--log-store-path {cause}"))?;
        let store = match store {
            LogStore::S3 => salver_storage::Store::S3,
            LogStore::Gcs => salver_storage::Store::Gcs,
            LogStore::Azure { host } => salver_storage::Store::Azure { host },
        };
        let path = format!("{folder}/{namespace}/{service}/{component}/{store_path}");
        let folder = Folder::new(store, &path, Env::from_process())
            .map_err(|error| format!("--log-url: {error}"))?;
        let marshaller = options.marshaller.as_deref().map(|url| {
            let url =
                sidecar::http_url(url).map_err(|cause| format!("--log-marshaller-url {cause}"))?;
            let client = Client::builder()
                .no_proxy()
                .redirect(redirect::Policy::none())
                .timeout(MARSHALLER_TIMEOUT);
            let client =
                client.tls_backend_preconfigured(ClientConfig::clone(&*tls::trusting(None)?));
            Ok::<_, String>((
                client
                    .build()
                    .map_err(|error| format!("cannot make an HTTP client: {error}"))?,
                url,
            ))
        });
        Ok(Self {
            folder,
            marshaller: marshaller.transpose()?,
            options: options.clone(),
        })
    }

    pub async fn encode(&self, records: Vec<Record>) -> Result<File, String> {
        let first = records.first().ok_or("a file needs a record")?;
        let stem = format!(
            "{}-{}",
            stem(first.call.id.as_bytes(), first.call.suffix),
            first.kind.name()
        );
        let (options, is_foreign) = (self.options.clone(), self.marshaller.is_some());
        // Off the thread that carries the predictions.
        let encoded = tokio::task::spawn_blocking(move || {
            let content = match is_foreign {
                true => formats::json_array(&records, &options),
                false => formats::encode(options.format, &records, &options),
            };
            let content = content
                .map_err(|error| format!("cannot encode the records: {error}"))?
                .into();
            Ok(File {
                stem,
                content,
                _reservations: records
                    .into_iter()
                    .map(|record| record.reservation)
                    .collect(),
            })
        });
        encoded.await.map_err(|error| error.to_string())?
    }

    /// One try.
    pub async fn write(&self, file: &File) -> Result<(), SinkError> {
        let (content, extension) = match &self.marshaller {
            Some((client, url)) => {
                marshal(client, url, file.content.clone())
                    .await
                    .map_err(|error| {
                        let kind = error
                            .status()
                            .map_or(ErrorKind::Unavailable, ErrorKind::of_status);
                        let (url, cause) = (redact(url.as_str()), root_cause(&error.without_url()));
                        SinkError {
                            cause: format!("the marshaller at {url} failed: {cause}"),
                            kind,
                        }
                    })?
            }
            None => (
                file.content.clone(),
                self.options.format.extension().to_owned(),
            ),
        };
        self.folder
            .put(&format!("{}.{extension}", file.stem), content)
            .await
            .map_err(|error| {
                let kind = match error {
                    _ if error.is_unreachable() => ErrorKind::Unavailable,
                    // A node's metadata service is often late for a new pod.
                    salver_storage::Error::Credentials { .. } => ErrorKind::Unclear,
                    _ => ErrorKind::Rejected,
                };
                SinkError {
                    cause: error.to_string(),
                    kind,
                }
            })
    }
}

/// Has the user's own service turn the records into a file.
async fn marshal(client: &Client, url: &Url, records: Bytes) -> reqwest::Result<(Bytes, String)> {
    let request = client
        .post(url.clone())
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(records);
    let response = request.send().await?.error_for_status()?;
    let named = response
        .headers()
        .get("x-log-marshal-extension")
        .filter(|name| (1..=16).contains(&name.len()));
    let extension = named.map_or("json".to_owned(), |name| {
        percent_encode(name.as_bytes(), ESCAPED).to_string()
    });
    Ok((response.bytes().await?, extension))
}

/// An ID as the start of a file's name. Only one that a caller chose can be too long, and that one
/// has a `suffix`.
fn stem(id: &[u8], suffix: Option<u64>) -> String {
    let mut stem = percent_encode(id, ESCAPED).to_string();
    stem.truncate(LONGEST_ID);
    stem + &suffix
        .map(|suffix| format!("-{suffix:012x}"))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_id_stays_one_name(id in r"(\.\.|/|\\|%2F|\?|#| |é|a|\PC{40}){1,6}") {
            let stem = stem(id.as_bytes(), Some(7));
            prop_assert!(stem.len() < 200 && !stem.contains(['/', '\\', '?', '#']));
            let decoded = percent_encoding::percent_decode_str(&stem).decode_utf8_lossy();
            prop_assert!(stem.len() >= LONGEST_ID + 13 || decoded == id + "-000000000007");
        }
    }
}
