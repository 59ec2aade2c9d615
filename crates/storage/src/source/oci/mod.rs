//! `oci://`: the folder `/models` of an image in a registry, or the files of an artifact.

mod auth;
mod docker_config;
mod layers;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use http::header;
use salver_api::env as vars;
use serde::Deserialize;
use url::Url;

use self::auth::Registry;
use super::Context;
use crate::{
    Error, Result,
    engine::Listing,
    net::{
        AttemptError, Remote, Request, basic_auth,
        client::{self, Trust},
        extend,
    },
    uri::image::{Reference, checksum},
};

const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, \
                         application/vnd.oci.image.manifest.v1+json, \
                         application/vnd.docker.distribution.manifest.list.v2+json, \
                         application/vnd.docker.distribution.manifest.v2+json";

pub(crate) async fn list(image: &Reference, context: &Context<'_>) -> Result<Listing> {
    let Context { env, settings, .. } = *context;
    let insecure = vars::KSERVE_OCI_INSECURE_REGISTRY;
    let is_insecure = env.is_true(insecure)
        || env
            .get(insecure)
            .is_some_and(|value| value.eq_ignore_ascii_case("yes"));
    let client = client::build(
        env,
        &settings,
        if is_insecure {
            Trust::Anyone
        } else {
            Trust::Default
        },
    )?;
    let with_scheme = |scheme| {
        let url = Url::parse(&format!("{scheme}://{}/v2/", image.registry));
        url.map_err(|_| Error::InvalidUri("its registry is not a host name"))
    };
    let mut home = with_scheme("https")?;
    // An insecure registry has a certificate that nobody vouches for, or none.
    if is_insecure && let Err(error) = client.get(home.clone()).send().await {
        if let AttemptError::Transient { reason, .. } = AttemptError::transport(&home, error) {
            context
                .progress
                .note(&format!("Using plain HTTP: {reason}"));
        }
        home = with_scheme("http")?;
    }

    let login = docker_config::login(env, image, context.progress)
        .await?
        .map(|(user, password)| basic_auth(&user, &password))
        .transpose()?;
    let challenge = Arc::new(OnceLock::new());
    let registry = Registry {
        home: home.clone(),
        repository: image.repository.clone(),
        login: login.into_iter().collect(),
        client: client.clone(),
        settings,
        challenge: challenge.clone(),
        token: None.into(),
    };
    let remote = Remote::new(client, &home, registry, settings);
    let repository = extend(&home, image.repository.split('/'), &[]);

    let read = |version| manifest(&remote, &repository, version, context);
    let mut manifest = match read(image.version.clone()).await {
        Err(Error::Denied { .. }) if challenge.get().is_some() => read(image.version.clone()).await,
        first => first,
    }?;
    if let Some(index) = manifest.manifests {
        manifest = read(for_this_machine(index)?).await?;
    }

    layers::list(manifest, &repository, remote, &context.filter)
}

/// Gets a manifest or an index, and checks it if `version` is a digest.
async fn manifest(
    remote: &Remote,
    repository: &Url,
    version: String,
    context: &Context<'_>,
) -> Result<Manifest> {
    let request =
        Request::get(by_name(repository, "manifests", &version)).with(header::ACCEPT, MANIFESTS);
    let document = remote.exchange(&request, context.progress).await?;
    if checksum(&version).is_some_and(|digest| !digest.matches(&document.body)) {
        return Err(Error::Checksum("the image's manifest".into()));
    }
    document.json()
}

/// `name` is a checked tag or digest. Its colon stays as it is, since not every registry would
/// unescape it.
fn by_name(repository: &Url, kind: &str, name: &str) -> Url {
    let mut url = repository.clone();
    url.set_path(&format!("{}/{kind}/{name}", repository.path()));
    url
}

/// The digest of the index's image for Linux on this processor, or else of the artifact that is for
/// any.
fn for_this_machine(index: Vec<Descriptor>) -> Result<String> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    };
    let fits =
        |platform: &Platform| platform.os == "linux" && platform.architecture == architecture;
    let image = index
        .iter()
        .find(|image| image.platform.as_ref().is_some_and(fits));
    let image = image.or_else(|| index.iter().find(|artifact| artifact.platform.is_none()));
    let digest = image
        .map(|image| image.digest.clone())
        .filter(|digest| checksum(digest).is_some());
    digest.ok_or_else(|| Error::NotFound(format!("an image of that name for linux/{architecture}")))
}

/// An index has `manifests`, and an image has `layers`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    artifact_type: Option<String>,
    config: Option<Descriptor>,
    manifests: Option<Vec<Descriptor>>,
    #[serde(default)]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: u64,
    platform: Option<Platform>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}
