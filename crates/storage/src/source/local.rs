//! `file://` and plain paths. Nothing is copied: the destination gets a link to each top-level
//! entry.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::{MetadataExt, symlink},
    path::{self, Path, PathBuf},
};

use crate::{
    Error, Result, Totals,
    archive::{self, Format, Packed},
    destination::{Destination, RelativePath},
    error::At,
    filter::Filter,
    redact,
};

/// Links or unpacks the model. It blocks.
pub(crate) fn link(
    source: &Path,
    destination: &Destination,
    filter: &Filter,
    unpack_limit: Option<u64>,
) -> Result<Totals> {
    destination.remove_earlier(|_, _, _| false)?;
    let entries = filter.select(list(source)?, |(name, _)| name)?;
    let totals = measure(entries.iter().map(|(_, path)| path.clone()).collect());
    if let [(name, path)] = entries.as_slice()
        && let Some(format) = Format::of(name)
        && path.is_file()
    {
        return archive::unpack(&[(Packed::Local(path), format)], destination, unpack_limit)
            .map(|()| totals);
    }
    for (name, path) in &entries {
        let name = RelativePath::new(name)?;
        let link = destination.resolve(&name)?;
        // The source may be the destination itself, where a new link would point at its own name.
        let is_in_place = link
            .canonicalize()
            .is_ok_and(|link| path.canonicalize().is_ok_and(|path| path == link));
        if !is_in_place
            && path
                .canonicalize()
                .is_ok_and(|path| path != destination.root())
        {
            let scratch = destination.scratch()?;
            symlink(path, &scratch).at(&scratch)?;
            destination.publish(&scratch, &name)?;
        }
    }
    Ok(totals)
}

/// The name, size and time of each entry that a pull would link or unpack. It blocks.
pub(crate) fn describe(source: &Path, filter: &Filter) -> Result<Vec<String>> {
    let describe = |(_, path): (String, PathBuf)| {
        let stamp = path
            .metadata()
            .ok()
            .map(|found| (found.len(), found.mtime(), found.mtime_nsec()));
        format!("{path:?} {stamp:?}")
    };
    Ok(filter
        .select(list(source)?, |(name, _)| name)?
        .into_iter()
        .map(describe)
        .collect())
}

/// The file itself, or a folder's entries that are not hidden, by name and absolute path.
pub(crate) fn list(source: &Path) -> Result<Vec<(String, PathBuf)>> {
    let source = path::absolute(source).at(source)?;
    let named = |path: PathBuf| {
        (
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            path,
        )
    };
    match fs::read_dir(&source) {
        Ok(entries) => {
            let mut entries = entries
                .map(|entry| Ok(named(entry.at(&source)?.path())))
                .collect::<Result<Vec<_>>>()?;
            entries.retain(|(name, _)| !name.starts_with('.'));
            Ok(entries)
        }
        Err(error) if error.kind() == ErrorKind::NotADirectory && source.exists() => {
            Ok(vec![named(source)])
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Error::NotFound(redact(&source.to_string_lossy())))
        }
        Err(error) => Err(error).at(&source),
    }
}

/// Counts files and bytes for the summary, passing over what cannot be read and links to folders.
fn measure(mut pending: Vec<PathBuf>) -> Totals {
    let (mut files, mut bytes) = (0, 0u64);
    while let Some(path) = pending.pop() {
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => {
                (files, bytes) = (files + 1, bytes.saturating_add(metadata.len()))
            }
            Ok(_) if !path.is_symlink() => {
                pending.extend(
                    fs::read_dir(path)
                        .into_iter()
                        .flatten()
                        .flatten()
                        .map(|entry| entry.path()),
                );
            }
            _ => {}
        }
    }
    Totals { files, bytes }
}
