//! Writes the entries of an archive, an image or a git tree into the destination, within a limit.

use std::{
    fs::{self, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Component, Path},
};

use super::damaged;
use crate::{
    Error, Result,
    destination::{Destination, RelativePath},
    error::At,
};

/// By default an archive may grow this many times, or to `MIN_LIMIT` if that is more. Weights
/// barely compress.
const MAX_RATIO: u64 = 100;
const MIN_LIMIT: u64 = 1 << 30;
/// What each entry counts against the limit beside its content, so that empty ones are bounded too.
const ENTRY_COST: u64 = 4096;

/// Its methods block.
pub(crate) struct Unpacker<'a> {
    pub destination: &'a Destination,
    pub files: usize,
    pub bytes: u64,
    pub(super) limit: u64,
    used: u64,
    buffer: Vec<u8>,
}

impl<'a> Unpacker<'a> {
    pub fn new(destination: &'a Destination, packed_size: u64, limit: Option<u64>) -> Self {
        let limit = limit.unwrap_or(packed_size.saturating_mul(MAX_RATIO).max(MIN_LIMIT));
        Self {
            destination,
            files: 0,
            bytes: 0,
            limit,
            used: 0,
            buffer: vec![0; 256 << 10],
        }
    }

    /// Counts an entry against the limit, whether or not it is then written.
    pub fn admit(&mut self) -> Result<()> {
        self.charge(ENTRY_COST)
    }

    /// Reads past an entry that is not wanted.
    pub(super) fn skip(&mut self, size: u64, content: &mut impl Read) -> Result<()> {
        self.charge(size)?;
        io::copy(content, &mut io::sink())
            .map(drop)
            .map_err(damaged)
    }

    /// Checks an entry's name, and counts the folders that it implies as entries too.
    fn place(&mut self, name: &str) -> Result<RelativePath> {
        let path = RelativePath::new(name)?;
        self.charge(self.destination.missing_folders(&path) as u64 * ENTRY_COST)
            .map(|()| path)
    }

    pub fn folder(&mut self, name: &str) -> Result<()> {
        if name.split('/').all(|part| matches!(part, "" | ".")) {
            return Ok(());
        }
        self.destination.create_folder(&self.place(name)?)
    }

    /// Writes a new file, and returns its size.
    pub(super) fn copy(&mut self, content: &mut impl Read, to: &Path, mode: u32) -> Result<u64> {
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(to)
            .at(to)?;
        let mut written = 0;
        loop {
            let length = content.read(&mut self.buffer).map_err(damaged)?;
            if length == 0 {
                return Ok(written);
            }
            self.charge(length as u64)?;
            file.write_all(&self.buffer[..length]).at(to)?;
            written += length as u64;
        }
    }

    pub fn file(
        &mut self,
        name: &str,
        size: u64,
        mode: u32,
        content: &mut impl Read,
    ) -> Result<()> {
        let (path, scratch) = (self.place(name)?, self.destination.scratch()?);
        // The server often runs as another user, so of the archive's mode only "executable" is
        // kept.
        let written = self.copy(
            content,
            &scratch,
            if mode & 0o100 == 0 { 0o666 } else { 0o777 },
        )?;
        if written != size {
            return Err(damaged(format!("it ends in the middle of {name:?}")));
        }
        (self.files, self.bytes) = (self.files + 1, self.bytes + size);
        self.destination.publish(&scratch, &path)
    }

    pub fn symlink(&mut self, name: &str, target: &str) -> Result<()> {
        let path = self.place(name)?;
        if !stays_inside(Path::new(target), path.folders().count()) {
            return Err(Error::UnsafePath {
                name: name.to_owned(),
                reason: "it is a link that could lead outside",
            });
        }
        let scratch = self.destination.scratch()?;
        symlink(target, &scratch).at(&scratch)?;
        self.destination.publish(&scratch, &path)
    }

    pub(super) fn hard_link(&mut self, name: &str, target: &str) -> Result<()> {
        let original = self.destination.resolve(&RelativePath::new(target)?)?;
        if !original
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_file())
        {
            return Err(Error::UnsafePath {
                name: name.to_owned(),
                reason: "it is a hard link, but not to a file",
            });
        }
        let scratch = self.destination.scratch()?;
        fs::hard_link(original, &scratch).at(&scratch)?;
        self.destination.publish(&scratch, &self.place(name)?)
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limit {
            Err(Error::UnpackLimit(self.limit))
        } else {
            Ok(())
        }
    }
}

/// A link `depth` folders down may climb that far and then only descend: after a name, which may
/// itself be a link, `..` could lead anywhere.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let parts = target
        .components()
        .filter(|part| *part != Component::CurDir);
    let climbs = parts
        .clone()
        .take_while(|part| *part == Component::ParentDir)
        .count();
    climbs <= depth
        && parts
            .skip(climbs)
            .all(|part| matches!(part, Component::Normal(_)))
}
