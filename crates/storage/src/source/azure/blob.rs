//! `https://ACCOUNT.blob.core.windows.net/CONTAINER/PATH`: Azure Blob Storage.

use serde::Deserialize;
use url::Url;

use super::{Kind, connect};
use crate::{
    Result,
    checksum::{Algorithm, Checksum},
    engine::{Listing, Version},
    net::{Document, Request, extend, object_url},
    source::{
        Context,
        bucket::{self, Bucket, Entry, Page},
    },
    uri::Prefix,
};

pub(crate) async fn list(account: &Url, prefix: &Prefix, context: &Context<'_>) -> Result<Listing> {
    let (remote, url) = connect(Kind::Container, account, &prefix.bucket, context)?;
    bucket::list(&Container(url), remote, &prefix.key, context).await
}

struct Container(Url);

impl Bucket for Container {
    fn page_url(&self, prefix: &str, token: Option<&str>) -> Url {
        let mut query = vec![("restype", "container"), ("comp", "list")];
        query.extend((!prefix.is_empty()).then_some(("prefix", prefix)));
        query.extend(token.map(|token| ("marker", token)));
        extend(&self.0, [], &query)
    }

    fn stat(&self, key: &str) -> Request {
        Request::head(object_url(&self.0, key))
    }

    fn parse(&self, page: &Document) -> Result<Page> {
        let page: EnumerationResults = page.xml()?;
        // With a hierarchical namespace, folders are listed as empty blobs.
        let blobs = page
            .blobs
            .blob
            .into_iter()
            .filter(|blob| blob.properties.kind.as_deref() != Some("directory"));
        let entries = blobs.map(|Blob { name, properties }| Entry {
            url: object_url(&self.0, &name),
            key: name,
            size: Some(properties.size),
            version: properties.etag.map(Version::ETag),
            checksum: properties
                .md5
                .and_then(|md5| Checksum::from_base64(Algorithm::Md5, &md5)),
        });
        Ok(Page {
            entries: entries.collect(),
            next: page.next_marker,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EnumerationResults {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blobs {
    #[serde(default)]
    blob: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
}

#[derive(Deserialize)]
pub(super) struct Properties {
    #[serde(rename = "Content-Length")]
    pub size: u64,
    #[serde(rename = "Etag")]
    pub etag: Option<String>,
    #[serde(rename = "Content-MD5")]
    md5: Option<String>,
    #[serde(rename = "ResourceType")]
    kind: Option<String>,
}
