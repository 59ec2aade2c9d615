//! A file on this machine that is sent only as it was when first read.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use crc_fast::CrcAlgorithm;
use futures::{Stream, stream};
use tokio::task::spawn_blocking;

use crate::{Error, Result, error::At};

const MIB: u64 = 1 << 20;
const SMALLEST_PART: u64 = 16 * MIB;
/// S3's limit, which is the lowest.
const MOST_PARTS: u64 = 10_000;

/// A file, with its size and digest at the time of [`LocalFile::read`].
#[derive(Clone)]
pub struct LocalFile {
    path: PathBuf,
    size: u64,
    sha256: Vec<u8>,
    /// Enough to notice an edit, and far cheaper than a second SHA-256.
    crc: u64,
}

pub(super) struct Part {
    /// From 1.
    pub number: u64,
    pub offset: u64,
    pub content: Bytes,
}

impl LocalFile {
    /// Reads all of it, and blocks meanwhile.
    pub fn read(path: &Path) -> Result<Self> {
        let (mut reader, mut sha256) = (Reader::open(path)?, Context::new(&SHA256));
        while let block = reader.read(MIB).at(path)?
            && !block.is_empty()
        {
            sha256.update(&block);
        }
        Ok(Self {
            path: path.to_owned(),
            size: reader.offset,
            sha256: sha256.finish().as_ref().to_vec(),
            crc: reader.crc.finalize(),
        })
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The digest of its content.
    pub fn sha256(&self) -> &[u8] {
        &self.sha256
    }

    pub(super) fn has_one_part(&self) -> bool {
        self.size <= SMALLEST_PART
    }

    /// At least one. If the file has changed, an error stands for the last, so no store completes
    /// the object.
    pub(super) fn parts(&self) -> Result<impl Stream<Item = Result<Part>> + use<>> {
        let start = Some((self.clone(), Reader::open(&self.path)?));
        Ok(stream::try_unfold(start, async |state| {
            let Some((file, mut reader)) = state else {
                return Ok(None);
            };
            let path = file.path.clone();
            let read = spawn_blocking(move || {
                let part = file.next_part(&mut reader)?;
                let rest = (reader.offset < file.size).then_some((file, reader));
                Ok(Some((part, rest)))
            });
            read.await.map_err(io::Error::other).at(&path)?
        }))
    }

    fn next_part(&self, reader: &mut Reader) -> Result<Part> {
        let (offset, size) = (reader.offset, part_size(self.size));
        // One byte more than is left shows whether the file has grown.
        let content = reader
            .read(size.min(self.size - offset + 1))
            .at(&self.path)?;
        let is_intact = match offset + size >= self.size {
            true => (reader.offset, reader.crc.finalize()) == (self.size, self.crc),
            false => reader.offset == offset + size,
        };
        let part = Part {
            number: offset / size + 1,
            offset,
            content,
        };
        is_intact
            .then_some(part)
            .ok_or_else(|| Error::Edited(self.path.clone()))
    }
}

/// GCS takes only multiples of 256 KiB.
fn part_size(file_size: u64) -> u64 {
    let least = file_size.div_ceil(MOST_PARTS).next_multiple_of(MIB);
    least.max(SMALLEST_PART)
}

struct Reader {
    file: std::fs::File,
    offset: u64,
    crc: crc_fast::Digest,
}

impl Reader {
    fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            file: std::fs::File::open(path).at(path)?,
            offset: 0,
            crc: crc_fast::Digest::new(CrcAlgorithm::Crc64Nvme),
        })
    }

    fn read(&mut self, most: u64) -> io::Result<Bytes> {
        let mut content = Vec::with_capacity(most as usize);
        self.offset += (&self.file).take(most).read_to_end(&mut content)? as u64;
        self.crc.update(&content);
        Ok(content.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_within_every_stores_limits() {
        let edge = SMALLEST_PART * MOST_PARTS;
        for size in [0, 1, edge, edge + 1, 5 << 40] {
            let part = part_size(size);
            assert!(size.div_ceil(part) <= MOST_PARTS, "{size}");
            assert!((5 * MIB..4000 * MIB).contains(&part) && part.is_multiple_of(256 << 10));
        }
    }
}
