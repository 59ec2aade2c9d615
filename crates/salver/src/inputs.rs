//! The manifests that an offline command is given.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, bail, miette};
use salver_api::field;
use salver_api::manifest::{self, Document};
use salver_plan::offline::{Finding, Input, Rendered, World};
use salver_plan::{Failure, Installation};

const STDIN: &str = "<stdin>";

#[derive(clap::Args)]
pub struct Inputs {
    /// Manifests: files, folders, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "filename")]
    paths: Vec<PathBuf>,
    /// The same as PATH
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
}

impl Inputs {
    /// Reads and admits the manifests. Prints what is wrong with them, and fails if any of it is an error.
    pub fn load(&self, installation: Installation) -> Result<World> {
        let world = World::new(documents(self.paths.iter().chain(&self.filename))?, &self.namespace, installation);
        for Finding { is_error, origin, subject, field } in &world.findings {
            let level = if *is_error { "error" } else { "warning" };
            eprintln!("{}: {level}: {subject}: {field}", origin.locate(&field.path));
        }
        match world.findings.iter().filter(|finding| finding.is_error).count() {
            0 => Ok(world),
            1 => bail!("the manifests have 1 error"),
            count => bail!("the manifests have {count} errors"),
        }
    }
}

pub fn documents<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        for file in files(path).wrap_err_with(|| format!("cannot read {}", path.display()))? {
            documents.extend(read(&file)?);
        }
    }
    Ok(documents)
}

/// Plans the services. For the first that fails, it says where that one was written.
pub fn render(world: &World) -> Result<Vec<(&Input, Rendered)>> {
    let explained =
        |(input, result): (_, Result<_, _>)| Ok((input, result.map_err(|failure| explain(input, &failure))?));
    world.render().into_iter().map(explained).collect()
}

/// The line that a failure is most likely about.
pub fn place(input: &Input, failure: &Failure) -> String {
    input.origin.locate(&field::Path::of(if failure.model.is_some() { "spec.predictor.model" } else { "spec" }))
}

pub fn explain(input: &Input, failure: &Failure) -> miette::Report {
    let message = format!("{}: {}: {failure}", place(input, failure), input.key);
    help(failure).map_or_else(|| miette!("{message}"), |help| miette!(help = help, "{message}"))
}

pub fn help(failure: &Failure) -> Option<&'static str> {
    matches!(
        failure.reason,
        "RuntimeNotRecognized"
            | "SecretNotFound"
            | "ServiceAccountNotFound"
            | "ConfigNotFound"
            | "InferenceServiceNotFound"
    )
    .then_some("no cluster is asked, so pass its manifest as well")
}

/// A folder stands for the manifests directly in it, as with kubectl.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>())
        .into_diagnostic()?;
    files.retain(|file| {
        file.is_file()
            && file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known))
    });
    files.sort();
    if files.is_empty() {
        bail!("the folder holds no .yaml, .yml or .json file");
    }
    Ok(files)
}

fn read(path: &Path) -> Result<Vec<Document>> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { STDIN.to_owned() } else { path.display().to_string() };
    let mut bytes = Vec::new();
    // One byte past the limit is enough to be refused.
    let mut fill = |source: &mut dyn Read| source.take(manifest::MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    let filled = if is_stdin { fill(&mut io::stdin()) } else { File::open(path).and_then(|mut file| fill(&mut file)) };
    filled.into_diagnostic().wrap_err_with(|| format!("cannot read {name}"))?;
    manifest::read(&name, &bytes).into_diagnostic()
}
