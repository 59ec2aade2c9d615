//! LLMInferenceService. The tests play the Deployment controller and the gateway's.

mod changes;
mod scheduling;
mod waking;

use super::*;

const GATEWAY: &str = "kserve-ingress-gateway";

pub(super) fn llm(name: &str, spec: &str) -> String {
    format!(
        "
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {{name: {name}}}
spec: {{model: {{uri: 'hf://org/model', name: {name}}}, {spec}}}
"
    )
}

/// A bare API server with the add-on CRDs and the default Gateway.
fn cluster() -> Option<Cluster> {
    let cluster = Cluster::bare()?;
    let needed = [
        "gateway-api-gateways",
        "gateway-api-httproutes",
        "inference-pool",
    ];
    needed
        .into_iter()
        .try_for_each(|prefix| cluster.install_crds(prefix))?;
    cluster.kubectl(&["create", "namespace", "kserve"]);
    cluster.kubectl(&["create", "serviceaccount", "default"]);
    add_gateway(&cluster, "kserve", GATEWAY, "192.0.2.1");
    Some(cluster)
}

fn add_gateway(cluster: &Cluster, namespace: &str, name: &str, address: &str) {
    cluster.apply(&format!(
        "{{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {{name: {name}, namespace: {namespace}}},
          spec: {{gatewayClassName: any, listeners: [{{name: web, protocol: HTTP, port: 80}}]}}}}"
    ));
    let status =
        json!({"addresses": [{"value": address}], "conditions": [condition("Programmed", "True")]});
    report(cluster, namespace, &format!("gateway/{name}"), status);
}

pub(super) fn condition(name: &str, status: &str) -> Value {
    json!({"type": name, "status": status, "reason": "Played", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

pub(super) fn report(cluster: &Cluster, namespace: &str, object: &str, status: Value) {
    let patch = json!({"status": status}).to_string();
    eventually(object, || {
        cluster.try_kubectl(&[
            "patch",
            "-n",
            namespace,
            object,
            "--subresource=status",
            "--type=merge",
            "--patch",
            &patch,
        ])
    });
}

/// Has the default Gateway accept or refuse a route or a pool.
fn accept(cluster: &Cluster, object: &str, status: &str) {
    let conditions = [
        condition("Accepted", status),
        condition("ResolvedRefs", "True"),
    ];
    let mut parent =
        json!({"parentRef": {"name": GATEWAY, "namespace": "kserve"}, "conditions": conditions});
    parent["controllerName"] = json!("example.com/played");
    report(cluster, "default", object, json!({"parents": [parent]}));
}

/// The value at `pointer`, as text.
fn text_at(cluster: &Cluster, object: &str, pointer: &str) -> Result<String, String> {
    let (kind, name) = object.split_once('/').unwrap();
    Ok(cluster
        .try_get(kind, name)?
        .pointer(pointer)
        .map(Value::to_string)
        .unwrap_or_default())
}

#[track_caller]
fn await_mention(cluster: &Cluster, object: &str, pointer: &str, word: &str, is_wanted: bool) {
    eventually(&format!("{word} in {object} to be {is_wanted}"), || {
        text_at(cluster, object, pointer)
            .and_then(|text| ensure(text.contains(word) == is_wanted, text))
    });
}
