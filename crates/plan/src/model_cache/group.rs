//! LocalModelNodeGroup: the agent that looks after its nodes' disks, and the room that is left on
//! them.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use salver_api::config::LocalModel;
use salver_api::model_node::{NodeGroup, NodeGroupStatus};
use salver_api::{Kind, keys};
use serde_json::json;

use super::room::Room;
use super::{affinity, label_value, layout, metadata};
use crate::family::Family;
use crate::{Child, Key, Obstacle, Plan, Result, View};

pub(crate) fn plan(
    key: &Key,
    group: &NodeGroup,
    view: &View,
    obstacle: Option<&Obstacle>,
) -> Result<Plan<NodeGroupStatus>> {
    // Read only so as to be woken when the DaemonSet is edited or deleted.
    Family::of(key.kind, &group.metadata, view);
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

fn agent(key: &Key, group: &NodeGroup, view: &View) -> Option<Child> {
    let installation = view.installation();
    let (config, path) = (
        view.config::<LocalModel>(),
        layout::host_path(&group.spec.persistent_volume_spec)?,
    );
    let mut arguments = vec![
        "node-agent".to_owned(),
        format!("--group={}", key.name),
        format!("--dir={}", keys::MODEL_DIR),
        format!("--host-path={path}"),
        format!(
            "--check-every={}",
            config
                .resync_seconds
                .filter(|seconds| *seconds > 0)
                .unwrap_or(60)
        ),
    ];
    arguments.extend(
        config
            .disable_volume_management
            .then(|| "--all-volumes".to_owned()),
    );
    let container = json!({
        "name": "agent",
        "image": installation.image,
        "imagePullPolicy": "IfNotPresent",
        "args": arguments,
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "volumeMounts": [{"name": "models", "mountPath": keys::MODEL_DIR}],
        "resources": {"requests": {"cpu": "5m", "memory": "16Mi"}, "limits": {"memory": "256Mi"}},
        // It links, seals and deletes what any user's download has written, and needs no other
        // power of root's.
        "securityContext": {
            "runAsUser": 0,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"], "add": ["DAC_OVERRIDE", "FOWNER", "LINUX_IMMUTABLE"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    let pod = json!({
        "serviceAccountName": keys::NODE_AGENT,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": affinity::selector(group)?}},
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": [{"name": "models", "hostPath": {"path": path, "type": "DirectoryOrCreate"}}],
    });
    let labels =
        json!({keys::NAME_LABEL: keys::NODE_AGENT, keys::NODE_GROUP: label_value(&key.name)});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let name = label_value(&format!("{}-{}", keys::NODE_AGENT, key.name));
    Some(Child::new(
        Kind::DaemonSet,
        metadata(key, Some(&installation.namespace), &name),
        "spec",
        spec,
    ))
}
