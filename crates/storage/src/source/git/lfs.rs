//! Git LFS. The repository holds a short pointer for each large file, and a service says where its
//! content is.

use std::collections::{BTreeMap, HashMap};

use http::header;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::{
    Error, Progress, Result,
    checksum::{Algorithm, Checksum},
    engine::{Object, Version},
    net::{Remote, Request, extend, not_a_listing, secret_header},
};

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// As many as git's own client asks for at once.
const BATCH: usize = 100;

pub(super) struct Pointer {
    path: String,
    oid: String,
    size: u64,
}

impl Pointer {
    pub fn parse(path: &str, content: &[u8]) -> Option<Self> {
        let fields = content.strip_prefix(b"version https://git-lfs.github.com/spec/v1\n")?;
        let fields = str::from_utf8(fields)
            .ok()
            .filter(|_| content.len() < 1024)?;
        let field = |start| fields.lines().find_map(|line| line.strip_prefix(start));
        let oid = field("oid sha256:")
            .filter(|oid| Checksum::from_hex(Algorithm::Sha256, oid).is_some())?;
        Some(Self {
            path: path.to_owned(),
            oid: oid.to_owned(),
            size: field("size ")?.parse().ok()?,
        })
    }
}

pub(super) async fn objects(
    remote: &Remote,
    repository: &Url,
    pointers: &[Pointer],
    progress: &dyn Progress,
) -> Result<Vec<Object>> {
    let url = extend(repository, ["info", "lfs", "objects", "batch"], &[]);
    let mut objects = Vec::new();
    for batch in pointers.chunks(BATCH) {
        let wanted: Vec<_> = batch
            .iter()
            .map(|Pointer { oid, size, .. }| json!({"oid": oid, "size": size}))
            .collect();
        let body =
            json!({"operation": "download", "transfers": ["basic"], "objects": wanted}).to_string();
        let request = Request::post(url.clone(), MEDIA_TYPE, body).with(header::ACCEPT, MEDIA_TYPE);
        let response: BatchResponse = remote.exchange(&request, progress).await?.json()?;
        let links: HashMap<_, _> = response
            .objects
            .into_iter()
            .filter_map(|item| Some((item.oid, item.actions?.download?)))
            .collect();
        for Pointer { path, oid, size } in batch {
            let link = links
                .get(oid)
                .ok_or_else(|| Error::NotFound(format!("the LFS content of {path:?}")))?;
            let href = Url::parse(&link.href).map_err(|_| not_a_listing(&url))?;
            let headers = link
                .header
                .iter()
                .flatten()
                .map(|(name, value)| secret_header(name, value, "an LFS header"));
            objects.push(Object {
                headers: headers.collect::<Result<_>>()?,
                checksum: Checksum::from_hex(Algorithm::Sha256, oid),
                ..Object::new(path, href, Some(*size), Some(Version::Pinned))?
            });
        }
    }
    Ok(objects)
}

#[derive(Deserialize)]
struct BatchResponse {
    objects: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    oid: String,
    actions: Option<Actions>,
}

#[derive(Deserialize)]
struct Actions {
    download: Option<Link>,
}

#[derive(Deserialize)]
struct Link {
    href: String,
    header: Option<BTreeMap<String, String>>,
}
