//! Unfinished files, kept so that a later pull can go on with them.
//!
//! Each has a data file, written in place, and a journal with a byte for each part that is whole. Both are named
//! after the object's identity, so what is left of another version is never mistaken for this one.

use std::{
    collections::HashSet,
    fs::{self, File, OpenOptions},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use aws_lc_rs::digest::{SHA256, digest};

use super::{Object, checksum::hex};
use crate::{Error, Result, destination::Destination, error::At};

const JOURNAL: &str = "parts";
const PART_DONE: u8 = b'+';
/// Replaces the whole journal when the file gets its name.
const PUBLISHED: &[u8] = b"published";

/// Nothing is flushed to the disk: a killed process loses no write, and only a crash of the machine can. So a
/// journal counts only during the boot that wrote it.
static BOOT: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());

/// Its methods block.
pub(super) struct Partial {
    path: PathBuf,
    data: File,
    journal: File,
    /// The journal as an earlier pull left it.
    earlier: Vec<u8>,
}

impl Partial {
    pub fn open(destination: &Destination, object: &Object) -> Result<Self> {
        let path = destination.staging().join(name(object));
        let journal = path.with_extension(JOURNAL);
        let mut earlier = fs::read(&journal).unwrap_or_default();
        if object.splittable_size().is_none() || !path.exists() {
            earlier.clear();
        }
        let open = |path| OpenOptions::new().write(true).create(true).truncate(earlier.is_empty()).open(path).at(path);
        // The journal is emptied first, so that a kill in between leaves no claim on missing data.
        let journal = open(&journal)?;
        let data = open(&path)?;
        Ok(Self { path, data, journal, earlier })
    }

    /// Starts again in new files, which writes still in flight cannot reach.
    pub fn restart(&self, destination: &Destination, object: &Object) -> Result<Self> {
        self.discard()?;
        Self::open(destination, object)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_part(&self, index: u64) -> bool {
        usize::try_from(index).is_ok_and(|index| self.earlier.get(index) == Some(&PART_DONE))
    }

    pub fn mark_part(&self, index: u64) -> Result<()> {
        self.journal.write_all_at(&[PART_DONE], index).at(&self.path)
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.data.write_all_at(bytes, offset).at(&self.path)
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.data.set_len(size).at(&self.path)
    }

    pub fn verify(&self, object: &Object) -> Result<()> {
        match &object.checksum {
            Some(checksum) if !checksum.matches(&self.path).at(&self.path)? => {
                self.discard()?;
                Err(Error::Checksum(object.path.as_str().to_owned()))
            }
            _ => Ok(()),
        }
    }

    pub fn publish(&self, destination: &Destination, object: &Object) -> Result<()> {
        destination.publish(&self.path, &object.path)?;
        self.journal.write_all_at(PUBLISHED, 0).at(&self.path)
    }

    fn discard(&self) -> Result<()> {
        let journal = self.path.with_extension(JOURNAL);
        fs::remove_file(&journal).at(&journal)?;
        fs::remove_file(&self.path).at(&self.path)
    }
}

pub(super) fn name(object: &Object) -> String {
    let Object { path, url, size, version, checksum: _ } = object;
    let identity = format!("{:?}", (&*BOOT, path, url.as_str(), size, version));
    hex(digest(&SHA256, identity.as_bytes()).as_ref())
}

/// Whether the object already stands under its name: an interrupted pull put it there, or its checksum says so.
pub(super) fn is_in_place(destination: &Destination, object: &Object) -> bool {
    let target = destination.root().join(object.path.as_str());
    if !target.symlink_metadata().is_ok_and(|file| file.is_file() && Some(file.len()) == object.splittable_size()) {
        return false;
    }
    let journal = destination.staging().join(name(object)).with_extension(JOURNAL);
    fs::read(journal).is_ok_and(|journal| journal.starts_with(PUBLISHED))
        || object.checksum.as_ref().is_some_and(|checksum| checksum.matches(&target).unwrap_or(false))
}

/// Removes the unfinished files that are not among the `wanted` names.
pub(super) fn sweep(destination: &Destination, wanted: &HashSet<String>) -> Result<()> {
    let staging = destination.staging();
    for entry in fs::read_dir(&staging).at(&staging)? {
        let entry = entry.at(&staging)?;
        let path = entry.path();
        let is_wanted = path.file_stem().and_then(|stem| stem.to_str()).is_some_and(|stem| wanted.contains(stem));
        if !is_wanted || !entry.file_type().at(&path)?.is_file() {
            fs::remove_file(&path).at(&path)?;
        }
    }
    Ok(())
}
