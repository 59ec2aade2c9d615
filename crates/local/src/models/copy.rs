//! A process's own copy of a cached model. Permissions would not do, since they do not bind root.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

/// Copies the contents of `source` into `target`. Where the file system can, the files share their
/// blocks until one is written. With `is_only_read` they are hard links, which also outlive the
/// removal of `source`.
pub(super) async fn tree(source: &Path, target: &Path, is_only_read: bool) -> io::Result<()> {
    let (source, target) = (source.to_owned(), target.to_owned());
    tokio::task::spawn_blocking(move || copy(&source, &target, is_only_read)).await?
}

fn copy(source: &Path, target: &Path, is_only_read: bool) -> io::Result<()> {
    fs::create_dir_all(target)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let (from, to, kind) = (
            entry.path(),
            target.join(entry.file_name()),
            entry.file_type()?,
        );
        if kind.is_dir() {
            copy(&from, &to, is_only_read)?;
            continue;
        }
        // Another model's link may be there, and a copy would write through it.
        let _ = fs::remove_file(&to);
        if kind.is_symlink() {
            symlink(fs::read_link(&from)?, &to)?;
        } else if is_only_read {
            // A read-only cache is often on another file system.
            fs::hard_link(&from, &to).or_else(|_| symlink(&from, &to))?;
        } else {
            fs::copy(&from, &to)?;
        }
    }
    Ok(())
}
