//! Everything that an install consists of, in an order that applies in one pass.

use salver_api::{Kind, keys, schema};
use salver_cluster::names::{OPERATOR, PART_OF_INSTALL};
use salver_cluster::webhooks::{self, Endpoint};
use serde_json::{Value, json};

use super::Options;
use super::permissions::permissions;
use super::user_roles::user_roles;

const METRICS_PORT: u16 = 8080;

pub fn manifests(options: &Options) -> Vec<Value> {
    let namespace = options.namespace.as_str();
    let endpoint = Endpoint::in_namespace(namespace);
    let mut all =
        vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})];
    for (kind, mut crd) in Kind::OURS
        .iter()
        .filter_map(|kind| Some((kind, schema::crd(*kind)?)))
    {
        if kind.is_converted() && options.operator {
            crd["spec"]["conversion"] = endpoint.conversion();
        }
        all.push(crd);
    }
    all.extend(permissions(options));
    all.extend(user_roles());
    if options.operator {
        all.extend(endpoint.configurations(&options.served));
        all.extend([
            service(namespace),
            deployment(options),
            budget(OPERATOR, namespace),
        ]);
    }
    if options.operator && options.gateway {
        all.extend(super::gateway::manifests(options));
    }
    for object in &mut all {
        object["metadata"]["labels"][PART_OF_INSTALL.0] = json!(PART_OF_INSTALL.1);
    }
    all
}

fn service(namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": webhooks::SERVICE, "namespace": namespace},
        "spec": {
            "selector": {keys::NAME_LABEL: OPERATOR},
            "ports": [{"name": "webhook", "port": 443, "targetPort": "webhook"}],
        },
    })
}

fn deployment(options: &Options) -> Value {
    let mut args = vec![
        "operator".to_owned(),
        format!("--namespace={}", options.namespace),
        format!("--image={}", options.image),
        format!("--metrics-listen=[::]:{METRICS_PORT}"),
    ];
    args.extend(options.gateway.then(|| "--gateway".to_owned()));
    args.extend(options.served_flag());
    args.extend(options.exposure.iter().flat_map(|it| it.operator_args()));
    args.extend(options.flags.iter().cloned());
    let container = json!({
        "name": "operator",
        "args": args,
        "ports": [
            {"name": "webhook", "containerPort": webhooks::PORT},
            {"name": "metrics", "containerPort": METRICS_PORT},
        ],
    });
    workload(OPERATOR, container, options)
}

pub(super) fn budget(name: &str, namespace: &str) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {keys::NAME_LABEL: name}}},
    })
}

/// Two replicas: with no operator no model's pod can be created, and with no gateway no sleeping
/// model wakes.
pub(super) fn workload(name: &str, mut container: Value, options: &Options) -> Value {
    let labels = json!({keys::NAME_LABEL: name});
    let probe = |path: &str, period: u32| {
        json!({
            "httpGet": {"path": path, "port": "metrics"},
            "periodSeconds": period,
            "timeoutSeconds": 5,
        })
    };
    let common = json!({
        "image": options.image,
        "imagePullPolicy": "IfNotPresent",
        "readinessProbe": probe("/readyz", 2),
        "livenessProbe": probe("/healthz", 20),
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    json_patch::merge(&mut container, &common);
    // Istio's proxy would refuse the API server's calls of a webhook, and would route the gateway's
    // requests to pods by their host, back to the gateway.
    let pod_labels = json!({keys::NAME_LABEL: name, keys::UNMESHED.0: keys::UNMESHED.1});
    let apart = json!({
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": labels},
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": options.namespace, "labels": labels},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": pod_labels},
                "spec": {
                    "serviceAccountName": name,
                    "securityContext": {
                        "runAsNonRoot": true,
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                    "topologySpreadConstraints": [apart],
                    "containers": [container],
                },
            },
        },
    })
}
