//! Each component: one implementation, sane containers, and storage that can be mounted.

use k8s_openapi::api::core::v1::PodSpec;
use salver_api::field::Path;
use salver_api::inference_service::{Component, InferenceService, Logger, ModelServer, Predictor};
use salver_api::storage_uri::StorageUri;
use salver_api::{keys, sidecar};

use crate::core::Findings;
use crate::core::pod::{ContainerExt, PodExt, given};
use crate::inference_service::resolve;
use crate::inject::storage::common_parent;

pub(super) fn validate(service: &InferenceService, findings: &mut Findings) {
    predictor(
        &service.spec.predictor,
        &Path::of("spec.predictor"),
        findings,
    );
    if let Some(transformer) = &service.spec.transformer {
        let (path, component) = (Path::of("spec.transformer"), &transformer.component);
        if component.pod.containers.is_empty() {
            findings.reject(&path, "needs `containers`");
        }
        shared(
            component,
            resolve::custom_uri(&component.pod),
            &path,
            findings,
        );
    }
    if let Some(explainer) = &service.spec.explainer {
        let (path, component) = (Path::of("spec.explainer"), &explainer.component);
        if explainer.art.is_some() != component.pod.containers.is_empty() {
            findings.reject(&path, "needs exactly one of `art` and `containers`");
        }
        if let Some(art) = &explainer.art {
            findings.check_env(&path.key("art"), &art.container);
            if art.storage.is_some() {
                findings.warn(&path.then("art.storage"), "has no effect; use storageUri");
            }
        }
        if component.batcher.is_some() {
            findings.warn(
                &path.key("batcher"),
                "has no effect: only predictions are batched",
            );
        }
        shared(
            component,
            resolve::explainer_uri(explainer),
            &path,
            findings,
        );
    }
}

pub(super) fn predictor(predictor: &Predictor, path: &Path, findings: &mut Findings) {
    let pod = &predictor.component.pod;
    let has_main = pod.container(keys::MAIN_CONTAINER).is_some();
    let chosen: Vec<_> = predictor
        .servers()
        .map(|(key, _)| key)
        .chain(has_main.then_some("containers"))
        .collect();
    match (chosen.as_slice(), pod.containers.is_empty()) {
        ([_], _) => {}
        ([], true) => findings.reject(path, "needs a `model`, or `containers` of its own"),
        // Defaulting gives a lone container this name.
        ([], false) if pod.containers.len() == 1 => {}
        ([], false) => findings.reject(
            &path.key("containers"),
            format!(
                "one must be named {}, to mark the model server",
                keys::MAIN_CONTAINER
            ),
        ),
        (several, _) => findings.reject(
            path,
            format!("may have only one of {}", several.join(" and ")),
        ),
    }
    for (key, model) in predictor.servers() {
        server(model, &path.key(key), findings);
    }
    for (index, container) in pod.containers.iter().enumerate() {
        let path = path.key("containers").index(index).key("env");
        if container.name == keys::TRANSFORMER_CONTAINER && container.var("STORAGE_URI").is_some() {
            findings.reject(
                &path,
                "a collocated transformer shares the predictor's model, and may not set \
                 STORAGE_URI",
            );
        }
        if index == 0
            && predictor.model.is_none()
            && container
                .var("PROTOCOL")
                .is_some_and(|protocol| !matches!(protocol, "v1" | "v2"))
        {
            findings.reject(&path, "PROTOCOL must be v1 or v2");
        }
    }
    shared(
        &predictor.component,
        resolve::storage_uri(predictor),
        path,
        findings,
    );
}

fn server(server: &ModelServer, path: &Path, findings: &mut Findings) {
    if !server.container.name.is_empty() {
        findings.reject(
            &path.key("name"),
            "may not be set: the runtime names the container",
        );
    }
    findings.check_env(path, &server.container);
    if server.storage_uri.is_some()
        && server
            .storage
            .as_ref()
            .is_some_and(|storage| storage.path.is_some())
    {
        findings.reject(
            &path.then("storage.path"),
            "cannot be set together with storageUri",
        );
    }
    let Some(confidential) = server
        .confidential
        .as_ref()
        .filter(|confidential| confidential.enabled)
    else {
        return;
    };
    let path = path.key("confidential");
    match given(&server.storage_uri) {
        None => findings.reject(&path, "needs a storageUri"),
        Some(uri) => findings.check_confidential(&path, uri, &confidential.resource_id),
    }
}

pub(super) fn pod(pod: &PodSpec, path: &Path, findings: &mut Findings) {
    for (index, container) in pod.containers.iter().enumerate() {
        findings.check_env(&path.key("containers").index(index), container);
        if index > 0 && container.name.is_empty() {
            findings.reject(
                &path.key("containers").index(index).key("name"),
                "is required",
            );
        }
    }
    findings.check_containers(
        &path.key("initContainers"),
        pod.init_containers.as_deref().unwrap_or_default(),
    );
}

/// Each value that the sidecar parses, as the text that it will get.
fn logger_values(logger: &Logger, path: &Path, findings: &mut Findings) {
    let mut check = |field: &str, text: Option<&str>, parse: fn(&str) -> Option<String>| {
        findings.check(&path.then(field), text.and_then(parse).map_or(Ok(()), Err));
    };
    let store_path = logger
        .storage
        .as_ref()
        .and_then(|storage| given(&storage.path));
    let size = logger.batch_size.map(|size| size.to_string());
    let headers = logger
        .metadata_headers
        .as_ref()
        .map(|names| names.join(","));
    check("url", given(&logger.url), |text| {
        sidecar::log_url(text).err()
    });
    check("marshallerUrl", given(&logger.marshaller_url), |text| {
        sidecar::http_url(text).err()
    });
    check("storage.path", store_path, |text| {
        sidecar::store_path(text).err()
    });
    check("batchSize", size.as_deref(), |text| {
        sidecar::log_batch_size(text).err()
    });
    check("batchInterval", given(&logger.batch_interval), |text| {
        sidecar::duration(text).err()
    });
    check("metadataHeaders", headers.as_deref(), |text| {
        sidecar::header_names(text).find_map(Result::err)
    });
    // A marshaller makes a format of its own.
    let format = logger
        .storage
        .as_ref()
        .and_then(|storage| storage.parameters.as_ref()?.get("format"));
    let format =
        format.filter(|format| !format.is_empty() && given(&logger.marshaller_url).is_none());
    check(
        "storage.parameters.format",
        format.map(String::as_str),
        |text| sidecar::log_format(text).err(),
    );
}

fn shared(component: &Component, storage_uri: Option<&str>, path: &Path, findings: &mut Findings) {
    pod(&component.pod, path, findings);
    if let Some(logger) = &component.logger {
        if logger.mode.is_none() {
            findings.reject(
                &path.then("logger.mode"),
                "is required: all, request or response",
            );
        }
        if logger.storage.as_ref().is_some_and(|storage| {
            storage.path.is_none() || storage.key.is_none() || storage.parameters.is_none()
        }) {
            findings.reject(
                &path.then("logger.storage"),
                "needs `path`, `key` and `parameters`",
            );
        }
        logger_values(logger, &path.key("logger"), findings);
    }
    if let Some(batcher) = &component.batcher {
        for (field, value) in [
            ("maxBatchSize", batcher.max_batch_size),
            ("maxLatency", batcher.max_latency),
        ] {
            if let Some(value) = value {
                findings.check(
                    &path.key("batcher").key(field),
                    sidecar::count(&value.to_string()).map(drop),
                );
            }
        }
        if batcher.timeout.is_some() {
            findings.warn(&path.then("batcher.timeout"), "has no effect, as in KServe");
        }
    }
    let (path, mounts) = (path.key("storageUris"), component.mounts());
    if storage_uri.is_some() && !mounts.is_empty() {
        findings.reject(&path, "cannot be set together with a single storage URI");
    }
    let is_claim = |uri: &str| StorageUri::parse(uri).claim().is_some();
    for (index, mount) in mounts.iter().enumerate() {
        let path = path.index(index).key("mountPath");
        if mount.mount_path.trim_matches('/').is_empty() || mount.mount_path.contains("..") {
            findings.reject(&path, "must be a folder below the root, with no `..`");
        }
        if is_claim(&mount.uri)
            && mounts[..index]
                .iter()
                .any(|other| is_claim(&other.uri) && other.mount_path == mount.mount_path)
        {
            findings.reject(&path, "is taken by an earlier claim");
        }
    }
    let downloads: Vec<_> = mounts
        .iter()
        .filter(|mount| !is_claim(&mount.uri))
        .map(|mount| mount.mount_path.as_str())
        .collect();
    if downloads.len() > 1 && common_parent(downloads.into_iter()) == "/" {
        findings.reject(
            &path,
            "downloads share one volume, so their paths need a common parent other than `/`",
        );
    }
}
