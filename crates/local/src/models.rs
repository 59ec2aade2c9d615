//! Does the storage initializer's work, through a cache.

use std::fs;
use std::path::{Path, PathBuf};

use miette::Diagnostic;
use salver_storage::{Env, Progress, Silent, TerminalProgress, redact};

use crate::cache::{Cache, remove_if_present};
use crate::error::{Doing, Error, Result};

/// With these, one URI can mean other files.
const PART_OF_THE_ADDRESS: [&str; 10] = [
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "S3_ENDPOINT",
    "AZURE_SERVICE_URL",
    "HF_ENDPOINT",
    "STORAGE_EMULATOR_HOST",
    "STORAGE_ALLOW_PATTERNS",
    "STORAGE_IGNORE_PATTERNS",
    "STORAGE_CONFIG",
    "STORAGE_OVERRIDE_CONFIG",
];

pub(crate) struct Download {
    pub uri: String,
    /// Where a relative path starts.
    pub base: PathBuf,
    pub env: Env,
    pub destination: PathBuf,
}

pub(crate) struct Models<'a> {
    pub cache: &'a Cache,
    /// Download again what the cache already has.
    pub refresh: bool,
}

impl Models<'_> {
    /// Makes each model appear in its destination, as links.
    pub async fn provide(&self, downloads: &[Download]) -> Result<()> {
        for Download { uri, base, env, destination } in downloads {
            let (source, env, is_finished) = match local_path(uri) {
                // Never cached, so that a model that was trained again is the one served.
                Some(path) => {
                    let source: PathBuf = base.join(path).components().collect();
                    // A lone file may be an archive to unpack.
                    let is_finished = visible_entries(&source) > 1;
                    (source, env, is_finished)
                }
                // Its files have been chosen and unpacked, which must not happen twice.
                None => (self.download(uri, env).await?, &Env::default(), true),
            };
            // One link keeps the files together for loaders that check real paths. But nothing may be put into the
            // source.
            let is_shared = downloads.iter().filter(|other| other.destination.starts_with(destination)).count() > 1;
            if is_finished && !is_shared {
                link_folder(&source, destination).doing("create", destination)?;
            } else {
                pull(&source.to_string_lossy(), destination, env, &Silent).await?;
            }
        }
        Ok(())
    }

    /// A model gets its name in the cache only when it is whole. An unfinished one is resumed.
    async fn download(&self, uri: &str, env: &Env) -> Result<PathBuf> {
        let settings = PART_OF_THE_ADDRESS.map(|name| env.get(name).unwrap_or_default());
        let entry = self.cache.lock("models", &[&[uri], &settings[..]].concat()).await?;
        if self.refresh || !entry.path.is_dir() {
            let partial = entry.path.with_extension("partial");
            if self.refresh {
                remove_if_present(&partial)?;
            }
            pull(uri, &partial, env, &TerminalProgress::new()).await?;
            let old = entry.path.with_extension("old");
            remove_if_present(&old)?;
            if entry.path.exists() {
                fs::rename(&entry.path, &old).doing("replace", &entry.path)?;
            }
            fs::rename(&partial, &entry.path).doing("create", &entry.path)?;
            remove_if_present(&old)?;
        }
        Ok(entry.path)
    }
}

fn local_path(uri: &str) -> Option<&str> {
    match uri.split_once("://") {
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => Some(path),
        Some((scheme, _)) if !scheme.contains('/') => None,
        _ => Some(uri),
    }
}

/// Counts as a pull does, to which a `.DS_Store` or a `.gitignore` is no part of the model.
fn visible_entries(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).count()
}

async fn pull(uri: &str, destination: &Path, env: &Env, progress: &dyn Progress) -> Result<()> {
    match salver_storage::pull(uri, destination, env, progress).await {
        Ok(_) => Ok(()),
        Err(cause) => {
            let help = cause.help().map(|help| help.to_string());
            Err(Error::Pull { uri: redact(uri), cause, help })
        }
    }
}

/// Fails if the destination has anything in it.
fn link_folder(source: &Path, destination: &Path) -> std::io::Result<()> {
    fs::create_dir_all(destination)?;
    fs::remove_dir(destination)?;
    std::os::unix::fs::symlink(source, destination)
}
