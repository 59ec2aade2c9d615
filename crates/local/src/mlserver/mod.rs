//! MLServer, standing in for the images of the built-in predictive runtimes.

mod encoder;
mod install;
mod trained;

use std::fs;
use std::path::{Path, PathBuf};

use salver_api::env;
use salver_scaffold::Task;
use serde_json::{Map, Value, json};

pub(crate) use self::encoder::UNUSED_FILES;
use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::format::{Format, HUGGING_FACE, MODEL_SETTINGS, Runtime, files_in};
use crate::launch::{Launch, Variables};
use crate::python::{Environments, Requirements, load_sitecustomize};
use crate::scratch::{self, Scratch};

const DEFAULTS: [(&str, &str); 2] = [
    // With one model and one user, worker processes only add memory and seconds.
    ("MLSERVER_PARALLEL_WORKERS", "0"),
    ("MLFLOW_DISABLE_TELEMETRY", "true"),
];

/// MLServer's own classes go by position and cast what they are sent, and give other results than
/// KServe's servers. These extend them.
const RUNTIMES: [(&str, &str); 11] = [
    ("__init__.py", include_str!("runtimes/__init__.py")),
    ("errors.py", include_str!("runtimes/errors.py")),
    ("tensors.py", include_str!("runtimes/tensors.py")),
    ("features.py", include_str!("runtimes/features.py")),
    ("tabular.py", include_str!("runtimes/tabular.py")),
    ("sklearn.py", include_str!("runtimes/sklearn.py")),
    ("xgboost.py", include_str!("runtimes/xgboost.py")),
    ("lightgbm.py", include_str!("runtimes/lightgbm.py")),
    ("mlflow.py", include_str!("runtimes/mlflow.py")),
    ("onnx.py", include_str!("runtimes/onnx.py")),
    ("huggingface.py", include_str!("runtimes/huggingface.py")),
];
const PACKAGE: &str = "salver_runtimes";

/// One model to load.
pub(crate) struct MlServer {
    pub label: String,
    pub name: String,
    pub format: &'static Format,
    /// The one that the plan names, with which results must agree.
    pub runtime: Runtime,
    /// Holds the model's files.
    pub folder: PathBuf,
    /// What its container would tell that runtime.
    pub args: Vec<String>,
    pub env: Variables,
}

impl MlServer {
    /// What it does, if it is a `huggingface` model whose files are here.
    pub fn task(&self) -> Option<Task> {
        let is_encoder = self.format.name == HUGGING_FACE;
        is_encoder.then(|| encoder::task(&self.folder, &self.args).ok())?
    }

    /// Installs MLServer if need be.
    pub async fn launch(
        &self,
        environments: &Environments<'_>,
        scratch: &Scratch,
    ) -> Result<Launch> {
        let mut env = self.env.clone();
        let (settings, reads_settings) = self.settings()?;
        env.retain(|name, _| reads_settings || !name.starts_with("MLSERVER_MODEL_"));
        // MLServer would put it above the settings' own.
        env.remove("MLSERVER_MODEL_IMPLEMENTATION");
        // It starts in a folder of ours, since a settings.json beside the model could move it off
        // our ports.
        let folder = scratch.folder()?.join(&self.name);
        scratch::write(&folder.join(MODEL_SETTINGS), settings.to_string())?;
        RUNTIMES.iter().try_for_each(|(name, source)| {
            scratch::write(&folder.join(PACKAGE).join(name), source)
        })?;
        if reads_settings && self.folder.join(MODEL_SETTINGS).exists() {
            // Those settings may name a class in a file beside them.
            env.insert(env::PYTHONPATH.into(), self.folder.display().to_string());
        }
        load_sitecustomize(&mut env, scratch)?;
        for (name, value) in DEFAULTS {
            env.entry(name.into()).or_insert(value.into());
        }

        let requirements = Requirements::find(&self.home())?;
        let model = Path::new(settings["parameters"]["uri"].as_str().unwrap_or_default());
        let (bin, hint) =
            install::install(environments, self.format, model, requirements.as_ref()).await?;
        Ok(Launch {
            program: bin.join("mlserver"),
            args: vec!["start".into(), ".".into()],
            env,
            folder,
            hint,
            is_deterministic: true,
        })
    }

    /// Where the model's requirements are. A storageUri that names a local file brings a link to
    /// that file alone.
    fn home(&self) -> PathBuf {
        let entries: Vec<_> = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        let original = if let [only] = entries.as_slice() {
            fs::read_link(only.path()).ok()
        } else {
            None
        };
        self.folder.join(
            original
                .as_deref()
                .and_then(Path::parent)
                .unwrap_or(&self.folder),
        )
    }

    /// The model's settings under the service's name, and whether the user's own count. They do not
    /// where the cluster's runtime would load the model without them.
    fn settings(&self) -> Result<(Value, bool)> {
        let no_model = |problem| Error::NoModel {
            label: self.label.clone(),
            problem,
        };
        let (file, files) = (self.folder.join(MODEL_SETTINGS), files_in(&self.folder));
        let on_cluster = self.format.loaded_by(self.runtime, &files);
        let reads_settings = self.runtime == Runtime::MlServer || on_cluster.is_err();
        let variable = |name: &str| {
            self.env
                .get(name)
                .map(String::as_str)
                .filter(|_| reads_settings)
        };
        let mut settings = Map::new();
        if file.exists() && reads_settings {
            let text = fs::read(&file).doing("read", &file)?;
            settings = serde_json::from_slice(&text)
                .map_err(|error| no_model(format!("{MODEL_SETTINGS}: {error}")))?;
        } else if file.exists()
            || !reads_settings
                && self
                    .env
                    .keys()
                    .any(|name| name.starts_with("MLSERVER_MODEL_"))
        {
            say(format_args!(
                "{}: its runtime reads neither {MODEL_SETTINGS} nor MLSERVER_MODEL_*; \
                 `protocolVersion: v2` chooses MLServer",
                self.label
            ));
        }

        let stock = format!("mlserver_{}.{}", self.format.name, self.format.class);
        let class = settings.get("implementation").and_then(Value::as_str);
        let class = class
            .or(variable("MLSERVER_MODEL_IMPLEMENTATION"))
            .filter(|class| *class != stock);
        let class = class.map_or_else(
            || format!("{PACKAGE}.{}.Model", self.format.name),
            str::to_owned,
        );
        let mut parameters = settings
            .get("parameters")
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default();
        let from_env = variable("MLSERVER_MODEL_URI").filter(|uri| Path::new(uri) != self.folder);
        let uri = parameters.get("uri").and_then(Value::as_str).or(from_env);
        let model = match (uri, &on_cluster) {
            (Some(uri), _) => self.folder.join(uri),
            (None, Ok(Some(file))) => self.folder.join(file),
            (None, _) if settings.contains_key("implementation") => self.folder.clone(),
            (None, _) => match self.format.in_repository(&self.folder, &self.name) {
                Some(file) => file,
                None => self.format.find_model(&self.folder).map_err(no_model)?,
            },
        };
        let unloadable = on_cluster
            .err()
            .filter(|_| uri.is_none() || self.runtime == Runtime::KServe);
        if let Some(cause) = unloadable.or_else(|| self.format.misread_by(self.runtime, &model)) {
            say(format_args!("warning: {}: {cause}", self.label));
        }
        parameters.insert("uri".into(), model.to_string_lossy().into());
        if self.format.name == "mlflow" && variable("MLSERVER_MODEL_CONTENT_TYPE").is_none() {
            // A signature overrides this. With neither, the model would be handed the raw request.
            parameters.entry("content_type").or_insert("np".into());
        }
        if self.format.name == HUGGING_FACE {
            let task = encoder::task(&self.folder, &self.args).map_err(no_model)?;
            parameters.insert("extra".into(), encoder::settings(task, &self.args));
        }
        if self.runtime == Runtime::KServe
            && let Value::Object(extra) = parameters.entry("extra").or_insert(json!({}))
        {
            extra.insert("as_kserve".into(), true.into());
        }
        settings.insert("implementation".into(), class.into());
        settings.insert("name".into(), self.name.as_str().into());
        settings.insert("parameters".into(), parameters.into());
        Ok((settings.into(), reads_settings))
    }
}
