//! The cache's version of one URI, kept in step with its source.
//!
//! A version is a folder named `ENTRY-REVISION`, or `ENTRY` alone if its revision is not known. It
//! is downloaded under that name with `.partial`, so a download is resumed only while the source is
//! unchanged, and it never changes after.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use salver_storage::{Summary, TerminalProgress, redact};

use super::{Download, pull, pull_error};
use crate::cache::{Entry, remove_if_present};
use crate::console::{PullLog, say};
use crate::error::{Doing, Error, Result};
use crate::scratch::Scratch;

const ATTEMPTS: usize = 3;
/// For a source that accepts a connection and then says nothing, while there is a copy to serve.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Versions<'a> {
    pub entry: &'a Entry,
    pub download: &'a Download,
    /// Where to download if the cache is read-only.
    pub spare: &'a Scratch,
}

impl Versions<'_> {
    /// The folder of the source's version, or of the last one if the source cannot be asked.
    pub async fn current(&self, refresh: bool) -> Result<PathBuf> {
        let Download { uri, env, .. } = self.download;
        let whole = self
            .folders()
            .filter(|folder| folder.extension().is_none() && !refresh);
        let Some(kept) =
            whole.max_by_key(|folder| folder.metadata().and_then(|it| it.modified()).ok())
        else {
            return self.fetch(self.revision().await?, refresh).await;
        };
        let cause = match tokio::time::timeout(PATIENCE, salver_storage::revision(uri, env)).await {
            Ok(Ok(revision)) if revision.is_some() && self.folder(&revision).is_dir() => {
                return Ok(self.folder(&revision));
            }
            Ok(Ok(revision)) => return self.fetch(revision, false).await,
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => format!("no response in {PATIENCE:?}"),
        };
        say(format_args!(
            "warning: serving the cached copy of {}, which may be out of date: {cause}",
            redact(uri)
        ));
        Ok(kept)
    }

    /// Downloads the source, again if it changes meanwhile, and removes every other version.
    async fn fetch(&self, mut revision: Option<String>, refresh: bool) -> Result<PathBuf> {
        let Download { uri, env, .. } = self.download;
        if !self.entry.is_writable {
            say(format_args!(
                "The cache is read-only, so {} is downloaded for this run alone",
                redact(uri)
            ));
        }
        for _ in 0..ATTEMPTS {
            let folder = self.folder(&revision);
            let partial = if self.entry.is_writable {
                folder.with_extension("partial")
            } else {
                self.spare.folder()?
            };
            if refresh || revision.is_none() {
                remove_if_present(&partial)?;
            }
            let pulled = if io::stderr().is_terminal() {
                pull(uri, &partial, env, &TerminalProgress::new()).await
            } else {
                pull(uri, &partial, env, &PullLog).await
            };
            let after = if revision.is_some() {
                self.revision().await
            } else {
                Ok(None)
            };
            let (is_one_file, after) = match (pulled, after) {
                (Ok(Summary { files, .. }), after) => (files == 1, after?),
                // A pull fails by itself when a file that it listed has changed or gone.
                (Err(_), Ok(after)) if after != revision => (false, after),
                (Err(error), _) => return Err(error),
            };
            // One file is of one version, even from a server that dates each response anew.
            if after == revision || is_one_file {
                let folder = if after == revision {
                    folder
                } else {
                    self.folder(&None)
                };
                return if self.entry.is_writable {
                    self.publish(&partial, folder)
                } else {
                    Ok(partial)
                };
            }
            remove_if_present(&partial)?;
            revision = after;
        }
        Err(Error::KeepsChanging(redact(uri)))
    }

    /// Running processes have files of their own, so nothing uses the versions that this removes.
    fn publish(&self, partial: &Path, folder: PathBuf) -> Result<PathBuf> {
        for other in Vec::from_iter(self.folders().filter(|other| other != partial)) {
            // Renamed first, so that a kill leaves no part of a version under a version's name.
            let doomed = other.with_extension("old");
            if other != doomed && other.exists() {
                remove_if_present(&doomed)?;
                fs::rename(&other, &doomed).doing("remove", &other)?;
            }
            remove_if_present(&doomed)?;
        }
        fs::rename(partial, &folder)
            .doing("create", &folder)
            .map(|()| folder)
    }

    async fn revision(&self) -> Result<Option<String>> {
        let Download { uri, env, .. } = self.download;
        salver_storage::revision(uri, env)
            .await
            .map_err(|cause| pull_error(uri, cause))
    }

    fn folder(&self, revision: &Option<String>) -> PathBuf {
        let mut name = self.entry.path.clone().into_os_string();
        revision
            .iter()
            .for_each(|revision| name.push(format!("-{revision}")));
        name.into()
    }

    /// Whole or not.
    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let own = self.entry.path.as_os_str().as_encoded_bytes();
        let all = self
            .entry
            .path
            .parent()
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|it| it.path());
        all.filter(move |path| {
            path.as_os_str().as_encoded_bytes().starts_with(own) && path.is_dir()
        })
    }
}
