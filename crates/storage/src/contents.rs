//! A model's files, listed without downloading them.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use crate::{
    Env, Error, Result, Silent,
    archive::Format,
    engine::{Content, Listing},
    error::At,
    filter::Filter,
    net::AttemptError,
    settings::Settings,
    source::{self, Context, Model},
    uri::Location,
};

/// A local folder may be a whole home folder, given by mistake.
const MOST_LOCAL_FILES: usize = 20_000;

/// One file, by the path that a [`pull`](crate::pull) would give it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: String,
    pub size: Option<u64>,
}

/// What is at a URI.
pub struct Contents {
    entries: Vec<Entry>,
    is_packed: bool,
    origin: Origin,
}

enum Origin {
    /// The folder in which the entries' paths start.
    Local(PathBuf),
    Remote(Box<Listing>),
    Git,
}

impl Contents {
    pub async fn list(uri: &str, env: &Env) -> Result<Self, Error> {
        let context = Context {
            env,
            settings: Settings::from_env(env)?.impatient(),
            filter: Filter::from_env(env)?,
            progress: &Silent,
        };
        let mut contents = match source::find(Location::parse(uri)?, &context).await? {
            Model::Local(path) => Self::local(&path, &context.filter)?,
            Model::Git(_) => Self {
                entries: Vec::new(),
                is_packed: true,
                origin: Origin::Git,
            },
            Model::Objects(listing) => Self {
                entries: Vec::from_iter(listing.objects.iter().map(|object| Entry {
                    path: object.path.as_str().to_owned(),
                    size: object.size,
                })),
                is_packed: listing.objects.iter().any(|it| it.content != Content::File),
                origin: Origin::Remote(Box::new(listing)),
            },
        };
        contents.entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(contents)
    }

    /// Breadth first, so that the files at the top are never the ones left out.
    fn local(source: &Path, filter: &Filter) -> Result<Self> {
        let top = filter.select(source::local::list(source)?, |(name, _)| name)?;
        let is_packed =
            matches!(&top[..], [(name, path)] if Format::of(name).is_some() && path.is_file());
        let root = top.first().and_then(|(_, path)| path.parent());
        let root = root.unwrap_or(source).to_owned();
        let (mut entries, mut pending) = (Vec::new(), std::collections::VecDeque::from(top));
        while let Some((name, path)) = pending.pop_front() {
            match fs::metadata(&path) {
                Ok(found) if found.is_file() => entries.push(Entry {
                    path: name,
                    size: Some(found.len()),
                }),
                Ok(found)
                    if found.is_dir() && !path.is_symlink() && entries.len() < MOST_LOCAL_FILES =>
                {
                    let inside = source::local::list(&path).unwrap_or_default().into_iter();
                    pending.extend(inside.map(|(child, path)| (format!("{name}/{child}"), path)));
                }
                _ => {}
            }
        }
        Ok(Self {
            entries,
            is_packed,
            origin: Origin::Local(root),
        })
    }

    /// Sorted by path.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Whether only a download shows the model's own files: it is an archive, an image or a git
    /// repository.
    pub fn is_packed(&self) -> bool {
        self.is_packed
    }

    /// The first `limit` bytes of the entry `path`, or all of a shorter one.
    pub async fn read_start(&self, path: &str, limit: usize) -> Result<Vec<u8>, Error> {
        let missing = || Error::NotFound(format!("the file {path:?}"));
        let listed = self.entries.iter().any(|entry| entry.path == path);
        match &self.origin {
            Origin::Local(root) if listed => {
                let (file, mut bytes) = (root.join(path), Vec::new());
                File::open(&file)
                    .and_then(|open| open.take(limit as u64).read_to_end(&mut bytes))
                    .at(&file)?;
                Ok(bytes)
            }
            Origin::Remote(listing) => {
                let Listing { remote, objects } = &**listing;
                let object = objects.iter().find(|it| it.path.as_str() == path);
                let request = object.ok_or_else(missing)?.request();
                let attempt = || async {
                    let (mut response, mut bytes) = (remote.send(&request).await?, Vec::new());
                    while bytes.len() < limit
                        && let Some(chunk) = (response.chunk().await)
                            .map_err(|error| AttemptError::transport(&request.url, error))?
                    {
                        bytes.extend_from_slice(&chunk);
                    }
                    bytes.truncate(limit);
                    Ok(bytes)
                };
                remote.persist(&Silent, attempt).await
            }
            _ => Err(missing()),
        }
    }
}
