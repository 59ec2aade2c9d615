//! The manifests that an offline command is given.

use std::path::PathBuf;

use miette::{Result, bail, miette};
use salver_api::Reason;
use salver_api::field;
use salver_api::manifest::Document;
use salver_plan::offline::{Input, Rendered, World};
use salver_plan::{Installation, PlanFailure};

use crate::files::Manifests;
use crate::problem::Problem;

#[derive(Clone, clap::Args)]
pub struct Inputs {
    /// Manifests: files, folders with their subfolders, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "filename")]
    paths: Vec<PathBuf>,
    /// The same as PATH
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    pub namespace: String,
}

impl Inputs {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().chain(&self.filename)
    }

    /// The paths that were given without `-f`, which `serve` also takes to be models.
    pub fn bare_paths(&mut self) -> &mut Vec<PathBuf> {
        &mut self.paths
    }

    pub fn read(&self) -> Manifests {
        Manifests::read(self.paths())
    }

    /// Reads and admits the manifests. If one cannot be read none is admitted, since the rest may
    /// depend on it.
    pub fn admit(&self, installation: Installation) -> (World, Vec<Problem>) {
        self.admit_read(self.read(), installation)
    }

    pub fn admit_read(
        &self,
        manifests: Manifests,
        installation: Installation,
    ) -> (World, Vec<Problem>) {
        let Manifests {
            mut documents,
            mut problems,
            ..
        } = manifests;
        if problems.iter().any(|problem| problem.is_error) {
            documents.clear();
        }
        let world = World::new(documents, &self.namespace, installation);
        problems.extend(world.findings.iter().map(Problem::from));
        (world, problems)
    }

    /// Admits the manifests. Prints what is wrong with them, and fails if any of it is an error.
    pub fn load(&self, installation: Installation) -> Result<World> {
        let (world, problems) = self.admit(installation);
        problems.iter().for_each(|problem| eprintln!("{problem}"));
        refuse_errors(&problems).map(|()| world)
    }
}

pub fn documents<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Result<Vec<Document>> {
    let Manifests {
        documents,
        problems,
        ..
    } = Manifests::read(paths);
    problems.iter().for_each(|problem| eprintln!("{problem}"));
    refuse_errors(&problems).map(|()| documents)
}

pub fn refuse_errors(problems: &[Problem]) -> Result<()> {
    match problems.iter().filter(|problem| problem.is_error).count() {
        0 => Ok(()),
        1 => bail!("the manifests have 1 error"),
        count => bail!("the manifests have {count} errors"),
    }
}

/// Plans the services. For the first that fails, it says where that one was written.
pub fn render(world: &World) -> Result<Vec<(&Input, Rendered)>> {
    let explained = |(input, result): (_, Result<_, _>)| {
        Ok((input, result.map_err(|failure| explain(input, &failure))?))
    };
    world.render().map(explained).collect()
}

/// The field that a failure is most likely about.
pub fn field(failure: &PlanFailure) -> field::Path {
    field::Path::of(if failure.model.is_some() {
        "spec.predictor.model"
    } else {
        "spec"
    })
}

pub fn explain(input: &Input, failure: &PlanFailure) -> miette::Report {
    let message = format!(
        "{}: {}: {failure}",
        input.origin.locate(&field(failure)),
        input.key
    );
    help(failure).map_or_else(
        || miette!("{message}"),
        |help| miette!(help = help, "{message}"),
    )
}

pub fn help(failure: &PlanFailure) -> Option<&'static str> {
    matches!(
        failure.reason,
        Reason::RuntimeNotRecognized
            | Reason::SecretNotFound
            | Reason::ServiceAccountNotFound
            | Reason::ConfigNotFound
            | Reason::InferenceServiceNotFound
    )
    .then_some("no cluster is asked, so pass its manifest as well")
}
