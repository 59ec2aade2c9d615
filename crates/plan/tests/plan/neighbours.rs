//! What other controllers need of the objects that Salver writes.

use salver_api::Kind;
use salver_api::gateway::{MESH_PORTS, ROUTE};

use super::gateway::GATEWAY;
use super::live::{Live, key};
use super::*;

pub const OPENSHIFT: &str = "---
{apiVersion: security.openshift.io/v1, kind: SecurityContextConstraints, metadata: {name: restricted-v2}}
";

/// The service `m`, which sleeps. `container` adds to its container.
fn sleeping(container: &str, predictor: &str) -> Live {
    let own = format!("containers: [{{name: kserve-container, image: one, {container}}}]");
    let spec = format!("predictor: {{{own}, minReplicas: 0, {predictor}}}");
    Live::new(&(service("name: m", &spec) + GATEWAY))
}

fn pass(live: &mut Live) -> Objects {
    let service = key(Kind::InferenceService, "m");
    let children = live.pass(&service).children.into_iter();
    Objects(
        children.map(|it| it.to_json()).collect(),
        live.get(&service)["status"].take(),
    )
}

fn add_pod(live: &mut Live, mut pod: Value) {
    let labels = json!({"app": "isvc.m-predictor", "serving.kserve.io/inferenceservice": "m"});
    pod["metadata"] = json!({"name": "m", "namespace": "default", "labels": labels});
    live.put(Kind::Pod, pod);
}

#[test]
fn a_load_balancer_finds_the_pod_and_the_node_of_each_gateway() {
    let objects = pass(&mut sleeping("", ""));
    let endpoint = objects.at("EndpointSlice/m-predictor-gateway-ipv4", "/endpoints/0");
    assert_eq!(endpoint["nodeName"], "a");
    assert_eq!(
        endpoint["targetRef"],
        json!({"kind": "Pod", "namespace": "kserve", "name": "g"})
    );
}

#[test]
fn ingress_nginx_finds_no_number_to_call_on_the_gateway_in_place_of_a_listener_port() {
    let ports = "ports: [{containerPort: 8081, name: web}, {containerPort: 9090}]";
    let targets = |objects: Objects| {
        json!(each(
            objects.at("Service/m-predictor", "/spec/ports"),
            "/targetPort"
        ))
    };
    let logged = pass(&mut sleeping(ports, "logger: {mode: all}"));
    assert_eq!(targets(logged), json!(["agent-port", "port-9090"]));

    let mut live = sleeping(ports, "");
    assert_eq!(targets(pass(&mut live)), json!(["web", "port-9090"]));
    let awake = json!({"spec": {"predictor": {"minReplicas": 1}}});
    live.patch(&key(Kind::InferenceService, "m"), awake);
    assert_eq!(
        targets(pass(&mut live)),
        json!(["web", 9090]),
        "its pods must be found too"
    );
}

#[test]
fn no_listener_port_is_one_of_istios() {
    let mut live = sleeping("", "");
    let port = |objects: Objects| objects.route().unwrap().listener_ports().next().unwrap();
    let objects = pass(&mut live);
    let route = objects.1["annotations"][ROUTE].as_str().unwrap().to_owned();
    let route = route.replace(&port(objects).to_string(), "15006");
    let status = json!({"status": {"annotations": {ROUTE: route}}});
    live.patch(&key(Kind::InferenceService, "m"), status);
    assert!(!MESH_PORTS.contains(&port(pass(&mut live))));
}

#[test]
fn a_service_keeps_its_direct_path_where_istio_tells_callers_apart() {
    let policy = |kind: &str, place: &str, spec: &str| {
        let (namespace, name) = place.split_once('/').unwrap();
        format!(
            "---\n{{apiVersion: security.istio.io/v1beta1, kind: {kind}, \
             metadata: {{name: {name}, namespace: {namespace}}}, spec: {{{spec}}}}}\n"
        )
    };
    let peer = |place, spec| policy("PeerAuthentication", place, spec);
    let rules = |spec| policy("AuthorizationPolicy", "default/rules", spec);
    let mesh_wide = peer("istio-system/all", "mtls: {mode: STRICT}");
    let own_port =
        "selector: {matchLabels: {app: isvc.m-predictor}}, portLevelMtls: {'8080': {mode: STRICT}}";
    let cases = [
        (
            mesh_wide.clone(),
            true,
            Some("PeerAuthentication istio-system/all"),
        ),
        (mesh_wide.clone(), false, None),
        (
            mesh_wide.clone() + &peer("default/a", "mtls: {mode: PERMISSIVE}"),
            true,
            None,
        ),
        (
            mesh_wide + &peer("default/a", ""),
            true,
            Some("istio-system/all"),
        ),
        (peer("default/a", own_port), true, Some("default/a")),
        (
            peer("default/a", &own_port.replace("isvc.m", "other")),
            true,
            None,
        ),
        (peer("other/a", "mtls: {mode: STRICT}"), true, None),
        (
            rules("rules: [{from: [{source: {namespaces: [default]}}]}]"),
            true,
            Some("default/rules"),
        ),
        (
            rules("rules: [{to: [{operation: {methods: [POST]}}]}]"),
            true,
            None,
        ),
    ];
    for (policies, is_in_mesh, cause) in cases {
        let mut live = sleeping("", "");
        live.add(&policies);
        add_pod(&mut live, json!({salver_plan::IN_MESH: is_in_mesh}));
        let objects = pass(&mut live);
        let is_direct = objects
            .at("Service/m-predictor", "/spec/selector/app")
            .is_string();
        let conditions = objects.1["conditions"].to_string();
        assert_eq!(is_direct, cause.is_some(), "{policies}");
        assert_eq!(
            conditions.contains("MeshPolicy"),
            cause.is_some(),
            "{policies}"
        );
        assert!(
            conditions.contains(cause.unwrap_or_default()),
            "{conditions}"
        );
    }
}

#[test]
fn a_scaled_object_passes_kedas_webhook() {
    let manifest = |name: &str, metrics: &str| {
        let metadata = format!(
            "name: {name}, annotations: {{serving.kserve.io/autoscalerClass: keda}}, \
             labels: {{networking.kserve.io/visibility: cluster-local}}"
        );
        let scaling = format!("minReplicas: 0, autoScaling: {{metrics: [{metrics}]}}");
        service(&metadata, &format!("predictor: {{{MODEL}, {scaling}}}"))
    };
    let spec = |name: &str, metrics: &str| {
        render(&manifest(name, metrics))
            .at(&format!("ScaledObject/{name}-predictor"), "/spec")
            .clone()
    };
    let queue = "{type: External, external: {metric: {backend: prometheus, query: up}, target: {type: Value, value: 1}}}";
    assert_eq!(spec("m", queue)["minReplicaCount"], 0);
    assert_eq!(spec("m", "")["minReplicaCount"], 1);
    assert!(findings(&manifest("m", ""), false).contains("0 counts as 1"));

    let autoscaler = |length| {
        spec(&"m".repeat(length), "")["advanced"]["horizontalPodAutoscalerConfig"]["name"].take()
    };
    assert_eq!(autoscaler(44), Value::Null);
    assert!(autoscaler(45).as_str().unwrap().len() <= 63);
}

#[test]
fn a_model_that_is_still_loading_has_not_failed_at_its_deployments_deadline() {
    let said = |has_started: bool| {
        let mut live = sleeping("", "");
        pass(&mut live);
        let stalled =
            json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
        let status = json!({"status": {"conditions": [stalled]}});
        live.patch(&key(Kind::Deployment, "m-predictor"), status);
        let container =
            json!({"name": "kserve-container", "started": has_started, "state": {"running": {}}});
        add_pod(
            &mut live,
            json!({"status": {"containerStatuses": [container]}}),
        );
        pass(&mut live).1.to_string()
    };
    assert!(said(true).contains("ProgressDeadlineExceeded"));
    assert!(!said(false).contains("ProgressDeadlineExceeded"));
}

#[test]
fn a_writable_model_is_downloaded_for_any_user() {
    for (annotation, value) in [("'false'", json!("true")), ("'true'", Value::Null)] {
        let metadata =
            format!("name: m, annotations: {{storage.kserve.io/readonly: {annotation}}}");
        let objects = render(&service(&metadata, &format!("predictor: {{{MODEL}}}")));
        let pod = objects.0.iter().find(|it| it["kind"] == "Pod").unwrap();
        assert_eq!(
            variable(&pod["spec"]["initContainers"][0], "SALVER_PULL_WRITABLE"),
            &value
        );
    }
}
