//! The whole product on a cluster with a kubelet: the operator in a pod under its own RBAC, real
//! runtimes, MinIO and Traefik.

mod console;
mod delivery;
mod diagnosis;
mod gateway;
mod graph;
mod helm;
mod ingress;
mod llm;
mod releases;
mod sidecar;
mod traffic;
mod upgrade;

use serde_json::{Value, json};

use crate::operator::await_gone;
use crate::support::{Cluster, Minio, Request, Run, SALVER, Traefik, ensure, eventually};

/// Gives the pods of the ServiceAccount `models` the keys to MinIO.
pub fn grant_access(cluster: &Cluster, namespace: &str, minio: &Minio) {
    let (endpoint, id, key) = (&minio.endpoint, Minio::ACCESS_KEY, Minio::SECRET_KEY);
    cluster.apply(&format!(
        "
apiVersion: v1
kind: Secret
metadata:
  name: minio
  namespace: {namespace}
  annotations: {{serving.kserve.io/s3-endpoint: '{endpoint}', serving.kserve.io/s3-usehttps: '0'}}
stringData: {{AWS_ACCESS_KEY_ID: {id}, AWS_SECRET_ACCESS_KEY: {key}}}
---
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: models, namespace: {namespace}}}, secrets: [{{name: minio}}]}}
"
    ));
}

/// The Gateway that routes attach to by default.
fn add_gateway(cluster: &Cluster, traefik: &Traefik) {
    cluster.apply(&format!(
        "---
{{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {{name: traefik}}, spec: {{controllerName: traefik.io/gateway-controller}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: kserve-ingress-gateway, namespace: kserve}}
spec:
  gatewayClassName: traefik
  listeners: [{{name: web, protocol: HTTP, port: {}, allowedRoutes: {{namespaces: {{from: All}}}}}}]
",
        traefik.port
    ));
}

/// Small requests, so that several models fit on one small node.
fn small() -> Value {
    json!({"requests": {"cpu": "10m", "memory": "64Mi"}})
}

fn post(
    cluster: &Cluster,
    traefik: &Traefik,
    host: &str,
    path: &str,
    body: Value,
) -> Result<Value, String> {
    Request::post(format!("{}{path}", traefik.url), body)
        .header("Host", host)
        .send_in(cluster)?
        .json()
}

/// Protects a service for a while, and calls it through Traefik with and without a key.
fn needs_a_key_once_protected(
    cluster: &Cluster,
    traefik: &Traefik,
    name: &str,
    path: &str,
    body: Value,
) {
    let key = cluster.command(SALVER).args(["key", "create", name]).run();
    let await_status = |key: &str, wanted| {
        let request = Request::post(format!("{}{path}", traefik.url), &body)
            .header("Host", &format!("{name}-default.example.com"))
            .header("x-api-key", key.trim());
        eventually(&format!("{wanted}"), || {
            let response = request.send_in(cluster)?;
            ensure(response.status == wanted, response.body)
        });
    };
    cluster.kubectl(&["annotate", "isvc", name, "salver.dev/auth=required"]);
    await_status("wrong", 401);
    await_status(&key, 200);
    cluster.kubectl(&["annotate", "isvc", name, "salver.dev/auth-"]);
    await_status("wrong", 200);
    await_gone(
        cluster,
        &format!("endpointslice/{name}-predictor-gateway-ipv4"),
    );
}

fn wait_until_ready(cluster: &Cluster, service: &str) {
    cluster.kubectl(&[
        "wait",
        "--for=condition=Ready",
        &format!("isvc/{service}"),
        "--timeout=300s",
    ]);
}
