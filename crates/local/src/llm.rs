//! What serving needs to know of one LLMInferenceService's plan.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{Pod, PodSpec, Volume};
use salver_api::keys;
use salver_api::llm::{LlmService, published};
use salver_gateway::spec::{self, ServiceKind};

use crate::console::say;
use crate::error::{Error, Result};
use crate::service::{folder_of, route};

const ENGINE_PART: &str = "llminferenceservice-workload";

#[derive(Debug)]
pub struct Llm {
    /// With its merged spec.
    pub(crate) service: LlmService,
    /// The manifest's folder, where relative paths start.
    pub(crate) folder: PathBuf,
    pub(crate) pod: Pod,
}

impl Llm {
    /// Takes a service with its merged spec, its pods, and the file that it came from. A stopped
    /// one gives nothing.
    pub fn new(service: LlmService, pods: &[Pod], file: &Path) -> Result<Option<Self>> {
        let name = service.name();
        if service.is_stopped() {
            say(format_args!("{name} is stopped; passing over it"));
            return Ok(None);
        }
        let is_engine = |pod: &&Pod| {
            pod.metadata
                .labels
                .iter()
                .flatten()
                .any(|(key, part)| key == keys::PART_LABEL && part == ENGINE_PART)
        };
        let needs_nodes = || Error::NeedsCluster {
            label: name.to_owned(),
            what: "the nodes of its worker".to_owned(),
        };
        let mut pod = pods.iter().find(is_engine).ok_or_else(needs_nodes)?.clone();
        if service.spec.prefill.is_some() || service.spec.scheduler().is_some() {
            say(format_args!(
                "{name} runs one engine here, with no scheduler and no separate prefill"
            ));
        }
        pod.spec.iter_mut().for_each(remove_preset_volumes);
        Ok(Some(Self {
            service,
            folder: folder_of(file)?,
            pod,
        }))
    }

    /// Its entry in the gateway's table, with no component yet.
    pub(crate) fn route(&self) -> spec::Service {
        let model = |name: &str| spec::Model {
            name: name.to_owned(),
            qualified_name: published(self.service.namespace(), name),
            ..spec::Model::default()
        };
        let group = self.service.spec.route().and_then(|route| {
            let weight = route.weight.unwrap_or(0).try_into().unwrap_or(0);
            Some(spec::Group {
                name: route.group.clone()?,
                weight,
            })
        });
        spec::Service {
            models: self.service.model_names().map(model).collect(),
            group,
            engine: Some(spec::Engine::default()),
            ..route(ServiceKind::Llm, &self.service.metadata)
        }
    }
}

/// The presets mount empty folders on `/home`, `/tmp` and `/dev/shm` only because an image's own
/// may be read-only. This machine's hold the user's programs and models.
fn remove_preset_volumes(pod: &mut PodSpec) {
    let is_scratch = |volume: &Volume| {
        volume.empty_dir.is_some() && ["home", "tmp-dir", "dshm"].contains(&&*volume.name)
    };
    // The operator makes the certificate's Secret, and on loopback there is no TLS.
    pod.volumes
        .iter_mut()
        .for_each(|all| all.retain(|volume| !is_scratch(volume) && volume.name != "tls-certs"));
    for env in pod
        .containers
        .iter_mut()
        .filter_map(|container| container.env.as_mut())
    {
        env.retain(|variable| {
            variable.name != "HOME" || variable.value.as_deref() != Some("/home")
        });
    }
}
