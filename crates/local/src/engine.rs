//! The engine that stands in for a preset's vLLM: vLLM itself, llama.cpp's server, or
//! `transformers serve`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use salver_gateway::spec;

use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::launch::{Launch, Variables};
use crate::python::{Environments, load_sitecustomize, on_path};
use crate::scratch::Scratch;

const TRANSFORMERS: &str = "transformers[serving]==5.27.1";
/// `transformers serve` takes only the path that it was started with as a model's name.
const ALIAS: &str = "model";

pub(crate) struct Engine {
    pub label: String,
    pub model: String,
    /// Holds the model's files.
    pub folder: PathBuf,
    pub port: u16,
    /// What the manifest tells vLLM, adapters included. No other engine would understand it.
    pub flags: Vec<String>,
    pub env: Variables,
}

/// What the gateway must make up for in the engine that was chosen.
pub(crate) struct Abilities {
    alias: Option<String>,
    /// An engine that has not loaded them would respond for them with the base model.
    has_adapters: bool,
}

impl Abilities {
    pub fn apply_to(self, route: &mut spec::Service) {
        route.engine = Some(spec::Engine { alias: self.alias });
        if !self.has_adapters {
            route.models.truncate(1);
        }
    }
}

impl Engine {
    /// Chooses once the model is here, and installs `transformers` if need be.
    pub async fn launch(
        self,
        environments: &Environments<'_>,
        scratch: &Scratch,
    ) -> Result<(Launch, Abilities)> {
        let mut alias = None;
        let (gguf, folder, mut env) = (self.gguf()?, scratch.folder()?, self.env);
        let weights = gguf.as_ref().unwrap_or(&self.folder).display().to_string();
        let words = |words: &[&str]| Vec::from_iter(words.iter().map(|word| word.to_string()));
        let (name, program, mut args) = match (
            on_path("llama-server").filter(|_| gguf.is_some()),
            on_path("vllm"),
        ) {
            (Some(llama), _) => (
                "llama-server",
                llama,
                words(&["--model", &weights, "--alias", &self.model, "--no-webui"]),
            ),
            (_, Some(vllm)) => {
                env.entry("VLLM_NO_USAGE_STATS".into())
                    .or_insert("1".into());
                let own = words(&[
                    "serve",
                    &weights,
                    &format!("--served-model-name={}", self.model),
                ]);
                ("vLLM", vllm, [own, self.flags.clone()].concat())
            }
            _ if gguf.is_some() => return Err(Error::NoLlamaServer(self.label)),
            _ => {
                let bin = environments.get(&[TRANSFORMERS.to_owned()], None).await?;
                symlink(&self.folder, folder.join(ALIAS)).doing("link to", &self.folder)?;
                env.insert("HF_HUB_OFFLINE".into(), "1".into());
                alias = Some(ALIAS.to_owned());
                (
                    "transformers serve",
                    bin.join("transformers"),
                    words(&["serve", ALIAS]),
                )
            }
        };
        load_sitecustomize(&mut env, scratch)?;
        let has_adapters = name == "vLLM";
        let without = if has_adapters || self.flags.is_empty() {
            ""
        } else {
            ", without its flags and adapters, which are for vLLM"
        };
        say(format_args!("{} runs on {name}{without}", self.label));
        args.extend(words(&[
            "--host",
            "127.0.0.1",
            "--port",
            &self.port.to_string(),
        ]));
        let launch = Launch {
            program,
            args,
            env,
            folder,
            hint: "the engine must support the model, and the model must fit in memory".into(),
            is_deterministic: false,
        };
        Ok((
            launch,
            Abilities {
                alias,
                has_adapters,
            },
        ))
    }

    /// The GGUF file that is the model, or its first part. `None` for a model in the Hub's own
    /// format.
    fn gguf(&self) -> Result<Option<PathBuf>> {
        let entries = fs::read_dir(&self.folder).doing("read", &self.folder)?;
        let mut names = Vec::from_iter(
            entries
                .flatten()
                .map(|entry| entry.file_name().to_string_lossy().into_owned()),
        );
        names.sort();
        let has = |ending: &str| names.iter().any(|name| name.ends_with(ending));
        let is_first = |name: &&String| !name.contains("-of-0") || name.contains("-00001-of-");
        let ggufs = Vec::from_iter(
            names
                .iter()
                .filter(|name| name.ends_with(".gguf") && !name.contains("mmproj"))
                .filter(is_first),
        );
        let problem = match ggufs[..] {
            _ if has("config.json") && (ggufs.is_empty() || has(".safetensors")) => {
                return Ok(None);
            }
            [only] => return Ok(Some(self.folder.join(only))),
            [] => "it has neither a config.json nor a .gguf file".to_owned(),
            _ => format!(
                "it could be any of {}",
                Vec::from_iter(ggufs.iter().map(|name| name.as_str())).join(", ")
            ),
        };
        Err(Error::NoLlm {
            label: self.label.clone(),
            problem,
        })
    }
}
