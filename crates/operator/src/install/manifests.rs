//! Everything that an install consists of, in an order that applies in one pass.

use std::collections::BTreeSet;

use salver_api::{Kind, gateway, keys, schema};
use serde_json::{Value, json};

use super::Options;
use crate::NAME;
use crate::webhook::{self, registration};

const RBAC: &str = "rbac.authorization.k8s.io";
const METRICS_PORT: u16 = 8080;

pub fn manifests(options: &Options) -> Vec<Value> {
    let namespace = options.namespace.as_str();
    let mut all = vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})];
    for (kind, mut crd) in Kind::OURS.iter().filter_map(|kind| Some((kind, schema::crd(*kind)?))) {
        if kind.is_converted() && options.operator {
            crd["spec"]["conversion"] = registration::conversion(namespace, None, None);
        }
        all.push(crd);
    }
    for (name, rules) in [(NAME, cluster_rules()), (keys::NODE_AGENT, node_agent_rules())] {
        all.push(account(name, namespace));
        all.extend(role("ClusterRole", json!({"name": name}), rules, namespace));
    }
    all.extend(role("Role", json!({"name": NAME, "namespace": namespace}), home_rules(), namespace));
    if options.operator {
        all.extend(registration::configurations(namespace, None, None));
        all.extend([service(namespace), deployment(options)]);
    }
    if options.operator && options.gateway {
        all.push(account(gateway::NAME, namespace));
        all.extend(role("ClusterRole", json!({"name": gateway::NAME}), super::gateway::rules(), namespace));
        all.extend(super::gateway::manifests(options));
    }
    for object in &mut all {
        object["metadata"]["labels"]["app.kubernetes.io/part-of"] = json!("salver");
    }
    all
}

fn account(name: &str, namespace: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}})
}

pub(super) fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn named(name: &str, mut rule: Value) -> Value {
    rule["resourceNames"] = json!([name]);
    rule
}

fn cluster_rules() -> Vec<Value> {
    let ours: Vec<_> = Kind::OURS.iter().map(|kind| kind.plural()).collect();
    let webhooks = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
    let mut rules = vec![
        rule(Kind::GROUP, &ours, &["list", "watch"]),
        rule(Kind::GROUP, &[Kind::ClusterServingRuntime.plural(), Kind::LlmConfig.plural()], &["create"]),
        rule(Kind::Gateway.group(), &[Kind::Gateway.plural()], &["list", "watch"]),
        rule("", &["pods", "nodes"], &["list", "watch"]),
        // Some clusters ask for these two of whoever sets an owner reference.
        rule("", &["nodes/finalizers"], &["update"]),
        rule(Kind::GROUP, &[Kind::TrainedModel.plural()], &["delete"]),
        rule("", &["secrets"], &["get", "create", "patch", "delete"]),
        rule("", &["events"], &["create"]),
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["list", "watch"]),
        named(
            registration::NAME,
            rule("admissionregistration.k8s.io", &webhooks, &["get", "create", "patch", "update"]),
        ),
    ];
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        rules.push(named(
            &kind.crd_name(),
            rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get", "patch"]),
        ));
    }
    for plural in Kind::OWNERS.iter().filter(|kind| Kind::OURS.contains(kind)).map(|kind| kind.plural()) {
        rules.push(rule(Kind::GROUP, &[plural], &["patch"]));
        rules.push(rule(Kind::GROUP, &[&format!("{plural}/status"), &format!("{plural}/finalizers")], &["update"]));
    }
    let verbs = ["get", "list", "watch", "create", "patch", "update", "delete"];
    let children = BTreeSet::from_iter(Kind::OWNERS.iter().flat_map(|kind| kind.children()));
    let watched = children.into_iter().filter(|kind| **kind != Kind::Secret);
    rules.extend(watched.map(|kind| rule(kind.group(), &[kind.plural()], &verbs)));
    // Kubernetes lets us grant a scheduler only what we may do ourselves, or a role that we may bind.
    rules.extend(salver_plan::granted_rules());
    rules.push(named("system:auth-delegator", rule(RBAC, &["clusterroles"], &["bind"])));
    rules
}

/// An agent runs on every node of a group, so it may do next to nothing.
fn node_agent_rules() -> Vec<Value> {
    let plural = Kind::ModelNode.plural();
    vec![
        rule(Kind::GROUP, &[plural], &["get", "list", "watch"]),
        rule(Kind::GROUP, &[&format!("{plural}/status")], &["patch"]),
    ]
}

fn home_rules() -> Vec<Value> {
    vec![
        named(webhook::SECRET, rule("", &["secrets"], &["update"])),
        rule("coordination.k8s.io", &["leases"], &["create"]),
        named(NAME, rule("coordination.k8s.io", &["leases"], &["get", "update"])),
    ]
}

fn role(kind: &str, metadata: Value, rules: Vec<Value>, namespace: &str) -> [Value; 2] {
    let binding = json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": format!("{kind}Binding"),
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": metadata["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": metadata["name"], "namespace": namespace}],
    });
    [json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata, "rules": rules}), binding]
}

fn service(namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": webhook::SERVICE, "namespace": namespace},
        "spec": {"selector": {keys::NAME_LABEL: NAME}, "ports": [{"name": "webhook", "port": 443, "targetPort": "webhook"}]},
    })
}

fn deployment(options: &Options) -> Value {
    let mut args = vec![
        "operator".to_owned(),
        format!("--namespace={}", options.namespace),
        format!("--image={}", options.image),
        format!("--metrics-listen=0.0.0.0:{METRICS_PORT}"),
    ];
    args.extend(options.gateway.then(|| "--gateway".to_owned()));
    let container = json!({
        "name": "operator",
        "args": args,
        "ports": [{"name": "webhook", "containerPort": webhook::PORT}, {"name": "metrics", "containerPort": METRICS_PORT}],
    });
    workload(NAME, container, options)
}

/// Two replicas: with no operator no model's pod can be created, and with no gateway no sleeping model answers.
pub(super) fn workload(name: &str, mut container: Value, options: &Options) -> Value {
    let labels = json!({keys::NAME_LABEL: name});
    let probe = |path: &str, period: u32| json!({"httpGet": {"path": path, "port": "metrics"}, "periodSeconds": period, "timeoutSeconds": 5});
    let common = json!({
        "image": options.image,
        "imagePullPolicy": "IfNotPresent",
        "readinessProbe": probe("/readyz", 2),
        "livenessProbe": probe("/healthz", 20),
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    json_patch::merge(&mut container, &common);
    let apart = json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": labels}});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": options.namespace, "labels": labels},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": name,
                    "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                    "topologySpreadConstraints": [apart],
                    "containers": [container],
                },
            },
        },
    })
}
