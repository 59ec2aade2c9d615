//! The gateway's part of an install. It is a Deployment of its own, so that upgrading the operator cuts no stream.

use salver_api::gateway::{ADMIN_PORT, INTERNAL_PORT, NAME, PUBLIC_PORT};
use salver_api::{Kind, keys};
use serde_json::{Value, json};

use super::Options;
use super::manifests::{rule, workload};

/// Somewhat more than the gateway's own limits on lingering and draining.
const GRACE_SECONDS: u32 = 430;

/// It is open to the network, so it writes nothing and reads no Secret.
pub(super) fn rules() -> Vec<Value> {
    let services = Vec::from_iter(Kind::ROUTED.iter().map(|kind| kind.plural()));
    vec![rule(Kind::GROUP, &services, &["list", "watch"]), rule("", &["pods"], &["list", "watch"])]
}

pub(super) fn manifests(options: &Options) -> [Value; 4] {
    let (namespace, labels) = (&options.namespace, json!({keys::NAME_LABEL: NAME}));
    // Two Services, so that making the first a LoadBalancer exposes nothing that is cluster-local.
    let service = |name: &str, port: &str| {
        let spec = json!({"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": port}]});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
    };
    let ports = [("public", PUBLIC_PORT), ("internal", INTERNAL_PORT), ("metrics", ADMIN_PORT)];
    let ports = ports.map(|(name, port)| json!({"name": name, "containerPort": port}));
    let mut deployment = workload(NAME, json!({"name": "gateway", "args": ["gateway"], "ports": ports}), options);
    deployment["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(GRACE_SECONDS);
    deployment["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": "100%"}});
    // Time for the operator to put a new pod into the Services that lead to the gateway, before an old one goes.
    deployment["spec"]["minReadySeconds"] = json!(2);
    let budget = json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": NAME, "namespace": namespace},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels}},
    });
    [service(NAME, "public"), service(&format!("{NAME}-internal"), "internal"), deployment, budget]
}
