//! Lays the layers of an image over one another, as a container runtime would, for its folder
//! `/models` alone.

use std::{collections::BTreeMap, fs};

use tar::EntryType;

use super::text;
use crate::{
    Error, Result,
    destination::{Destination, RelativePath},
    error::At,
};

const ROOT: &str = "models";
/// `.wh.x` deletes the `x` of the layers below, and `.wh..wh..opq` all that they have in its
/// folder.
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..opq";

/// What the layers so far have written. Nothing else in the destination is ever removed.
#[derive(Default)]
pub(super) struct Overlay {
    layer: usize,
    written: BTreeMap<String, Written>,
}

struct Written {
    layer: usize,
    is_folder: bool,
}

impl Overlay {
    pub fn next_layer(&mut self) {
        self.layer += 1;
    }

    pub fn has_files(&self) -> bool {
        self.written.values().any(|written| !written.is_folder)
    }

    /// Makes room for an entry, and returns its name and link target in the destination, if it is
    /// to be written.
    pub fn place(
        &mut self,
        destination: &Destination,
        kind: EntryType,
        name: &[u8],
        target: &[u8],
    ) -> Result<Option<(String, String)>> {
        let mut parts = segments(name);
        match parts.next() {
            Some(b"models") => {}
            Some(b".wh.models") => return self.remove_below(destination, "").map(|()| None),
            _ => return Ok(None),
        }
        let path = text(&parts.collect::<Vec<_>>().join(&b'/'))?;
        let (folder, last) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        match last.strip_prefix(WHITEOUT) {
            None if path.is_empty() => return Ok(None),
            None => {}
            Some(OPAQUE) => return self.remove_below(destination, folder).map(|()| None),
            Some(hidden) => {
                return self
                    .remove(destination, &format!("{folder}{hidden}"))
                    .map(|()| None);
            }
        }

        let is_folder = kind.is_dir();
        if self
            .written
            .get(&path)
            .is_some_and(|lower| !(lower.is_folder && is_folder))
        {
            self.remove(destination, &path)?;
        }
        // A layer need not list the folders that lead to an entry.
        for (end, _) in path.match_indices('/') {
            self.written.insert(
                path[..end].to_owned(),
                Written {
                    layer: self.layer,
                    is_folder: true,
                },
            );
        }
        self.written.insert(
            path.clone(),
            Written {
                layer: self.layer,
                is_folder,
            },
        );
        let target = link_target(kind, &path, &text(target)?)?;
        Ok(Some((path, target)))
    }

    fn remove(&mut self, destination: &Destination, path: &str) -> Result<()> {
        self.remove_below(destination, &format!("{path}/"))?;
        self.remove_one(destination, path)
    }

    fn remove_below(&mut self, destination: &Destination, prefix: &str) -> Result<()> {
        let below = self
            .written
            .range(prefix.to_owned()..)
            .map(|(path, _)| path);
        let below: Vec<_> = below
            .take_while(|path| path.starts_with(prefix))
            .cloned()
            .collect();
        below
            .iter()
            .rev()
            .try_for_each(|path| self.remove_one(destination, path))
    }

    /// Only what a lower layer wrote can be hidden.
    fn remove_one(&mut self, destination: &Destination, path: &str) -> Result<()> {
        if self
            .written
            .get(path)
            .is_none_or(|written| written.layer == self.layer)
        {
            return Ok(());
        }
        let on_disk = destination.resolve(&RelativePath::new(path)?)?;
        if self
            .written
            .remove(path)
            .is_some_and(|written| written.is_folder)
        {
            // It stays if it also holds files that are not the image's.
            let _ = fs::remove_dir(&on_disk);
            return Ok(());
        }
        fs::remove_file(&on_disk).at(&on_disk)
    }
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/')
        .filter(|part| !matches!(*part, b"" | b"."))
}

/// A hard link, and a symbolic one that starts with `/`, name their target from the root of the
/// image.
fn link_target(kind: EntryType, path: &str, target: &str) -> Result<String> {
    if !(kind.is_hard_link() || kind.is_symlink() && target.starts_with('/')) {
        return Ok(target.to_owned());
    }
    let from_root = target.trim_start_matches("./").trim_start_matches('/');
    let Some(inside) = from_root
        .strip_prefix(ROOT)
        .and_then(|rest| rest.strip_prefix('/'))
    else {
        return Err(Error::UnsafePath {
            name: path.to_owned(),
            reason: "it is a link to something outside /models",
        });
    };
    let climbs = if kind.is_symlink() {
        path.matches('/').count()
    } else {
        0
    };
    Ok("../".repeat(climbs) + inside)
}
