//! LoRA adapters: where each is mounted, and the flags that have vLLM load them.

use k8s_openapi::api::core::v1::PodSpec;
use salver_api::llm::{Adapter, published};
use salver_api::storage_uri::{ClaimPath, StorageUri};
use serde_json::json;

use super::storage::{Download, is_downloadable};
use crate::core::pod::ContainerExt;
use crate::core::{PlanFailure, Result};
use crate::inject::storage::{mount_claim, readers, volume_name};
use crate::llm::names::child_name;
use crate::llm::{Context, shell};

const FLAG: &str = "--lora-modules";

pub struct Placed<'a> {
    adapter: &'a Adapter,
    folder: String,
}

/// In order of name, so that reordering them restarts nothing.
pub fn adapters<'a>(cx: &'a Context) -> Result<Vec<Placed<'a>>> {
    let mut placed = Vec::<Placed>::new();
    for adapter in cx.spec().model.adapters() {
        let safe = adapter.name.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c),
            "-",
        );
        let folder = format!("/mnt/lora/{safe}");
        let objection = if !cx.spec().mounts_model() {
            "cannot be mounted while storageInitializer.enabled is false".to_owned()
        } else if claim(adapter).is_none() && !is_downloadable(&adapter.uri, cx)? {
            "needs a uri that starts with hf://, s3:// or pvc://".to_owned()
        } else if let Some(other) = placed.iter().find(|other| other.folder == folder) {
            format!(
                "would share the folder {folder} with {:?}; rename one",
                other.adapter.name
            )
        } else if let Some(other) = placed
            .iter()
            .find(|other| volume(adapter).is_some_and(|own| volume(other.adapter) == Some(own)))
        {
            format!(
                "would share a volume's name with {:?}; rename one",
                other.adapter.name
            )
        } else {
            placed.push(Placed { adapter, folder });
            continue;
        };
        return Err(PlanFailure::storage(format!(
            "the adapter {:?} {objection}",
            adapter.name
        )));
    }
    placed.sort_by_key(|placed| &placed.adapter.name);
    Ok(placed)
}

fn claim(adapter: &Adapter) -> Option<ClaimPath<'_>> {
    StorageUri::parse(&adapter.uri).claim()
}

/// The name of its volume, if it is on a claim.
fn volume(adapter: &Adapter) -> Option<String> {
    claim(adapter).map(|_| volume_name(&child_name("lora-pvc-", &adapter.name)))
}

pub(super) fn downloads<'a>(adapters: &'a [Placed]) -> Vec<Download<'a>> {
    let remote = adapters
        .iter()
        .filter(|placed| claim(placed.adapter).is_none());
    remote
        .map(|placed| (placed.adapter.uri.as_str(), placed.folder.as_str()))
        .collect()
}

pub(super) fn attach(pod: &mut PodSpec, adapters: &[Placed], cx: &Context) -> Result<()> {
    let (site, Some(lora)) = (
        cx.site(),
        cx.spec()
            .model
            .lora
            .as_ref()
            .filter(|_| !adapters.is_empty()),
    ) else {
        return Ok(());
    };
    for Placed { adapter, folder } in adapters {
        if let Some((claim, volume)) = claim(adapter).zip(volume(adapter)) {
            mount_claim(pod, claim, &volume, folder, &site)?;
        }
    }
    let Some(engine) = readers(pod, &site)?.next() else {
        return Ok(());
    };
    let words = engine
        .command
        .iter()
        .chain(&engine.args)
        .flatten()
        .map(String::as_str);
    if words
        .chain(engine.var("VLLM_ADDITIONAL_ARGS"))
        .any(|word| word.contains(FLAG))
    {
        return Ok(());
    }
    let limits = [
        ("max-lora-rank", lora.max_rank),
        ("max-loras", lora.max_adapters),
        ("max-cpu-loras", lora.max_cpu_adapters),
    ];
    let mut flags = vec!["--enable-lora".to_owned()];
    flags.extend(
        limits
            .into_iter()
            .filter_map(|(flag, limit)| Some(format!("--{flag}={}", limit?))),
    );
    flags.push(FLAG.to_owned());
    for Placed { adapter, folder } in adapters {
        for name in [
            adapter.name.clone(),
            published(cx.namespace(), &adapter.name),
        ] {
            flags.push(shell::argument(
                engine,
                &json!({"name": name, "path": folder}).to_string(),
            ));
        }
    }
    engine.args.get_or_insert_default().splice(..0, flags);
    Ok(())
}
