//! An input for a first call, which the model has been seen to take.

use std::time::Duration;

use regex::bytes::Regex;
use salver_call::requests::Payload;
use salver_scaffold::{Format, Model};
use salver_storage::{Contents, Env};
use serde_json::{Value, json};

const SEARCHED_BYTES: usize = 1 << 20;
/// A longer row is no use on a command line.
const WIDEST_ROW: usize = 64;

/// Sends one made-up request: a row of zeros, or a greeting. `source` is what `model` was read from.
/// `None` if its input is unknown, and an error if it has not taken that one.
pub async fn working_input(
    served: &salver_call::Model,
    (model, source): (&Model, &str),
    env: &Env,
    patience: Duration,
) -> Option<Result<Value, String>> {
    let rows = match model.format {
        Format::HuggingFace => json!(["Hello"]),
        Format::Sklearn | Format::XgBoost | Format::LightGbm => {
            json!([vec![0; width(source, env).await?]])
        }
        _ => return None,
    };
    let request = Payload::Body(json!({"instances": rows}));
    let reply = served
        .call(&request, patience)
        .await
        .map_err(|it| it.message);
    Some(reply.and_then(|it| it.outputs).map(|_| rows))
}

/// Most servers do not say how many columns their model takes, but its file does.
async fn width(source: &str, env: &Env) -> Option<usize> {
    let contents = Contents::list(source, env).await.ok()?;
    let largest = contents.entries().iter().max_by_key(|it| it.size)?;
    let start = contents
        .read_start(&largest.path, SEARCHED_BYTES)
        .await
        .ok()?;
    width_in(&start).filter(|width| (1..=WIDEST_ROW).contains(width))
}

fn width_in(file: &[u8]) -> Option<usize> {
    let find = |pattern| Some(Regex::new(pattern).ok()?.captures(file)?.get(1)?.as_bytes());
    let number = |pattern| str::from_utf8(find(pattern)?).ok()?.parse::<usize>().ok();
    let pickled = || {
        Some(usize::from(
            *find(r"(?s-u)n_features_in_(?:\x94|q.)K(.)")?.first()?,
        ))
    };
    let of_xgboost = || number(r#"(?s-u)num_feature(?:":"|SL.{8})(\d{1,6})"#);
    let of_lightgbm = || Some(number(r"max_feature_idx=(\d{1,6})")? + 1);
    pickled().or_else(of_xgboost).or_else(of_lightgbm)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_models_file_tells_its_number_of_columns() {
        let iris = include_bytes!("../../../examples/iris/model.joblib");
        let files = [
            &iris[..],
            br#"{"num_feature":"12"}"#,
            b"tree\nmax_feature_idx=6\n",
            b"other",
        ];
        assert_eq!(files.map(width_in), [Some(4), Some(12), Some(7), None]);
    }
}
