//! LocalModelNodeGroup: the agent that looks after its nodes' disks, and the room that is left on
//! them.

use k8s_openapi::api::core::v1::{
    Affinity, Capabilities, Container, HostPathVolumeSource, NodeAffinity, PodSpec,
    SecurityContext, Toleration, Volume,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::config::{LocalModel, Resources};
use salver_api::keys;
use salver_api::model_node::{NodeGroup, NodeGroupStatus};

use super::room::Room;
use super::{affinity, label_value, layout, metadata};
use crate::core::metadata::string_map;
use crate::core::pod::{self, strings};
use crate::core::resource::{DaemonSetSpec, match_labels};
use crate::core::{Child, Key, LiveChildren, Obstacle, Plan, PodTemplate, Result, View};

pub(crate) fn plan(
    key: &Key,
    group: &NodeGroup,
    view: &View,
    obstacle: Option<&Obstacle>,
) -> Result<Plan<NodeGroupStatus>> {
    // Read only so as to be woken when the DaemonSet is edited or deleted.
    LiveChildren::of(key.kind, &group.metadata, view);
    let room = Room::of(group, None, view)?;
    let [used, available] =
        [room.used, room.available].map(|amount| Some(Quantity(amount.to_string())));
    Ok(Plan {
        children: Vec::from_iter(agent(key, group, view)),
        prune: true,
        status: NodeGroupStatus { used, available },
        failure: obstacle.map(|obstacle| obstacle.failure.clone()),
        ..Plan::default()
    })
}

const VOLUME: &str = "models";

/// `None` for a group whose volume is no folder on its nodes, or that has no nodes.
fn agent(key: &Key, group: &NodeGroup, view: &View) -> Option<Child> {
    let path = layout::host_path(&group.spec.persistent_volume_spec)?;
    let container = container(&key.name, path, view);
    let node_affinity = NodeAffinity {
        required_during_scheduling_ignored_during_execution: Some(
            affinity::selector(group)?.clone(),
        ),
        ..NodeAffinity::default()
    };
    let host_path = HostPathVolumeSource {
        path: path.to_owned(),
        type_: Some("DirectoryOrCreate".to_owned()),
    };
    let pod = PodSpec {
        service_account_name: Some(keys::NODE_AGENT.to_owned()),
        affinity: Some(Affinity {
            node_affinity: Some(node_affinity),
            ..Affinity::default()
        }),
        tolerations: Some(vec![Toleration {
            operator: Some("Exists".to_owned()),
            ..Toleration::default()
        }]),
        containers: vec![container],
        volumes: Some(vec![Volume {
            host_path: Some(host_path),
            ..pod::volume(VOLUME)
        }]),
        ..PodSpec::default()
    };
    let labels = string_map([
        (keys::NAME_LABEL, keys::NODE_AGENT),
        (keys::NODE_GROUP, &label_value(&key.name)),
    ]);
    let pod_metadata = ObjectMeta {
        labels: Some(labels.clone()),
        ..ObjectMeta::default()
    };
    let spec = DaemonSetSpec {
        selector: match_labels(labels),
        template: PodTemplate::new(Some(&pod_metadata), &pod.into()),
    };
    let name = label_value(&format!("{}-{}", keys::NODE_AGENT, key.name));
    Some(Child::new(
        metadata(key, Some(&view.installation().namespace), &name),
        spec,
    ))
}

fn container(group: &str, path: &str, view: &View) -> Container {
    let config = view.config::<LocalModel>();
    let interval = config
        .resync_seconds
        .filter(|seconds| *seconds > 0)
        .unwrap_or(60);
    let mut arguments = vec![
        "node-agent".to_owned(),
        format!("--group={group}"),
        format!("--dir={}", keys::MODEL_DIR),
        format!("--host-path={path}"),
        format!("--check-every={interval}"),
    ];
    arguments.extend(
        config
            .disable_volume_management
            .then(|| "--all-volumes".to_owned()),
    );
    let resources = Resources {
        cpu_request: "5m".to_owned(),
        cpu_limit: String::new(),
        memory_request: "16Mi".to_owned(),
        memory_limit: "256Mi".to_owned(),
    };
    // It links, seals and deletes what any user's download has written, and needs no other
    // capability.
    let capabilities = Capabilities {
        drop: Some(strings(["ALL"])),
        add: Some(strings(["DAC_OVERRIDE", "FOWNER", "LINUX_IMMUTABLE"])),
    };
    Container {
        name: "agent".to_owned(),
        image: Some(view.installation().image.clone()),
        image_pull_policy: Some("IfNotPresent".to_owned()),
        args: Some(arguments),
        env: Some(vec![pod::field_var("NODE_NAME", "spec.nodeName", None)]),
        volume_mounts: Some(vec![pod::mount(VOLUME, keys::MODEL_DIR, false)]),
        resources: Some(resources.requirements()),
        security_context: Some(SecurityContext {
            run_as_user: Some(0),
            run_as_non_root: None,
            read_only_root_filesystem: Some(true),
            capabilities: Some(capabilities),
            ..pod::restricted()
        }),
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        ..Container::default()
    }
}
