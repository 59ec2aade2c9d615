//! Makes a model outlast a loss of power.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::ErrorKind,
    panic,
    path::{Path, PathBuf},
    thread,
};

use crate::{Result, error::At};

/// A file system commits the flushes that wait together, so many small files go much faster side by
/// side.
const THREADS: usize = 16;

/// A pod's emptyDir is not worth the wait: after a crash its initializer runs again before any
/// server reads it.
pub(super) fn is_worthwhile(root: &Path) -> bool {
    !is_in_empty_dir(
        root,
        &fs::read_to_string("/proc/self/mountinfo").unwrap_or_default(),
    )
}

fn is_in_empty_dir(path: &Path, mountinfo: &str) -> bool {
    let mounts = mountinfo.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(3);
        Some((fields.next()?, fields.next()?.replace(r"\040", " ")))
    });
    let nearest = mounts
        .filter(|(_, point)| path.starts_with(point))
        .max_by_key(|(_, point)| point.len());
    nearest.is_some_and(|(origin, _)| origin.contains("/kubernetes.io~empty-dir/"))
}

/// Flushes these paths inside `root`, and the folders between. It blocks.
pub(super) fn flush<'a>(root: &Path, paths: impl Iterator<Item = &'a str>) -> Result<()> {
    let paths = BTreeSet::from_iter(
        paths
            .flat_map(|path| Path::new(path).ancestors())
            .map(|path| root.join(path)),
    );
    let paths = Vec::from_iter(paths);
    let flush_all = |share: &[PathBuf]| share.iter().try_for_each(|path| flush_one(path));
    thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(THREADS).max(1));
        let threads = Vec::from_iter(shares.map(|share| scope.spawn(move || flush_all(share))));
        threads.into_iter().try_for_each(|thread| {
            thread
                .join()
                .unwrap_or_else(|payload| panic::resume_unwind(payload))
        })
    })
}

/// Flushes the folders above `root`, which the pull may have made. Those that it cannot read, it
/// did not make.
pub(super) fn flush_parents(root: &Path) {
    root.ancestors()
        .skip(1)
        .for_each(|folder| drop(flush_one(folder)));
}

/// A link is flushed with its folder.
fn flush_one(path: &Path) -> Result<()> {
    if path.is_symlink() {
        return Ok(());
    }
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some network file systems cannot flush a folder, and have no need to.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::InvalidInput | ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        outcome => outcome.at(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_mount_decides() {
        let mountinfo = "1 0 0:9 / / rw - overlay overlay rw\n2 1 8:1 \
                         /var/lib/kubelet/pods/1/volumes/kubernetes.io~empty-dir/model \
                         /mnt/models rw - ext4 /dev/sda1 rw\n3 2 8:1 /var/models \
                         /mnt/models/my\\040cache rw - ext4 /dev/sda1 rw\n";
        for (path, expected) in [
            ("/mnt/models", true),
            ("/mnt/models/a", true),
            ("/mnt/models/my cache/a", false),
            ("/mnt/models2", false),
        ] {
            assert_eq!(
                is_in_empty_dir(Path::new(path), mountinfo),
                expected,
                "{path}"
            );
        }
    }
}
