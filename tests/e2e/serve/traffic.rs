//! Sleeping, waking and canaries.

use std::thread;

use serde_json::{Value, json};

use super::{Project, Server, custom};
use crate::support::{Request, ensure, eventually};

#[test]
fn an_idle_model_stops_and_a_burst_starts_it_again() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut service = custom("sums", project.container("v1"));
    service["spec"]["predictor"]["minReplicas"] = json!(0);
    service["metadata"]["annotations"] = json!({"salver.dev/idle-seconds": "1"});
    let mut server = Server::ready(&mut project.command(&[service]), &["sums"]);
    server.process.wait_for_log("sums-predictor is asleep");
    assert_eq!(server.get("/v1/models/sums")["ready"], true);
    assert_eq!(
        server.process.log().matches("starting as v1").count(),
        1,
        "a health check woke it"
    );

    let url = &server.url("/v1/models/sums:predict");
    thread::scope(|scope| {
        for number in 0..20 {
            scope.spawn(move || {
                let response = Request::post(url, json!({"instances": [[number, 1]]}))
                    .send()
                    .unwrap()
                    .json();
                assert_eq!(response.unwrap()["predictions"], json!([number + 1]));
            });
        }
    });
    assert!(server.process.log().matches("starting as v1").count() > 1);
}

#[test]
fn a_canary_gets_its_share_once_it_is_ready() {
    let Some(project) = Project::new() else {
        return;
    };
    project.write("model/weights", "");
    let version = |mark: &str| {
        let mut container = project.container("v1");
        container["env"] =
            json!([{"name": "STORAGE_URI", "value": "model"}, {"name": "MY_MARK", "value": mark}]);
        container
    };
    let mut service = custom("sums", version("stable"));
    let canary = |name: &str, container: Value| json!({"trafficPercent": 25, "predictor": {"name": name, "containers": [container]}});
    let mut never_ready = version("never");
    never_ready["command"] = json!(["sleep", "600"]);
    service["spec"]["canary"] = json!([
        canary("next", version("next")),
        canary("stuck", never_ready)
    ]);
    let server = Server::ready(&mut project.command(&[service]), &["sums"]);

    let mark =
        || server.post("/v1/models/sums:predict", json!({"instances": [[1]]}))["mark"].take();
    eventually("the canary to respond", || {
        ensure(mark() == "next", "only the stable version has")
    });
    let marks = Vec::from_iter((0..100).map(|_| mark()));
    assert_eq!(
        ["stable", "next"].map(|name| marks.iter().filter(|mark| *mark == name).count()),
        [75, 25]
    );
}
