//! `salver check`: admits and plans manifests, and says what is wrong with them.

use miette::{Result, bail};
use salver_plan::Installation;

use crate::inputs::{self, Inputs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: &Args) -> Result<()> {
    let world = args.inputs.load(Installation::default())?;
    let mut failed = 0;
    for input in &world.services {
        let (level, failure) = match world.render(&input.service).and_then(|rendered| world.pods(&rendered)) {
            Ok(_) => continue,
            // Secrets are seldom kept beside manifests.
            Err(failure) if failure.reason == "SecretNotFound" => ("warning", failure),
            Err(failure) => ("error", failure),
        };
        failed += usize::from(level == "error");
        eprintln!("{}: {level}: InferenceService {}: {failure}", inputs::place(input, &failure), input.service.name());
        if let Some(help) = inputs::help(&failure) {
            eprintln!("  help: {help}");
        }
    }
    match (failed, world.services.len()) {
        (0, 0) => eprintln!("No error, and no InferenceService among the manifests."),
        (0, 1) => eprintln!("1 InferenceService is valid."),
        (0, count) => eprintln!("{count} InferenceServices are valid."),
        (failed, count) => bail!("{failed} of {count} services would not run"),
    }
    Ok(())
}
