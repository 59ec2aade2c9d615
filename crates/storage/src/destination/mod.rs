//! The folder that a pull fills. Everything enters it here, by a rename, and nothing leaves it but
//! what an earlier pull of the same source put there.

mod flush;
mod record;

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub(crate) use self::record::BOOT;
use self::record::Record;
use crate::{Error, Progress, Result, Totals, error::At, staging::STAGING};

/// A path inside a destination: relative, not empty, and free of `..`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RelativePath(String);

impl RelativePath {
    /// Checks a name chosen by a server or an archive. Like tar, it drops `.` and leading or
    /// doubled slashes.
    pub fn new(name: &str) -> Result<Self> {
        let parts: Vec<_> = name
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        let reason = match parts.first() {
            None => "it has no name",
            Some(first) if first.eq_ignore_ascii_case(STAGING) => {
                "that name is reserved for unfinished files"
            }
            _ if parts.iter().rev().skip(1).any(|folder| is_record(folder)) => {
                "that name is reserved for a record"
            }
            _ if parts.contains(&"..") => "it has a '..' segment",
            _ if name.contains('\0') => "it has a NUL character",
            _ => return Ok(Self(parts.join("/"))),
        };
        Err(Error::UnsafePath {
            name: name.to_owned(),
            reason,
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A folder that was pulled and then uploaded can have its record with it, which is no part of
    /// the model.
    fn is_record(&self) -> bool {
        self.0.rsplit('/').next().is_some_and(is_record)
    }

    /// The names of the folders that lead to it.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0
            .rsplit_once('/')
            .into_iter()
            .flat_map(|(folders, _)| folders.split('/'))
    }
}

fn is_record(name: &str) -> bool {
    name.eq_ignore_ascii_case(record::FILE)
}

/// A destination that this pull has to itself. Its methods block.
#[derive(Clone)]
pub(crate) struct Destination {
    root: PathBuf,
    record: Arc<Mutex<Record>>,
    _lock: Arc<File>,
}

impl Destination {
    /// Creates the folder, and waits for any other pull into it to end. `source` tells this pull's
    /// files from those of other sources in the same folder.
    pub async fn open(root: &Path, source: &str, progress: &dyn Progress) -> Result<Self> {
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
        let root = root.canonicalize().at(root)?;
        ensure_folder(&root.join(STAGING), STAGING)?;
        Ok(Self {
            record: Arc::new(Record::read(&root, source).into()),
            root,
            _lock: Arc::new(lock),
        })
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The size of the model, if an earlier pull finished this revision of it and all its files are
    /// as they were.
    pub fn finished(&self, revision: &str) -> Option<Totals> {
        let record = self.record();
        let (_, totals) = record
            .own
            .finished
            .as_ref()
            .filter(|(finished, _)| finished == revision)?;
        record
            .own
            .entries
            .iter()
            .all(|(path, entry)| record.is_intact(path, entry))
            .then_some(*totals)
    }

    /// Removes what earlier pulls of this source wrote, so that two versions never mix and the new
    /// one has their room. A copy of an object stays if `keep` says so, given its path, its
    /// revision and whether a crash may have torn it.
    pub fn remove_earlier(&self, keep: impl Fn(&str, &str, bool) -> bool) -> Result<()> {
        let mut record = self.record();
        record.own.finished = None;
        record.remove_unless(|path, entry| {
            entry.is_new
                || entry
                    .revision
                    .as_ref()
                    .is_some_and(|revision| keep(path, revision, entry.may_be_torn))
        })?;
        record.save()
    }

    /// Whether [`Self::remove_earlier`] kept this file, and it is known to be whole.
    pub fn has_kept(&self, path: &RelativePath) -> bool {
        self.record()
            .own
            .entries
            .get(path.as_str())
            .is_some_and(|entry| !entry.is_new && !entry.may_be_torn)
    }

    /// Records a file that was found in place as a copy of this revision of an object.
    pub fn adopt(&self, path: &RelativePath, revision: Option<String>) -> Result<()> {
        let target = self.resolve(path)?;
        self.record()
            .add(path, &target.symlink_metadata().at(&target)?, revision)
    }

    /// Flushes the model to the disk, where that is worth it, and only then records it as whole.
    pub fn finish(&self, revision: Option<String>, totals: Totals) -> Result<()> {
        let (mut record, flushes) = (self.record(), flush::is_worthwhile(&self.root));
        record.forget_changed();
        if flushes {
            flush::flush(&self.root, record.own.entries.keys().map(String::as_str))?;
            flush::flush_parents(&self.root);
            record.own.unflushed = None;
        }
        record.own.finished = revision.map(|revision| (revision, totals));
        record.save()?;
        let stored = if self.root.join(record::FILE).exists() {
            record::FILE
        } else {
            ""
        };
        if flushes {
            flush::flush(&self.root, [stored].into_iter())
        } else {
            Ok(())
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn staging(&self) -> PathBuf {
        self.root.join(STAGING)
    }

    /// Whether it holds nothing but the staging folder.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(fs::read_dir(&self.root)
            .at(&self.root)?
            .flatten()
            .all(|entry| entry.file_name() == STAGING))
    }

    /// Clears the staging folder of all but the names to `keep`.
    pub fn sweep(&self, keep: impl Fn(&str) -> bool) -> Result<()> {
        let staging = self.staging();
        for entry in fs::read_dir(&staging).at(&staging)? {
            let entry = entry.at(&staging)?;
            if !entry
                .file_name()
                .to_str()
                .is_some_and(|name| name == record::LOG || keep(name))
            {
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

    /// An empty folder in the staging folder, for a source that has work of its own to do on the
    /// disk.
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

    /// How many folders [`Self::resolve`] would have to make.
    pub fn missing_folders(&self, path: &RelativePath) -> usize {
        let folders = Path::new(path.as_str()).ancestors().skip(1);
        folders
            .take_while(|folder| self.root.join(folder).symlink_metadata().is_err())
            .count()
    }

    pub fn create_folder(&self, path: &RelativePath) -> Result<()> {
        if path.is_record() {
            return Ok(());
        }
        ensure_folder(&self.resolve(path)?, path.as_str())?;
        self.adopt(path, None)
    }

    /// Gives a whole file its name. A link of that name is replaced, not followed.
    pub fn publish(&self, staged: &Path, path: &RelativePath) -> Result<()> {
        self.publish_copy(staged, path, None)
    }

    /// The same for a copy of this revision of an object, which a later pull then need not
    /// download.
    pub fn publish_copy(
        &self,
        staged: &Path,
        path: &RelativePath,
        revision: Option<String>,
    ) -> Result<()> {
        if path.is_record() {
            return remove(staged);
        }
        let (target, metadata) = (self.resolve(path)?, staged.symlink_metadata().at(staged)?);
        self.record().add(path, &metadata, revision)?;
        fs::rename(staged, &target).at(&target)
    }

    /// Removes the staging folder, though after a failure only when it holds nothing to resume
    /// from.
    pub fn close(self, succeeded: bool) -> Result<()> {
        let staging = self.staging();
        if !succeeded {
            // If this fails too, the log stays, and says the same.
            let _ = self.record().save();
        }
        let holds_data = |entry: fs::DirEntry| {
            entry
                .metadata()
                .is_ok_and(|data| data.is_file() && data.len() > 0)
        };
        if !succeeded
            && fs::read_dir(&staging)
                .into_iter()
                .flatten()
                .flatten()
                .any(holds_data)
        {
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
