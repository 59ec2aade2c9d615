//! What becomes of a manifest's layers. An image's are a file system; an artifact's are the model's
//! files.

use url::Url;

use super::{Descriptor, Manifest, by_name};
use crate::{
    Error, Result,
    archive::Format,
    engine::{Content, Listing, Object, Version},
    filter::Filter,
    net::{Remote, not_a_listing},
    uri::image::checksum,
};

const IMAGE_CONFIGS: [&str; 2] = [
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
];
/// ModelPack's name for a layer's file, and that of its drafts.
const FILE_PATHS: [&str; 2] = ["org.cncf.model.filepath", "org.cnai.model.filepath"];
const MODELPACK: [&str; 2] = ["application/vnd.cncf.model.", "application/vnd.cnai.model."];
/// ORAS's name for a layer's file, and its mark on a layer that holds a folder.
const TITLE: &str = "org.opencontainers.image.title";
const UNPACK: &str = "io.deis.oras.content.unpack";

pub(super) fn list(
    manifest: Manifest,
    repository: &Url,
    remote: Remote,
    filter: &Filter,
) -> Result<Listing> {
    let is_artifact = manifest.artifact_type.is_some()
        || manifest
            .config
            .is_some_and(|config| !IMAGE_CONFIGS.contains(&config.media_type.as_str()));
    let (mut files, mut packed) = (Vec::new(), Vec::new());
    for layer in &manifest.layers {
        let object = |name: &str, content| -> Result<Object> {
            let checksum = Some(checksum(&layer.digest).ok_or_else(|| not_a_listing(repository))?);
            let url = by_name(repository, "blobs", &layer.digest);
            Ok(Object {
                checksum,
                content,
                redirects: true,
                ..Object::new(name, url, Some(layer.size), Some(Version::Pinned))?
            })
        };
        match file_name(layer).filter(|_| is_artifact) {
            Some(name) => files.push(object(name, Content::File)?),
            None if layer.media_type.contains(".tar") || layer.annotations.contains_key(UNPACK) => {
                let content = if is_artifact {
                    Content::Archive(Format::Tar)
                } else {
                    Content::Layer
                };
                packed.push(object(&format!("layer {}", packed.len() + 1), content)?);
            }
            // Signatures and attestations hold nothing of a model.
            None => {}
        }
    }
    match (files.is_empty(), packed.is_empty()) {
        (true, true) => Err(Error::NoModelInImage),
        (false, true) => Ok(Listing::unpacking_a_lone_archive(
            remote,
            filter.select(files, |file| file.path.as_str())?,
        )),
        (_, false) => {
            packed.extend(
                files
                    .into_iter()
                    .filter(|file| filter.passes(file.path.as_str())),
            );
            Ok(Listing {
                remote,
                objects: packed,
            })
        }
    }
}

/// The name of the file that an artifact's layer is, unless it is to be unpacked.
fn file_name(layer: &Descriptor) -> Option<&str> {
    let annotation = |key| layer.annotations.get(key).map(String::as_str);
    let path = FILE_PATHS.into_iter().find_map(annotation);
    // ORAS gives a plain file the media type of a tar, so only ModelPack's can be taken at its
    // word.
    let is_modelpack = path.is_some()
        || MODELPACK
            .iter()
            .any(|prefix| layer.media_type.starts_with(prefix));
    let is_packed =
        is_modelpack && layer.media_type.contains(".tar") || annotation(UNPACK) == Some("true");
    path.or(annotation(TITLE)).filter(|_| !is_packed)
}
