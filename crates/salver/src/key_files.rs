//! Follows the ApiKeys in the manifests of `serve`, so that adding or revoking one needs no restart.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use salver_api::Kind;
use salver_api::api_key::ApiKey;
use salver_api::manifest::Document;
use salver_local::console;
use salver_plan::Installation;
use salver_plan::offline::World;

use crate::files::Manifests;
use crate::inputs::Inputs;
use crate::problem::Problem;

pub struct KeyFiles {
    paths: Vec<PathBuf>,
    namespace: String,
    /// Those from a pipe, which cannot be read again.
    piped: Vec<Document>,
    stamps: Vec<(PathBuf, Option<SystemTime>)>,
    /// Not when whoever follows the other manifests says the same.
    reports_problems: bool,
}

impl KeyFiles {
    pub fn new(inputs: &Inputs, read: &Manifests, reports_problems: bool) -> Self {
        let is_piped = |it: &&Document| is_key(it) && !is_lasting(Path::new(it.origin.file()));
        Self {
            paths: inputs
                .paths()
                .filter(|it| is_lasting(it))
                .cloned()
                .collect(),
            namespace: inputs.namespace.clone(),
            piped: read.documents.iter().filter(is_piped).cloned().collect(),
            stamps: stamps(read.sources().filter(|it| is_lasting(it))),
            reports_problems,
        }
    }

    /// A key in a file that has become unreadable stops working, since the edit may have revoked it.
    pub fn reread(&mut self) -> Option<Vec<ApiKey>> {
        let now = stamps(self.stamps.iter().map(|(path, _)| path));
        if now == self.stamps {
            return None;
        }
        let mut read = Manifests::read(self.paths.iter());
        // A file keeps the stamp from before it was read, so that no edit is missed.
        let new = read
            .sources()
            .chain(&self.paths)
            .filter(|it| now.iter().all(|(known, _)| known != *it));
        self.stamps = [stamps(new), now.clone()].concat();
        read.documents.retain(is_key);
        read.documents.extend(self.piped.iter().cloned());
        let world = World::new(read.documents, &self.namespace, Installation::default());
        read.problems
            .extend(world.findings.iter().map(Problem::from));
        if self.reports_problems {
            read.problems.iter().for_each(console::say);
        }
        Some(world.api_keys())
    }
}

fn is_key(document: &Document) -> bool {
    document.kind() == Kind::ApiKey.name()
}

/// Whether it can be read again, as a pipe cannot.
pub fn is_lasting(path: &Path) -> bool {
    path != Path::new("-") && (path.is_file() || path.is_dir())
}

fn stamps<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<(PathBuf, Option<SystemTime>)> {
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    paths.map(|path| (path.clone(), modified(path))).collect()
}
