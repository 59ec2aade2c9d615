//! Which files of a local model are uploaded.

use std::fs;
use std::path::{Path, PathBuf};

use salver_call::Error;

const DEEPEST_FOLDER: usize = 32;

/// Each file's name in the model, and its path. Hidden files, such as `.env` and `.git`, are no
/// part of a model. A folder from someone else may have links, so none may bring in what is not.
pub fn list(source: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
    let root = fs::canonicalize(source).map_err(|error| Error::at(source.display(), error))?;
    let mut listing = Listing {
        roots: Vec::from_iter(hub_blobs(&root).into_iter().chain([root])),
        files: Vec::new(),
    };
    let own_name = source.file_name().filter(|_| !source.is_dir());
    listing.add(source, Path::new(own_name.unwrap_or_default()))?;
    Ok(listing.files)
}

/// In Hugging Face's cache, the files of `models--NAME/snapshots/COMMIT` link to
/// `models--NAME/blobs`.
fn hub_blobs(folder: &Path) -> Option<PathBuf> {
    let snapshots = folder.ancestors().find(|it| it.ends_with("snapshots"))?;
    let repository = snapshots.parent()?;
    let is_hubs = repository.file_name()?.to_str()?.starts_with("models--");
    is_hubs.then(|| repository.join("blobs"))
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

struct Listing {
    /// Where a link may lead.
    roots: Vec<PathBuf>,
    files: Vec<(String, PathBuf)>,
}

impl Listing {
    fn add(&mut self, path: &Path, name: &Path) -> Result<(), Error> {
        let unreadable = |error| Error::at(path.display(), error);
        let target = fs::canonicalize(path).map_err(unreadable)?;
        let has_target = |root: &PathBuf| {
            (target.strip_prefix(root)).is_ok_and(|below| !below.iter().any(is_hidden))
        };
        if !self.roots.iter().any(has_target) {
            let cause = format!("it links to {target:?}, which is hidden or outside the model");
            let help = "remove the link or, to upload that file, replace the link with a copy";
            return Err(Error::at(path.display(), cause).help(help));
        } else if name.iter().count() > DEEPEST_FOLDER {
            let cause = "its folders are nested too deeply";
            return Err(Error::at(path.display(), cause));
        } else if target.is_dir() {
            for entry in fs::read_dir(path).map_err(unreadable)? {
                let entry = entry.map_err(unreadable)?.file_name();
                if !is_hidden(&entry) {
                    self.add(&path.join(&entry), &name.join(&entry))?;
                }
            }
        } else if target.is_file() {
            let name = name.to_string_lossy().into_owned();
            self.files.push((name, target));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_brings_in_nothing_hidden_or_outside_the_model() {
        let home = tempfile::tempdir().unwrap();
        let model = home.path().join(".cache/models--a--b/snapshots/1");
        for file in ["weights", ".git/config", "../../blobs/2", "../other/key"] {
            fs::create_dir_all(model.join(file).parent().unwrap()).unwrap();
            fs::write(model.join(file), "").unwrap();
        }
        let link = model.join("link");
        let with_link_to = |target| {
            let _ = fs::remove_file(&link);
            symlink(target, &link).unwrap();
            let mut names = Vec::from_iter(list(&model)?.into_iter().map(|(name, _)| name));
            names.sort();
            Ok::<_, Error>(names)
        };
        for target in ["weights", "../../blobs/2"] {
            assert_eq!(with_link_to(target).unwrap(), ["link", "weights"]);
        }
        for (target, cause) in [
            (".", "nested too deeply"),
            ("absent", "No such file"),
            (".git/config", "hidden or outside"),
            ("../other", "hidden or outside"),
            ("../other/key", "hidden or outside"),
        ] {
            let error = with_link_to(target).unwrap_err();
            assert!(error.message.contains(cause), "{target}: {error}");
        }
        // The user has named it.
        assert_eq!(list(&link).unwrap()[0].0, "link");
    }
}
