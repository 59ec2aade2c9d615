//! What serving needs to know of one LLMInferenceService's plan.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Pod;
use salver_api::keys;
use salver_api::llm::LlmService;

use crate::console::say;
use crate::error::{Error, Result};
use crate::service::folder_of;

const ENGINE_PART: &str = "llminferenceservice-workload";

pub struct Llm {
    /// With its merged spec.
    pub(crate) service: LlmService,
    /// The manifest's folder, where relative paths start.
    pub(crate) folder: PathBuf,
    pub(crate) pod: Pod,
}

impl Llm {
    /// Takes a service with its merged spec, its pods, and the file that it came from. A stopped one gives nothing.
    pub fn new(service: LlmService, pods: &[Pod], file: &Path) -> Result<Option<Self>> {
        let name = service.name();
        if service.is_stopped() {
            say(format_args!("{name} is stopped; passing over it"));
            return Ok(None);
        }
        let is_engine = |pod: &&Pod| {
            pod.metadata.labels.iter().flatten().any(|(key, part)| key == keys::PART_LABEL && part == ENGINE_PART)
        };
        let needs_nodes = || Error::NeedsCluster { label: name.to_owned(), what: "the nodes of its worker".to_owned() };
        let mut pod = pods.iter().find(is_engine).ok_or_else(needs_nodes)?.clone();
        if service.spec.prefill.is_some() || service.spec.scheduler().is_some() {
            say(format_args!("{name} runs one engine here, with no scheduler and no separate prefill"));
        }
        // The operator makes that Secret, and on loopback there is no TLS.
        if let Some(volumes) = pod.spec.as_mut().and_then(|spec| spec.volumes.as_mut()) {
            volumes.retain(|volume| volume.name != "tls-certs");
        }
        Ok(Some(Self { service, folder: folder_of(file)?, pod }))
    }
}
