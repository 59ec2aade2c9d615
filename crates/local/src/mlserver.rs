//! MLServer, standing in for the images of the built-in predictive runtimes.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::error::{Doing, Error, Result};
use crate::launch::{Launch, Variables};
use crate::python::{Environments, Requirements};
use crate::scratch::{self, Scratch};

const VERSION: &str = "1.7.1";
const SETTINGS: &str = "model-settings.json";

const DEFAULTS: [(&str, &str); 2] = [
    // With one model and one user, worker processes only add memory and seconds.
    ("MLSERVER_PARALLEL_WORKERS", "0"),
    ("MLFLOW_DISABLE_TELEMETRY", "true"),
];

/// A model format that MLServer loads.
pub(crate) struct Format {
    name: &'static str,
    class: &'static str,
    /// Of the model's file, the likeliest first. With none, the model is the whole folder.
    extensions: &'static [&'static str],
}

const FORMATS: [Format; 4] = [
    Format { name: "sklearn", class: "SKLearnModel", extensions: &["joblib", "pkl", "pickle"] },
    Format { name: "xgboost", class: "XGBoostModel", extensions: &["bst", "ubj", "json"] },
    Format { name: "lightgbm", class: "LightGBMModel", extensions: &["bst", "txt"] },
    Format { name: "mlflow", class: "MLflowRuntime", extensions: &[] },
];

impl Format {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name.eq_ignore_ascii_case(name))
    }

    /// KServe's own servers take a file of any name, and MLServer does not, so the file is found here.
    fn find_model(&self, folder: &Path) -> Result<PathBuf, String> {
        if self.extensions.is_empty() {
            // MLflow refuses to follow a link to a model.
            let real = folder.canonicalize().ok().filter(|folder| folder.join("MLmodel").is_file());
            return real.ok_or_else(|| format!("it has no MLmodel file; {}", contents(folder)));
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.path().is_file());
        let mut files: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        files.retain(|name| ![SETTINGS, "settings.json", "requirements.txt"].contains(&name.as_str()));
        files.sort();

        let usual =
            self.extensions.iter().map(|extension| format!("model.{extension}")).find(|name| files.contains(name));
        let by_extension = self.extensions.iter().map(|extension| {
            let has_it = |name: &&String| Path::new(name).extension().is_some_and(|found| found == *extension);
            files.iter().filter(has_it).map(String::as_str).collect::<Vec<_>>()
        });
        match (usual, by_extension.into_iter().find(|names| !names.is_empty()).as_deref()) {
            (Some(name), _) => Ok(folder.join(name)),
            (None, Some([name])) => Ok(folder.join(name)),
            (None, Some(names)) => Err(format!("it could be any of {}", names.join(", "))),
            (None, None) => Err(format!("no file ends in .{}; {}", self.extensions.join(" or ."), contents(folder))),
        }
    }
}

/// The user never sees this folder, and the model is often one level further down than they think.
fn contents(folder: &Path) -> String {
    const MOST: usize = 8;
    let name = |entry: fs::DirEntry| {
        format!("{}{}", entry.file_name().to_string_lossy(), if entry.path().is_dir() { "/" } else { "" })
    };
    let mut names: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(name).collect();
    names.sort();
    match names.len() {
        0 => "its folder is empty".into(),
        1..=MOST => format!("its folder holds {}", names.join(", ")),
        count => format!("its folder holds {} and {} more", names[..MOST].join(", "), count - MOST),
    }
}

/// One model to load.
pub(crate) struct MlServer {
    pub label: String,
    pub name: String,
    pub format: &'static Format,
    /// Holds the model's files.
    pub folder: PathBuf,
    pub env: Variables,
}

impl MlServer {
    /// Installs MLServer if need be.
    pub async fn launch(&self, environments: &Environments<'_>, scratch: &Scratch) -> Result<Launch> {
        let mut env = self.env.clone();
        // It starts in a folder of ours, since a settings.json beside the model could move it off our ports.
        let folder = scratch.folder()?.join(&self.name);
        scratch::write(&folder.join(SETTINGS), self.settings()?.to_string())?;
        if self.folder.join(SETTINGS).exists() {
            // Those settings may name a class in a file beside them.
            env.insert("PYTHONPATH".into(), self.folder.display().to_string());
        }
        for (name, value) in DEFAULTS {
            env.entry(name.into()).or_insert(value.into());
        }

        let requirements = Requirements::find(&self.home())?;
        let is_chosen = |package: &str| requirements.as_ref().is_some_and(|requirements| requirements.names(package));
        let packages = ["mlserver".to_owned(), format!("mlserver-{}", self.format.name)]
            .map(|package| if is_chosen(&package) { package } else { format!("{package}=={VERSION}") });
        let bin = environments.get(&packages, requirements.as_ref()).await?;

        let hint = "a requirements.txt beside the model can name the library versions that trained it";
        Ok(Launch { program: bin.join("mlserver"), args: vec!["start".into(), ".".into()], env, folder, hint })
    }

    /// Where the model's requirements are. A storageUri that names a local file brings a link to that file alone.
    fn home(&self) -> PathBuf {
        let entries: Vec<_> = fs::read_dir(&self.folder).into_iter().flatten().flatten().collect();
        let original = if let [only] = entries.as_slice() { fs::read_link(only.path()).ok() } else { None };
        self.folder.join(original.as_deref().and_then(Path::parent).unwrap_or(&self.folder))
    }

    /// The model's own settings if it has any, with what is missing filled in, under the service's name.
    fn settings(&self) -> Result<Value> {
        let env = &self.env;
        let no_model = |problem| Error::NoModel { label: self.label.clone(), problem };
        let file = self.folder.join(SETTINGS);
        let mut settings = Map::new();
        if file.exists() {
            let text = fs::read(&file).doing("read", &file)?;
            settings = serde_json::from_slice(&text).map_err(|error| no_model(format!("{SETTINGS}: {error}")))?;
        }
        let mut parameters = settings.get("parameters").and_then(Value::as_object).cloned().unwrap_or_default();
        let from_env = env.get("MLSERVER_MODEL_URI").map(String::as_str).filter(|uri| Path::new(uri) != self.folder);
        let model = match parameters.get("uri").and_then(Value::as_str).or(from_env) {
            Some(uri) => self.folder.join(uri),
            None if settings.contains_key("implementation") => self.folder.clone(),
            None => self.format.find_model(&self.folder).map_err(no_model)?,
        };
        parameters.insert("uri".into(), model.to_string_lossy().into());
        if self.format.name == "mlflow" && !env.contains_key("MLSERVER_MODEL_CONTENT_TYPE") {
            // A signature overrides this. With neither, the model would be handed the raw request.
            parameters.entry("content_type").or_insert("np".into());
        }
        // The switch of KServe's scikit-learn server.
        if env.get("PREDICT_PROBA").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            parameters.entry("extra").or_insert(json!({"predict_fn": "predict_proba"}));
        }
        let usual = format!("mlserver_{}.{}", self.format.name, self.format.class);
        settings.entry("implementation").or_insert(json!(env.get("MLSERVER_MODEL_IMPLEMENTATION").unwrap_or(&usual)));
        settings.insert("name".into(), self.name.as_str().into());
        settings.insert("parameters".into(), parameters.into());
        Ok(settings.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn model_among(format: &str, files: &[&str]) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        for file in files {
            scratch::write(&folder.path().join(file), "").unwrap();
        }
        let folder = folder.path().canonicalize().unwrap();
        let model = Format::named(format).unwrap().find_model(&folder)?;
        Ok(model.strip_prefix(&folder).unwrap().display().to_string())
    }

    #[test]
    fn the_model_is_the_usual_file_or_the_only_one_that_fits() {
        assert_eq!(model_among("sklearn", &["scaler.joblib", "model.pkl"]).unwrap(), "model.pkl");
        assert_eq!(model_among("xgboost", &["trees.ubj", "request.json"]).unwrap(), "trees.ubj");
        assert_eq!(model_among("lightgbm", &["trees.txt", "requirements.txt"]).unwrap(), "trees.txt");
        assert_eq!(model_among("mlflow", &["MLmodel"]).unwrap(), "");
    }

    #[test]
    fn no_model_is_guessed() {
        assert_eq!(model_among("sklearn", &["b.pkl", "a.pkl"]).unwrap_err(), "it could be any of a.pkl, b.pkl");
        for (format, files, expected) in [
            ("lightgbm", &["requirements.txt"][..], "no file ends in .bst or .txt; its folder holds requirements.txt"),
            ("lightgbm", &[], "no file ends in .bst or .txt; its folder is empty"),
            ("mlflow", &["model.pkl", "run/MLmodel"], "it has no MLmodel file; its folder holds model.pkl, run/"),
        ] {
            assert_eq!(model_among(format, files).unwrap_err(), expected);
        }
    }
}
