//! Graphs among the services.

use super::*;

pub(super) fn graph(name: &str, kind: &str, steps: Value) -> Value {
    let spec = json!({"nodes": {"root": {"routerType": kind, "steps": steps}}});
    json!({"apiVersion": "serving.kserve.io/v1alpha1", "kind": "InferenceGraph", "metadata": {"name": name}, "spec": spec})
}

#[test]
fn a_graph_is_one_more_model_and_calls_the_local_services() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut tensors = project.container("v2");
    tensors["env"] = json!([{"name": "PROTOCOL", "value": "v2"}]);
    let objects = [
        graph(
            "both",
            "Ensemble",
            json!([{"name": "old", "serviceName": "lists"}, {"serviceName": "translated"}]),
        ),
        graph(
            "picky",
            "Switch",
            json!([{"serviceName": "tensors", "condition": "inputs.#(name==x)"}]),
        ),
        custom("lists", project.container("v1")),
        custom("translated", project.container("v2")),
        custom("tensors", tensors),
    ];
    let mut server = Server::ready(&mut project.command(&objects), &["both"]);
    let response = server.post(
        "/v1/models/both:predict",
        json!({"instances": [[1, 2], [3, 4]]}),
    );
    assert_eq!(
        [
            &response["old"]["predictions"],
            &response["1"]["predictions"]
        ],
        [&json!([3, 7]); 2]
    );

    server.process.wait_for_log(&format!(
        "picky is ready at {}",
        server.url("/v2/models/picky")
    ));
    let tensor = |name| json!({"inputs": [{"name": name, "datatype": "INT64", "shape": [1, 2], "data": [5, 6]}]});
    assert_eq!(
        server.post("/v2/models/picky/infer", tensor("x"))["outputs"][0]["data"],
        json!([11])
    );
    assert_eq!(
        server
            .ask(Request::post(
                server.url("/v2/models/picky/infer"),
                tensor("y")
            ))
            .0,
        404
    );
    assert_eq!(server.get("/v1/models/picky")["ready"], true);
}

#[test]
fn an_ensemble_of_both_protocols_responds_in_either() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut tensors = project.container("v2");
    tensors["env"] = json!([{"name": "PROTOCOL", "value": "v2"}]);
    let objects = [
        graph(
            "both",
            "Ensemble",
            json!([{"serviceName": "lists"}, {"serviceName": "tensors"}]),
        ),
        custom("lists", project.container("v1")),
        custom("tensors", tensors),
    ];
    let server = Server::ready(&mut project.command(&objects), &["both"]);
    let three = json!({"predictions": [3]});
    assert_eq!(
        server.post("/v1/models/both:predict", json!({"instances": [[1, 2]]})),
        json!({"0": three, "1": three})
    );

    let tensor = json!({"name": "x", "datatype": "INT64", "shape": [1, 2], "data": [5, 6]});
    let both = server.post("/v2/models/both/infer", json!({"inputs": [tensor]}));
    assert_eq!(
        [
            &both["0"]["outputs"][0]["data"],
            &both["1"]["outputs"][0]["data"]
        ],
        [&json!([11]); 2]
    );
}

#[test]
fn a_graph_that_cannot_run_says_why() {
    let Some(project) = Project::new() else {
        return;
    };
    let calls_sums = graph("sums", "Sequence", json!([{"serviceName": "sums"}]));
    for (objects, cause) in [
        (
            vec![calls_sums.clone()],
            "a step names InferenceService sums, which does not exist",
        ),
        (
            vec![calls_sums, custom("sums", project.container("v1"))],
            "a service or another graph has its name",
        ),
    ] {
        let message = project.failure(&objects);
        assert!(message.contains(cause), "{message}");
    }
}
