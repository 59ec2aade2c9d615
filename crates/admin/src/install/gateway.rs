//! The gateway's part of an install. It is a Deployment of its own, so that upgrading the operator
//! cuts no stream.

use salver_api::gateway::{
    ADMIN_PORT, INTERNAL_PORT, LONGEST_WITHDRAWAL, NAME, PASS_PORT, PASS_SERVICE, PEER_PORT,
    PUBLIC_PORT, TLS_PORT,
};
use salver_api::keys;
use serde_json::{Value, json};

use super::manifests::{budget, workload};
use super::{Options, exposure};

/// The gateway's wait for its Services, and somewhat more than its limits on lingering, draining
/// and waiting for its usage to be stored.
const GRACE_SECONDS: u32 = LONGEST_WITHDRAWAL + 430;

pub(super) fn manifests(options: &Options) -> Vec<Value> {
    let (namespace, labels) = (&options.namespace, json!({keys::NAME_LABEL: NAME}));
    // Separate Services, so that making the first a LoadBalancer exposes nothing that is cluster-local.
    let service = |name: &str, port: &str| {
        let spec = json!({"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": port}]});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
    };
    let ports = [
        ("public", PUBLIC_PORT),
        ("internal", INTERNAL_PORT),
        ("peer", PEER_PORT),
        ("pass", PASS_PORT),
        ("metrics", ADMIN_PORT),
    ];
    let ports = ports
        .into_iter()
        .chain(options.exposure.as_ref().map(|_| ("tls", TLS_PORT)));
    let ports =
        Vec::from_iter(ports.map(|(name, port)| json!({"name": name, "containerPort": port})));
    let args = Vec::from_iter(
        [
            "gateway".to_owned(),
            format!("--namespace={namespace}"),
            format!("--pass-listen=[::]:{PASS_PORT}"),
        ]
        .into_iter()
        .chain(options.served_flag())
        .chain(options.exposure.iter().flat_map(|it| it.gateway_args())),
    );
    let mut deployment = workload(
        NAME,
        json!({"name": "gateway", "args": args, "ports": ports}),
        options,
    );
    deployment["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(GRACE_SECONDS);
    deployment["spec"]["strategy"] =
        json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": "100%"}});
    // Time for the operator to put a new pod into the Services that lead to the gateway, before an
    // old one goes.
    deployment["spec"]["minReadySeconds"] = json!(2);
    let mut all = vec![
        service(NAME, "public"),
        service(&format!("{NAME}-internal"), "internal"),
        service(PASS_SERVICE, "pass"),
        deployment,
        budget(NAME, namespace),
    ];
    all.extend(
        options
            .exposure
            .as_ref()
            .map(|_| exposure::service(namespace)),
    );
    all
}
