//! Which resources are GPUs.

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use salver_api::config::MultiNode;
use salver_api::quantity::Amount;
use salver_api::{StringMap, keys};

use crate::core::View;

pub(crate) const NVIDIA: &str = "nvidia.com/gpu";

/// Whether the container needs the CUDA build of its image.
pub(crate) fn uses_nvidia(container: &Container) -> bool {
    let mut limits = container
        .resources
        .iter()
        .flat_map(|resources| resources.limits.iter().flatten());
    limits.any(|(name, _)| name == NVIDIA || name.starts_with("nvidia.com/mig"))
}

/// The resource names that count as GPUs in a multi-node service.
pub(crate) struct GpuTypes(Vec<String>);

impl GpuTypes {
    pub fn new(annotations: Option<&StringMap>, view: &View) -> Result<GpuTypes, String> {
        let mut types =
            crate::core::pod::strings([NVIDIA, "amd.com/gpu", "intel.com/gpu", "habana.ai/gaudi"]);
        types.extend_from_slice(&view.config::<MultiNode>().custom_gpu_types);
        if let Some(text) = annotations
            .and_then(|all| all.get(keys::GPU_RESOURCE_TYPES))
            .filter(|text| !text.is_empty())
        {
            let custom = serde_json::from_str::<Vec<String>>(text).ok();
            let custom =
                custom.filter(|names| !names.is_empty() && !names.iter().any(String::is_empty));
            types.extend(custom.ok_or_else(|| {
                format!(
                    "{} must be a JSON list of resource names",
                    keys::GPU_RESOURCE_TYPES
                )
            })?);
        }
        Ok(GpuTypes(types))
    }

    /// Refuses a resource that is neither a basic one nor a known GPU.
    pub fn check(&self, container: &Container) -> Result<(), String> {
        let is_known = |name: &String| {
            ["cpu", "memory", "storage", "ephemeral-storage"].contains(&name.as_str())
                || self.0.contains(name)
        };
        match resources(container).find(|(name, _)| !is_known(name)) {
            Some((name, _)) => Err(format!(
                "{name} is an unknown GPU type; list it in the annotation {}",
                keys::GPU_RESOURCE_TYPES
            )),
            None => Ok(()),
        }
    }

    pub fn requested(&self, container: &Container) -> i64 {
        let requests = container
            .resources
            .as_ref()
            .and_then(|resources| resources.requests.as_ref());
        self.0
            .iter()
            .find_map(|name| requests?.get(name))
            .map_or(0, count)
    }

    /// Sets the request and the limit of the GPU type that the container already uses.
    pub fn assign(&self, container: &mut Container, gpus: i64) {
        let in_use = |name: &&String| {
            resources(container).any(|(used, amount)| used == *name && count(amount) != 0)
        };
        let name = self.0.iter().find(in_use).map_or(NVIDIA, String::as_str);
        let resources = container.resources.get_or_insert_default();
        for list in [&mut resources.requests, &mut resources.limits] {
            list.get_or_insert_default()
                .insert(name.to_owned(), Quantity(gpus.to_string()));
        }
    }
}

fn resources(container: &Container) -> impl Iterator<Item = (&String, &Quantity)> {
    container
        .resources
        .iter()
        .flat_map(|resources| resources.limits.iter().chain(&resources.requests).flatten())
}

fn count(quantity: &Quantity) -> i64 {
    quantity.0.parse().map_or(0, Amount::ceil)
}
