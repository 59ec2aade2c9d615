//! Which files each source has put into a destination, so that a later pull removes those and no
//! others.
//!
//! Servers list a model's folder, and some take whatever they find there. So the record is an
//! extended attribute of the folder, and a hidden file only where that cannot hold it. While a pull
//! runs, each file is announced in a log before it gets its name, so that a kill leaves no file
//! unrecorded.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};
use serde::{Deserialize, Serialize};

use super::{RelativePath, STAGING, remove};
use crate::{Result, Totals, error::At};

/// In the destination.
pub(super) const FILE: &str = ".salver-pulled";
/// In the staging folder.
pub(super) const LOG: &str = "written";
const ATTRIBUTE: &str = "user.salver.pulled";
const MAX_ATTRIBUTE: usize = 64 << 10;

/// A killed process loses no write, and only a crash of the machine can. So what was not flushed to
/// the disk counts during the boot that wrote it, and no longer.
pub(crate) static BOOT: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());

/// Its methods block.
pub(super) struct Record {
    root: PathBuf,
    source: String,
    pub own: Pull,
    others: BTreeMap<String, Pull>,
    log: Option<File>,
}

/// What one source has put there.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Pull {
    /// The model's revision and size, once all of it is there.
    pub finished: Option<(String, Totals)>,
    /// The boot that wrote the files, until they are flushed.
    pub unflushed: Option<String>,
    pub entries: BTreeMap<String, Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Size and time, by which a file that someone has since replaced or edited is known to be
    /// theirs. A folder has none.
    stamp: Option<(u64, i64, i64)>,
    /// The revision of the object that it is a copy of, if it is one.
    pub revision: Option<String>,
    /// The machine went down before it was flushed.
    pub may_be_torn: bool,
    /// This pull wrote it.
    #[serde(skip)]
    pub is_new: bool,
}

fn stamp(metadata: &Metadata) -> Option<(u64, i64, i64)> {
    (!metadata.is_dir()).then(|| (metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
}

impl Record {
    /// A record that cannot be read counts as empty, so that nothing is removed on its word.
    pub fn read(root: &Path, source: &str) -> Self {
        let packed = fs::read(root.join(FILE)).unwrap_or_else(|_| {
            let mut value = vec![0; MAX_ATTRIBUTE];
            let length = getxattr(root, ATTRIBUTE, &mut value[..]).unwrap_or_default();
            value[..length].to_owned()
        });
        let mut pulls: BTreeMap<String, Pull> =
            serde_json::from_reader(io::BufReader::new(GzDecoder::new(&packed[..])))
                .unwrap_or_default();
        let log = fs::read(root.join(STAGING).join(LOG)).unwrap_or_default();
        for (source, boot, path, entry) in log
            .split(|byte| *byte == b'\n')
            .flat_map(serde_json::from_slice)
        {
            let pull = pulls.entry(source).or_default();
            pull.unflushed = Some(boot);
            pull.entries.insert(path, entry);
        }
        for pull in pulls
            .values_mut()
            .filter(|pull| pull.unflushed.as_ref().is_some_and(|boot| *boot != *BOOT))
        {
            (pull.finished, pull.unflushed) = (None, Some(BOOT.clone()));
            pull.entries
                .values_mut()
                .for_each(|entry| entry.may_be_torn = true);
        }
        let own = pulls.remove(source).unwrap_or_default();
        Self {
            root: root.to_owned(),
            source: source.to_owned(),
            own,
            others: pulls,
            log: None,
        }
    }

    /// Announces that the file with this `metadata` is about to stand at `path`.
    pub fn add(
        &mut self,
        path: &RelativePath,
        metadata: &Metadata,
        revision: Option<String>,
    ) -> Result<()> {
        let entry = Entry {
            stamp: stamp(metadata),
            revision,
            may_be_torn: false,
            is_new: true,
        };
        let log_path = self.root.join(STAGING).join(LOG);
        let log = match &mut self.log {
            Some(log) => log,
            closed => closed.insert(
                File::options()
                    .append(true)
                    .create(true)
                    .open(&log_path)
                    .at(&log_path)?,
            ),
        };
        // The newline comes first, since a full disk may have cut the line before.
        let line = format!(
            "\n{}",
            serde_json::json!([self.source, *BOOT, path.as_str(), entry])
        );
        log.write_all(line.as_bytes()).at(&log_path)?;
        self.own.unflushed = Some(BOOT.clone());
        self.own.entries.insert(path.as_str().to_owned(), entry);
        Ok(())
    }

    /// What stands at `path`, if there is no link on the way to it.
    fn find(&self, path: &str) -> Option<Metadata> {
        let find = |path: &Path| self.root.join(path).symlink_metadata().ok();
        let is_inside = RelativePath::new(path).is_ok_and(|checked| checked.as_str() == path)
            && Path::new(path)
                .ancestors()
                .skip(1)
                .all(|folder| find(folder).is_some_and(|found| found.is_dir()));
        find(Path::new(path)).filter(|_| is_inside)
    }

    /// Whether `path` is still as it was written.
    pub fn is_intact(&self, path: &str, entry: &Entry) -> bool {
        self.find(path)
            .is_some_and(|found| stamp(&found) == entry.stamp)
    }

    /// Drops the entries that are gone, or are no longer ours.
    pub fn forget_changed(&mut self) {
        let mut entries = std::mem::take(&mut self.own.entries);
        entries.retain(|path, entry| {
            let Some(found) = self.find(path) else {
                return false;
            };
            // A network file system may set a file's time only when it is closed or renamed.
            if entry.is_new {
                entry.stamp = stamp(&found);
            }
            stamp(&found) == entry.stamp
        });
        self.own.entries = entries;
    }

    /// Deletes the files that are not to be kept, and the folders that this leaves empty.
    pub fn remove_unless(&mut self, keep: impl Fn(&str, &Entry) -> bool) -> Result<()> {
        self.forget_changed();
        let unwanted = self
            .own
            .entries
            .iter()
            .filter(|(path, entry)| !keep(path, entry));
        for (path, entry) in
            Vec::from_iter(unwanted.map(|(path, entry)| (path.clone(), entry.clone())))
        {
            let shares = |other: &Pull| {
                other
                    .entries
                    .get(&path)
                    .is_some_and(|theirs| theirs.stamp == entry.stamp)
            };
            if !self.others.values().any(shares) {
                let on_disk = self.root.join(&path);
                if entry.stamp.is_some() {
                    fs::remove_file(&on_disk).at(&on_disk)?;
                }
                let folders = on_disk.ancestors().skip(usize::from(entry.stamp.is_some()));
                let _ = folders
                    .take_while(|folder| *folder != self.root)
                    .try_for_each(fs::remove_dir);
            }
            self.own.entries.remove(&path);
        }
        Ok(())
    }

    /// Stores the record, which takes the log's place.
    pub fn save(&mut self) -> Result<()> {
        let pulls = self
            .others
            .iter()
            .chain([(&self.source, &self.own)])
            .filter(|(_, pull)| !pull.entries.is_empty());
        let (pulls, file) = (BTreeMap::from_iter(pulls), self.root.join(FILE));
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder
            .write_all(serde_json::json!(pulls).to_string().as_bytes())
            .at(&file)?;
        let packed = encoder.finish().at(&file)?;

        if pulls.is_empty() {
            let _ = removexattr(&self.root, ATTRIBUTE);
            remove(&file)?;
        } else if packed.len() <= MAX_ATTRIBUTE
            && setxattr(&self.root, ATTRIBUTE, &packed, XattrFlags::empty()).is_ok()
        {
            remove(&file)?;
        } else {
            let staged = self.root.join(STAGING).join(FILE);
            fs::write(&staged, packed)
                .and_then(|()| fs::rename(&staged, &file))
                .at(&file)?;
            let _ = removexattr(&self.root, ATTRIBUTE);
        }
        self.log = None;
        remove(&self.root.join(STAGING).join(LOG))
    }
}
