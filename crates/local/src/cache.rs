//! What is kept between starts, so that a second one needs no network.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access, access};
use salver_api::env;
use sha2::{Digest, Sha256};

use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::scratch::Scratch;

#[derive(Clone)]
pub(crate) struct Cache {
    root: PathBuf,
}

/// A folder of the cache that no other start can touch until this is dropped. It may not exist yet.
pub(crate) struct Entry {
    pub path: PathBuf,
    pub lock: Option<File>,
    /// Not in a cache that is read-only, or another user's.
    pub is_writable: bool,
}

impl Cache {
    pub fn open(folder: Option<PathBuf>) -> Result<Self> {
        let standard = || {
            let xdg = std::env::var_os(env::XDG_CACHE_HOME)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute());
            Some(
                xdg.or_else(|| Some(std::env::home_dir()?.join(".cache")))?
                    .join("salver"),
            )
        };
        let root = folder.or_else(standard).ok_or(Error::NoCache)?;
        Ok(Self {
            root: path::absolute(&root).doing("use the cache folder", &root)?,
        })
    }

    pub fn section(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Only a digest of the key reaches the disk.
    pub fn path(&self, section: &str, key: &[&str]) -> PathBuf {
        let digest = key
            .iter()
            .fold(Sha256::new(), |hash, part| {
                hash.chain_update(part).chain_update([0])
            })
            .finalize();
        self.section(section).join(&format!("{digest:x}")[..24])
    }

    /// The entry of `section` that `key` identifies.
    pub async fn lock(&self, section: &str, key: &[&str]) -> Result<Entry> {
        let (folder, path) = (self.section(section), self.path(section, key));
        let lock_path = path.with_extension("lock");
        let (lock, is_writable) =
            match fs::create_dir_all(&folder).and_then(|()| File::create(&lock_path)) {
                Err(error) if is_read_only(&error) => (File::open(&lock_path).ok(), false),
                created => (
                    Some(created.doing("create", &lock_path)?),
                    access(&folder, Access::WRITE_OK).is_ok(),
                ),
            };
        // Polled, so that Ctrl-C still works. A file system with no locks is used without them.
        let is_busy = || {
            lock.as_ref()
                .is_some_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
        };
        if is_busy() {
            say(format_args!(
                "Waiting for another salver to finish with {}",
                path.display()
            ));
            while is_busy() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(Entry {
            path,
            lock,
            is_writable,
        })
    }

    /// A folder for this run's models. On the cache's own file system, a copy may cost nothing.
    pub fn scratch(&self) -> Result<Scratch> {
        let runs = self.root.join("runs");
        fs::create_dir_all(&runs)
            .doing("create", &runs)
            .and_then(|()| Scratch::within(&runs))
            .or_else(|_| Scratch::new())
    }
}

fn is_read_only(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
    )
}

pub(crate) fn remove_if_present(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.doing("remove", folder),
    }
}
