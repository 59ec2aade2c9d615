//! Does the storage initializer's work, through a cache. No process is given the cache's own files.

mod copy;
mod versions;

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use miette::Diagnostic;
use salver_api::env;
use salver_storage::{Env, Progress, Silent, Summary, redact};

use self::versions::Versions;
use crate::cache::Cache;
use crate::error::{Doing, Error, Result};
use crate::scratch::Scratch;

/// With these, one URI can mean other files.
const PART_OF_THE_ADDRESS: [&str; 10] = [
    env::AWS_ENDPOINT_URL,
    env::AWS_ENDPOINT_URL_S3,
    env::S3_ENDPOINT,
    env::AZURE_SERVICE_URL,
    env::HF_ENDPOINT,
    env::STORAGE_EMULATOR_HOST,
    env::STORAGE_ALLOW_PATTERNS,
    env::STORAGE_IGNORE_PATTERNS,
    env::STORAGE_CONFIG,
    env::STORAGE_OVERRIDE_CONFIG,
];

pub(crate) struct Download {
    pub uri: String,
    /// Where a relative path starts.
    pub base: PathBuf,
    pub env: Env,
    pub destination: PathBuf,
    /// Whether its reader is an engine of Salver's choice. Those never write, and their models are
    /// the largest.
    pub is_only_read: bool,
}

pub(crate) struct Models {
    cache: Cache,
    /// Download again what the cache already has.
    refresh: bool,
    /// The keys for which that has been done.
    refreshed: HashSet<String>,
    /// Made for the first download.
    copies: Option<Scratch>,
}

impl Models {
    pub fn new(cache: Cache, refresh: bool) -> Self {
        Self {
            cache,
            refresh,
            refreshed: HashSet::new(),
            copies: None,
        }
    }

    fn copies(&mut self) -> Result<Scratch> {
        match &self.copies {
            Some(copies) => copies.part(),
            None => self.copies.insert(self.cache.scratch()?).part(),
        }
    }

    /// Makes each model appear in its destination. The files last as long as the folder that is
    /// returned.
    pub async fn provide(&mut self, downloads: &[Download]) -> Result<Option<Scratch>> {
        // Nothing may be put into a folder that is linked whole.
        let is_shared = |it: &Download| {
            downloads
                .iter()
                .filter(|other| other.destination.starts_with(&it.destination))
                .count()
                > 1
        };
        let (mut copies, mut provided) = (None, BTreeSet::new());
        for download in downloads {
            if let Some(path) = download.local_source() {
                link_local(path, download, is_shared(download)).await?;
                continue;
            }
            if !provided.insert(download.key()) {
                continue;
            }
            let copies = match &copies {
                Some(copies) => copies,
                None => copies.insert(self.copies()?),
            };
            let key = download.key().join("\0");
            // Held until every component of this model has its files, so that all get one version.
            let entry = self.cache.lock("models", &download.key()).await?;
            let source = Versions {
                entry: &entry,
                download,
                spare: copies,
            }
            .current(self.refresh && !self.refreshed.contains(&key))
            .await?;
            self.refreshed.insert(key);
            for reader in downloads
                .iter()
                .filter(|other| other.key() == download.key())
            {
                let destination = &reader.destination;
                let folder = if is_shared(reader) {
                    destination.clone()
                } else {
                    copies.folder()?
                };
                copy::tree(&source, &folder, reader.is_only_read)
                    .await
                    .doing("copy a model to", &folder)?;
                if folder != *destination {
                    link_folder(&folder, destination).doing("create", destination)?;
                }
            }
        }
        Ok(copies)
    }
}

impl Download {
    /// Where the model is, if it is on this machine.
    pub fn local_source(&self) -> Option<PathBuf> {
        Some(
            self.base
                .join(local_path(&self.uri)?)
                .components()
                .collect(),
        )
    }

    fn key(&self) -> Vec<&str> {
        [&*self.uri]
            .into_iter()
            .chain(PART_OF_THE_ADDRESS.map(|name| self.env.get(name).unwrap_or_default()))
            .collect()
    }
}

/// Never cached, so that a model that was trained again is the one served.
async fn link_local(
    source: PathBuf,
    Download {
        env, destination, ..
    }: &Download,
    is_shared: bool,
) -> Result<()> {
    // One link keeps the files together for loaders that check real paths. A lone file may be an
    // archive to unpack.
    if visible_entries(&source) > 1 && !is_shared {
        link_folder(&source, destination).doing("create", destination)
    } else {
        pull(&source.to_string_lossy(), destination, env, &Silent)
            .await
            .map(drop)
    }
}

pub(crate) fn local_path(uri: &str) -> Option<&str> {
    match uri.split_once("://") {
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => Some(path),
        Some((scheme, _)) if !scheme.contains('/') => None,
        _ => Some(uri),
    }
}

/// Counts as a pull does, to which a `.DS_Store` or a `.gitignore` is no part of the model.
fn visible_entries(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        .count()
}

async fn pull(
    uri: &str,
    destination: &Path,
    env: &Env,
    progress: &dyn Progress,
) -> Result<Summary> {
    salver_storage::pull(uri, destination, env, progress)
        .await
        .map_err(|cause| pull_error(uri, cause))
}

fn pull_error(uri: &str, cause: salver_storage::Error) -> Error {
    let help = cause.help().map(|help| help.to_string());
    Error::Pull {
        uri: redact(uri),
        cause,
        help,
    }
}

/// Fails if the destination has anything in it.
fn link_folder(source: &Path, destination: &Path) -> std::io::Result<()> {
    fs::create_dir_all(destination)?;
    fs::remove_dir(destination)?;
    std::os::unix::fs::symlink(source, destination)
}
