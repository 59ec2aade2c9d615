//! `salver check`: admits and plans manifests, and says what is wrong with them.

use std::path::Path;

use miette::{Result, bail};
use salver_api::Reason;
use salver_api::{Kind, field};
use salver_plan::offline::{Input, Rendered, World};
use salver_plan::{Installation, PlanFailure};
use serde_json::json;

use crate::inputs::{self, Inputs};
use crate::output::{self, Style};
use crate::problem::Problem;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// JSON is one object with every error and warning, on standard output
    #[arg(short, long, value_enum, default_value = "text")]
    output: Style,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (world, mut problems) = args.inputs.admit(Installation::default());
    let admitted = inputs::refuse_errors(&problems);
    if admitted.is_ok() {
        for (input, rendered) in world.render() {
            let warnings = rendered.and_then(|rendered| model_warnings(&world, input, &rendered));
            problems.extend(warnings.unwrap_or_else(|failure| vec![unplanned(input, &failure)]));
        }
    }
    let (services, errors) = (
        world.services.len(),
        problems.iter().filter(|problem| problem.is_error).count(),
    );
    let is_valid = errors == 0 && (!args.strict || problems.iter().all(|it| it.is_note));
    match args.output {
        Style::Text => problems.iter().for_each(|problem| eprintln!("{problem}")),
        Style::Json => {
            let problems = Vec::from_iter(problems.iter().map(Problem::to_json));
            output::print(&format!(
                "{:#}\n",
                json!({"valid": is_valid, "services": services, "problems": problems})
            ))?;
        }
    }
    admitted?;
    match services {
        _ if errors > 0 => bail!("{errors} of {services} services would not run"),
        _ if !is_valid => bail!("the manifests have warnings, and --strict allows none"),
        0 => eprintln!("No error, and no service among the manifests."),
        1 => eprintln!("1 service is valid."),
        _ => eprintln!("{services} services are valid."),
    }
    Ok(())
}

/// Injects the service's pods, and names each model that its runtime could not load, and what
/// works only under `serve`.
fn model_warnings(
    world: &World,
    input: &Input,
    rendered: &Rendered,
) -> Result<Vec<Problem>, PlanFailure> {
    let pods = world.pods(rendered)?;
    if input.key.kind != Kind::InferenceService {
        return Ok(Vec::new());
    }
    let (service, file) = (rendered.service.typed()?, Path::new(input.origin.file()));
    let field = field::Path::of("spec.predictor.model.storageUri");
    let warning = |cause| Problem::at(&input.origin, &field, &input.key, cause);
    let note = |cause| Problem {
        is_note: true,
        ..warning(cause)
    };
    let warnings = salver_local::unloadable(world, &service, &pods, file);
    let notes = salver_local::cluster_gaps(world, &service, &pods, file);
    Ok((warnings.into_iter().map(warning))
        .chain(notes.into_iter().map(note))
        .collect())
}

fn unplanned(input: &Input, failure: &PlanFailure) -> Problem {
    // These are seldom kept beside manifests.
    let may_exist = matches!(
        failure.reason,
        Reason::SecretNotFound | Reason::ServiceAccountNotFound | Reason::InferenceServiceNotFound
    );
    let problem = Problem::at(&input.origin, &inputs::field(failure), &input.key, failure);
    Problem {
        is_error: !may_exist,
        help: inputs::help(failure),
        ..problem
    }
}
