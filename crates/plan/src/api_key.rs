//! The rules for an ApiKey. It has no children, so nothing plans it.

use salver_api::api_key::{ApiKey, parse_expiry};
use salver_api::field::Path;
use sha2::{Digest, Sha256};

use crate::core::{Findings, Tag, View, names};

/// No error repeats `sha256`, since someone may have written the secret itself there.
pub(crate) fn validate(key: &ApiKey, old: Option<&ApiKey>, view: &View, findings: &mut Findings) {
    let (spec, path) = (&key.spec, Path::of("spec.sha256"));
    match spec.digest() {
        None => findings.reject(&path, "must be the 64 hex digits of the secret's SHA-256"),
        Some(digest) if ["", "\n"].iter().any(|it| digest == *Sha256::digest(it)) => {
            findings.reject(&path, "is the digest of an empty secret");
        }
        Some(digest) if old.is_none_or(|old| old.spec.digest() != Some(digest)) => {
            for other in view.peek(&Tag::KeyDigest(digest)).map(|it| &it.key) {
                if other.namespace != key.namespace() {
                    findings.reject(
                        &path,
                        "is that of a key in another namespace; make a new secret",
                    );
                } else if other.name != key.name() {
                    findings.warn(
                        &path,
                        format!("is also that of {other}, and only the older key counts"),
                    );
                }
            }
        }
        Some(_) => {}
    }
    if spec
        .expires
        .as_deref()
        .is_some_and(|it| parse_expiry(it).is_none())
    {
        let rule = "must be a time such as 2027-06-30T00:00:00Z, or a date such as 2027-06-30";
        findings.reject(&Path::of("spec.expires"), rule);
    }
    let path = Path::of("spec.services");
    if spec.services.as_ref().is_some_and(Vec::is_empty) {
        findings.warn(
            &path,
            "is empty, so the key is for no service; leave it out to allow all",
        );
    }
    for (index, name) in spec.services.iter().flatten().enumerate() {
        if !names::is_subdomain(name) {
            findings.reject(
                &path.index(index),
                "must be the name of a service in the key's namespace",
            );
        }
    }
}
