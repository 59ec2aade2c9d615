//! The folder of models on a node. Only what is named like a model's folder is ever touched.

use std::fs;
use std::io::{ErrorKind, Result};
use std::path::Path;

use crate::backoff;

const TRASH: &str = ".salver-trash-";

pub(super) struct Disk<'a>(pub &'a Path);

impl Disk<'_> {
    pub fn models(&self) -> Result<Vec<String>> {
        let is_digest = |name: &String| name.len() == 16 && name.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
        Ok(names(self.0)?.into_iter().filter(is_digest).collect())
    }

    /// An empty folder does not count: the kubelet makes one for any pod that mounts it.
    pub fn has(&self, model: &str) -> Result<bool> {
        Ok(!names(&self.0.join(model))?.is_empty())
    }

    /// Deleting takes a while, during which a new cache could start to fill the folder. A rename takes none.
    pub fn discard(&self, model: &str) -> Result<()> {
        fs::rename(self.0.join(model), self.0.join(format!("{TRASH}{:x}", backoff::random())))
    }

    pub fn empty_trash(&self) -> Result<()> {
        for path in names(self.0)?.iter().filter(|name| name.starts_with(TRASH)).map(|name| self.0.join(name)) {
            if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path)? } else { fs::remove_file(path)? }
        }
        Ok(())
    }
}

fn names(folder: &Path) -> Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_model_folders_are_deleted_and_no_link_is_followed() {
        let root = tempfile::tempdir().unwrap();
        let (disk, theirs) = (Disk(root.path()), root.path().join("notes"));
        for folder in ["0123456789abcdef", "notes"] {
            fs::create_dir(root.path().join(folder)).unwrap();
            fs::write(root.path().join(folder).join("file"), "").unwrap();
        }
        for link in ["0123456789abcdef/link", "ffffffffffffffff"] {
            std::os::unix::fs::symlink(&theirs, root.path().join(link)).unwrap();
        }
        assert!(disk.has("0123456789abcdef").unwrap());

        disk.models().unwrap().iter().for_each(|model| disk.discard(model).unwrap());
        disk.empty_trash().unwrap();
        assert_eq!(names(root.path()).unwrap(), ["notes"]);
        assert_eq!(names(&theirs).unwrap(), ["file"]);
        assert!(!disk.has("0123456789abcdef").unwrap());
    }
}
