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
    for (input, rendered) in world.render() {
        let (level, failure) = match rendered.and_then(|rendered| world.pods(&rendered)) {
            Ok(_) => continue,
            // These are seldom kept beside manifests.
            Err(failure)
                if matches!(
                    failure.reason,
                    "SecretNotFound" | "ServiceAccountNotFound" | "InferenceServiceNotFound"
                ) =>
            {
                ("warning", failure)
            }
            Err(failure) => ("error", failure),
        };
        failed += usize::from(level == "error");
        eprintln!("{}: {level}: {}: {failure}", inputs::place(input, &failure), input.key);
        if let Some(help) = inputs::help(&failure) {
            eprintln!("  help: {help}");
        }
    }
    match (failed, world.services.len()) {
        (0, 0) => eprintln!("No error, and no service among the manifests."),
        (0, 1) => eprintln!("1 service is valid."),
        (0, count) => eprintln!("{count} services are valid."),
        (failed, count) => bail!("{failed} of {count} services would not run"),
    }
    Ok(())
}
