//! Which folders pods may have mounted. Kubernetes keeps a claim while a pod uses it, and a volume
//! while it has its claim, so the volumes tell, whoever made the pod and whatever has become of the
//! cache, the group or the operator.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PersistentVolume;
use salver_api::keys;
use salver_api::model_node::NodeModel;
use salver_plan::{cache_layout as layout, digest};

#[derive(Default)]
pub(crate) struct Usage {
    pub published: BTreeSet<String>,
    /// The folders that pods reach through a claim on the whole path, and which are named after the
    /// URI alone.
    pub at_root: BTreeSet<String>,
    /// Whether there is such a claim for a model that the node's list does not have, so that any
    /// folder may be its.
    pub has_unknown: bool,
}

impl Usage {
    /// `root` is the group's path on the node.
    pub fn of(volumes: &[PersistentVolume], root: &str, models: &[NodeModel]) -> Usage {
        let mut usage = Usage::default();
        for PersistentVolume {
            metadata,
            spec,
            status,
        } in volumes
        {
            let phase = status.as_ref().and_then(|status| status.phase.as_deref());
            let Some(spec) = spec
                .as_ref()
                .filter(|_| !matches!(phase, Some("Released" | "Failed")))
            else {
                continue;
            };
            usage
                .published
                .extend(layout::published_folder(spec).map(str::to_owned));
            let Some(claim) = spec
                .claim_ref
                .as_ref()
                .filter(|_| layout::host_path(spec) == Some(root))
            else {
                continue;
            };
            let [namespace, claim] =
                [&claim.namespace, &claim.name].map(|text| text.as_deref().unwrap_or_default());
            let is_ours = metadata
                .annotations
                .as_ref()
                .is_some_and(|all| all.contains_key(keys::MADE_FOR));
            if is_ours && metadata.name != Some(layout::serving_volume(claim, namespace)) {
                // It is for downloads.
                continue;
            }
            let is_behind = |model: &&NodeModel| {
                layout::serving_claim(
                    &model.model_name,
                    model.node_group.as_deref().unwrap_or_default(),
                ) == claim
                    && model
                        .namespace
                        .as_deref()
                        .is_none_or(|own| own == namespace)
            };
            usage.has_unknown |= !models.iter().any(|model| is_behind(&model));
            usage.at_root.extend(
                models
                    .iter()
                    .filter(is_behind)
                    .map(|model| digest(&model.source_model_uri)),
            );
        }
        usage
    }
}
