//! Unpacks a model that comes as one archive.

use std::{
    cell::Cell,
    fs::{self, File, OpenOptions},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Component, Path},
};

use crate::{
    Error, Result,
    destination::{Destination, RelativePath},
    error::At,
};

/// By default an archive may grow this many times, or to `MIN_LIMIT` if that is more. Weights barely compress.
const MAX_RATIO: u64 = 100;
const MIN_LIMIT: u64 = 1 << 30;
/// What each entry counts against the limit beside its content, so that empty ones are bounded too.
const ENTRY_COST: u64 = 4096;
/// The tar reader keeps an entry's extended headers in memory, however long they claim to be.
const MAX_HEADERS: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Tar,
    Zip,
}

impl Format {
    /// Goes by name alone, because many model files (`.pt`, `.keras`, `.mar`) are zips that must stay whole.
    pub fn of(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let tars = [".tar", ".tar.gz", ".tgz", ".taz", ".tz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz"];
        if tars.iter().any(|suffix| name.ends_with(suffix)) {
            return Some(Self::Tar);
        }
        name.ends_with(".zip").then_some(Self::Zip)
    }
}

/// Unpacks into the root of the destination. It blocks.
pub(crate) fn unpack(archive: &Path, format: Format, destination: &Destination, limit: Option<u64>) -> Result<()> {
    let file = File::open(archive).at(archive)?;
    let size = file.metadata().at(archive)?.len();
    let limit = limit.unwrap_or(size.saturating_mul(MAX_RATIO).max(MIN_LIMIT));
    let mut unpacker = Unpacker { destination, limit, used: 0, files: 0, buffer: vec![0; 256 << 10] };
    match format {
        Format::Tar => unpacker.tar(decompress(BufReader::new(file)).at(archive)?)?,
        Format::Zip => unpacker.zip(BufReader::new(file))?,
    }
    if unpacker.files == 0 { Err(damaged("it holds no files")) } else { Ok(()) }
}

/// Goes by content, because servers and people often add or remove compression without renaming.
fn decompress(mut file: BufReader<File>) -> io::Result<Box<dyn Read>> {
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(lzma_rust2::XzReader::new(file, true)),
        _ => Box::new(file),
    })
}

struct Unpacker<'a> {
    destination: &'a Destination,
    limit: u64,
    used: u64,
    files: u64,
    buffer: Vec<u8>,
}

impl Unpacker<'_> {
    fn tar(&mut self, reader: impl Read) -> Result<()> {
        use tar::EntryType::{Continuous, Directory, GNUSparse, Link, Regular, Symlink, XGlobalHeader};
        let allowance = Cell::new(MAX_HEADERS);
        let mut archive = tar::Archive::new(Rationed { reader, allowance: &allowance });
        for entry in archive.entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            self.charge(ENTRY_COST)?;
            allowance.set(u64::MAX);
            let name = text(&entry.path_bytes())?;
            let target = text(&entry.link_name_bytes().unwrap_or_default())?;
            let mode = entry.header().mode().unwrap_or_default();
            match entry.header().entry_type() {
                Directory => self.folder(&name)?,
                Regular if name.ends_with('/') => self.folder(&name)?,
                Regular | Continuous | GNUSparse => self.file(&name, entry.size(), mode, &mut entry)?,
                Symlink => self.symlink(&name, &target)?,
                Link => self.hard_link(&name, &target)?,
                XGlobalHeader => {}
                _ => return Err(Error::UnsafePath { name, reason: "it is a device or a pipe" }),
            }
            allowance.set(MAX_HEADERS);
        }
        // The compression's checksum comes after the last entry.
        allowance.set(self.limit);
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(damaged)
    }

    fn zip(&mut self, reader: BufReader<File>) -> Result<()> {
        let mut archive = zip::ZipArchive::new(reader).map_err(damaged)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(damaged)?;
            self.charge(ENTRY_COST)?;
            let name = entry.name().map_err(damaged)?.to_string();
            if entry.is_dir() {
                self.folder(&name)?;
            } else {
                self.file(&name, entry.size(), 0, &mut entry)?;
            }
        }
        Ok(())
    }

    fn folder(&self, name: &str) -> Result<()> {
        if name.split('/').all(|part| matches!(part, "" | ".")) {
            return Ok(());
        }
        self.destination.create_folder(&RelativePath::new(name)?)
    }

    fn file(&mut self, name: &str, size: u64, mode: u32, content: &mut impl Read) -> Result<()> {
        let path = RelativePath::new(name)?;
        let scratch = self.destination.scratch()?;
        // The server often runs as another user, so of the archive's mode only "executable" is kept.
        let mode = if mode & 0o100 == 0 { 0o644 } else { 0o755 };
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&scratch).at(&scratch)?;
        let mut written = 0;
        loop {
            let length = content.read(&mut self.buffer).map_err(damaged)?;
            if length == 0 {
                break;
            }
            self.charge(length as u64)?;
            file.write_all(&self.buffer[..length]).at(&scratch)?;
            written += length as u64;
        }
        if written != size {
            return Err(damaged(format!("it ends in the middle of {name:?}")));
        }
        self.files += 1;
        self.destination.publish(&scratch, &path)
    }

    fn symlink(&self, name: &str, target: &str) -> Result<()> {
        let path = RelativePath::new(name)?;
        if !stays_inside(Path::new(target), path.folders().count()) {
            return Err(Error::UnsafePath { name: name.to_owned(), reason: "it is a link that could lead outside" });
        }
        let scratch = self.destination.scratch()?;
        symlink(target, &scratch).at(&scratch)?;
        self.destination.publish(&scratch, &path)
    }

    fn hard_link(&self, name: &str, target: &str) -> Result<()> {
        let original = self.destination.resolve(&RelativePath::new(target)?)?;
        if !original.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
            return Err(Error::UnsafePath { name: name.to_owned(), reason: "it is a hard link, but not to a file" });
        }
        let scratch = self.destination.scratch()?;
        fs::hard_link(original, &scratch).at(&scratch)?;
        self.destination.publish(&scratch, &RelativePath::new(name)?)
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limit { Err(Error::UnpackLimit(self.limit)) } else { Ok(()) }
    }
}

/// A link `depth` folders down may climb that far and then only descend: after a name, which may itself be a
/// link, `..` could lead anywhere.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let parts = target.components().filter(|part| *part != Component::CurDir);
    let climbs = parts.clone().take_while(|part| *part == Component::ParentDir).count();
    climbs <= depth && parts.skip(climbs).all(|part| matches!(part, Component::Normal(_)))
}

/// A reader that fails once its allowance is spent.
struct Rationed<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("it has an overlong header"))?);
        Ok(length)
    }
}

fn text(name: &[u8]) -> Result<String> {
    String::from_utf8(name.to_owned()).map_err(|_| damaged("an entry's name is not UTF-8"))
}

/// The cause can quote raw bytes of the archive.
fn damaged(cause: impl ToString) -> Error {
    Error::Archive(cause.to_string().chars().filter(|c| !c.is_control()).take(200).collect())
}
