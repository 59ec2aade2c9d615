//! Walks a model's files by descriptor. A tenant may write into a download's folder, so no path in
//! one can be trusted to stay what it was, and no link is followed.

use std::ffi::{CStr, CString};
use std::io::{Error, Result};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, FileType, IFlags, Mode, OFlags};
use rustix::io::Errno;

const DEEPEST: usize = 128;
const OPEN: OFlags = OFlags::NOFOLLOW
    .union(OFlags::NONBLOCK)
    .union(OFlags::CLOEXEC)
    .union(OFlags::NOCTTY);

pub(crate) fn open(folder: &Path) -> Result<OwnedFd> {
    Ok(fs::open(folder, OPEN | OFlags::DIRECTORY, Mode::empty())?)
}

fn enter(parent: &OwnedFd, name: &CStr) -> Result<OwnedFd> {
    Ok(fs::openat(
        parent,
        name,
        OPEN | OFlags::DIRECTORY,
        Mode::empty(),
    )?)
}

fn entries(folder: &OwnedFd, depth: usize) -> Result<Vec<(CString, FileType)>> {
    if depth > DEEPEST {
        return Err(Error::other(format!(
            "its folders are nested more than {DEEPEST} deep"
        )));
    }
    let mut found = Vec::new();
    for entry in Dir::read_from(folder)? {
        let name = entry?.file_name().to_owned();
        if ![c".", c".."].contains(&&*name) {
            let mode = fs::statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
            found.push((name, FileType::from_raw_mode(mode)));
        }
    }
    Ok(found)
}

/// Gives every file of `from` a second name in `to`, and flushes both to the disk.
pub(crate) fn link(from: &OwnedFd, to: &OwnedFd, depth: usize) -> Result<()> {
    for (name, kind) in entries(from, depth)? {
        match kind {
            FileType::Directory => {
                fs::mkdirat(to, &name, Mode::from_raw_mode(0o755))?;
                link(&enter(from, &name)?, &enter(to, &name)?, depth + 1)?;
            }
            FileType::RegularFile => {
                let file = fs::openat(from, &name, OPEN, Mode::empty())?;
                // An immutable file cannot be linked. Nor does every initializer flush what it has
                // downloaded.
                set_immutable(&file, false)?;
                fs::fsync(&file)?;
                fs::linkat(from, &name, to, &name, AtFlags::empty())?;
            }
            FileType::Symlink => fs::linkat(from, &name, to, &name, AtFlags::empty())?,
            _ => {}
        }
    }
    Ok(fs::fsync(to)?)
}

/// Sets or clears the immutable flag of a folder and of all in it. Returns whether the file system
/// has that flag.
///
/// It applies to root too, and so works however a pod mounts the folder.
pub(crate) fn seal(folder: &OwnedFd, is_sealed: bool, depth: usize) -> Result<bool> {
    if !set_immutable(folder, is_sealed)? {
        return Ok(false);
    }
    for (name, kind) in entries(folder, depth)? {
        match kind {
            FileType::Directory => seal(&enter(folder, &name)?, is_sealed, depth + 1)?,
            FileType::RegularFile => {
                set_immutable(&fs::openat(folder, &name, OPEN, Mode::empty())?, is_sealed)?
            }
            _ => continue,
        };
    }
    Ok(true)
}

pub(crate) fn set_immutable(file: &OwnedFd, is_immutable: bool) -> Result<bool> {
    let changed = fs::ioctl_getflags(file).and_then(|flags| {
        match flags.contains(IFlags::IMMUTABLE) == is_immutable {
            true => Ok(()),
            false => fs::ioctl_setflags(file, flags ^ IFlags::IMMUTABLE),
        }
    });
    match changed {
        Ok(()) => Ok(true),
        // The last is for a node that runs in a user namespace.
        Err(Errno::NOTTY | Errno::OPNOTSUPP | Errno::INVAL | Errno::PERM) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
