//! What a pull has finished, kept so that a later one can go on from there.
//!
//! The journal has a line `NAME 0..8` for each part that is whole in the unfinished file NAME, and
//! `NAME gzip` if the parts came with that `Content-Encoding`. NAME stands for the object's
//! identity, so what is left of one version is never mistaken for another.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use super::Object;
use crate::{
    Result,
    destination::{BOOT, Destination},
    digest::digest,
    error::At,
};

const FILE: &str = "journal";

/// Parts are not flushed, so their name holds for one boot.
pub(super) fn name(object: &Object) -> String {
    let Object {
        path,
        url,
        size,
        version,
        checksum,
        ..
    } = object;
    // A signed URL is new at every pull, so a digest is the better name.
    let content = checksum
        .as_ref()
        .filter(|checksum| checksum.is_identity())
        .ok_or(url.as_str());
    digest([format!("{:?}", (&*BOOT, path, content, size, version))])
}

/// Its methods that return a result block.
pub(super) struct Journal {
    path: PathBuf,
    file: File,
    /// The lines of earlier pulls that still hold.
    earlier: HashSet<String>,
}

impl Journal {
    /// Keeps what earlier pulls left of the `wanted` names, and clears away the rest.
    pub fn open(destination: &Destination, wanted: &HashSet<String>) -> Result<Self> {
        let staging = destination.staging();
        let path = staging.join(FILE);
        let text = fs::read_to_string(&path).unwrap_or_default();
        // A full disk can cut the last line short.
        let lines = text
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n')?.split_once(' '));
        let has_data = |name| {
            staging
                .join(name)
                .symlink_metadata()
                .is_ok_and(|data| data.is_file())
        };
        let kept: Vec<_> = lines
            .filter(|(name, _)| wanted.contains(*name) && has_data(*name))
            .collect();

        let unfinished: HashSet<_> = kept.iter().map(|line| line.0).collect();
        destination.sweep(|name| name == FILE || unfinished.contains(name))?;
        let earlier: HashSet<_> = kept.iter().map(|(name, event)| line(name, event)).collect();
        let scratch = destination.scratch()?;
        let mut file = File::options()
            .append(true)
            .create_new(true)
            .open(&scratch)
            .at(&scratch)?;
        file.write_all(String::from_iter(earlier.iter().map(String::as_str)).as_bytes())
            .at(&scratch)?;
        fs::rename(&scratch, &path).at(&path)?;
        Ok(Self {
            path,
            file,
            earlier,
        })
    }

    /// Whether an earlier pull recorded this.
    pub fn has(&self, name: &str, event: &str) -> bool {
        self.earlier.contains(&line(name, event))
    }

    pub fn record(&self, name: &str, event: &str) -> Result<()> {
        (&self.file)
            .write_all(line(name, event).as_bytes())
            .at(&self.path)
    }
}

fn line(name: &str, event: &str) -> String {
    format!("{name} {event}\n")
}
