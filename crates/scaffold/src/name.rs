//! A service's name.

use salver_api::storage_uri::{Scheme, StorageUri};

use crate::Error;

/// Leaves room for what a plan appends, and for a namespace in a host's first label.
const LONGEST: usize = 40;

/// Endings that are no part of a name. Any other dot is, as in `Qwen2.5`.
const ENDINGS: [&str; 19] = [
    "joblib", "pkl", "pickle", "ubj", "bst", "json", "txt", "onnx", "mar", "pmml", "gguf", "zip",
    "tar", "tgz", "gz", "bz2", "xz", "zst", "git",
];

pub(crate) fn checked(name: &str) -> Result<String, Error> {
    if tidy(name) == name {
        Ok(name.to_owned())
    } else {
        Err(Error::Name {
            name: name.to_owned(),
            longest: LONGEST,
        })
    }
}

/// The file's stem, or the folder's or the repository's name.
pub(crate) fn of_source(source: &str) -> String {
    let last = |path: &str| {
        let last = path.trim_end_matches('/').rsplit('/').next();
        last.unwrap_or_default().to_owned()
    };
    let before = |text: &str, marks: &[char]| text.split(marks).next().unwrap_or("").to_owned();
    let mut name = match StorageUri::parse(source) {
        StorageUri::Known(Scheme::HuggingFace | Scheme::ModelScope, rest) => {
            before(rest.split('/').nth(1).unwrap_or_default(), &[':'])
        }
        StorageUri::Known(Scheme::Oci | Scheme::OciFetch | Scheme::OciNative, rest) => {
            before(&last(rest), &[':', '@'])
        }
        StorageUri::Known(Scheme::Http | Scheme::Https, rest) => {
            // Without the host's part, which may hold a password.
            let url = before(rest, &['?', '#']);
            last(url.split_once('/').map_or("", |(_, path)| path))
        }
        // `.` and `..` have a name only as real paths.
        StorageUri::Path if matches!(&*last(source), "." | "..") => {
            let real = std::fs::canonicalize(source).unwrap_or_default();
            last(&real.to_string_lossy())
        }
        _ => last(source),
    };
    while let Some((stem, ending)) = name.rsplit_once('.')
        && ENDINGS.contains(&&*ending.to_ascii_lowercase())
    {
        name.truncate(stem.len());
    }
    tidy(&name)
}

/// The nearest DNS label that starts with a letter.
fn tidy(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let mut name = words.join("-").trim_matches('-').to_ascii_lowercase();
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        name.insert_str(0, "model-");
    }
    name.truncate(LONGEST);
    name.trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_gives_a_valid_name() {
        for (source, name) in [
            ("./model.joblib", "model"),
            ("models/Churn_v2.tar.gz", "churn-v2"),
            ("s3://bucket/iris/", "iris"),
            ("s3://bucket/iris/3", "model-3"),
            (
                "hf://Qwen/Qwen2.5-0.5B-Instruct:v1",
                "qwen2-5-0-5b-instruct",
            ),
            ("hf://Xenova/MiniLM/onnx/model.onnx", "minilm"),
            ("oci://example.com/models/iris:1", "iris"),
            ("https://example.com/a/trees.ubj?sig=secret/x", "trees"),
            ("https://user:secret@example.com", "model"),
            ("模型.pkl", "model"),
            (
                "hf://a/distilbert-base-uncased-finetuned-sst-2-english",
                "distilbert-base-uncased-finetuned-sst-2",
            ),
        ] {
            assert_eq!(of_source(source), name, "{source}");
            assert!(checked(name).is_ok(), "{name}");
        }
        for name in ["", "Iris", "1st", "a_b", "a-", &"a".repeat(LONGEST + 1)] {
            assert!(checked(name).is_err(), "{name}");
        }
    }
}
