//! Writes the manifest for a model, from the model's files.
//!
//! [`Model::inspect`] lists a path or a URI and reads a few small files of it, and
//! [`Model::manifest`] gives the shortest service that serves it.

mod detect;
mod error;
mod format;
mod gaps;
mod manifest;
mod name;
mod transformers;

use salver_storage::{Contents, Entry, Env, redact};
use serde_json::Value;

pub use crate::{
    error::Error,
    format::Format,
    gaps::{requirements_gap, v1_gap},
    transformers::Task,
};

/// What the user says, in place of what would be found.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub name: Option<String>,
    pub format: Option<Format>,
}

/// What was found at a source. It holds no URI, since that may hold a secret.
#[derive(Clone, Debug)]
pub struct Model {
    /// The service's name.
    pub name: String,
    pub format: Format,
    /// Set for [`Format::HuggingFace`], if `config.json` tells.
    pub task: Option<Task>,
    /// The size of the weights that a server would load, without their copies in other formats.
    pub weight_bytes: Option<u64>,
    /// The `config.json` of a model in Hugging Face's layout.
    pub config: Option<Value>,
    /// Empty for an archive, an image, a git repository or a claim, which cannot be listed.
    pub files: Vec<Entry>,
}

impl Model {
    /// `source` is a path or a storage URI, and `env` has its credentials.
    pub async fn inspect(source: &str, choices: &Choices, env: &Env) -> Result<Self, Error> {
        let name = match &choices.name {
            Some(name) => name::checked(name)?,
            None => name::of_source(source),
        };
        let unlisted = |format: Option<Format>, why| match format {
            Some(format) => Ok(Self::unseen(name.clone(), format)),
            None => Err(Error::Unlisted {
                uri: redact(source),
                why,
            }),
        };
        if salver_api::storage_uri::StorageUri::parse(source)
            .claim()
            .is_some()
        {
            return unlisted(choices.format, "only a pod can read a claim");
        }
        let unreadable = |cause| Error::unreadable(source, cause);
        let contents = Contents::list(source, env).await.map_err(unreadable)?;
        if contents.is_packed() {
            return unlisted(choices.format, "only a download would show its files");
        }

        let config = transformers::config(&contents, source).await?;
        let files = contents.entries();
        let task = config
            .as_ref()
            .and_then(|config| Task::of(config, files.iter().map(|it| &*it.path)));
        let format = match choices.format {
            Some(format) => format,
            None => detect::format(&contents, task, source).await?,
        };
        Ok(Self {
            name,
            format,
            task: task.filter(|_| format == Format::HuggingFace),
            weight_bytes: detect::weight_bytes(format, files),
            config,
            files: files.to_vec(),
        })
    }

    /// A model of which nothing is known but what the user says.
    fn unseen(name: String, format: Format) -> Self {
        Self {
            name,
            format,
            task: None,
            weight_bytes: None,
            config: None,
            files: Vec::new(),
        }
    }

    /// Whether its manifest is an LLMInferenceService.
    pub fn is_generative(&self) -> bool {
        matches!(self.format, Format::Llm | Format::Gguf)
    }

    /// Gives its one file of weights the name that every server looks for, such as `model.joblib`.
    /// Returns the old name and the new, if they differ.
    pub fn rename_weights(&mut self) -> Option<(String, String)> {
        let (old, new) = detect::misnamed(self.format, &self.files)?;
        let file = self.files.iter_mut().find(|it| it.path == old)?;
        file.path.clone_from(&new);
        Some((old, new))
    }

    /// What works under `salver serve`, and would not on a cluster with that runtime, or its default.
    pub fn cluster_gaps(&self, runtime: Option<&str>) -> Vec<String> {
        gaps::of(self, runtime)
    }

    /// The service, with no namespace. `uri` is where its pods will find the model: the source, or
    /// the place to which it was uploaded.
    pub fn manifest(&self, uri: &str) -> Value {
        manifest::of(self, uri)
    }
}
