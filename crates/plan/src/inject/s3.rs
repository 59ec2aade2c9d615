//! The variables through which a container learns how to reach S3.

use k8s_openapi::api::core::v1::Container;
use salver_api::StringMap;
use salver_api::config::S3;

use super::credentials::Keys;
use crate::core::pod::ContainerExt;

/// Returns whether the Secret holds S3 keys. Where the configuration names no keys, both usual
/// spellings count.
pub(super) fn add_keys(container: &mut Container, keys: &Keys, config: &S3) -> bool {
    let key = |configured: &str, old: &'static str, new: &'static str| match configured {
        "" if keys.has(old) => old.to_owned(),
        "" => new.to_owned(),
        name => name.to_owned(),
    };
    let id = key(
        &config.s3_access_key_id_name,
        "awsAccessKeyID",
        "AWS_ACCESS_KEY_ID",
    );
    let secret = key(
        &config.s3_secret_access_key_name,
        "awsSecretAccessKey",
        "AWS_SECRET_ACCESS_KEY",
    );
    if keys.has(&secret) {
        container.set_secret_var("AWS_ACCESS_KEY_ID", &keys.name, &id);
        container.set_secret_var("AWS_SECRET_ACCESS_KEY", &keys.name, &secret);
    }
    keys.has(&secret)
}

/// Each setting comes from the Secret's annotations, its data, the ServiceAccount's annotations or
/// the configuration.
pub(super) fn add_settings(
    container: &mut Container,
    keys: Option<&Keys>,
    account: &StringMap,
    config: &S3,
) {
    let setting = |variable: &str, annotation: &str, configured: &str| {
        let annotation = format!("serving.kserve.io/s3-{annotation}");
        let annotated = keys.and_then(|keys| {
            keys.secret
                .metadata
                .annotations
                .as_ref()?
                .get(&annotation)
                .cloned()
        });
        let found = annotated
            .or_else(|| keys?.text(variable))
            .or_else(|| account.get(&annotation).cloned());
        Some(found.unwrap_or_else(|| configured.to_owned())).filter(|value| !value.is_empty())
    };
    if let Some(endpoint) = setting("S3_ENDPOINT", "endpoint", &config.s3_endpoint) {
        let endpoint = endpoint.trim();
        let (https, host) = match endpoint.split_once("://") {
            Some((scheme, host)) => (
                Some(
                    if scheme.eq_ignore_ascii_case("http") {
                        "0"
                    } else {
                        "1"
                    }
                    .to_owned(),
                ),
                host,
            ),
            None => (
                setting("S3_USE_HTTPS", "usehttps", &config.s3_use_https),
                endpoint,
            ),
        };
        if let Some(https) = &https {
            container.set_var("S3_USE_HTTPS", https);
        }
        container.set_var("S3_ENDPOINT", host);
        let scheme = if https.as_deref() == Some("0") {
            "http"
        } else {
            "https"
        };
        container.set_var("AWS_ENDPOINT_URL", format!("{scheme}://{host}"));
    }
    let others = [
        ("S3_VERIFY_SSL", "verifyssl", &config.s3_verify_ssl),
        (
            "awsAnonymousCredential",
            "useanoncredential",
            &config.s3_use_anonymous_credential,
        ),
        ("AWS_DEFAULT_REGION", "region", &config.s3_region),
        (
            "S3_USER_VIRTUAL_BUCKET",
            "usevirtualbucket",
            &config.s3_use_virtual_bucket,
        ),
        (
            "S3_USE_ACCELERATE",
            "useaccelerate",
            &config.s3_use_accelerate,
        ),
        ("AWS_CA_BUNDLE", "cabundle", &config.s3_ca_bundle),
        (
            "AWS_CA_BUNDLE_CONFIGMAP",
            "cabundle-configmap",
            &config.s3_ca_bundle_config_map,
        ),
    ];
    for (variable, annotation, configured) in others {
        if let Some(value) = setting(variable, annotation, configured) {
            container.set_var(variable, value);
        }
    }
}
