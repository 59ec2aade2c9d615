//! `salver pull`: downloads models. It is also the storage initializer in pods.

use std::{fs::OpenOptions, io::Write, path::Path};

use clap::error::ErrorKind;
use miette::WrapErr;
use rustix::fs::Mode;
use salver_api::env;
use salver_storage::{Env, TerminalProgress, redact};

/// The kubelet copies this file into the container's status, and the operator from there into the
/// service's.
const TERMINATION_LOG: &str = "/dev/termination-log";

#[derive(clap::Args)]
pub struct Args {
    /// A model's URI (such as s3://, gs://, hf://, oci://, https:// or a path), then the folder for
    /// it; repeat for more
    #[arg(required = true, num_args = 2.., value_names = ["URI", "DIR"])]
    pub pairs: Vec<String>,
}

pub async fn run(args: Args) -> miette::Result<()> {
    let (pairs, unpaired) = args.pairs.as_chunks();
    if let Some(uri) = unpaired.first() {
        wrong_call(&format!("{} has no folder to go to", redact(uri)));
    }
    if let Some([_, folder]) = pairs
        .iter()
        .find(|[_, folder]| folder.is_empty() || folder.contains("://"))
    {
        wrong_call(&format!("{:?} is not a folder", redact(folder)));
    }

    if std::env::var(env::PULL_WRITABLE).is_ok_and(|value| value == "true") {
        rustix::process::umask(Mode::empty());
    }
    let (env, progress) = (Env::from_process(), TerminalProgress::new());
    for [uri, folder] in pairs {
        let context = format!("cannot pull {}", redact(uri));
        salver_storage::pull(uri, Path::new(folder), &env, &progress)
            .await
            .inspect_err(|error| report_to_kubelet(&format!("{context}: {error}")))
            .wrap_err(context)?;
    }
    Ok(())
}

fn wrong_call(problem: &str) -> ! {
    report_to_kubelet(problem);
    clap::Error::raw(
        ErrorKind::WrongNumberOfValues,
        format!("{problem}\n\nUsage: salver pull URI DIR [URI DIR]...\n"),
    )
    .exit()
}

/// Outside a pod the file does not exist, and must not be made.
fn report_to_kubelet(message: &str) {
    if let Ok(mut file) = OpenOptions::new()
        .write(true)
        .truncate(true)
        .open(TERMINATION_LOG)
    {
        let _ = file.write_all(message.as_bytes());
    }
}
