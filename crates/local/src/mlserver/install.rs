//! The Python environment in which MLServer loads one model.

use std::path::{Path, PathBuf};

use super::trained::Sklearn;
use crate::console::say;
use crate::error::{Error, Result};
use crate::format::Format;
use crate::python::{Environments, Requirements};

const VERSION: &str = "1.7.1";

/// Returns its folder of programs, and what to try if the model does not load there.
pub(super) async fn install(
    environments: &Environments<'_>,
    format: &Format,
    model: &Path,
    requirements: Option<&Requirements>,
) -> Result<(PathBuf, String)> {
    let is_chosen = |package: &str| requirements.is_some_and(|it| it.names(package));
    let own = format!("mlserver-{}", format.name);
    let (library, version) = format.library.unwrap_or((&own, VERSION));
    let mut packages = Vec::from([("mlserver", VERSION), (library, version)].map(
        |(package, version)| match is_chosen(package) || version.is_empty() {
            true => package.to_owned(),
            false => format!("{package}=={version}"),
        },
    ));
    let hint = "a requirements.txt beside the model can name the libraries that trained it";
    let (file, is_sklearn) = (model.to_owned(), format.name == "sklearn");
    let search = move || is_sklearn.then(|| Sklearn::that_trained(&file)).flatten();
    let Ok(Some(sklearn)) = tokio::task::spawn_blocking(search).await else {
        let bin = environments.get(&packages, requirements).await?;
        return Ok((bin, hint.to_owned()));
    };
    let hint_of = |bin: &Path| match sklearn.is_in(bin) {
        true => hint.to_owned(),
        false => format!("put the line {sklearn} in the requirements.txt beside the model"),
    };
    let with_hint = |bin: PathBuf| Ok((bin.clone(), hint_of(&bin)));
    if is_chosen("scikit-learn") {
        return with_hint(environments.get(&packages, requirements).await?);
    }
    let unpinned = environments.find(&packages, requirements);
    if let Some(bin) = unpinned.clone().filter(|bin| sklearn.is_in(bin)) {
        return with_hint(bin);
    }

    packages.push(sklearn.to_string());
    if sklearn.needs_numpy_1() && !is_chosen("numpy") {
        packages.push("numpy<2".to_owned());
    }
    let environments = Environments {
        newest_python: sklearn.newest_python(),
        ..*environments
    };
    match (environments.get(&packages, requirements).await, unpinned) {
        (Ok(bin), _) => with_hint(bin),
        // Such as with no network, where the cache is all there is.
        (Err(error), Some(bin)) => {
            say(format_args!(
                "warning: the model was trained with {sklearn}, and runs on the cache's version, \
                 which may give other results: {error}"
            ));
            with_hint(bin)
        }
        (Err(Error::Setup { .. }), None) => Err(Error::NoSklearn(sklearn.to_string())),
        (Err(error), None) => Err(error),
    }
}
