//! Reads `models.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    model_name: String,
    model_spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    storage_uri: String,
}

/// The URI of each model, by name.
pub(super) async fn read(path: &Path) -> Result<BTreeMap<String, String>, String> {
    parse(
        &tokio::fs::read(path)
            .await
            .map_err(|error| error.to_string())?,
    )
}

/// A name goes into the path of a folder, and of a request.
pub(super) fn is_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

fn parse(json: &[u8]) -> Result<BTreeMap<String, String>, String> {
    // The decoder's own message quotes what it stumbles on, which may be a signed URL.
    let entries: Vec<Entry> = serde_json::from_slice(json).map_err(|error| {
        format!(
            "it is no list of models, at line {} column {}",
            error.line(),
            error.column()
        )
    })?;
    let checked = entries.into_iter().map(
        |Entry {
             model_name,
             model_spec,
         }| match is_name(&model_name) {
            true => Ok((model_name, model_spec.storage_uri)),
            false => Err(format!(
                "the name {model_name:?} may hold only letters, digits, `-` and `_`"
            )),
        },
    );
    checked.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_a_path_is_refused() {
        let list = |name: &str| {
            format!(r#"[{{"modelName": "{name}", "modelSpec": {{"storageUri": "s3://a"}}}}]"#)
        };
        assert_eq!(
            parse(list("iris_2").as_bytes()).unwrap()["iris_2"],
            "s3://a"
        );
        for name in ["", "..", "a/b", "/etc", "a?b"] {
            assert!(
                parse(list(name).as_bytes())
                    .unwrap_err()
                    .contains("may hold only"),
                "{name}"
            );
        }
    }

    #[test]
    fn an_error_does_not_quote_the_file() {
        let error = parse(br#"["https://host/model?signature=secret"]"#).unwrap_err();
        assert!(
            error.contains("line 1") && !error.contains("secret"),
            "{error}"
        );
    }
}
