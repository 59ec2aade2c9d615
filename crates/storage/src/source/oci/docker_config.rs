//! Registry credentials, from a Docker `config.json` or a pod's image pull Secret.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use salver_api::env as vars;
use serde::Deserialize;

use crate::{
    Env, Error, Progress, Result,
    error::At,
    identity,
    uri::image::{Reference, canonical},
    uri::is_name,
};

/// Where KServe's pod webhook mounts the Secret.
const MOUNT: &str = "/mnt/oci-fetch-auth/config.json";

/// The user and password for an image, if there are any.
pub(super) async fn login(
    env: &Env,
    image: &Reference,
    progress: &dyn Progress,
) -> Result<Option<(String, String)>> {
    let Some((path, bytes)) = read(env)? else {
        return Ok(None);
    };
    // The parser's message could quote a password.
    let invalid = || {
        Error::setting(
            &path.display().to_string(),
            "it is not a Docker configuration",
        )
    };
    let config: Config = serde_json::from_slice(&bytes).map_err(|_| invalid())?;
    let own_helper = config
        .cred_helpers
        .iter()
        .find(|(key, _)| specificity(key, image).is_some());
    let usual_helper = || {
        config
            .auths
            .keys()
            .find(|key| specificity(key, image).is_some())
            .zip(config.creds_store.as_ref())
    };
    if let Some((server, helper)) = own_helper.or_else(usual_helper) {
        match ask_helper(helper, server, env).await {
            Ok(login) => return Ok(Some(login)),
            // A pull Secret is often a copy of a desktop's file, whose helper no pod has.
            Err(cause) => progress.note(&format!(
                "Going on without the credential helper {helper:?}: {cause}"
            )),
        }
    }
    let matching = config
        .auths
        .into_iter()
        .filter_map(|(key, entry)| Some((specificity(&key, image)?, entry)));
    match matching
        .max_by_key(|(specificity, _)| *specificity)
        .map(|(_, entry)| entry)
    {
        Some(Entry {
            auth: Some(auth), ..
        }) if !auth.is_empty() => {
            let pair = STANDARD
                .decode(auth)
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .ok_or_else(invalid)?;
            let (user, password) = pair.split_once(':').ok_or_else(invalid)?;
            Ok(Some((user.to_owned(), password.to_owned())))
        }
        entry => Ok(entry.and_then(|entry| entry.username.zip(entry.password))),
    }
}

async fn ask_helper(helper: &str, server: &str, env: &Env) -> Result<(String, String), String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Login {
        username: String,
        secret: String,
    }
    if !is_name(helper) {
        return Err("that is not a helper's name".into());
    }
    let output = identity::run(&format!("docker-credential-{helper} get"), server, env).await?;
    let Login { username, secret } =
        serde_json::from_slice(&output).map_err(|_| "it printed no login")?;
    // That stands for a refresh token, which is no password.
    if username == "<token>" {
        Err("it has only an identity token".into())
    } else {
        Ok((username, secret))
    }
}

fn read(env: &Env) -> Result<Option<(PathBuf, Vec<u8>)>> {
    let candidates = match env.get(vars::KSERVE_OCI_DOCKER_CONFIG) {
        Some(path) => vec![path.into()],
        None => {
            let in_home = || Some(Path::new(env.get(vars::HOME)?).join(".docker"));
            let folder = env
                .get(vars::DOCKER_CONFIG)
                .map(PathBuf::from)
                .or_else(in_home);
            [MOUNT.into()]
                .into_iter()
                .chain(folder.map(|folder| folder.join("config.json")))
                .collect::<Vec<PathBuf>>()
        }
    };
    for path in candidates {
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            bytes => return Ok(Some((path.clone(), bytes.at(&path)?))),
        }
    }
    Ok(None)
}

/// How closely a key such as `https://host:5000/team` names the image, if it does.
fn specificity(key: &str, image: &Reference) -> Option<(usize, bool)> {
    let key = key
        .split_once("://")
        .map_or(key, |(_, rest)| rest)
        .trim_end_matches('/');
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let path = if matches!(path, "v1" | "v2") {
        ""
    } else {
        path
    };
    let is_exact = canonical(host) == image.registry;
    // KServe also takes a key without the port.
    let is_host = is_exact
        || image
            .registry
            .rsplit_once(':')
            .is_some_and(|(bare, _)| bare == host);
    let is_path =
        path.is_empty() || format!("{}/", image.repository).starts_with(&format!("{path}/"));
    (is_host && is_path).then_some((path.len(), is_exact))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    creds_store: Option<String>,
    #[serde(default)]
    cred_helpers: BTreeMap<String, String>,
    #[serde(default)]
    auths: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_names_a_registry_or_a_part_of_one() {
        let matches = |key, image| specificity(key, &Reference::parse(image).unwrap());
        assert!(matches("https://index.docker.io/v1/", "team/model").is_some());
        assert!(
            matches("host.io/team", "host.io/team/model")
                > matches("host.io", "host.io/team/model")
        );
        assert!(
            matches("host.io:5000", "host.io:5000/model")
                > matches("host.io", "host.io:5000/model")
        );
        for key in [
            "host.io/tea",
            "host.io:5000",
            "host.io.example",
            "other.host.io",
        ] {
            assert_eq!(matches(key, "host.io/team/model"), None, "{key}");
        }
    }
}
