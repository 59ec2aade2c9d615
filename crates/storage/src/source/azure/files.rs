//! `https://ACCOUNT.file.core.windows.net/SHARE/FOLDER`: Azure Files.

use std::collections::HashSet;

use serde::Deserialize;
use url::Url;

use super::{Kind, blob::Properties, connect};
use crate::{
    Error, Result,
    engine::{Listing, Object, Version},
    net::{Remote, Request, extend, not_a_listing},
    source::{Context, bucket, child},
    uri::Prefix,
};

/// Lists a folder or, failing that, the one file of that name.
pub(crate) async fn list(account: &Url, prefix: &Prefix, context: &Context<'_>) -> Result<Listing> {
    let (remote, share) = connect(Kind::Share, account, &prefix.bucket, context)?;
    let objects = match walk(&remote, &share, prefix, context).await {
        Err(error @ (Error::Empty | Error::Denied { .. } | Error::Protocol(_)))
            if !prefix.key.is_empty() =>
        {
            let request = Request::head(extend(&share, prefix.key.split('/'), &[]));
            let response = remote
                .exchange(&request, context.progress)
                .await
                .map_err(|_| error)?;
            let name = prefix.key.rsplit('/').next().unwrap_or_default();
            vec![
                bucket::Entry::from_headers(name, request.url, &response.headers)
                    .into_object(name)?,
            ]
        }
        objects => objects?,
    };
    Ok(Listing::unpacking_a_lone_archive(remote, objects))
}

/// As in KServe, and unlike in every other store, a file of a folder keeps its whole path in the
/// share.
async fn walk(
    remote: &Remote,
    share: &Url,
    prefix: &Prefix,
    context: &Context<'_>,
) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    let mut asked = HashSet::new();
    let mut pending = vec![(prefix.key.clone(), None::<String>)];
    while let Some((folder, marker)) = pending.pop() {
        let mut query = vec![
            ("restype", "directory"),
            ("comp", "list"),
            ("include", "Etag"),
        ];
        query.extend(marker.as_deref().map(|marker| ("marker", marker)));
        let url = extend(share, folder.split_terminator('/'), &query);
        if !asked.insert(url.clone()) {
            return Err(not_a_listing(&url));
        }
        let page: EnumerationResults = remote.document(&url, context.progress).await?.xml()?;
        for entry in page.entries.entries {
            match entry {
                Entry::Directory { name } => pending.push((child(&folder, &name)?, None)),
                Entry::File { name, properties } => {
                    let path = child(&folder, &name)?;
                    let url = extend(share, path.split('/'), &[]);
                    objects.push(Object::new(
                        &path,
                        url,
                        Some(properties.size),
                        properties.etag.map(Version::ETag),
                    )?);
                }
            }
        }
        pending.extend(
            page.next_marker
                .filter(|marker| !marker.is_empty())
                .map(|marker| (folder, Some(marker))),
        );
    }
    context
        .filter
        .select(objects, |object| object.path.as_str())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EnumerationResults {
    entries: Entries,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
struct Entries {
    #[serde(rename = "$value", default)]
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
enum Entry {
    File {
        name: String,
        properties: Properties,
    },
    Directory {
        name: String,
    },
}
