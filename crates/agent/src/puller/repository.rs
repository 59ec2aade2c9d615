//! The server's folder of models. A model appears in it whole, by a rename, with a note of where it
//! came from.

use std::fs;
use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};

use super::list::is_name;

/// Servers pass over a hidden folder.
const STAGING: &str = ".salver-staging";
const SOURCE: &str = ".salver-source";

pub(super) struct Repository(pub PathBuf);

impl Repository {
    /// Returns the models, whole or not, that an earlier run put here.
    pub fn open(&self) -> Result<Vec<String>> {
        fs::create_dir_all(self.0.join(STAGING))?;
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.0)?.chain(fs::read_dir(self.0.join(STAGING))?) {
            let entry = entry?;
            let name = entry.file_name().into_string().ok();
            names.extend(name.filter(|name| is_name(name) && entry.path().join(SOURCE).exists()));
        }
        Ok(names)
    }

    pub fn holds(&self, name: &str, uri: &str) -> bool {
        is_from(&self.0.join(name), uri)
    }

    /// The folder to download into. What an earlier attempt at the same URI left there is kept, to
    /// resume from.
    pub fn stage(&self, name: &str, uri: &str) -> Result<PathBuf> {
        let staging = self.staging(name);
        if !is_from(&staging, uri) {
            remove(&staging)?;
            fs::create_dir_all(&staging)?;
            fs::write(staging.join(SOURCE), uri)?;
        }
        Ok(staging)
    }

    pub fn publish(&self, name: &str) -> Result<()> {
        self.discard(name)?;
        fs::rename(self.staging(name), self.0.join(name))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        remove(&self.staging(name))?;
        self.discard(name)
    }

    /// The note goes first, so that a kill never leaves half a model that passes for a whole one.
    fn discard(&self, name: &str) -> Result<()> {
        unless_absent(fs::remove_file(self.0.join(name).join(SOURCE)))?;
        remove(&self.0.join(name))
    }

    fn staging(&self, name: &str) -> PathBuf {
        self.0.join(STAGING).join(name)
    }
}

fn is_from(folder: &Path, uri: &str) -> bool {
    fs::read(folder.join(SOURCE)).is_ok_and(|source| source == uri.as_bytes())
}

fn remove(folder: &Path) -> Result<()> {
    unless_absent(fs::remove_dir_all(folder))
}

fn unless_absent(result: Result<()>) -> Result<()> {
    result.or_else(|error| {
        if error.kind() == ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_replaced_only_when_its_successor_is_whole_and_is_found_after_a_restart() {
        let root = tempfile::tempdir().unwrap();
        let repository = Repository(root.path().to_owned());
        let has = |file: &str| root.path().join("iris").join(file).exists();
        fs::create_dir(root.path().join("not-ours")).unwrap();
        fs::write(
            repository
                .stage("iris", "s3://first")
                .unwrap()
                .join("first"),
            "",
        )
        .unwrap();
        repository.publish("iris").unwrap();
        assert_eq!(repository.open().unwrap(), ["iris"]);

        fs::write(
            repository
                .stage("iris", "s3://abandoned")
                .unwrap()
                .join("abandoned"),
            "",
        )
        .unwrap();
        fs::write(
            repository
                .stage("iris", "s3://second")
                .unwrap()
                .join("second"),
            "",
        )
        .unwrap();
        assert!(repository.holds("iris", "s3://first") && has("first"));
        repository.stage("iris", "s3://second").unwrap();
        repository.publish("iris").unwrap();
        assert_eq!(
            ["first", "abandoned", "second"].map(has),
            [false, false, true]
        );

        repository.remove("iris").unwrap();
        assert!(repository.open().unwrap().is_empty() && root.path().join("not-ours").exists());
    }
}
