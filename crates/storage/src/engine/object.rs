//! What a source tells the engine.

use http::HeaderMap;
use url::{Position, Url};

use crate::{
    Result,
    archive::Format,
    checksum::Checksum,
    destination::RelativePath,
    digest::digest,
    net::{Remote, Request},
};

/// A model at its source.
pub(crate) struct Listing {
    pub remote: Remote,
    pub objects: Vec<Object>,
}

impl Listing {
    /// A model whose only content is an archive means what is in that archive. Empty files beside
    /// it, such as `_SUCCESS`, do not change that.
    pub fn unpacking_a_lone_archive(remote: Remote, mut objects: Vec<Object>) -> Self {
        let mut filled = objects.iter_mut().filter(|object| object.size != Some(0));
        if let (Some(only), None) = (filled.next(), filled.next())
            && let Some(format) = Format::of(only.path.as_str())
        {
            only.content = Content::Archive(format);
        }
        Self { remote, objects }
    }
}

/// A file at its source.
pub(crate) struct Object {
    pub path: RelativePath,
    pub url: Url,
    /// Headers for this object alone.
    pub headers: HeaderMap,
    pub size: Option<u64>,
    pub version: Option<Version>,
    pub checksum: Option<Checksum>,
    pub content: Content,
    /// Its URL redirects to a signed one, and the service counts each request for that against a
    /// limit.
    pub redirects: bool,
}

/// What shows that two responses are about the same content.
#[derive(Clone, Debug)]
pub(crate) enum Version {
    ETag(String),
    LastModified(String),
    /// The URL or the checksum names content that never changes: a commit, a generation or a
    /// digest.
    Pinned,
    /// Responses do not show it, so the service is asked for it again after the last byte.
    Stamp(String),
    /// It tells one version from the next, but the object must come in one response: its ETag is
    /// weak, or its server has no ranges.
    Unsplittable(String),
}

/// What becomes of an object once it is whole.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    File,
    Archive(Format),
    /// A layer of an image. They are listed from the bottom up.
    Layer,
}

impl Object {
    pub fn new(path: &str, url: Url, size: Option<u64>, version: Option<Version>) -> Result<Self> {
        let path = RelativePath::new(path)?;
        Ok(Self {
            path,
            url,
            headers: HeaderMap::new(),
            size,
            version,
            checksum: None,
            content: Content::File,
            redirects: false,
        })
    }

    /// The size, if bytes from several requests can safely be joined.
    pub(super) fn splittable_size(&self) -> Option<u64> {
        self.size
            .filter(|_| !matches!(self.version, None | Some(Version::Unsplittable(_))))
    }

    /// The checksum, if it can stand for the content.
    pub(super) fn digest(&self) -> Option<&Checksum> {
        self.checksum
            .as_ref()
            .filter(|checksum| checksum.is_identity())
    }

    /// Whether a `Content-Encoding` is to be undone. A digest or a `.gz` in the name means the
    /// bytes as they are.
    pub(super) fn is_decodable(&self) -> bool {
        let name = self.path.as_str().to_ascii_lowercase();
        self.digest().is_none() && !name.ends_with(".gz") && !name.ends_with(".tgz")
    }

    /// A name for this version of this file, if the source tells versions apart. Signed URLs do not
    /// change it.
    pub fn revision(&self) -> Option<String> {
        let content = match (&self.checksum, &self.version) {
            (Some(checksum), _) if checksum.is_identity() => format!("{checksum:?}"),
            (_, Some(Version::Pinned)) => self.url[Position::BeforePath..].to_owned(),
            (_, Some(Version::Unsplittable(tag))) => tag.clone(),
            (checksum, version) => format!("{checksum:?} {:?}", version.as_ref()?),
        };
        Some(digest([
            self.path.as_str(),
            &format!("{:?}", self.size),
            &content,
        ]))
    }

    pub fn request(&self) -> Request {
        Request {
            headers: self.headers.clone(),
            ..Request::get(self.url.clone())
        }
    }
}
