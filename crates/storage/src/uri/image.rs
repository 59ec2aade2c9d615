//! The name of an image.

use crate::{
    Error, Result,
    checksum::{Algorithm, Checksum},
};

pub(crate) const DOCKER_HUB: &str = "registry-1.docker.io";

#[derive(Debug, PartialEq)]
pub(crate) struct Reference {
    /// A host, perhaps with a port.
    pub registry: String,
    pub repository: String,
    /// A tag or a digest.
    pub version: String,
}

impl Reference {
    /// Reads `[REGISTRY/]REPOSITORY[:TAG][@DIGEST]`, with Docker's defaults.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, digest) = text
            .split_once('@')
            .map_or((text, None), |(name, digest)| (name, Some(digest)));
        let (registry, rest) = match name.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => {
                (canonical(host), rest)
            }
            _ => (DOCKER_HUB, name),
        };
        let (repository, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        let is_host = registry
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-:[]".contains(&byte));
        let are_names = repository.split('/').chain([tag]).all(crate::uri::is_name);
        if !is_host || !are_names || digest.is_some_and(|digest| checksum(digest).is_none()) {
            return Err(Error::InvalidUri(
                "an image is written oci://REGISTRY/REPOSITORY[:TAG][@sha256:DIGEST]",
            ));
        }
        let library = if registry == DOCKER_HUB && !repository.contains('/') {
            "library/"
        } else {
            ""
        };
        let (repository, version) = (
            format!("{library}{repository}"),
            digest.unwrap_or(tag).to_owned(),
        );
        Ok(Self {
            registry: registry.to_owned(),
            repository,
            version,
        })
    }
}

/// Docker Hub goes by three names.
pub(crate) fn canonical(registry: &str) -> &str {
    if matches!(registry, "docker.io" | "index.docker.io") {
        DOCKER_HUB
    } else {
        registry
    }
}

/// Reads a digest such as `sha256:…`.
pub(crate) fn checksum(digest: &str) -> Option<Checksum> {
    match digest.split_once(':')? {
        ("sha256", hex) => Checksum::from_hex(Algorithm::Sha256, hex),
        ("sha512", hex) => Checksum::from_hex(Algorithm::Sha512, hex),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_docker_reads_them() {
        let digest = format!("sha256:{}", "0".repeat(64));
        for (text, expected) in [
            ("model", [DOCKER_HUB, "library/model", "latest"]),
            ("docker.io/team/model:v1", [DOCKER_HUB, "team/model", "v1"]),
            ("localhost/model", ["localhost", "model", "latest"]),
            (
                &format!("host:5000/a/b:v1@{digest}"),
                ["host:5000", "a/b", &digest],
            ),
        ] {
            let Reference {
                registry,
                repository,
                version,
            } = Reference::parse(text).unwrap();
            assert_eq!([registry, repository, version], expected);
        }
        for text in [
            "",
            "host.io/",
            "host.io/a/../b",
            "host.io/a:",
            "host.io/a@sha256:12",
            "u:p@host.io/a",
            "a?.b/c",
        ] {
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }
}
