//! Gives a container the credentials for a store. The pod refers to a Secret's keys, and never
//! holds their values.

use k8s_openapi::api::core::v1::{
    Container, PodSpec, Secret, SecretVolumeSource, ServiceAccount, Volume,
};
use salver_api::config::Credentials;
use salver_api::keys::internal::SCHEME_PLACEHOLDER;
use salver_api::{Kind, Reason, StringMap};
use serde_json::json;

use super::{Site, s3};
use crate::core::pod::{self, ContainerExt, PodExt, given};
use crate::core::{PlanFailure, Result};

/// Each variable, with the older key that a Secret may hold it under.
const AZURE: [(&str, &str); 9] = [
    ("AZURE_SUBSCRIPTION_ID", "AZ_SUBSCRIPTION_ID"),
    ("AZURE_TENANT_ID", "AZ_TENANT_ID"),
    ("AZURE_CLIENT_ID", "AZ_CLIENT_ID"),
    ("AZURE_CLIENT_SECRET", "AZ_CLIENT_SECRET"),
    ("AZURE_STORAGE_ACCESS_KEY", ""),
    ("AZURE_ACCESS_TOKEN", ""),
    ("AZURE_ACCESS_EXPIRES_ON_SECONDS", ""),
    ("AZURE_ACCOUNT_NAME", ""),
    ("AZURE_SERVICE_URL", ""),
];

/// A Secret, read for which keys it has and for the settings among them.
pub(super) struct Keys {
    pub name: String,
    pub secret: Secret,
}

impl Keys {
    fn fetch(name: &str, site: &Site) -> Result<Option<Keys>> {
        let secret = site.view.fetch(Kind::Secret, site.namespace, name)?;
        Ok(secret.map(|secret| Keys {
            name: name.to_owned(),
            secret,
        }))
    }

    pub fn has(&self, key: &str) -> bool {
        self.secret
            .data
            .as_ref()
            .is_some_and(|data| data.contains_key(key))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.secret.data.as_ref()?.get(key)?.0).into_owned())
    }
}

fn missing(name: &str, site: &Site) -> PlanFailure {
    PlanFailure::new(
        Reason::SecretNotFound,
        format!(
            "the Secret {name:?} does not exist in namespace {}",
            site.namespace
        ),
    )
}

/// The ServiceAccount of this name, or else `default`.
pub(crate) fn account(name: Option<&str>, site: &Site) -> Result<Option<ServiceAccount>> {
    site.view.fetch(
        Kind::ServiceAccount,
        site.namespace,
        name.unwrap_or("default"),
    )
}

/// Uses the Secret that the annotation names, or else those of the ServiceAccount.
pub(crate) fn from_account(
    container: &mut Container,
    account: &ServiceAccount,
    pod: &mut PodSpec,
    site: &Site,
) -> Result<()> {
    let config = site.view.config::<Credentials>();
    let account_annotations = account.metadata.annotations.clone().unwrap_or_default();
    if account_annotations.contains_key("eks.amazonaws.com/role-arn") {
        s3::add_settings(container, None, &account_annotations, &config.s3);
    }
    let names = match site.annotation(&config.storage_secret_name_annotation) {
        Some(name) => vec![name],
        None => account
            .secrets
            .iter()
            .flatten()
            .filter_map(|secret| given(&secret.name))
            .collect(),
    };
    for name in names {
        let keys = Keys::fetch(name, site)?.ok_or_else(|| missing(name, site))?;
        if s3::add_keys(container, &keys, &config.s3) {
            s3::add_settings(container, Some(&keys), &account_annotations, &config.s3);
        } else {
            add_other_store(container, pod, &keys, config);
        }
    }
    Ok(())
}

/// The first key that is specific to a store decides which store the Secret is for.
fn add_other_store(
    container: &mut Container,
    pod: &mut PodSpec,
    keys: &Keys,
    config: &Credentials,
) {
    let mut mount = |container: &mut Container, volume: &str, path: &str| {
        let source = SecretVolumeSource {
            secret_name: Some(keys.name.clone()),
            ..SecretVolumeSource::default()
        };
        pod.add_volume(Volume {
            secret: Some(source),
            ..pod::volume(volume)
        });
        container.mount(pod::mount(volume, path, true));
    };
    let gcs_file = &config.gcs.gcs_credential_file_name;
    if keys.has(gcs_file) {
        mount(container, "user-gcp-sa", "/var/secrets/");
        container.set_var(
            "GOOGLE_APPLICATION_CREDENTIALS",
            format!("/var/secrets/{gcs_file}"),
        );
    } else if ["AZ_CLIENT_ID", "AZURE_CLIENT_ID", "AZURE_ACCESS_TOKEN"]
        .into_iter()
        .any(|key| keys.has(key))
    {
        for (variable, old_key) in AZURE {
            if let Some(key) = [old_key, variable].into_iter().find(|key| keys.has(key)) {
                container.set_secret_var(variable, &keys.name, key);
            }
        }
    } else if keys.has("AZURE_STORAGE_ACCESS_KEY") {
        container.set_secret_var(
            "AZURE_STORAGE_ACCESS_KEY",
            &keys.name,
            "AZURE_STORAGE_ACCESS_KEY",
        );
    } else if let Some(host) = keys.text("https-host") {
        if keys.has("headers") {
            container.set_secret_var(&format!("{}-headers", host.trim()), &keys.name, "headers");
        }
    } else if keys.has("HDFS_NAMENODE") {
        mount(container, "hdfs-secrets", "/var/secrets/kserve-hdfscreds");
    } else if let Some(token) = ["HF_TOKEN", "MODELSCOPE_API_TOKEN"]
        .into_iter()
        .find(|key| keys.has(key))
    {
        container.set_secret_var(token, &keys.name, token);
    }
}

/// An entry of the `storage-config` Secret, and the parameters that override it.
pub(crate) struct StoreRef {
    pub key: String,
    pub parameters: StringMap,
}

/// Uses the `storage-config` Secret, which also says what a model's `storage.path` is a path in.
pub(crate) fn from_store(initializer: &mut Container, store: &StoreRef, site: &Site) -> Result<()> {
    let config = site.view.config::<Credentials>();
    let name = site
        .annotation(&config.storage_secret_name_annotation)
        .unwrap_or(&config.storage_spec_secret_name);
    let key = match (store.key.as_str(), store.parameters.get("type")) {
        ("", Some(kind)) => format!("default_{kind}"),
        ("", None) => "default".to_owned(),
        (key, _) => key.to_owned(),
    };
    let keys = Keys::fetch(name, site)?;
    let mut settings = StringMap::new();
    match (keys.as_ref().and_then(|keys| keys.text(&key)), &keys) {
        (Some(text), _) => {
            let entry: serde_json::Map<_, _> = serde_json::from_str(&text).map_err(|_| {
                PlanFailure::storage(format!(
                    "the key {key:?} of the Secret {name:?} is not a JSON object"
                ))
            })?;
            settings.extend(
                entry
                    .into_iter()
                    .filter_map(|(field, value)| Some((field, value.as_str()?.to_owned()))),
            );
            if let Some(bundle) = settings.get("cabundle_configmap") {
                initializer.set_var("AWS_CA_BUNDLE_CONFIGMAP", bundle);
            }
            initializer.set_secret_var("STORAGE_CONFIG", name, &key);
        }
        (None, _) if store.key.is_empty() => {}
        (None, Some(_)) => {
            return Err(PlanFailure::storage(format!(
                "the Secret {name:?} has no key {key:?}"
            )));
        }
        (None, None) => return Err(missing(name, site)),
    }
    settings.extend(store.parameters.clone());
    // A type in the parameters is taken as written: the initializer may know more schemes than the
    // Secret can describe.
    let described = settings
        .get("type")
        .filter(|kind| ["s3", "hdfs", "webhdfs"].contains(&kind.as_str()));
    let kind = store
        .parameters
        .get("type")
        .or(described)
        .map(String::as_str);
    let needs = |what: &str| {
        PlanFailure::storage(format!(
            "`storage` needs {what}, in its parameters or in the key {key:?} of the Secret \
             {name:?}"
        ))
    };
    let kind = kind.ok_or_else(|| needs("a type of s3, hdfs or webhdfs"))?;
    for argument in initializer.args.iter_mut().flatten() {
        *argument = match (argument.strip_prefix(SCHEME_PLACEHOLDER), kind) {
            (Some(path), "s3") => format!(
                "s3://{}/{path}",
                settings.get("bucket").ok_or_else(|| needs("a bucket"))?
            ),
            (Some(path), _) => format!("{kind}://{path}"),
            (None, _) => continue,
        };
    }
    if !store.parameters.is_empty() {
        initializer.set_var("STORAGE_OVERRIDE_CONFIG", json!(store.parameters));
    }
    Ok(())
}
