//! The model formats that run here, and which of a model's files a cluster's runtime loads.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub(crate) const MODEL_SETTINGS: &str = "model-settings.json";
pub(crate) const HUGGING_FACE: &str = "huggingface";
const ONNX: &str = "onnx";

/// The server in the image of a built-in runtime.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runtime {
    /// KServe's own for scikit-learn, XGBoost and LightGBM.
    KServe,
    MlServer,
    /// Triton, or KServe's server for Hugging Face.
    Other,
}

impl Runtime {
    /// Only KServe's servers take this flag. Their runtimes always pass it.
    pub const MODEL_FLAG: &str = "--model_dir";
}

#[derive(Debug)]
pub(crate) struct Format {
    pub name: &'static str,
    /// In MLServer's package for the format.
    pub class: &'static str,
    /// Of the model's file, in MLServer's order. With none, the model is the whole folder.
    extensions: &'static [&'static str],
    /// One that the library writes, and no runtime looks for.
    other_extension: Option<&'static str>,
    /// Marks a model that is a whole folder.
    marker: &'static str,
    /// The package that loads it, with any version, where that is not one of MLServer's.
    pub library: Option<(&'static str, &'static str)>,
}

const FORMATS: [Format; 6] = [
    Format {
        name: "sklearn",
        class: "SKLearnModel",
        extensions: &["joblib", "pickle", "pkl"],
        other_extension: None,
        marker: "",
        library: None,
    },
    Format {
        name: "xgboost",
        class: "XGBoostModel",
        extensions: &["bst", "json", "ubj"],
        other_extension: None,
        marker: "",
        library: None,
    },
    Format {
        name: "lightgbm",
        class: "LightGBMModel",
        extensions: &["bst"],
        other_extension: Some("txt"),
        marker: "",
        library: None,
    },
    Format {
        name: "mlflow",
        class: "MLflowRuntime",
        extensions: &[],
        other_extension: None,
        marker: "MLmodel",
        library: None,
    },
    Format {
        name: ONNX,
        class: "",
        extensions: &["onnx"],
        other_extension: None,
        marker: "",
        // Each of its releases supports only the newest Pythons.
        library: Some(("onnxruntime", "")),
    },
    Format {
        name: HUGGING_FACE,
        class: "",
        extensions: &[],
        other_extension: None,
        marker: "config.json",
        library: Some(("sentence-transformers", "6.3.0")),
    },
];

impl Format {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS
            .iter()
            .find(|format| format.name.eq_ignore_ascii_case(name))
    }

    fn all_extensions(&self) -> impl Iterator<Item = &'static str> {
        self.extensions.iter().copied().chain(self.other_extension)
    }

    /// Whether the last part of a URI is, by its ending, one model file of any format and not a
    /// folder.
    pub fn is_model_file(name: &str) -> bool {
        FORMATS
            .iter()
            .flat_map(Format::all_extensions)
            .any(|extension| has_extension(name, extension))
    }

    /// The file that `runtime` loads among these, or why it fails. `None` leaves the whole folder
    /// to the server.
    pub fn loaded_by<'a>(
        &self,
        runtime: Runtime,
        files: &'a [String],
    ) -> Result<Option<&'a str>, String> {
        let named = |name: &str| files.iter().find(|file| *file == name).map(String::as_str);
        let cause = match runtime {
            Runtime::MlServer if named(MODEL_SETTINGS).is_some() => return Ok(None),
            _ if self.extensions.is_empty() => match named(self.marker) {
                Some(_) => return Ok(None),
                None => format!("it needs the file {} at the top of the folder", self.marker),
            },
            Runtime::Other if !files.iter().any(|file| has_extension(file, ONNX)) => {
                return Ok(None);
            }
            Runtime::Other => {
                "Triton needs NAME/1/model.onnx, where NAME is the service's".to_owned()
            }
            Runtime::MlServer => {
                let names = Vec::from_iter(
                    self.extensions
                        .iter()
                        .map(|extension| format!("model.{extension}")),
                );
                match names.iter().find_map(|name| named(name)) {
                    Some(file) => return Ok(Some(file)),
                    None => format!("MLServer needs the name {}", names.join(" or ")),
                }
            }
            Runtime::KServe => {
                let fits = |file: &&String| {
                    self.extensions
                        .iter()
                        .any(|extension| has_extension(file, extension))
                };
                if let [only] = Vec::from_iter(files.iter().filter(fits))[..] {
                    return Ok(Some(only));
                }
                format!(
                    "KServe's {} server needs exactly one file that ends in .{}",
                    self.name,
                    self.extensions.join(" or .")
                )
            }
        };
        Err(format!(
            "a cluster's runtime cannot load this model: {cause}, and {}",
            listing(files)
        ))
    }

    /// Why `runtime` would load this file and yet give wrong results.
    pub fn misread_by(&self, runtime: Runtime, file: &Path) -> Option<String> {
        const KEY: &[u8] = b"base_score";
        let mut file = File::open(file)
            .ok()
            .filter(|_| runtime == Runtime::KServe && self.name == "xgboost")?;
        // The learner's parameters follow the trees, in JSON and in UBJSON.
        file.seek(SeekFrom::Start(
            file.metadata().ok()?.len().saturating_sub(1 << 20),
        ))
        .ok()?;
        let mut tail = Vec::new();
        file.read_to_end(&mut tail).ok()?;
        let after = &tail[tail.windows(KEY.len()).rposition(|bytes| bytes == KEY)? + KEY.len()..];
        let value = after
            .strip_prefix(b"SL")
            .and_then(|rest| rest.get(8..))
            .unwrap_or(after);
        (*value.iter().find(|byte| !b"\": ".contains(byte))? == b'[').then(|| {
            "a cluster's runtime would misread this model: XGBoost 3.1 or later saved it, and the \
             XGBoost 2.1 of KServe's server takes its base score for 0.5; train it with xgboost<3.1"
                .to_owned()
        })
    }

    /// The last version of the model `name`, in a folder that is laid out for Triton.
    pub fn in_repository(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        let versions = fs::read_dir(folder.join(name)).ok()?.flatten();
        let numbered = versions.filter_map(|it| {
            let number = it.file_name().to_str()?.parse::<u64>().ok()?;
            Some((number, it.path().join("model.onnx")))
        });
        let last = numbered.filter(|(_, file)| file.is_file()).max();
        last.map(|(_, file)| file).filter(|_| self.name == ONNX)
    }

    /// The likeliest model in a folder where the cluster's runtime would find none.
    pub fn find_model(&self, folder: &Path) -> Result<PathBuf, String> {
        if self.extensions.is_empty() {
            // MLflow refuses to follow a link to a model.
            let real = folder
                .canonicalize()
                .ok()
                .filter(|folder| folder.join(self.marker).is_file());
            return real
                .ok_or_else(|| format!("it has no {} file; {}", self.marker, contents(folder)));
        }
        let mut files = files_in(folder);
        files.retain(|name| {
            ![MODEL_SETTINGS, "settings.json", "requirements.txt"].contains(&name.as_str())
        });

        // A `.json` is the least likely to be a model.
        let mut extensions = Vec::from_iter(self.all_extensions());
        extensions.sort_by_key(|extension| *extension == "json");
        let usual = extensions
            .iter()
            .map(|extension| format!("model.{extension}"))
            .find(|name| files.contains(name));
        let by_extension = extensions.iter().map(|extension| {
            files
                .iter()
                .map(String::as_str)
                .filter(|name| has_extension(name, extension))
                .collect::<Vec<_>>()
        });
        match (
            usual,
            by_extension
                .into_iter()
                .find(|names| !names.is_empty())
                .as_deref(),
        ) {
            (Some(name), _) => Ok(folder.join(name)),
            (None, Some([name])) => Ok(folder.join(name)),
            (None, Some(names)) => Err(format!("it could be any of {}", names.join(", "))),
            (None, None) => Err(format!(
                "no file ends in .{}; {}",
                extensions.join(" or ."),
                contents(folder)
            )),
        }
    }
}

/// The names of the files directly in a folder, sorted.
pub(crate) fn files_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.path().is_file());
    let mut files =
        Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
    files.sort();
    files
}

fn has_extension(name: &str, extension: &str) -> bool {
    Path::new(name)
        .extension()
        .is_some_and(|found| found == extension)
}

/// The user never sees this folder, and the model is often one level further down than they think.
fn contents(folder: &Path) -> String {
    let name = |entry: fs::DirEntry| {
        format!(
            "{}{}",
            entry.file_name().to_string_lossy(),
            if entry.path().is_dir() { "/" } else { "" }
        )
    };
    let mut names: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(name)
        .collect();
    names.sort();
    if names.is_empty() {
        "its folder is empty".into()
    } else {
        listing(&names)
    }
}

fn listing(names: &[String]) -> String {
    const MOST: usize = 8;
    match names.len() {
        0 => "its folder holds no file".into(),
        1..=MOST => format!("its folder holds {}", names.join(", ")),
        count => format!(
            "its folder holds {} and {} more",
            names[..MOST].join(", "),
            count - MOST
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scratch;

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
        assert_eq!(
            model_among("sklearn", &["scaler.joblib", "model.pkl"]).unwrap(),
            "model.pkl"
        );
        assert_eq!(
            model_among("xgboost", &["trees.ubj", "request.json"]).unwrap(),
            "trees.ubj"
        );
        assert_eq!(
            model_among("lightgbm", &["trees.txt", "requirements.txt"]).unwrap(),
            "trees.txt"
        );
        assert_eq!(model_among("mlflow", &["MLmodel"]).unwrap(), "");
    }

    #[test]
    fn each_runtime_has_its_own_rule() {
        for (format, runtime, files, expected) in [
            (
                "xgboost",
                Runtime::KServe,
                "notes.txt trees.ubj",
                Ok(Some("trees.ubj")),
            ),
            (
                "xgboost",
                Runtime::KServe,
                "model.ubj request.json",
                Err("exactly one file that ends in .bst or .json"),
            ),
            (
                "xgboost",
                Runtime::MlServer,
                "model.json model.ubj",
                Ok(Some("model.json")),
            ),
            (
                "sklearn",
                Runtime::MlServer,
                "iris.joblib",
                Err("the name model.joblib"),
            ),
            (
                "lightgbm",
                Runtime::KServe,
                "model.txt",
                Err("ends in .bst, and its folder holds model.txt"),
            ),
            (
                "lightgbm",
                Runtime::MlServer,
                "model-settings.json model.txt",
                Ok(None),
            ),
            ("mlflow", Runtime::MlServer, "model.pkl", Err("MLmodel")),
        ] {
            let files = Vec::from_iter(files.split(' ').map(str::to_owned));
            match (
                Format::named(format).unwrap().loaded_by(runtime, &files),
                expected,
            ) {
                (Err(cause), Err(part)) => assert!(cause.contains(part), "{cause}"),
                (found, expected) => {
                    assert_eq!(found, expected.map_err(str::to_owned), "{files:?}")
                }
            }
        }
    }

    #[test]
    fn no_model_is_guessed() {
        assert_eq!(
            model_among("sklearn", &["b.pkl", "a.pkl"]).unwrap_err(),
            "it could be any of a.pkl, b.pkl"
        );
        for (format, files, expected) in [
            (
                "lightgbm",
                &["requirements.txt"][..],
                "no file ends in .bst or .txt; its folder holds requirements.txt",
            ),
            (
                "lightgbm",
                &[],
                "no file ends in .bst or .txt; its folder is empty",
            ),
            (
                "mlflow",
                &["model.pkl", "run/MLmodel"],
                "it has no MLmodel file; its folder holds model.pkl, run/",
            ),
        ] {
            assert_eq!(model_among(format, files).unwrap_err(), expected);
        }
    }
}
