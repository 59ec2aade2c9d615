//! A group's folder on a node, laid out as [`layout`] says. Only what is named like a model's
//! folder is ever touched.

use std::fs;
use std::io::{ErrorKind, Result};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock, fsync};
use salver_plan::cache_layout::{self as layout, DOWNLOADS, PUBLISHED};

use crate::tree;

/// What is being deleted or built has such a name.
const TRASH: &str = ".salver-trash-";

pub(crate) struct Disk<'a>(pub &'a Path);

impl Disk<'_> {
    /// Groups may share a folder, and then their agents take turns.
    pub fn lock(&self) -> Result<OwnedFd> {
        let root = tree::open(self.0)?;
        flock(&root, FlockOperation::LockExclusive)?;
        Ok(root)
    }

    pub fn folders(&self, area: &str) -> Result<Vec<String>> {
        Ok(names(&self.0.join(area))?
            .into_iter()
            .filter(|name| layout::is_folder(name))
            .collect())
    }

    /// An empty folder does not count: the kubelet makes one for any pod that mounts it.
    pub fn has(&self, area: &str, folder: &str) -> Result<bool> {
        Ok(!names(&self.0.join(area).join(folder))?.is_empty())
    }

    /// Makes a download's folder as the kubelet would, with the mode of the group's.
    pub fn prepare(&self, folder: &str) -> Result<()> {
        for path in [self.0.join(DOWNLOADS), self.0.join(DOWNLOADS).join(folder)]
            .iter()
            .filter(|path| !path.exists())
        {
            fs::create_dir(path)?;
            fs::set_permissions(path, self.0.metadata()?.permissions())?;
        }
        Ok(())
    }

    /// Makes a finished download appear, all at once, as the folder that services mount.
    pub fn publish(&self, folder: &str, in_claim: &str) -> Result<()> {
        self.link(
            &self.0.join(DOWNLOADS).join(folder),
            &self.0.join(PUBLISHED).join(folder),
            in_claim,
        )
    }

    /// Shows a published model to the claims that cover the whole of the group's folder.
    pub fn publish_at_root(&self, folder: &str, in_claim: &str) -> Result<()> {
        self.link(
            &self.0.join(PUBLISHED).join(folder).join(in_claim),
            &self.0.join(in_claim),
            "",
        )
    }

    fn link(&self, from: &Path, to: &Path, inner: &str) -> Result<()> {
        let area = to.parent().unwrap_or(self.0);
        let staging = trash(area);
        fs::create_dir_all(staging.join(inner))?;
        tree::link(&tree::open(from)?, &tree::open(&staging.join(inner))?, 0)?;
        for made in staging
            .join(inner)
            .ancestors()
            .take_while(|path| *path != area)
        {
            fsync(tree::open(made)?)?;
        }
        fs::rename(staging, to)?;
        Ok(fsync(tree::open(area)?)?)
    }

    /// Returns whether the file system can make files immutable.
    pub fn seal(&self, folder: &str) -> Result<bool> {
        tree::seal(&tree::open(&self.0.join(PUBLISHED).join(folder))?, true, 0)
    }

    /// Deleting takes a while, during which a new cache could start to fill the folder. A rename
    /// takes none.
    pub fn discard(&self, area: &str, folder: &str) -> Result<()> {
        let path = self.0.join(area).join(folder);
        if let Ok(folder) = tree::open(&path) {
            tree::set_immutable(&folder, false)?;
        }
        fs::rename(path, trash(&self.0.join(area)))
    }

    pub fn empty_trash(&self, area: &str) -> Result<()> {
        let area = self.0.join(area);
        let remove = |path: PathBuf| {
            if !path.symlink_metadata()?.is_dir() {
                return fs::remove_file(path);
            }
            // What is too deep to be unsealed was never sealed.
            let _ = tree::seal(&tree::open(&path)?, false, 0);
            fs::remove_dir_all(path)
        };
        let all = names(&area)?
            .into_iter()
            .filter(|name| name.starts_with(TRASH));
        all.map(|name| remove(area.join(name)))
            .fold(Ok(()), Result::and)
    }
}

fn trash(area: &Path) -> PathBuf {
    area.join(format!("{TRASH}{:x}", fastrand::u64(..)))
}

fn names(folder: &Path) -> Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_model_folders_are_published_and_deleted_and_no_link_is_followed() {
        const MODEL: &str = "0123456789abcdef";
        let root = tempfile::tempdir().unwrap();
        let disk = Disk(root.path());
        let downloads = root.path().join(DOWNLOADS);
        let theirs = downloads.join("notes");
        for folder in ["0123456789abcdef/inner", "notes"] {
            fs::create_dir_all(downloads.join(folder)).unwrap();
            fs::write(downloads.join(folder).join("file"), "").unwrap();
        }
        for link in ["0123456789abcdef/link", "ffffffffffffffff"] {
            std::os::unix::fs::symlink(&theirs, downloads.join(link)).unwrap();
        }
        assert!(disk.publish("ffffffffffffffff", "models/a").is_err());
        disk.publish(MODEL, "models/a").unwrap();
        let published = root.path().join(PUBLISHED).join(MODEL).join("models/a");
        assert!(published.join("inner/file").is_file() && published.join("link").is_symlink());
        if disk.seal(MODEL).unwrap() {
            assert!(
                ["inner/file", "new"]
                    .iter()
                    .all(|name| fs::write(published.join(name), "x").is_err())
            );
        }
        fs::write(theirs.join("file"), "still theirs").unwrap();

        for area in [DOWNLOADS, PUBLISHED] {
            disk.folders(area)
                .unwrap()
                .iter()
                .for_each(|folder| disk.discard(area, folder).unwrap());
            disk.empty_trash(area).unwrap();
            assert!(!disk.has(area, MODEL).unwrap());
        }
        assert_eq!(names(&downloads).unwrap(), ["notes"]);
        assert_eq!(names(&theirs).unwrap(), ["file"]);
    }
}
