//! Each format on a real MLServer, against what its library gives in process. `formats.py` has the
//! cases.

use std::collections::BTreeMap;

use super::mlserver::shared_cache;
use super::*;
use crate::support::Run;

fn is_close(got: &Value, expected: &Value) -> bool {
    match (got, expected) {
        (Value::Number(a), Value::Number(b)) => {
            (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-6
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b))
        }
        _ => got == expected,
    }
}

#[test]
fn each_format_gives_what_its_library_and_its_runtime_would() {
    let (Some(project), Some(cache)) = (Project::new(), shared_cache()) else {
        return;
    };
    let Some(python) = provided("SALVER_TEST_FORMATS_PYTHON") else {
        return;
    };
    let mut train = Command::new(&python);
    train
        .arg(repo("tests/e2e/serve/formats.py"))
        .arg(project.folder.path())
        .current_dir(&project.folder);
    let services: BTreeMap<String, Value> =
        serde_json::from_str(&train.env("MLFLOW_DISABLE_TELEMETRY", "true").run()).unwrap();
    let objects = services
        .iter()
        .map(|(name, it)| service(name, json!({"predictor": {"model": it["model"]}})));
    let mut command = project.command(&Vec::from_iter(objects));
    // MLflow's model is a pickled class, which only the same Python loads.
    command
        .env("SALVER_CACHE_DIR", cache)
        .arg("--python")
        .arg(python);
    let server = Server::ready(
        &mut command,
        &Vec::from_iter(services.keys().map(String::as_str)),
    );

    let mut faults = Vec::new();
    for (name, service) in &services {
        for case in service["cases"].as_array().unwrap() {
            let url = server.url(&format!("/v1/models/{name}:predict"));
            let (status, body) =
                server.ask(Request::post(url, json!({"instances": case["instances"]})));
            let is_right = match case["error"].as_str() {
                Some(part) => status == 400 && body["error"].as_str().unwrap().contains(part),
                None => status == 200 && is_close(&body["predictions"], &case["predictions"]),
            };
            faults.extend((!is_right).then(|| format!("{name}: {case} gave {status} {body}")));
        }
        let metadata = server.get(&format!("/v2/models/{name}"));
        let listed = Value::from_iter(
            metadata["inputs"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].clone()),
        );
        let is_right = service["features"].is_null() || listed == service["features"];
        faults.extend((!is_right).then(|| format!("{name} lists {listed}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    let column = |name, datatype, value: Value| json!({"name": name, "datatype": datatype, "shape": [1], "data": [value]});
    let inputs = json!({"inputs": [column("b", "FP64", json!(0)), column("a", "FP64", json!(1))]});
    for (name, output, shape) in [
        ("lgb", "output-0", json!([1])),
        ("xgb-v2", "predict", json!([1, 1])),
    ] {
        let got =
            server.post(&format!("/v2/models/{name}/infer"), inputs.clone())["outputs"][0].take();
        assert_eq!((&got["name"], &got["shape"]), (&json!(output), &shape));
        assert!(
            is_close(&got["data"], &services[name]["cases"][0]["predictions"]),
            "{got}"
        );
    }
    let inputs = json!({"inputs": [column("member", "BOOL", json!("false")), column("name", "BYTES", json!("Ann"))]});
    assert_eq!(
        server
            .ask(Request::post(server.url("/v2/models/flow/infer"), inputs))
            .0,
        400
    );

    let checked = Command::new(SALVER)
        .arg("check")
        .arg(project.path("manifest.json"))
        .output()
        .unwrap();
    for log in [
        server.process.log(),
        String::from_utf8(checked.stderr).unwrap(),
    ] {
        let warnings = Vec::from_iter(
            log.lines()
                .filter(|line| line.contains("a cluster's runtime")),
        );
        let expected = [
            ("lgb", "ends in .bst"),
            ("xgb", "XGBoost 3.1"),
            ("xgb-places", "XGBoost 3.1"),
        ];
        // Services start independently, and so warn in any order.
        let is_there = |(name, cause): &(&str, &str)| {
            let name = format!(" {name}: ");
            let mut lines = warnings.iter().map(|line| line.replace("-predictor", ""));
            lines.any(|line| line.contains(&name) && line.contains(cause))
        };
        assert!(
            warnings.len() == 3 && expected.iter().all(is_there),
            "{warnings:#?}"
        );
    }
}
