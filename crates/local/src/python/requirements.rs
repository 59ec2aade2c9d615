//! The `requirements.txt` beside a model.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::{Doing, Result};

pub(crate) struct Requirements {
    pub file: PathBuf,
    /// Its lines and those of the files that it includes, less comments, and a digest of each local
    /// package that they name. Equal texts can share an environment.
    pub text: String,
}

impl Requirements {
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let file = folder.join("requirements.txt");
        if !file.is_file() {
            return Ok(None);
        }
        let file = file.canonicalize().doing("read", &file)?;
        let (mut files, mut text, mut next) = (vec![file.clone()], String::new(), 0);
        while let Some(current) = files.get(next).cloned() {
            let bytes = fs::read(&current).doing("read", &current)?;
            for line in String::from_utf8_lossy(&bytes)
                .lines()
                .map(without_comment)
                .filter(|line| !line.is_empty())
            {
                text.extend([line, "\n"]);
                if let Some(package) = local_package(line, &file) {
                    text.extend([
                        "# ",
                        &fingerprint(&package, line).doing("read", &package)?,
                        "\n",
                    ]);
                }
                // A file that is missing, or is a URL, is the installer's to report or fetch.
                let included = included_file(line)
                    .and_then(|name| current.with_file_name(name).canonicalize().ok());
                if let Some(included) =
                    included.filter(|path| path.is_file() && !files.contains(path))
                {
                    files.push(included);
                }
            }
            next += 1;
        }
        Ok(Some(Self { file, text }))
    }

    /// Whether a line asks for this package, whose name is in normal form.
    pub fn names(&self, package: &str) -> bool {
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let names = self
            .text
            .lines()
            .filter_map(|line| line.split(|c| !is_name(c)).next());
        names
            .map(|name| name.to_ascii_lowercase().replace(['_', '.'], "-"))
            .any(|name| name == package)
    }
}

fn without_comment(line: &str) -> &str {
    let line = line.trim();
    if line.starts_with('#') {
        ""
    } else {
        line.split(" #").next().unwrap_or(line).trim_end()
    }
}

/// The wheel, archive or source folder that a line installs. Two models may each have their own
/// under one name.
fn local_package(line: &str, requirements: &Path) -> Option<PathBuf> {
    let target = ["--editable", "-e"]
        .iter()
        .find_map(|option| line.strip_prefix(option))
        .unwrap_or(line);
    let target = target
        .trim_start_matches([' ', '='])
        .split(['[', ';'])
        .next()?
        .trim();
    let is_path = target.starts_with('.')
        || target.contains('/')
        || [".whl", ".gz", ".zip"]
            .iter()
            .any(|it| target.ends_with(it));
    requirements
        .parent()?
        .join(target)
        .canonicalize()
        .ok()
        .filter(|_| is_path)
}

/// An editable install stays tied to its folder. Any other is a copy of the content.
fn fingerprint(package: &Path, line: &str) -> io::Result<String> {
    if line.starts_with('-') {
        return Ok(package.display().to_string());
    }
    let (mut hash, mut pending) = (Sha256::new(), vec![package.to_owned()]);
    while let Some(path) = pending.pop() {
        let is_source = path
            .extension()
            .is_some_and(|ending| ["py", "toml", "cfg"].iter().any(|it| ending == *it));
        if path.is_file() && (is_source || path == package) {
            io::copy(&mut File::open(&path)?, &mut hash)?;
        } else if path.is_dir() && !path.is_symlink() && !path.join("pyvenv.cfg").exists() {
            let mut entries =
                Vec::from_iter(fs::read_dir(&path)?.flatten().map(|entry| entry.path()));
            // Installing leaves `build` behind.
            entries.retain(|entry| !entry.ends_with("build") && !entry.ends_with(".git"));
            entries.sort();
            pending.extend(entries);
        }
    }
    Ok(format!("{:x}", hash.finalize()))
}

fn included_file(line: &str) -> Option<&str> {
    let name = ["--requirement", "--constraint", "-r", "-c"]
        .iter()
        .find_map(|option| line.strip_prefix(option))?;
    Some(name.trim_start_matches([' ', '=']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_packages_of_one_name_differ_by_their_content() {
        for (line, file) in [("./code.whl", "code.whl"), (".[extra]", "src/model.py")] {
            let text = |content: &str| {
                let folder = tempfile::tempdir().unwrap();
                crate::scratch::write(&folder.path().join(file), content).unwrap();
                fs::write(folder.path().join("requirements.txt"), line).unwrap();
                Requirements::find(folder.path()).unwrap().unwrap().text
            };
            assert_eq!(text("one"), text("one"));
            assert_ne!(text("one"), text("other"));
        }
    }

    #[test]
    fn included_files_count_and_comments_do_not() {
        let folder = tempfile::tempdir().unwrap();
        assert!(Requirements::find(folder.path()).unwrap().is_none());
        fs::write(
            folder.path().join("requirements.txt"),
            "# pins\n-r base.txt\nsix==1.16.0  # why\r\n",
        )
        .unwrap();
        fs::write(
            folder.path().join("base.txt"),
            "-r requirements.txt\nMLServer_SKLearn>=1.6\n",
        )
        .unwrap();

        let requirements = Requirements::find(folder.path()).unwrap().unwrap();
        assert_eq!(
            requirements.text,
            "-r base.txt\nsix==1.16.0\n-r requirements.txt\nMLServer_SKLearn>=1.6\n"
        );
        assert!(requirements.names("mlserver-sklearn"));
        assert!(!requirements.names("mlserver"));
    }
}
