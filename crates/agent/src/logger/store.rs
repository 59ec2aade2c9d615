//! The sink that writes batches of records to object storage.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use reqwest::{Client, Url, redirect};
use salver_proxy::wire::root_cause;
use salver_storage::{Env, Folder, redact};
use uuid::Uuid;

use super::formats;
use super::record::Record;
use crate::options::LoggerOptions;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
/// Stores that keep objects as files take 255 bytes for a name.
const LONGEST_ID: usize = 180;
const MARSHALLER_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Store {
    folder: Folder,
    marshaller: Option<(Client, Url)>,
    options: Arc<LoggerOptions>,
}

impl Store {
    pub fn new(options: &Arc<LoggerOptions>) -> Result<Self, String> {
        let LoggerOptions { namespace, service, component, store_path, .. } = &**options;
        let folder = Folder::new(&options.url, Env::from_process()).map_err(|error| format!("--log-url: {error}"))?;
        let folder = folder.join(&format!("{namespace}/{service}/{component}/{store_path}"));
        let folder = folder.map_err(|error| format!("--log-store-path: {error}"))?;
        let marshaller = options.marshaller.as_deref().map(|url| {
            let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or("--log-marshaller-url must start with http:// or https://")?;
            let client = Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(MARSHALLER_TIMEOUT);
            let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
            Ok::<_, String>((client.build().map_err(|error| format!("cannot make an HTTP client: {error}"))?, url))
        });
        Ok(Self { folder, marshaller: marshaller.transpose()?, options: options.clone() })
    }

    pub async fn write(&self, records: Vec<Record>) -> Result<(), String> {
        let Some(first) = records.first() else { return Ok(()) };
        // A caller who repeats an ID may replace its own record, but not a file that holds those of others.
        let stem = stem(first.call.id.as_bytes(), first.call.is_named && self.options.batch_size > 1);
        let stem = format!("{stem}-{}", first.kind.name());
        let (options, is_foreign) = (self.options.clone(), self.marshaller.is_some());
        // Off the thread that carries the predictions.
        let encoded = tokio::task::spawn_blocking(move || {
            let file = match is_foreign {
                true => formats::json_array(&records, &options),
                false => formats::encode(options.format, &records, &options),
            };
            (file, Vec::from_iter(records.into_iter().map(|record| record.share)))
        });
        let (file, _shares) = encoded.await.map_err(|error| error.to_string())?;
        let file = Bytes::from(file.map_err(|error| format!("cannot encode the records: {error}"))?);
        let (file, extension) = match &self.marshaller {
            Some((client, url)) => marshal(client, url, file).await.map_err(|error| {
                format!("the marshaller at {} failed: {}", redact(url.as_str()), root_cause(&error.without_url()))
            })?,
            None => (file, self.options.format.extension().to_owned()),
        };
        self.folder.put(&format!("{stem}.{extension}"), file).await.map_err(|error| error.to_string())
    }
}

/// Has the user's own service turn the records into a file.
async fn marshal(client: &Client, url: &Url, records: Bytes) -> reqwest::Result<(Bytes, String)> {
    let request = client.post(url.clone()).header(http::header::CONTENT_TYPE, "application/json").body(records);
    let response = request.send().await?.error_for_status()?;
    let named = response.headers().get("x-log-marshal-extension").filter(|name| (1..=16).contains(&name.len()));
    let extension = named.map_or("json".to_owned(), |name| percent_encode(name.as_bytes(), ESCAPED).to_string());
    Ok((response.bytes().await?, extension))
}

/// An ID as the start of a file's name. One that had to be cut is made unique again.
fn stem(id: &[u8], make_unique: bool) -> String {
    let mut stem = percent_encode(id, ESCAPED).to_string();
    if make_unique || stem.len() > LONGEST_ID {
        stem.truncate(LONGEST_ID);
        stem += &format!("-{:012x}", Uuid::new_v4().as_u128() & 0xffff_ffff_ffff);
    }
    stem
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_id_stays_one_name(id in r"(\.\.|/|\\|%2F|\?|#| |é|a|\PC{40}){1,6}") {
            let stem = stem(id.as_bytes(), false);
            prop_assert!(stem.len() < 200 && !stem.contains(['/', '\\', '?', '#']));
            let decoded = percent_encoding::percent_decode_str(&stem).decode_utf8_lossy();
            prop_assert!(stem.len() > LONGEST_ID || decoded == id);
        }
    }
}
