//! Tells when files have been edited. The system's events say when to look, and stamps say whether
//! anything that matters has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};
use rustix::fs::fstat;
use tokio::sync::Notify;

use crate::error::Result;

/// Of one model. The files at the top, which matter most, are found first.
const MOST_FILES: usize = 10_000;

/// A file's inode, size and time of writing.
type Stamp = (u64, u64, i64, i64);

/// How some files were at one moment.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Stamps {
    files: BTreeMap<PathBuf, Option<Stamp>>,
    /// An event in one of these may be about those files.
    folders: BTreeSet<PathBuf>,
}

impl Stamps {
    /// Of these very files and folders. A folder's stamp changes when an entry comes or goes.
    pub fn of_manifests(paths: &[PathBuf]) -> Self {
        let mut stamps = Self::default();
        for path in paths {
            stamps.add(path, fs::metadata(path).ok().as_ref());
            stamps.add_surroundings(path);
        }
        stamps
    }

    /// Of all that these files and folders hold, but for what tools and logs write there.
    pub fn of_models(paths: &[PathBuf]) -> Self {
        let mut stamps = Self::default();
        let outputs = [fstat(io::stdout()), fstat(io::stderr())].map(|it| Some(it.ok()?.st_ino));
        for root in paths {
            stamps.add_surroundings(root);
            let mut pending = std::collections::VecDeque::from([root.clone()]);
            if root.is_file() {
                pending.push_back(root.with_file_name("requirements.txt"));
            }
            for _ in 0..MOST_FILES {
                let Some(path) = pending.pop_front() else {
                    break;
                };
                match fs::metadata(&path) {
                    Ok(found) if outputs.contains(&Some(found.ino())) => {}
                    Ok(found) if found.is_file() => stamps.add(&path, Some(&found)),
                    Ok(_) if path == *root || !path.is_symlink() => {
                        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                        let mut entries = Vec::from_iter(entries.map(|entry| entry.path()));
                        entries.retain(|entry| !is_incidental(entry));
                        entries.sort();
                        pending.extend(entries);
                        stamps.folders.extend(path.canonicalize());
                    }
                    _ => {}
                }
            }
        }
        stamps
    }

    fn add(&mut self, path: &Path, found: Option<&Metadata>) {
        let stamp = found.map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()));
        self.files.insert(path.to_owned(), stamp);
    }

    /// Editors and trainers replace a file, a folder or a link, which only its parent sees.
    fn add_surroundings(&mut self, path: &Path) {
        for path in [path::absolute(path), path.canonicalize()].iter().flatten() {
            let mut above = path.ancestors().skip(1);
            let parent = above.find_map(|folder| folder.canonicalize().ok());
            let own = path.canonicalize().ok().filter(|it| it.is_dir());
            self.folders.extend(parent.into_iter().chain(own));
        }
    }

    /// A file that has come, gone or changed since `earlier`.
    pub fn first_change<'a>(&'a self, earlier: &'a Self) -> Option<&'a Path> {
        let mut paths = self.files.keys().chain(earlier.files.keys());
        let changed = paths.find(|path| self.files.get(*path) != earlier.files.get(*path));
        changed.map(PathBuf::as_path)
    }
}

fn is_incidental(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || ["__pycache__", "node_modules", "build"].contains(&&*name)
        || [".log", ".egg-info", "~"]
            .iter()
            .any(|it| name.ends_with(it))
        || path.join("pyvenv.cfg").exists()
}

pub(crate) struct Watcher {
    watcher: RecommendedWatcher,
    /// Each with its inode, since a folder that is made anew needs a new watch.
    watched: BTreeSet<(PathBuf, u64)>,
    touched: Arc<Notify>,
}

impl Watcher {
    pub fn new() -> Result<Self> {
        let touched = Arc::new(Notify::new());
        let sender = Arc::clone(&touched);
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // Taking stamps opens folders, which is an event too.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                sender.notify_one();
            }
        })?;
        Ok(Self {
            watcher,
            watched: BTreeSet::new(),
            touched,
        })
    }

    /// Watches the folders of these files, and no others.
    pub fn follow<'a>(&mut self, all: impl Iterator<Item = &'a Stamps>) -> Result<()> {
        let folders = all.flat_map(|stamps| &stamps.folders);
        let wanted = folders.filter_map(|it| Some((it.clone(), it.metadata().ok()?.ino())));
        let wanted = BTreeSet::from_iter(wanted);
        for (folder, _) in self.watched.difference(&wanted) {
            // It may have gone with its folder.
            let _ = self.watcher.unwatch(folder);
        }
        // What changed before its watch began has caused no event.
        if !wanted.is_subset(&self.watched) {
            self.touched.notify_one();
        }
        self.watched = wanted;
        // All of them, since a new folder may have an old one's inode.
        for (folder, _) in &self.watched {
            match self.watcher.watch(folder, RecursiveMode::NonRecursive) {
                Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                    return Err(error.into());
                }
                // Any other error is of a folder that has gone, or that cannot be read.
                _ => {}
            }
        }
        Ok(())
    }

    pub async fn touched(&self) {
        self.touched.notified().await;
    }
}
