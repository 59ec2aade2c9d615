//! What S3, GCS and Azure Blob share: how a URI's path picks objects, and where each goes on disk.

use std::collections::HashSet;

use url::Url;

use super::Context;
use crate::{
    Result,
    archive::Format,
    destination::RelativePath,
    engine::{Listing, Object, Version},
    net::{Document, Remote, not_a_listing},
};

/// A store's listing API.
pub(super) trait Bucket: Sync {
    /// KServe keeps empty objects from GCS only. Elsewhere they are how many tools mark a folder.
    const KEEPS_EMPTY: bool;

    /// The request for one page of the keys that start with `prefix`.
    fn page_url(&self, prefix: &str, token: Option<&str>) -> Url;

    fn parse(&self, page: &Document) -> Result<Page>;
}

pub(super) struct Page {
    pub entries: Vec<Entry>,
    /// The token of the next page; absent or empty on the last.
    pub next: Option<String>,
}

pub(super) struct Entry {
    pub key: String,
    pub url: Url,
    pub size: Option<u64>,
    pub version: Option<Version>,
}

/// Lists the object `key` or, failing that, the folder `key/`, but never a sibling such as `key-2`.
pub(super) async fn list<B: Bucket>(bucket: &B, remote: Remote, key: &str, context: &Context<'_>) -> Result<Listing> {
    let is_file = |entry: &Entry| !entry.key.ends_with('/') && (B::KEEPS_EMPTY || entry.size != Some(0));
    let folder = if key.is_empty() || key.ends_with('/') { key.to_owned() } else { format!("{key}/") };

    // Keys come in order, so the object of exactly this name is on the first page if it exists.
    let mut page = read_page(bucket, &remote, key, None, context).await?;
    let exact = page.entries.iter().position(|entry| entry.key == key && is_file(entry) && entry.size != Some(0));
    let named = if let Some(index) = exact {
        vec![(key.rsplit('/').next().unwrap_or(key).to_owned(), page.entries.swap_remove(index))]
    } else {
        if page.next.is_some() && folder != key {
            // Siblings can outnumber the model without bound.
            page = read_page(bucket, &remote, &folder, None, context).await?;
        }
        let mut tokens = HashSet::new();
        let mut entries = page.entries;
        while let Some(token) = page.next {
            if !tokens.insert(token.clone()) {
                return Err(not_a_listing(&bucket.page_url(&folder, None)));
            }
            page = read_page(bucket, &remote, &folder, Some(&token), context).await?;
            entries.append(&mut page.entries);
        }
        let inside = |entry: Entry| Some((entry.key.strip_prefix(&folder)?.trim_start_matches('/').to_owned(), entry));
        context.filter.select(entries.into_iter().filter(is_file).filter_map(inside).collect(), |(name, _)| name)?
    };

    let archive = if let [(name, _)] = named.as_slice() { Format::of(name) } else { None };
    let objects = named.into_iter().map(|(name, Entry { url, size, version, .. })| {
        Ok(Object { path: RelativePath::new(&name)?, url, size, version, checksum: None })
    });
    Ok(Listing { remote, objects: objects.collect::<Result<_>>()?, archive })
}

async fn read_page(
    bucket: &impl Bucket,
    remote: &Remote,
    prefix: &str,
    token: Option<&str>,
    context: &Context<'_>,
) -> Result<Page> {
    let mut page = bucket.parse(&remote.document(&bucket.page_url(prefix, token), context.progress).await?)?;
    page.next.take_if(|token| token.is_empty());
    Ok(page)
}
