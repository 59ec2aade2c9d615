//! HDFS settings: the files of a mounted Secret, or an entry of `storage-config`.

use std::{collections::BTreeMap, fs, io::ErrorKind, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::Client;
use salver_api::env as vars;
use url::Url;

use crate::{
    Env, Error, Result,
    error::At,
    net::{
        self,
        client::{self, Trust},
    },
    settings::Settings,
};

const MOUNT: &str = "/var/secrets/kserve-hdfscreds";
const TEXTS: [&str; 6] = [
    "HDFS_NAMENODE",
    "HDFS_ROOTPATH",
    "USER_PROXY",
    "HEADERS",
    "TLS_SKIP_VERIFY",
    "KERBEROS_PRINCIPAL",
];
/// In `storage-config` these are in base64.
const FILES: [&str; 3] = ["TLS_CERT", "TLS_KEY", "TLS_CA"];

/// The Secret's keys, as if they were variables.
pub(super) struct Config(pub Env);

impl Config {
    pub fn new(env: &Env) -> Result<Self> {
        let config = match env.storage_config(&["hdfs", "webhdfs"])? {
            Some(entry) => from_entry(entry)?,
            None => from_folder(Path::new(env.get(vars::HDFS_SECRET_DIR).unwrap_or(MOUNT)))?,
        };
        if config.get("KERBEROS_PRINCIPAL").is_some() {
            let help = "use a gateway such as Knox with HEADERS, or send this URI to KServe's \
                        storage initializer with a ClusterStorageContainer";
            return Err(Error::Unsupported {
                what: "HDFS with Kerberos",
                help,
            });
        }
        Ok(Self(config))
    }

    /// A cluster with high availability has several, of which one is active.
    pub fn name_nodes(&self) -> Result<Vec<Url>> {
        let unset = || {
            Error::setting(
                "HDFS_NAMENODE",
                "it is in neither the HDFS Secret nor storage-config",
            )
        };
        let urls = self.0.get("HDFS_NAMENODE").ok_or_else(unset)?;
        urls.split(';')
            .map(|url| net::endpoint("HDFS_NAMENODE", url))
            .collect()
    }

    pub fn client(&self, env: &Env, settings: &Settings) -> Result<Client> {
        let config = &self.0;
        let trust = match config.get("TLS_CA") {
            _ if config.is_true("TLS_SKIP_VERIFY") => Trust::Anyone,
            Some(pem) => Trust::AlsoPem(pem.as_bytes()),
            None => Trust::Default,
        };
        let identity = config
            .get("TLS_CERT")
            .map(|pem| format!("{pem}\n{}\n", config.get("TLS_KEY").unwrap_or("")));
        client::build_as(
            env,
            settings,
            trust,
            identity.as_ref().map(String::as_bytes),
        )
    }
}

fn from_entry(mut entry: BTreeMap<String, String>) -> Result<Env> {
    for (key, value) in entry
        .iter_mut()
        .filter(|(key, _)| FILES.contains(&key.as_str()))
    {
        let decoded = STANDARD.decode(value.replace(char::is_whitespace, "")).ok();
        let pem = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
        *value =
            pem.ok_or_else(|| Error::setting(key, "in storage-config it must be PEM in base64"))?;
    }
    Ok(entry.into_iter().collect())
}

fn from_folder(folder: &Path) -> Result<Env> {
    let read = |key| match fs::read_to_string(folder.join(key)) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        text => Some(text.at(&folder.join(key)).map(|text| (key, text))),
    };
    TEXTS.into_iter().chain(FILES).filter_map(read).collect()
}
