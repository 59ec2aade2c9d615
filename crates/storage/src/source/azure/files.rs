//! `https://ACCOUNT.file.core.windows.net/SHARE/FOLDER`: Azure Files.

use std::collections::HashSet;

use serde::Deserialize;
use url::Url;

use super::{Kind, blob::Properties, connect};
use crate::{
    Result,
    engine::{Listing, Object, Version},
    net::{extend, not_a_listing},
    source::{Context, child},
    uri::Prefix,
};

/// As in KServe, and unlike in every other store, a file keeps its whole path in the share.
pub(crate) async fn list(account: &Url, prefix: &Prefix, context: &Context<'_>) -> Result<Listing> {
    let (remote, share) = connect(Kind::Share, account, &prefix.bucket, context)?;
    let mut objects = Vec::new();
    let mut asked = HashSet::new();
    let mut pending = vec![(prefix.key.clone(), None::<String>)];
    while let Some((folder, marker)) = pending.pop() {
        let mut query = vec![("restype", "directory"), ("comp", "list"), ("include", "Etag")];
        query.extend(marker.as_deref().map(|marker| ("marker", marker)));
        let url = extend(&share, folder.split_terminator('/'), &query);
        if !asked.insert(url.clone()) {
            return Err(not_a_listing(&url));
        }
        let page: EnumerationResults = remote.document(&url, context.progress).await?.xml()?;
        for entry in page.entries.entries {
            match entry {
                Entry::Directory { name } => pending.push((child(&folder, &name)?, None)),
                Entry::File { name, properties } => {
                    let path = child(&folder, &name)?;
                    let url = extend(&share, path.split('/'), &[]);
                    objects.push(Object::new(&path, url, Some(properties.size), properties.etag.map(Version::ETag))?);
                }
            }
        }
        pending.extend(page.next_marker.filter(|marker| !marker.is_empty()).map(|marker| (folder, Some(marker))));
    }
    let objects = context.filter.select(objects, |object| object.path.as_str())?;
    Ok(Listing::unpacking_a_lone_archive(remote, objects))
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
    File { name: String, properties: Properties },
    Directory { name: String },
}
