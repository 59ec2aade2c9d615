//! Confidential models: files that are encrypted as JWE, with a key that only an attested pod is
//! given.

mod cipher;
mod jwe;

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::HeaderMap;
use salver_api::env as vars;
use serde::Deserialize;
use url::Url;

use crate::{
    Env, Error, Result, blocking,
    destination::{Destination, RelativePath},
    error::At,
    net::{Plain, Remote, client, endpoint, extend},
    source::Context,
    staging::STAGING,
    uri::is_name,
};

const RESOURCE: &str = vars::CONFIDENTIAL_RESOURCE_ID;
const HELP: &str =
    "check CONFIDENTIAL_RESOURCE_ID, and that the key broker's policy admits this pod";
const SUFFIX: &str = ".jwe";

/// The name of the key, if the model is confidential.
pub(crate) fn key_id(env: &Env) -> Option<&str> {
    env.get(RESOURCE)
        .filter(|_| env.is_true(vars::CONFIDENTIAL_ENABLED))
}

/// Where the Confidential Data Hub in this pod serves the key, if the model is confidential.
pub(crate) fn key_url(env: &Env) -> Result<Option<Url>> {
    if !env.is_true(vars::CONFIDENTIAL_ENABLED) {
        return Ok(None);
    }
    let path = env
        .get(RESOURCE)
        .and_then(|id| id.strip_prefix("kbs:///"))
        .unwrap_or_default();
    if path.split('/').count() != 3 || !path.split('/').all(is_name) {
        return Err(Error::setting(
            RESOURCE,
            "it must be kbs:///REPOSITORY/TYPE/TAG",
        ));
    }
    let hub = endpoint(
        vars::CDH_ADDR,
        env.get(vars::CDH_ADDR).unwrap_or("http://127.0.0.1:8006"),
    )?;
    Ok(Some(extend(
        &hub,
        ["cdh", "resource"].into_iter().chain(path.split('/')),
        &[],
    )))
}

/// Replaces each encrypted file in the destination with its content.
pub(crate) async fn decrypt(
    key_url: &Url,
    destination: &Destination,
    context: &Context<'_>,
) -> Result<()> {
    let Context {
        env,
        settings,
        progress,
        ..
    } = *context;
    let names = blocking(destination, encrypted_files).await?;
    if names.is_empty() {
        progress.note("The model is marked as confidential, but none of its files is encrypted");
        return Ok(());
    }
    let service = Plain {
        headers: HeaderMap::new(),
        help: HELP,
    };
    let hub = Remote::new(client::direct(env, &settings)?, key_url, service, settings);
    let key = parse_key(hub.document(key_url, progress).await?.body);
    progress.note(&format!("Decrypting {} of the model's files", names.len()));
    blocking(destination, move |to| {
        names
            .iter()
            .try_for_each(|name| decrypt_file(to, name, &key))
    })
    .await
}

fn decrypt_file(destination: &Destination, name: &str, key: &[u8]) -> Result<()> {
    let (source, scratch) = (destination.root().join(name), destination.scratch()?);
    // The content is not known to be genuine until its last byte, so only then does it get a name.
    if let Err(error) = jwe::decrypt(name, &source, &scratch, key) {
        return destination.scratch().and(Err(error));
    }
    let plain = without_suffix(name);
    destination.publish(&scratch, &RelativePath::new(plain.unwrap_or(name))?)?;
    plain.map_or(Ok(()), |_| fs::remove_file(&source).at(&source))
}

fn without_suffix(name: &str) -> Option<&str> {
    let (stem, suffix) = name.split_at_checked(name.len().checked_sub(SUFFIX.len())?)?;
    (suffix.eq_ignore_ascii_case(SUFFIX) && !stem.is_empty() && !stem.ends_with('/'))
        .then_some(stem)
}

/// Links to folders are not followed, since what is behind them is not ours to change.
fn encrypted_files(destination: &Destination) -> Result<Vec<String>> {
    let root = destination.root();
    let (mut found, mut pending) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(&folder).at(&folder)? {
            let entry = entry.at(&folder)?;
            let path = entry.path();
            let name = path
                .strip_prefix(root)
                .unwrap_or(&path)
                .to_string_lossy()
                .into_owned();
            if entry.file_type().at(&path)?.is_dir() {
                pending.extend((name != STAGING).then_some(path));
            } else if path.is_file() && (without_suffix(&name).is_some() || starts_as_jwe(&path)) {
                found.push(name);
            }
        }
    }
    Ok(found)
}

/// That is how `{"` begins in base64.
fn starts_as_jwe(path: &Path) -> bool {
    let mut start = [0; 3];
    File::open(path)
        .and_then(|mut file| file.read_exact(&mut start))
        .is_ok()
        && start == *b"eyJ"
}

/// A key is kept as a JSON Web Key, as the base64 in one, or as its bytes.
fn parse_key(stored: Vec<u8>) -> Vec<u8> {
    #[derive(Deserialize)]
    struct Jwk {
        k: String,
    }
    let text = serde_json::from_slice(&stored)
        .map_or_else(|_| String::from_utf8_lossy(&stored).into(), |Jwk { k }| k);
    let encoded = text
        .trim()
        .trim_end_matches('=')
        .replace('+', "-")
        .replace('/', "_");
    URL_SAFE_NO_PAD.decode(encoded).unwrap_or(stored)
}
