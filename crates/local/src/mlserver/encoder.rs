//! What a `huggingface` model is asked to do, as KServe's server for that format would decide.

use std::fs;
use std::path::Path;

use salver_scaffold::Task;
use serde_json::{Value, json};

use crate::format::files_in;
use crate::pod::args;

/// Copies of the weights for other libraries, which are often most of a repository.
pub(crate) const UNUSED_FILES: &str = "onnx/,openvino/,coreml/,*.onnx,*.h5,*.ot,*.msgpack";

pub(super) fn task(folder: &Path, args: &[String]) -> Result<Task, String> {
    let config = fs::read(folder.join("config.json")).unwrap_or_default();
    let config = serde_json::from_slice(&config).unwrap_or_default();
    let found = Task::of(&config, files_in(folder).iter().map(String::as_str));
    match (args::get(args, "--task"), found) {
        (Some("text_embedding"), _) => Ok(Task::Embedding),
        (Some("sequence_classification"), _) => Ok(Task::Classification),
        (Some("text_generation"), _) | (None, Some(Task::Generation)) => Err(
            "it generates text, which here needs an LLMInferenceService, or --format llm"
                .to_owned(),
        ),
        (None, Some(task)) => Ok(task),
        _ => Err("only embeddings, reranking and the classification of texts run here".to_owned()),
    }
}

/// For the runtime in `huggingface.py`.
pub(super) fn settings(task: Task, args: &[String]) -> Value {
    let has = |flag: &str| args.iter().any(|it| it == flag);
    let scores = [
        ("--return_raw_logits", "logits"),
        ("--return_probabilities", "probabilities"),
    ];
    json!({
        "task": format!("{task:?}").to_lowercase(),
        "scores": scores.iter().find(|(flag, _)| has(flag)).map(|(_, scores)| scores),
    })
}
