//! What a model in Hugging Face's layout is for.

use salver_storage::{Contents, Entry, redact};
use serde_json::Value;

use crate::Error;

const CONFIG: &str = "config.json";
/// A classifier's config names every label.
const LONGEST_CONFIG: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Generation,
    Embedding,
    /// It gives one score for a pair of texts.
    Reranking,
    Classification,
}

impl Task {
    /// `None` for any other task, such as one on images or speech.
    pub fn of<'a>(config: &Value, mut files: impl Iterator<Item = &'a str>) -> Option<Self> {
        let class = config["architectures"][0].as_str().unwrap_or_default();
        let is = |endings: &[&str]| endings.iter().any(|ending| class.ends_with(ending));
        let labels = config["id2label"].as_object().map(|labels| labels.len());
        if is(&["ForSequenceClassification"]) {
            let is_score = labels == Some(1) || config["num_labels"] == 1;
            Some(if is_score {
                Self::Reranking
            } else {
                Self::Classification
            })
        } else if files.any(|path| path == "modules.json") {
            // sentence-transformers wrote it, whatever it was trained from.
            Some(Self::Embedding)
        } else if is(&["ForCausalLM", "LMHeadModel", "ForConditionalGeneration"]) {
            Some(Self::Generation)
        } else {
            (is(&["Model"]) && config["vocab_size"].is_number()).then_some(Self::Embedding)
        }
    }
}

/// The `config.json` at the top, if weights in Hugging Face's layout are beside it.
pub(crate) async fn config(contents: &Contents, source: &str) -> Result<Option<Value>, Error> {
    let files = contents.entries();
    if !files.iter().any(|file| file.path == CONFIG) || weights(files).is_empty() {
        return Ok(None);
    }
    let text = contents.read_start(CONFIG, LONGEST_CONFIG).await;
    let text = text.map_err(|cause| Error::unreadable(source, cause))?;
    // Python writes these for some models' limits, and they are not JSON.
    let text = String::from_utf8_lossy(&text)
        .replace("-Infinity", "null")
        .replace("Infinity", "null");
    serde_json::from_str(&text).map_err(|cause| Error::Config {
        uri: redact(source),
        cause: cause.to_string(),
    })
}

/// A repository often has its weights in several formats, of which a server loads the first here.
pub(crate) fn weights(files: &[Entry]) -> Vec<&Entry> {
    let kinds = [
        ("model", ".safetensors"),
        ("", ".safetensors"),
        ("pytorch_model", ".bin"),
    ];
    let of_kind = |(start, end): (&str, &str)| {
        Vec::from_iter(files.iter().filter(|Entry { path, .. }| {
            !path.contains('/') && path.starts_with(start) && path.ends_with(end)
        }))
    };
    let mut found = kinds.into_iter().map(of_kind);
    found.find(|files| !files.is_empty()).unwrap_or_default()
}
