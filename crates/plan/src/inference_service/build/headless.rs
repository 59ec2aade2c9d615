//! The headless Services by which a multi-node predictor's head and workers find each other.

use k8s_openapi::api::core::v1::ServiceSpec;
use salver_api::{Kind, keys};

use crate::core::metadata::MetadataExt;
use crate::core::{Child, Desired, live};
use crate::inference_service::{Context, names};
use crate::workload::{Workload, selector};

pub(super) fn build(cx: &Context, head: &Workload) -> Desired {
    let generation = head.labels.get(keys::GENERATION_LABEL);
    let generation = generation
        .and_then(|it| it.parse().ok())
        .unwrap_or_default();
    let name = |group, generation| {
        names::headless(
            cx.service.name(),
            cx.service.spec.predictor.variant(),
            group,
            generation,
        )
    };
    // The pods of an older generation need theirs until the rollout has replaced them.
    let running = Vec::<i64>::from_iter(cx.live.pods().filter_map(|pod| {
        let live::Metadata { metadata } = pod.decode().ok()?;
        metadata.label(keys::GENERATION_LABEL)?.parse().ok()
    }));
    let groups = [
        ("head", "head", head.name.clone()),
        ("workers", "worker", format!("{}-worker", head.name)),
    ];
    Desired::from_iter(groups.map(|(group, role, app)| {
        let mut metadata = head.metadata(&cx.owner());
        metadata.name = Some(name(group, generation));
        metadata.set_label("multinode/role", role);
        let mut selector = selector(&app);
        selector.insert(keys::GENERATION_LABEL.to_owned(), generation.to_string());
        let spec = ServiceSpec {
            selector: Some(selector),
            cluster_ip: Some("None".to_owned()),
            publish_not_ready_addresses: Some(true),
            ..ServiceSpec::default()
        };
        let older = running
            .iter()
            .map(|it| cx.key(Kind::Service, &name(group, *it)));
        Desired::children([Child::new(metadata, spec)]).and(Desired::kept(older))
    }))
}
