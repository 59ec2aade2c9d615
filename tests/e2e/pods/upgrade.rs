//! `salver install` over the last release, while iris responds from real pods and a canary is under
//! way.

use std::collections::BTreeSet;
use std::path::Path;
use std::thread;

use serde_json::{Value, json};

use super::{grant_access, small, wait_until_ready};
use crate::operator::{await_condition, await_field};
use crate::support::{
    Cluster, Request, Run, Runtime, SALVER, ensure, eventually, previous_release, repo,
};

fn iris(folder: &str) -> String {
    let uri = format!("s3://models/{folder}");
    let model = json!({"modelFormat": {"name": "sklearn"}, "protocolVersion": "v2", "storageUri": uri, "resources": small()});
    let predictor =
        json!({"serviceAccountName": "models", "canaryTrafficPercent": 50, "model": model});
    let metadata = json!({"name": "iris", "labels": {"helm.sh/chart": "models-1"}});
    json!({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": metadata, "spec": {"predictor": predictor}}).to_string()
}

#[test]
fn an_upgrade_restarts_no_pod_and_fails_no_request_or_admission() {
    let (Some(released), Some(cluster)) = (previous_release(), Cluster::with_node()) else {
        return;
    };
    let (Some(()), Some(minio)) = (
        cluster.load_runtime(Runtime::MlServer),
        cluster.start_minio(),
    ) else {
        return;
    };
    cluster.load_binary(Path::new(&released), "localhost/salver:released");
    cluster.load_salver();
    cluster
        .command(&released)
        .args(["install", "--image=localhost/salver:released"])
        .run();
    grant_access(&cluster, "default", &minio);
    for folder in ["one", "two"] {
        minio.put(
            &format!("{folder}/model.joblib"),
            &repo("examples/iris/model.joblib"),
        );
    }
    cluster.apply(&iris("one"));
    wait_until_ready(&cluster, "iris");
    cluster.apply(&iris("two"));
    await_field(
        &cluster,
        "deployment/iris-predictor-next",
        "/status/readyReplicas",
        1,
    );
    let address = cluster.get("service", "iris-predictor")["spec"]["clusterIP"].take();
    let predict = || {
        let row = json!({"inputs": [{"name": "x", "datatype": "FP64", "shape": [1, 4], "data": [6.8, 2.8, 4.8, 1.4]}]});
        let request = Request::post(
            format!("http://{}/v2/models/iris/infer", address.as_str().unwrap()),
            row,
        );
        let response: Value = request.send_in(&cluster)?.json()?;
        ensure(response["outputs"][0]["data"] == json!([1]), response)
    };
    eventually("a prediction", predict);
    let pods = || {
        cluster.kubectl(&[
            "get",
            "pods",
            "-ojsonpath={..metadata.uid} {..restartCount}",
        ])
    };
    let (before, traffic) = (
        pods(),
        cluster.get("isvc", "iris")["status"]["components"]["predictor"]["traffic"].take(),
    );

    let is_upgraded = || {
        let images = cluster.try_kubectl(&[
            "get",
            "pods",
            "-nkserve",
            "-ojsonpath={.items[*].spec.containers[0].image}",
        ])?;
        ensure(!images.contains("released"), images)
    };
    let failures = thread::scope(|scope| {
        let upgrade = scope.spawn(|| {
            cluster.command(SALVER).arg("install").run();
            eventually("the old pods to go", is_upgraded);
        });
        let mut failures = BTreeSet::new();
        while !upgrade.is_finished() {
            let admit =
                cluster.try_kubectl(&["annotate", "isvc/iris", "probe=yes", "--dry-run=server"]);
            failures.extend(predict().err().into_iter().chain(admit.err()));
        }
        failures
    });
    assert_eq!(failures, BTreeSet::new());

    let pending = "/metadata/annotations/salver.dev~1template";
    eventually("the new leader's pass", || {
        let next = cluster.try_get("deployment", "iris-predictor-next")?;
        ensure(
            next.pointer(pending)
                .is_some_and(|record| record.to_string().contains("pending")),
            "none",
        )
    });
    await_condition(&cluster, "iris", "Ready", "True", "");
    assert_eq!(pods(), before);
    assert_eq!(
        cluster.get("isvc", "iris")["status"]["components"]["predictor"]["traffic"],
        traffic
    );
    eventually("one configuration, with a token in each path", || {
        let paths = cluster.kubectl(&[
            "get",
            "mutatingwebhookconfigurations",
            "-ojsonpath={..service.path}",
        ]);
        let lengths = Vec::from_iter(paths.split(' ').map(str::len));
        ensure(
            lengths.len() == 2 && lengths.iter().all(|it| *it > 32),
            paths,
        )
    });
    predict().unwrap();
}
