//! An unfinished file, written in place.

use std::{
    fs::{self, File},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use super::journal::Journal;
use crate::{Result, checksum::Check, destination::Destination, error::At};

const GZIP: &str = "gzip";

/// Its methods that return a result block.
pub(super) struct Partial {
    name: String,
    path: PathBuf,
    journal: Arc<Journal>,
    /// Opened at the first write, so that a small file costs one trip to a blocking thread.
    file: OnceLock<File>,
    /// The kernel lets one thread at a time write to a file, and has the others spin. Here they
    /// sleep.
    writing: Mutex<()>,
    is_gzip: AtomicBool,
}

impl Partial {
    pub fn new(destination: &Destination, journal: Arc<Journal>, name: String) -> Self {
        Self {
            path: destination.staging().join(&name),
            name,
            journal,
            file: OnceLock::new(),
            writing: Mutex::new(()),
            is_gzip: AtomicBool::new(false),
        }
    }

    /// Starts again in another file, which writes still in flight cannot reach.
    pub fn restart(&self, destination: &Destination) -> Self {
        Self::new(
            destination,
            self.journal.clone(),
            format!("{}.again", self.name),
        )
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn file(&self) -> Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&self.path)
            .at(&self.path)?;
        Ok(self.file.get_or_init(|| file))
    }

    /// A part is known by its bytes and not by its number, since another version of Salver may cut
    /// files otherwise.
    pub fn has_part(&self, part: &Range<u64>) -> bool {
        self.journal.has(&self.name, &format!("{part:?}"))
    }

    pub fn mark_part(&self, part: &Range<u64>) -> Result<()> {
        self.journal.record(&self.name, &format!("{part:?}"))
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let _turn = self.writing.lock();
        self.file()?.write_all_at(bytes, offset).at(&self.path)
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.file()?.set_len(size).at(&self.path)
    }

    pub fn read_into(&self, check: &mut Check, range: Range<u64>) -> Result<()> {
        check.read(self.file()?, range).at(&self.path)
    }

    /// The journal's lines about it lapse with it.
    pub fn discard(&self) -> Result<()> {
        fs::remove_file(&self.path).at(&self.path)
    }

    /// Notes that a response for the object had `Content-Encoding: gzip`.
    pub fn mark_gzip(&self) -> Result<()> {
        if self.is_gzip.swap(true, Ordering::Relaxed) {
            Ok(())
        } else {
            self.journal.record(&self.name, GZIP)
        }
    }

    pub fn is_gzip(&self) -> bool {
        self.is_gzip.load(Ordering::Relaxed) || self.journal.has(&self.name, GZIP)
    }
}
