//! A graph's router in a real pod. It joins a test that has a cluster and a model already.

use serde_json::json;

use crate::operator::{await_condition, await_gone};
use crate::support::{Cluster, Request, eventually};

pub fn passes_requests_to_iris(cluster: &Cluster) {
    cluster.apply(
        "
apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata: {name: twice}
spec:
  resources: {requests: {cpu: 10m, memory: 16Mi}}
  nodes: {root: {routerType: Ensemble, steps: [{name: a, serviceName: iris}, {name: b, serviceName: iris}]}}
",
    );
    await_condition(cluster, "ig/twice", "Ready", "True", "");
    let url = format!(
        "http://{}",
        cluster.get("service", "twice")["spec"]["clusterIP"]
            .as_str()
            .unwrap()
    );
    let row = json!({"inputs": [{"name": "x", "datatype": "FP64", "shape": [1, 4], "data": [6.8, 2.8, 4.8, 1.4]}]});
    let response = eventually("a response", || {
        Request::post(&url, &row).send_in(cluster)?.json()
    });
    assert_eq!(
        ["a", "b"].map(|step| &response[step]["outputs"][0]["data"]),
        [&json!([1]); 2]
    );
    let gateway = cluster.kubectl(&[
        "get",
        "-nkserve",
        "service/salver-gateway-internal",
        "-ojsonpath={.spec.clusterIP}",
    ]);
    let by_path = Request::post(format!("http://{gateway}/default/twice"), &row);
    assert_eq!(
        eventually("a response", || by_path.send_in(cluster)?.json())["a"]["outputs"],
        response["a"]["outputs"]
    );
    cluster.kubectl(&["delete", "ig/twice"]);
    await_gone(cluster, "deployment/twice");
}
