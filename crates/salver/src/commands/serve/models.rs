//! The paths of `serve` that are models, each as the manifest that serves it.

use std::fs::File;
use std::io::Read;
use std::path::{self, Path, PathBuf};

use miette::{IntoDiagnostic, Result, ensure, miette};
use salver_api::manifest::{self, Document};
use salver_local::{Remembered, console};
use salver_scaffold::{Choices, Error, Model};
use salver_storage::{Env, redact};

use crate::files::Manifests;
use crate::key_files::is_lasting;

/// Stands for the URI in what the cache keeps, since that may hold a secret.
const SOURCE: &str = "<source>";

/// Leaves the manifests in `paths`.
pub async fn take(
    paths: &mut Vec<PathBuf>,
    choices: &Choices,
    cache: Option<PathBuf>,
) -> Result<Vec<Document>> {
    let (mut documents, mut count) = (Vec::new(), 0);
    for path in std::mem::take(paths) {
        let text = match path.to_str() {
            Some(uri) if uri.contains("://") && !path.exists() => {
                Some(remote(uri, choices, cache.clone()).await?)
            }
            _ => local(&path, choices).await?,
        };
        let Some(text) = text else {
            paths.push(path);
            continue;
        };
        // With no slash, so that it is taken for a file of the working folder.
        count += 1;
        let read = manifest::read(&format!("<model {count}>"), text.as_bytes());
        documents.extend(read.map_err(|error| miette!("{}", error.cause))?);
    }
    ensure!(
        count > 0 || choices.name.is_none() && choices.format.is_none(),
        help = "a manifest has its own name and format; give a model's file, folder or URI",
        "--name and --format are for a model, and no path is one"
    );
    ensure!(
        count < 2 || choices.name.is_none(),
        help = "leave it out, or write a manifest for each",
        "--name is for one model, and there are {count}"
    );
    let mut names = std::collections::HashSet::new();
    if let Some(second) = documents
        .iter()
        .find(|it| !names.insert(it.metadata("name")))
    {
        miette::bail!(
            help = "give their folders, or rename a file",
            "two models would be named {}",
            second.metadata("name")
        );
    }
    Ok(documents)
}

/// `None` leaves the path to be read as manifests, and to fail as such.
async fn local(path: &Path, choices: &Choices) -> Result<Option<String>> {
    let is_chosen = choices.format.is_some() && path.is_dir();
    if !is_lasting(path) || path.is_file() && is_yaml(path) || !is_chosen && has_manifests(path) {
        return Ok(None);
    }
    let absolute = path::absolute(path).into_diagnostic()?;
    let (given, absolute) = (path.to_str().zip(absolute.to_str()))
        .ok_or_else(|| miette!("the path {} is not UTF-8", absolute.display()))?;
    match Model::inspect(given, choices, &Env::from_process()).await {
        Ok(model) => Ok(Some(announced(&model, given, absolute))),
        Err(Error::UnknownFormat { .. }) if has_yaml(path) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

async fn remote(uri: &str, choices: &Choices, cache: Option<PathBuf>) -> Result<String> {
    let last = Remembered::open(cache, &[uri, &format!("{choices:?}")])?;
    let text = match Model::inspect(uri, choices, &Env::from_process()).await {
        Ok(model) => {
            let text = announced(&model, &redact(uri), SOURCE);
            last.write(&text);
            text
        }
        // The download says why it serves the cached copy.
        Err(error @ Error::Unreadable { .. }) => last.read().ok_or(error)?,
        Err(error) => return Err(error.into()),
    };
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    Ok(text.replace(&quoted(SOURCE), &quoted(uri)))
}

fn announced(model: &Model, shown: &str, uri: &str) -> String {
    let Model { name, format, .. } = model;
    console::say(format_args!(
        "Serving {shown} as {name}, in the format {format}"
    ));
    model.manifest(uri).to_string()
}

/// A broken one counts. Its model must not be served without it, and so without its rules.
fn has_manifests(path: &Path) -> bool {
    let read = Manifests::read([&path.to_owned()].into_iter());
    let names_a_type = |file: &str| {
        let mut start = Vec::new();
        let _ = File::open(file).and_then(|it| it.take(64 << 10).read_to_end(&mut start));
        let start = String::from_utf8_lossy(&start);
        start.contains("apiVersion") || start.lines().any(|line| line.starts_with("kind:"))
    };
    !read.documents.is_empty() || read.problems.iter().any(|it| names_a_type(&it.file))
}

fn has_yaml(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| is_yaml(&entry.path()))
}

fn is_yaml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| it == "yaml" || it == "yml")
}
