//! What a pod's storage initializer would download, and with which credentials.

use std::path::Path;

use k8s_openapi::api::core::v1::Container;
use salver_api::env;
use salver_plan::inject;
use salver_storage::Env;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::launch::Variables;
use crate::models::Download;
use crate::pod::{Context, Volumes};

/// `base` is where a relative path starts.
pub(crate) fn downloads(
    pod: Context<'_>,
    initializer: Option<&Container>,
    volumes: &Volumes,
    base: &Path,
) -> Result<Vec<Download>> {
    let Some(initializer) = initializer else {
        return Ok(Vec::new());
    };
    let mounts = volumes.mounts(initializer);
    let variables = pod.environment(initializer, &Variables::new())?;
    let env = storage_env(Env::from_process(), variables, |value| {
        mounts.rewrite(value)
    });
    let download = |(uri, folder): (String, String)| {
        let outside = || Error::NeedsCluster {
            label: pod.label.to_owned(),
            what: format!("the folder {folder}"),
        };
        Ok(Download {
            uri,
            base: base.to_owned(),
            env: env.clone(),
            destination: mounts.locate(&folder).ok_or_else(outside)?,
            is_only_read: false,
        })
    };
    inject::downloads(pod.pod)
        .into_iter()
        .map(download)
        .collect()
}

/// The initializer's variables over the user's own, so that a model needs no Secret when the shell
/// has credentials.
fn storage_env(mut env: Env, variables: Variables, rewrite: impl Fn(&str) -> String) -> Env {
    let entry = variables
        .get(env::STORAGE_CONFIG)
        .and_then(|json| serde_json::from_str::<Value>(json).ok());
    if variables.contains_key(env::AWS_ACCESS_KEY_ID)
        || entry.is_some_and(|entry| entry.get("access_key_id").is_some())
    {
        // The shell's token belongs to the shell's key.
        env = env.with(env::AWS_SESSION_TOKEN, "");
    }
    env.extend(
        variables
            .into_iter()
            .map(|(name, value)| (name, rewrite(&value))),
    );
    env
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shells_token_goes_only_with_the_shells_key() {
        for (name, value, expected) in [
            ("AWS_ACCESS_KEY_ID", "key", None),
            (
                "STORAGE_CONFIG",
                r#"{"type": "s3", "access_key_id": "key"}"#,
                None,
            ),
            (
                "STORAGE_CONFIG",
                r#"{"type": "s3", "region": "eu-west-1"}"#,
                Some("token"),
            ),
        ] {
            let shell = Env::default().with("AWS_SESSION_TOKEN", "token");
            let env = storage_env(
                shell,
                Variables::from([(name.into(), value.into())]),
                str::to_owned,
            );
            assert_eq!(env.get("AWS_SESSION_TOKEN"), expected, "{value}");
        }
    }
}
