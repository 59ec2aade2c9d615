//! What S3, GCS and Azure Blob share: how a URI's path picks objects, and where each goes on disk.

use std::collections::HashSet;

use http::{HeaderMap, header};
use url::Url;

use super::Context;
use crate::{
    Error, Result,
    checksum::{Algorithm, Checksum},
    engine::{Listing, Object, Version},
    net::{Document, Remote, Request, header_text, not_a_listing},
};

/// A store's listing API.
pub(super) trait Bucket: Sync {
    /// The request for one page of the keys that start with `prefix`.
    fn page_url(&self, prefix: &str, token: Option<&str>) -> Url;

    fn parse(&self, page: &Document) -> Result<Page>;

    /// The request for what a listing would say of one object. It takes only the right to read that
    /// object.
    fn stat(&self, key: &str) -> Request;

    fn parse_stat(&self, key: &str, response: &Document) -> Result<Entry> {
        Ok(Entry::from_headers(
            key,
            self.stat(key).url,
            &response.headers,
        ))
    }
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
    pub checksum: Option<Checksum>,
}

impl Entry {
    pub fn from_headers(key: &str, url: Url, headers: &HeaderMap) -> Self {
        let size =
            header_text(headers, header::CONTENT_LENGTH).and_then(|length| length.parse().ok());
        let version = header_text(headers, header::ETAG).map(|etag| Version::ETag(etag.to_owned()));
        let checksum = header_text(headers, "content-md5")
            .and_then(|md5| Checksum::from_base64(Algorithm::Md5, md5));
        Self {
            key: key.to_owned(),
            url,
            size,
            version,
            checksum,
        }
    }

    pub fn into_object(self, path: &str) -> Result<Object> {
        Ok(Object {
            checksum: self.checksum,
            ..Object::new(path, self.url, self.size, self.version)?
        })
    }
}

/// Lists the object `key` or, failing that, the folder `key/`, but never a sibling such as `key-2`.
pub(super) async fn list(
    bucket: &impl Bucket,
    remote: Remote,
    key: &str,
    context: &Context<'_>,
) -> Result<Listing> {
    let folder = if key.is_empty() || key.ends_with('/') {
        key.to_owned()
    } else {
        format!("{key}/")
    };

    // Keys come in order, so the object of exactly this name is on the first page if it exists.
    let mut page = match read_page(bucket, &remote, key, None, context).await {
        Err(denied @ Error::Denied { .. }) if folder != key => {
            match remote.exchange(&bucket.stat(key), context.progress).await {
                Ok(response) => match bucket.parse_stat(key, &response)? {
                    // It may mark a folder, whose files would then be missing without a word.
                    Entry { size: Some(0), .. } => return Err(denied),
                    entry => Page {
                        entries: vec![entry],
                        next: None,
                    },
                },
                Err(error) => {
                    return Err(if error.is_unreachable() {
                        error
                    } else {
                        denied
                    });
                }
            }
        }
        page => page?,
    };
    let exact = page
        .entries
        .iter()
        .position(|entry| entry.key == key && folder != key);
    let exact = exact.map(|index| {
        (
            key.rsplit('/').next().unwrap_or(key).to_owned(),
            page.entries.remove(index),
        )
    });
    let named = match exact {
        Some(object) if object.1.size != Some(0) => vec![object],
        // An empty object may only mark the folder of that name.
        empty => match (
            files(
                read_folder(bucket, &remote, key, &folder, page, context).await?,
                &folder,
            ),
            empty,
        ) {
            (files, Some(object)) if files.is_empty() => vec![object],
            (files, _) => context.filter.select(files, |(name, _)| name)?,
        },
    };
    let objects = named
        .into_iter()
        .map(|(name, entry)| entry.into_object(&name));
    Ok(Listing::unpacking_a_lone_archive(
        remote,
        objects.collect::<Result<_>>()?,
    ))
}

/// Goes on from the first page of the keys that start with `key`, to the end of `folder`.
async fn read_folder(
    bucket: &impl Bucket,
    remote: &Remote,
    key: &str,
    folder: &str,
    mut page: Page,
    context: &Context<'_>,
) -> Result<Vec<Entry>> {
    let ends_inside = |page: &Page| {
        page.entries
            .last()
            .map(|entry| entry.key.starts_with(folder))
    };
    let (mut prefix, mut tokens, mut entries) = (key, HashSet::new(), Vec::new());
    while let Some(token) = page.next.take() {
        // Siblings can outnumber the model without bound, so at the first sign of them only the
        // folder is listed.
        if prefix != folder && ends_inside(&page) == Some(false) {
            (prefix, tokens, entries) = (folder, HashSet::new(), Vec::new());
            page = read_page(bucket, remote, prefix, None, context).await?;
            continue;
        }
        if !tokens.insert(token.clone()) {
            return Err(not_a_listing(&bucket.page_url(prefix, None)));
        }
        entries.append(&mut page.entries);
        page = read_page(bucket, remote, prefix, Some(&token), context).await?;
    }
    entries.append(&mut page.entries);
    Ok(entries)
}

/// The entries in `folder` by their path there, less the empty objects with which tools mark a
/// folder.
fn files(entries: Vec<Entry>, folder: &str) -> Vec<(String, Entry)> {
    let parents = entries.iter().flat_map(|entry| {
        entry
            .key
            .match_indices('/')
            .map(|(end, _)| &entry.key[..end])
    });
    let parents: HashSet<_> = parents
        .collect::<HashSet<_>>()
        .into_iter()
        .map(str::to_owned)
        .collect();
    let is_marker = |Entry { key, size, .. }: &Entry| {
        key.ends_with('/')
            || *size == Some(0) && (parents.contains(key) || key.ends_with("_$folder$"))
    };
    let inside = |entry: Entry| {
        Some((
            entry
                .key
                .strip_prefix(folder)?
                .trim_start_matches('/')
                .to_owned(),
            entry,
        ))
    };
    entries
        .into_iter()
        .filter(|entry| !is_marker(entry))
        .filter_map(inside)
        .collect()
}

async fn read_page(
    bucket: &impl Bucket,
    remote: &Remote,
    prefix: &str,
    token: Option<&str>,
    context: &Context<'_>,
) -> Result<Page> {
    let mut page = bucket.parse(
        &remote
            .document(&bucket.page_url(prefix, token), context.progress)
            .await?,
    )?;
    page.next.take_if(|token| token.is_empty());
    Ok(page)
}
