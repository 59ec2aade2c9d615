//! Tells a format from the names of files, and from their first bytes where formats share an ending.

use salver_storage::{Contents, Entry, redact};

use crate::transformers::{self, Task};
use crate::{Error, Format};

/// Each look at a remote file is a request, and a folder of data may hold thousands.
const MOST_LOOKS: usize = 32;

pub(crate) async fn format(
    contents: &Contents,
    task: Option<Task>,
    source: &str,
) -> Result<Format, Error> {
    let files = contents.entries();
    let has = |name: &str| files.iter().any(|file| file.path == name);
    let has_below = |ending: &str| {
        let mut paths = files.iter().filter_map(|file| file.path.split_once('/'));
        paths.any(|(_, rest)| rest == ending)
    };
    // These layouts hold files that would pass for models of their own.
    if has("MLmodel") {
        return Ok(Format::MlFlow);
    }
    match task {
        Some(Task::Generation) => return Ok(Format::Llm),
        Some(_) => return Ok(Format::HuggingFace),
        None => {}
    }
    if has_below("saved_model.pb") {
        return Ok(Format::TensorFlow);
    }
    // Triton's layout, NAME/VERSION/model.onnx.
    let is_version = |part: &str| part.parse::<u64>().is_ok();
    if files.iter().any(|file| matches!(Vec::from_iter(file.path.split('/'))[..], [_, version, "model.onnx"] if is_version(version))) {
        return Ok(Format::Onnx);
    }
    if has("config/config.properties") && files.iter().any(|it| extension(&it.path) == "mar") {
        return Ok(Format::PyTorch);
    }

    let (mut models, mut looks) = (Vec::new(), 0);
    for Entry { path, .. } in files.iter().filter(|file| !file.path.contains('/')) {
        let format = match &*extension(path) {
            ending @ ("bst" | "txt" | "json") if looks < MOST_LOOKS => {
                looks += 1;
                let start = contents.read_start(path, 64).await;
                by_content(ending, &start.map_err(|it| Error::unreadable(source, it))?)
            }
            "bst" | "txt" | "json" => None,
            ending => Format::ALL
                .into_iter()
                .find(|format| format.extensions().contains(&ending)),
        };
        models.extend(format.map(|format| (format, path.as_str())));
    }
    let is_usual = |path: &str| path.split('.').next() == Some("model");
    let is_shard =
        |(format, path): &(Format, &str)| *format == Format::Gguf && path.contains("-of-");
    match models[..] {
        [] => Err(Error::UnknownFormat {
            uri: redact(source),
            files: describe(files),
        }),
        [(format, _)] => Ok(format),
        // Such as model.joblib beside scaler.joblib.
        [(format, _), ..]
            if models.iter().all(|(other, _)| *other == format)
                && (models.iter().filter(|(_, path)| is_usual(path)).count() == 1
                    || models.iter().all(is_shard)) =>
        {
            Ok(format)
        }
        _ => Err(Error::Ambiguous {
            uri: redact(source),
            files: shorten(Vec::from_iter(
                (models.iter()).map(|(format, path)| format!("{path} ({format})")),
            )),
        }),
    }
}

fn by_content(ending: &str, start: &[u8]) -> Option<Format> {
    let compact = Vec::from_iter(start.iter().copied().filter(|b| !b.is_ascii_whitespace()));
    match ending {
        "bst" | "txt" if compact.starts_with(b"treeversion=") => Some(Format::LightGbm),
        "bst" => Some(Format::XgBoost),
        "json" if compact.starts_with(br#"{"learner""#) => Some(Format::XgBoost),
        _ => None,
    }
}

pub(crate) fn misnamed(format: Format, files: &[Entry]) -> Option<(String, String)> {
    let paths = || files.iter().map(|it| &*it.path);
    let is_weights = |path: &&str| {
        let has_ending = format.extensions().contains(&&*extension(path));
        has_ending && !path.contains('/') && *path != "requirements.txt"
    };
    let [path] = Vec::from_iter(paths().filter(is_weights))[..] else {
        return None;
    };
    let usual = match format {
        Format::Sklearn | Format::XgBoost => format!("model.{}", extension(path)),
        Format::LightGbm => "model.bst".to_owned(),
        _ => return None,
    };
    let is_found = paths().any(|it| it == usual || it == "model-settings.json");
    (!is_found).then(|| (path.to_owned(), usual))
}

pub(crate) fn weight_bytes(format: Format, files: &[Entry]) -> Option<u64> {
    let weights = match format {
        Format::HuggingFace | Format::Llm => transformers::weights(files),
        Format::MlFlow | Format::TensorFlow => files.iter().collect(),
        _ => Vec::from_iter(
            (files.iter()).filter(|file| format.extensions().contains(&&*extension(&file.path))),
        ),
    };
    let mut sizes = weights.iter().map(|file| file.size);
    let total = sizes.try_fold(0u64, |total, size| total.checked_add(size?));
    total.filter(|_| !weights.is_empty())
}

fn extension(path: &str) -> String {
    let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
    ending.to_owned()
}

/// Files that look like models first, since the model is often a level further down.
fn describe(files: &[Entry]) -> String {
    let is_plain = |path: &str| {
        let ending = extension(path);
        let mut formats = Format::ALL.into_iter();
        ["json", "txt"].contains(&&*ending)
            || !formats.any(|it| it.extensions().contains(&&*ending))
    };
    let mut paths = Vec::from_iter(files.iter().map(|file| file.path.clone()));
    paths.sort_by_key(|path| (is_plain(path), path.contains('/')));
    shorten(paths)
}

fn shorten(names: Vec<String>) -> String {
    const MOST: usize = 8;
    // A store's names reach a terminal.
    let list = |names: &[String]| names.join(", ").replace(char::is_control, "?");
    match names.len() {
        0 => "no file".to_owned(),
        1..=MOST => list(&names),
        count => format!("{} and {} more", list(&names[..MOST]), count - MOST),
    }
}
