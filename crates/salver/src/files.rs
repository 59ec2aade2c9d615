//! Finds and reads the manifests that the paths of a command line stand for.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use salver_api::manifest::{self, Document, ReadError};

use crate::problem::Problem;

const STDIN: &str = "<stdin>";

#[derive(Default)]
pub struct Manifests {
    pub documents: Vec<Document>,
    pub problems: Vec<Problem>,
    /// The real path of each file and folder that has been read, and whether it gave an object or a
    /// problem. Links can lead to one twice, or in a circle.
    seen: BTreeMap<PathBuf, bool>,
}

impl Manifests {
    /// A path that gives nothing is an error, since that is what a failed `helm template` leaves.
    pub fn read<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut manifests = Self::default();
        for path in paths {
            if !manifests.add(path, 0) {
                manifests.problems.push(Problem::of_file(
                    name(path),
                    "there is no Kubernetes object in it",
                ));
            }
        }
        manifests
    }

    /// Each file and folder that has been read.
    pub fn sources(&self) -> impl Iterator<Item = &PathBuf> {
        self.seen.keys()
    }

    /// Returns whether the path gave anything. `depth` counts from the path on the command line.
    fn add(&mut self, path: &Path, depth: usize) -> bool {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(gave) = self.seen.get(&real) {
            return *gave;
        }
        self.seen.insert(real.clone(), false);
        let is_folder = path.is_dir() && path != Path::new("-");
        let added = if is_folder {
            self.add_folder(path, depth)
        } else {
            self.add_file(path, depth)
        };
        let gave = added.unwrap_or_else(|error| {
            self.problems.push(Problem::of_file(
                name(path),
                format!("cannot read {}: {error}", name(path)),
            ));
            true
        });
        self.seen.insert(real, gave);
        gave
    }

    fn add_folder(&mut self, folder: &Path, depth: usize) -> io::Result<bool> {
        if depth > 0 && folder.join("Chart.yaml").is_file() {
            let message = "this Helm chart is not read; pipe `helm template` into the command, \
                           with - as its path";
            self.problems.push(Problem {
                is_error: false,
                ..Problem::of_file(folder.display(), message)
            });
            return Ok(false);
        }
        let mut entries = fs::read_dir(folder)?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?;
        entries.retain(|path| {
            if path.is_dir() {
                !belongs_to_a_tool(path)
            } else {
                has_manifest_ending(path)
            }
        });
        entries.sort();
        let mut gave = false;
        for path in entries {
            gave |= self.add(&path, depth + 1);
        }
        Ok(gave)
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> io::Result<bool> {
        let mut bytes = Vec::new();
        let source: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        // One byte past the limit is enough to be refused.
        source
            .take(manifest::MAX_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        match manifest::read(&name(path), &bytes) {
            Ok(documents) if documents.is_empty() => return Ok(false),
            Ok(documents) => self.documents.extend(documents),
            Err(error) if depth > 1 && is_other_data(path, &bytes, &error) => return Ok(false),
            Err(error) => self.problems.push(error.into()),
        }
        Ok(true)
    }
}

fn name(path: &Path) -> String {
    if path == Path::new("-") {
        STDIN.to_owned()
    } else {
        path.display().to_string()
    }
}

fn has_manifest_ending(file: &Path) -> bool {
    file.is_file()
        && file
            .extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|it| ending == *it))
}

/// Such as `.git`, a Python environment or a cache.
fn belongs_to_a_tool(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || name == "node_modules"
        || ["pyvenv.cfg", "CACHEDIR.TAG"]
            .iter()
            .any(|it| folder.join(it).exists())
}

/// Subfolders also hold models, with a `config.json` or a `conda.yaml`, and a tokenizer's JSON can
/// pass any limit.
fn is_other_data(file: &Path, bytes: &[u8], error: &ReadError) -> bool {
    let text = String::from_utf8_lossy(bytes);
    if file.extension().is_some_and(|ending| ending == "json") {
        let values = text
            .split(r#""apiVersion""#)
            .skip(1)
            .filter_map(|rest| rest.trim_start().strip_prefix(':'));
        return !values
            .map(str::trim_start)
            .any(|value| value.starts_with('"'));
    }
    let names_a_type = |line: &str| {
        let line = line.trim_start_matches(['\u{feff}', '{', '"']);
        line.starts_with("apiVersion") || line.starts_with("kind:")
    };
    error.cause == manifest::NO_OBJECT && !text.lines().any(names_a_type)
}
