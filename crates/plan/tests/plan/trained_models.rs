//! TrainedModels, and the sidecar that loads them.

use salver_api::Kind;

use super::live::{Live, alpha, key};
use super::*;

const EMPTY: &str = "model: {modelFormat: {name: sklearn}, protocolVersion: v2, resources: {limits: {memory: 1Gi}}}";

fn model(name: &str, memory: &str) -> String {
    let model = format!("storageUri: 's3://models/{name}', framework: sklearn, memory: {memory}");
    alpha("TrainedModel", &format!("name: {name}"), &format!("inferenceService: iris, model: {{{model}}}"))
}

fn listed(list: &Value) -> Value {
    json!(each(&serde_json::from_str(list.as_str().unwrap()).unwrap(), "/modelName"))
}

/// Plans a model, and gives its `Ready` condition.
fn ready(live: &mut Live, name: &str) -> Value {
    let model = key(Kind::TrainedModel, name);
    live.pass(&model);
    let conditions = live.get(&model)["status"]["conditions"].take();
    conditions.as_array().unwrap().iter().find(|condition| condition["type"] == "Ready").unwrap().clone()
}

fn with_ready_service(predictor: &str, rest: &str) -> Live {
    let mut live = Live::new(&(iris(predictor) + rest));
    let status = json!({"url": "http://iris.test", "conditions": [{"type": "Ready", "status": "True"}]});
    live.patch(&key(Kind::InferenceService, "iris"), json!({"status": status}));
    live
}

#[test]
fn the_service_lists_the_models_that_fit() {
    let objects = render(&(iris(EMPTY) + &model("a", "512Mi") + &model("b", "1Gi") + &model("c", "536870912")));
    assert_eq!(listed(objects.at("ConfigMap/modelconfig-iris-0", "/data/models.json")), json!(["a", "c"]));
}

#[test]
fn a_newcomer_never_takes_the_memory_of_a_loaded_model() {
    let mut live = with_ready_service(EMPTY, &model("loaded", "768Mi"));
    assert_eq!(ready(&mut live, "loaded")["status"], "True");
    let loaded = key(Kind::TrainedModel, "loaded");
    assert_eq!(live.get(&loaded)["status"]["url"], "http://iris.test/v2/models/loaded/infer");

    live.add(&model("first-by-name", "512Mi"));
    let cause = "the model needs 512Mi, and 256Mi is left of the server's memory limit of 1Gi";
    assert_eq!(ready(&mut live, "first-by-name")["message"], cause);
    let settled = live.pass(&loaded);
    assert!(settled.status.is_none() && settled.metadata.is_none());

    live.remove(&loaded);
    assert_eq!(ready(&mut live, "first-by-name")["status"], "True");
}

#[test]
fn the_runtimes_limit_counts_when_the_service_sets_none() {
    let runtime = runtime("own", "containers: [{name: kserve-container, resources: {limits: {memory: 100Mi}}}]");
    let mut live = with_ready_service("model: {modelFormat: {name: sklearn}}", &(runtime + &model("a", "1Gi")));
    live.patch(&key(Kind::InferenceService, "iris"), json!({"status": {"servingRuntimeName": "own"}}));
    assert_eq!(ready(&mut live, "a")["reason"], "MemoryResourceNotAvailable");
}

#[test]
fn a_model_waits_for_a_service_that_can_take_it() {
    assert_eq!(ready(&mut Live::new(&model("a", "1")), "a")["message"], "there is no InferenceService iris");
    assert_eq!(ready(&mut Live::new(&(iris(EMPTY) + &model("a", "1"))), "a")["reason"], "InferenceServiceNotReady");
    assert_eq!(ready(&mut with_ready_service(MODEL, &model("a", "1")), "a")["reason"], "IsNotMMSPredictor");
}

#[test]
fn a_model_is_refused_with_the_cause() {
    let live = Live::new(&model("a", "1Gi"));
    assert_eq!(live.refusal(&model("a", "1024Mi")), "");
    for (manifest, cause) in [
        (model("a", "2Gi"), "spec.model.memory: cannot be changed from 1Gi"),
        (model("b", "-1"), "spec.model.memory: may not be negative"),
        (model("b.c", "1"), "metadata.name: may hold only"),
        (model("b", "1").replace("s3://", "file:///"), "spec.model.storageUri: must start with one of s3://"),
        (model("b", "1").replace("iris", "a/b"), "spec.inferenceService: is not the name"),
    ] {
        assert!(live.refusal(&manifest).contains(cause), "{cause}: {}", live.refusal(&manifest));
    }
}

#[test]
fn salver_is_the_sidecar_unless_an_image_is_configured() {
    let sidecar = |manifests: &str| {
        let objects = render(manifests);
        assert!(!objects.at("Deployment/iris-predictor", "/spec").to_string().contains("salver"));
        json!(["image", "args/0"].map(|field| objects.at("Pod/iris-predictor", &format!("/spec/containers/1/{field}"))))
    };
    assert_eq!(sidecar(&iris(EMPTY)), json!([Installation::default().image, "agent"]));
    assert_eq!(sidecar(&iris(&format!("{EMPTY}, batcher: {{}}"))), json!([Installation::default().image, "agent"]));
    assert_eq!(sidecar(&(iris(EMPTY) + &config("agent", json!({"image": "own"})))), json!(["own", "--enable-puller"]));
}
