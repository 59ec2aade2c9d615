//! The folder that a pull fills. Everything enters it here, by a rename, and nothing leaves it.

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use crate::{Error, Progress, Result, error::At};

/// Holds unfinished files. It is inside the destination because a rename cannot cross file systems.
pub(crate) const STAGING: &str = ".salver-partial";

/// A path inside a destination: relative, not empty, and free of `..`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RelativePath(String);

impl RelativePath {
    /// Checks a name chosen by a server or an archive. Like tar, it drops `.` and leading or doubled slashes.
    pub fn new(name: &str) -> Result<Self> {
        let parts: Vec<_> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let reason = match parts.first() {
            None => "it has no name",
            Some(first) if first.eq_ignore_ascii_case(STAGING) => "that name is reserved for unfinished files",
            _ if parts.contains(&"..") => "it has a '..' segment",
            _ if name.contains('\0') => "it has a NUL character",
            _ => return Ok(Self(parts.join("/"))),
        };
        Err(Error::UnsafePath { name: name.to_owned(), reason })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The names of the folders that lead to it.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.rsplit_once('/').into_iter().flat_map(|(folders, _)| folders.split('/'))
    }
}

/// A destination that this pull has to itself. Its methods block.
#[derive(Clone)]
pub(crate) struct Destination {
    root: PathBuf,
    _lock: Arc<File>,
}

impl Destination {
    /// Creates the folder, and waits for any other pull into it to end.
    pub async fn open(root: &Path, progress: &dyn Progress) -> Result<Self> {
        fs::create_dir_all(root).at(root)?;
        let lock = File::open(root).at(root)?;
        // Some network file systems have no locks, and a pull must still work there.
        let is_busy = || matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        if is_busy() {
            progress.note(&format!("Waiting for another pull into {}", root.display()));
            while is_busy() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        let destination = Self { root: root.canonicalize().at(root)?, _lock: Arc::new(lock) };
        ensure_folder(&destination.staging(), STAGING)?;
        Ok(destination)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn staging(&self) -> PathBuf {
        self.root.join(STAGING)
    }

    /// Whether it holds nothing but the staging folder.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(fs::read_dir(&self.root).at(&self.root)?.flatten().all(|entry| entry.file_name() == STAGING))
    }

    /// Clears the staging folder of all but the names to `keep`.
    pub fn sweep(&self, keep: impl Fn(&str) -> bool) -> Result<()> {
        let staging = self.staging();
        for entry in fs::read_dir(&staging).at(&staging)? {
            let entry = entry.at(&staging)?;
            if !entry.file_name().to_str().is_some_and(&keep) {
                remove(&entry.path())?;
            }
        }
        Ok(())
    }

    /// A free path in the staging folder, for one file at a time.
    pub fn scratch(&self) -> Result<PathBuf> {
        let path = self.staging().join("scratch");
        remove(&path).map(|()| path)
    }

    /// An empty folder in the staging folder, for a source that has work of its own to do on the disk.
    pub fn workshop(&self, name: &str) -> Result<PathBuf> {
        let path = self.staging().join(name);
        remove(&path)?;
        fs::create_dir(&path).at(&path).map(|()| path)
    }

    /// Where `path` belongs, with the folders above it made, and none of them a link.
    pub fn resolve(&self, path: &RelativePath) -> Result<PathBuf> {
        let mut folder = self.root.clone();
        for name in path.folders() {
            folder.push(name);
            ensure_folder(&folder, path.as_str())?;
        }
        Ok(self.root.join(path.as_str()))
    }

    pub fn create_folder(&self, path: &RelativePath) -> Result<()> {
        ensure_folder(&self.resolve(path)?, path.as_str())
    }

    /// Gives a whole file its name. A link of that name is replaced, not followed.
    pub fn publish(&self, staged: &Path, path: &RelativePath) -> Result<()> {
        let target = self.resolve(path)?;
        fs::rename(staged, &target).at(&target)
    }

    /// Removes the staging folder, though after a failure only when it holds nothing to resume from.
    pub fn close(self, succeeded: bool) -> Result<()> {
        let staging = self.staging();
        let holds_data = |entry: fs::DirEntry| entry.metadata().is_ok_and(|data| data.is_file() && data.len() > 0);
        if !succeeded && fs::read_dir(&staging).into_iter().flatten().flatten().any(holds_data) {
            return Ok(());
        }
        fs::remove_dir_all(&staging).at(&staging)
    }
}

/// Removes whatever is at `path`, without following a link.
fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).at(path),
        Ok(_) => fs::remove_file(path).at(path),
        Err(_) => Ok(()),
    }
}

fn ensure_folder(folder: &Path, wanted_by: &str) -> Result<()> {
    // Looking is cheaper than trying, which locks the parent.
    if folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return Ok(());
    }
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            if folder.symlink_metadata().at(folder)?.is_dir() {
                return Ok(());
            }
            Err(Error::UnsafePath {
                name: wanted_by.to_owned(),
                reason: "a link or a file stands where it needs a folder",
            })
        }
        result => result.at(folder),
    }
}
