//! Writes the files of a commit from a pack.

use std::{
    error::Error as StdError,
    fs::{self, File},
    io::{self, BufReader},
    path::Path,
    sync::atomic::AtomicBool,
};

use gix_hash::ObjectId;
use gix_object::{ObjectRef, tree::EntryKind};
use gix_pack::{Bundle, bundle::write::Options, cache};

use super::{lfs::Pointer, protocol::Head};
use crate::{
    Error, Result, archive::Unpacker, destination::Destination, error::At, filter::Filter,
    source::child,
};

/// An object is kept in memory whole. Hosts refuse files far smaller than this, and send their
/// owners to LFS.
const MAX_OBJECT: usize = 2 << 30;

pub(super) struct Checkout {
    pub files: usize,
    pub bytes: u64,
    /// The files that are still to come from LFS.
    pub pointers: Vec<Pointer>,
}

/// `saved` is what [`Head::fetch`] saved, in a folder that may be filled. It blocks.
pub(super) fn checkout(
    head: &Head,
    saved: &Path,
    destination: &Destination,
    filter: &Filter,
    limit: Option<u64>,
) -> Result<Checkout> {
    let mut unpacker = Unpacker::new(destination, saved.metadata().at(saved)?.len(), limit);
    let pack = index(head, saved)?;
    let (mut buffer, mut pointers, mut listed) = (Vec::new(), Vec::new(), 0);
    let root = read(&pack, head.commit, &mut buffer)?
        .into_commit()
        .ok_or_else(misshapen)?
        .tree();

    let mut pending = vec![(String::new(), EntryKind::Tree, root)];
    while let Some((path, kind, id)) = pending.pop() {
        listed += usize::from(kind != EntryKind::Tree);
        if kind != EntryKind::Tree && !filter.passes(&path) {
            continue;
        }
        // A submodule is an empty folder, as after a plain clone.
        if kind == EntryKind::Commit {
            unpacker.folder(&path)?;
            continue;
        }
        match (kind, read(&pack, id, &mut buffer)?) {
            (EntryKind::Tree, ObjectRef::Tree(tree)) => {
                for entry in tree.entries {
                    unpacker.admit()?;
                    pending.push((
                        child(&path, name(entry.filename)?)?,
                        entry.mode.kind(),
                        entry.oid.to_owned(),
                    ));
                }
            }
            (EntryKind::Link, ObjectRef::Blob(target)) => {
                unpacker.symlink(&path, &String::from_utf8_lossy(target.data))?
            }
            (EntryKind::Blob | EntryKind::BlobExecutable, ObjectRef::Blob(mut blob)) => {
                let mode = if kind == EntryKind::BlobExecutable {
                    0o777
                } else {
                    0o666
                };
                match Pointer::parse(&path, blob.data) {
                    Some(pointer) => pointers.push(pointer),
                    None => unpacker.file(&path, blob.data.len() as u64, mode, &mut blob.data)?,
                }
            }
            _ => return Err(misshapen()),
        }
    }
    match (listed, unpacker.files + pointers.len()) {
        (0, _) => Err(Error::Empty),
        (_, 0) => Err(Error::AllFiltered(listed)),
        _ => Ok(Checkout {
            files: unpacker.files,
            bytes: unpacker.bytes,
            pointers,
        }),
    }
}

/// Stores the pack with an index, which also checks it and finds the hash of every object.
fn index(head: &Head, saved: &Path) -> Result<Bundle> {
    let file = BufReader::new(File::open(saved).at(saved)?);
    let mut pack = BufReader::new(head.pack(file).map_err(|error| damaged(&error))?);
    let options = Options {
        alloc_limit_bytes: Some(MAX_OBJECT),
        ..Options::default()
    };
    let (progress, interrupt) = (&mut gix_utils::progress::Discard, &AtomicBool::new(false));
    let (no_bases, hash) = (None::<gix_object::find::Never>, gix_hash::Kind::Sha1);
    let written = Bundle::write_to_directory(
        &mut pack,
        saved.parent(),
        progress,
        interrupt,
        no_bases,
        hash,
        options,
    );
    let written = written.map_err(|error| {
        match causes(&error).find_map(|cause| cause.downcast_ref::<io::Error>()) {
            Some(cause) if cause.kind() == io::ErrorKind::StorageFull => {
                Error::at(saved, cause.kind().into())
            }
            _ => damaged(&error),
        }
    })?;
    fs::remove_file(saved).at(saved)?;
    written
        .to_bundle()
        .ok_or_else(misshapen)?
        .map_err(|error| damaged(&error))
}

fn read<'a>(pack: &Bundle, id: ObjectId, buffer: &'a mut Vec<u8>) -> Result<ObjectRef<'a>> {
    let found = pack.find(
        &id,
        buffer,
        &mut gix_zlib::Inflate::default(),
        &mut cache::Never,
    );
    let (data, _) = found
        .map_err(|error| damaged(&error))?
        .ok_or_else(misshapen)?;
    data.decode().map_err(|error| damaged(&error))
}

fn name(bytes: &[u8]) -> Result<&str> {
    let refuse = |reason| Error::UnsafePath {
        name: String::from_utf8_lossy(bytes).into_owned(),
        reason,
    };
    // Git refuses it too: its hooks and settings would run for whoever next calls git in the
    // destination.
    if bytes.eq_ignore_ascii_case(b".git") {
        return Err(refuse("that name is git's own"));
    }
    str::from_utf8(bytes).map_err(|_| refuse("its name is not UTF-8"))
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn damaged(error: &(dyn StdError + 'static)) -> Error {
    Error::Protocol(format!(
        "the git server's pack cannot be read: {}",
        crate::net::root_cause(error)
    ))
}

fn misshapen() -> Error {
    Error::Protocol("the git server's pack lacks a part of the commit".into())
}
