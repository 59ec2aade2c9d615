//! The accounts of Salver's parts, and what each may do. The roles are the same in every install;
//! the bindings differ.

use std::collections::BTreeSet;

use salver_api::{Kind, config, gateway, keys};
use salver_cluster::names::{OPERATOR, with_home};
use salver_cluster::webhooks;
use serde_json::{Value, json};

use super::Options;
use super::upgrade::VERSION;

const RBAC: &str = "rbac.authorization.k8s.io";
const CRDS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");
/// The operator's role for what is in namespaces, and that for the model caches. The role
/// [`OPERATOR`] has the rest.
const SERVICES: &str = "salver-operator-services";
const CACHES: &str = "salver-operator-caches";
/// The gateway's roles, besides that for the served namespaces.
const REVIEWS: &str = "salver-gateway-reviews";
const SETTINGS: &str = "salver-gateway-settings";
const CERTIFICATES: &str = "salver-gateway-certificates";
const WATCH: &[&str] = &["list", "watch"];

pub(super) fn permissions(options: &Options) -> Vec<Value> {
    let (home, is_limited) = (options.namespace.as_str(), !options.served.is_empty());
    let has_gateway = options.operator && options.gateway;
    let served = if is_limited {
        Vec::from_iter(with_home(&options.served, home))
    } else {
        vec![""]
    };
    let where_if = |applies: bool, namespaces: &[&'static str]| {
        if applies {
            namespaces.to_vec()
        } else {
            Vec::new()
        }
    };
    let mut all = Vec::new();
    for (name, is_needed) in [
        (OPERATOR, true),
        (keys::NODE_AGENT, !is_limited),
        (gateway::NAME, has_gateway),
    ] {
        all.extend(is_needed.then(|| object("v1", "ServiceAccount", name, home)));
    }
    // An upgrade grants in the first two before it takes from the third.
    for (name, rules, account, namespaces) in [
        (SERVICES, service_rules(), OPERATOR, served.clone()),
        (
            CACHES,
            cache_rules(),
            OPERATOR,
            where_if(!is_limited, &[""]),
        ),
        (OPERATOR, cluster_rules(), OPERATOR, vec![""]),
        (
            keys::NODE_AGENT,
            node_agent_rules(),
            keys::NODE_AGENT,
            where_if(!is_limited, &[""]),
        ),
        (
            gateway::NAME,
            gateway_rules(),
            gateway::NAME,
            if has_gateway { served } else { Vec::new() },
        ),
        (
            REVIEWS,
            review_rules(),
            gateway::NAME,
            where_if(has_gateway, &[""]),
        ),
    ] {
        all.push(role("ClusterRole", name, "", rules));
        all.extend(
            namespaces
                .into_iter()
                .map(|namespace| binding("ClusterRole", name, namespace, account, home)),
        );
    }
    all.extend([
        role("Role", OPERATOR, home, home_rules()),
        binding("Role", OPERATOR, home, OPERATOR, home),
        role(
            "Role",
            SETTINGS,
            home,
            vec![named(config::NAME, rule("", &["configmaps"], WATCH))],
        ),
    ]);
    all.extend(has_gateway.then(|| binding("Role", SETTINGS, home, gateway::NAME, home)));
    all.push(role("Role", gateway::PASS_SERVICE, home, pass_rules()));
    if has_gateway {
        let mut all_users = binding("Role", gateway::PASS_SERVICE, home, "", home);
        all_users["subjects"] =
            json!([{"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}]);
        all.push(all_users);
    }
    if let Some(exposure) = &options.exposure {
        let mut secrets = rule("", &["secrets"], WATCH);
        secrets["resourceNames"] = json!(exposure.secrets());
        all.push(role("Role", CERTIFICATES, home, vec![secrets]));
        all.push(binding("Role", CERTIFICATES, home, gateway::NAME, home));
    }
    all
}

fn object(api_version: &str, kind: &str, name: &str, namespace: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = json!(namespace);
    }
    object
}

pub(super) fn role(kind: &str, name: &str, namespace: &str, rules: Vec<Value>) -> Value {
    let mut role = object(Kind::Role.api_version(), kind, name, namespace);
    role["rules"] = json!(rules);
    role["metadata"]["labels"] = json!({VERSION.0: VERSION.1});
    role
}

/// It applies in all namespaces if `namespace` is empty.
fn binding(role_kind: &str, role: &str, namespace: &str, account: &str, home: &str) -> Value {
    let kind = if namespace.is_empty() {
        Kind::ClusterRoleBinding
    } else {
        Kind::RoleBinding
    };
    let mut binding = object(kind.api_version(), kind.name(), role, namespace);
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": role_kind, "name": role});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "name": account, "namespace": home}]);
    binding
}

pub(super) fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn named(name: &str, mut rule: Value) -> Value {
    rule["resourceNames"] = json!([name]);
    rule
}

fn watching(kinds: &[Kind]) -> impl Iterator<Item = Value> {
    kinds
        .iter()
        .map(|kind| rule(kind.group(), &[kind.plural()], &["list", "watch"]))
}

/// What it takes to be the controller of `owners`, and of those of their children that `has_scope`.
fn controlling(owners: &[Kind], has_scope: fn(&Kind) -> bool) -> Vec<Value> {
    let mut rules = Vec::from_iter(watching(owners));
    for kind in owners {
        let [status, finalizers] =
            ["status", "finalizers"].map(|part| format!("{}/{part}", kind.plural()));
        if *kind != Kind::Node {
            rules.push(rule(Kind::GROUP, &[kind.plural(), &status], &["patch"]));
            // An older operator updates a status, and leads until its upgrade has rolled out.
            rules.push(rule(Kind::GROUP, &[&status], &["update"]));
        }
        // Some clusters ask for this of whoever sets an owner reference.
        rules.push(rule(kind.group(), &[&finalizers], &["update"]));
    }
    let children = BTreeSet::from_iter(
        owners
            .iter()
            .flat_map(|kind| kind.children())
            .copied()
            .filter(has_scope),
    );
    rules.extend(children.into_iter().map(writing));
    rules
}

fn writing(kind: Kind) -> Value {
    let verbs: &[_] = match kind {
        Kind::Secret => &["get", "create", "patch", "delete"],
        _ => &[
            "get", "list", "watch", "create", "patch", "update", "delete",
        ],
    };
    rule(kind.group(), &[kind.plural()], verbs)
}

fn service_rules() -> Vec<Value> {
    let owners = Vec::from_iter(
        Kind::OWNERS
            .iter()
            .copied()
            .filter(|kind| !Kind::OF_CACHES.contains(kind)),
    );
    let mut rules = controlling(&owners, |kind| kind.is_namespaced());
    rules.extend(watching(&[
        Kind::ServingRuntime,
        Kind::RolloutPolicy,
        Kind::Gateway,
        Kind::PeerAuthentication,
        Kind::AuthorizationPolicy,
        Kind::Pod,
    ]));
    rules.extend([
        rule(Kind::GROUP, &[Kind::LlmConfig.plural()], &["create"]),
        // They go with their service.
        rule(Kind::GROUP, &[Kind::TrainedModel.plural()], &["delete"]),
        // For those that were created while Salver was away, and so have no model.
        rule("", &["pods"], &["delete"]),
        rule(
            Kind::KnativeRevision.group(),
            &[Kind::KnativeRevision.plural()],
            &["get"],
        ),
        rule("", &["events"], &["create", "patch"]),
        rule(
            Kind::ApiKey.group(),
            &["apikeys"],
            &["get", "list", "watch"],
        ),
        rule(Kind::ApiKey.group(), &["apikeys/status"], &["patch"]),
    ]);
    // Kubernetes lets us grant a scheduler only what we may do ourselves, or a role that we may
    // bind.
    rules.extend(salver_plan::granted_rules().iter().map(|rule| json!(rule)));
    rules
}

fn cache_rules() -> Vec<Value> {
    controlling(Kind::OF_CACHES, |_| true)
}

fn cluster_rules() -> Vec<Value> {
    let configurations = [
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
    ];
    let mut rules = Vec::from_iter(watching(&[
        Kind::ClusterServingRuntime,
        Kind::ClusterStorageContainer,
        Kind::SecurityContextConstraints,
    ]));
    rules.extend([
        rule(
            Kind::GROUP,
            &[Kind::ClusterServingRuntime.plural()],
            &["create", "update"],
        ),
        rule(CRDS.0, &[CRDS.1], &["list", "watch"]),
        named(
            webhooks::NAME,
            rule(
                "admissionregistration.k8s.io",
                &configurations,
                &["get", "create", "patch", "update"],
            ),
        ),
        // An older operator has this role too, and must not make them again.
        named(
            webhooks::FORMER_NAME,
            rule(
                "admissionregistration.k8s.io",
                &configurations,
                &["get", "delete"],
            ),
        ),
        named(
            salver_plan::KNATIVE_WEBHOOK,
            rule(
                "admissionregistration.k8s.io",
                &configurations[..1],
                &["get"],
            ),
        ),
        writing(Kind::ClusterRoleBinding),
        named(
            "system:auth-delegator",
            rule(RBAC, &["clusterroles"], &["bind"]),
        ),
    ]);
    // For their conversion webhook, and for the last valid configuration.
    let written = Kind::OURS
        .iter()
        .filter(|kind| kind.is_converted() || **kind == Kind::InferenceService);
    rules.extend(
        written.map(|kind| named(&kind.crd_name(), rule(CRDS.0, &[CRDS.1], &["get", "patch"]))),
    );
    rules
}

/// An agent runs on every node of a group, so it may do next to nothing.
fn node_agent_rules() -> Vec<Value> {
    let plural = Kind::ModelNode.plural();
    vec![
        rule(Kind::GROUP, &[plural], &["get", "list", "watch"]),
        rule(Kind::GROUP, &[&format!("{plural}/status")], &["patch"]),
        // They say which folders pods may have mounted.
        rule("", &[Kind::PersistentVolume.plural()], &["list"]),
    ]
}

/// It is open to the network, so it stores nothing, and reads no Secret but its certificates.
fn gateway_rules() -> Vec<Value> {
    watching(Kind::ROUTED)
        .chain(watching(&[Kind::ApiKey, Kind::Pod, Kind::EndpointSlice]))
        .chain([named(
            OPERATOR,
            rule("coordination.k8s.io", &["leases"], &["list", "watch"]),
        )])
        .collect()
}

fn review_rules() -> Vec<Value> {
    vec![
        rule("authentication.k8s.io", &["tokenreviews"], &["create"]),
        rule(
            "authorization.k8s.io",
            &["subjectaccessreviews"],
            &["create"],
        ),
    ]
}

/// That listener serves nobody who has not made a pass, so this alone opens nothing.
fn pass_rules() -> Vec<Value> {
    let port = format!("{}:80", gateway::PASS_SERVICE);
    let verbs = ["get", "create", "update", "patch", "delete"];
    vec![named(&port, rule("", &["services/proxy"], &verbs))]
}

fn home_rules() -> Vec<Value> {
    vec![
        named(webhooks::SECRET, rule("", &["secrets"], &["update"])),
        named(
            gateway::AUTHORITY_SECRET,
            rule("", &["secrets"], &["update"]),
        ),
        rule(Kind::GROUP, &[Kind::LlmConfig.plural()], &["update"]),
        rule("coordination.k8s.io", &["leases"], &["create"]),
        named(
            OPERATOR,
            rule("coordination.k8s.io", &["leases"], &["get", "update"]),
        ),
    ]
}
