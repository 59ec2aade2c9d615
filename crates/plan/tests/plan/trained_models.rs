//! TrainedModels, and the sidecar that loads them.

use salver_api::Kind;
use salver_api::trained_model::Load;

use salver_plan::Cluster;

use super::live::{Live, alpha, key};
use super::*;

const EMPTY: &str = "model: {modelFormat: {name: sklearn}, protocolVersion: v2, resources: \
                     {limits: {memory: 1Gi}}}";

fn model(name: &str, memory: &str) -> String {
    let model = format!("storageUri: 's3://models/{name}', framework: sklearn, memory: {memory}");
    alpha(
        "TrainedModel",
        &format!("name: {name}"),
        &format!("inferenceService: iris, model: {{{model}}}"),
    )
}

fn listed(list: &Value) -> Value {
    json!(each(
        &serde_json::from_str(list.as_str().unwrap()).unwrap(),
        "/modelName"
    ))
}

/// Gives the service the list that its plan would, plans a model, and gives that model's `Ready`
/// condition.
fn ready(live: &mut Live, name: &str) -> Value {
    let model = key(Kind::TrainedModel, name);
    let service = key(Kind::InferenceService, "iris");
    let children = live
        .store()
        .get(&service)
        .map(|_| live.plan(&service).unwrap().children);
    let lists = children
        .into_iter()
        .flatten()
        .filter(|child| child.key.kind == Kind::ConfigMap);
    lists.for_each(|list| live.add(&list.to_json().to_string()));
    live.pass(&model);
    let conditions = live.get(&model)["status"]["conditions"].take();
    conditions
        .as_array()
        .unwrap()
        .iter()
        .find(|condition| condition["type"] == "Ready")
        .unwrap()
        .clone()
}

fn with_ready_service(predictor: &str, rest: &str) -> Live {
    let server = runtime(
        "server",
        "supportedModelFormats: [{name: sklearn, autoSelect: true}], protocolVersions: [v2], \
         containers: [{name: kserve-container, image: s}]",
    );
    let mut live = Live::new(&(iris(predictor) + &server + rest));
    live.load = Some(Load::Loaded);
    let status =
        json!({"url": "http://iris.test", "conditions": [{"type": "Ready", "status": "True"}]});
    live.patch(
        &key(Kind::InferenceService, "iris"),
        json!({"status": status}),
    );
    live
}

#[test]
fn the_service_lists_the_models_that_fit() {
    let objects = render(
        &(iris(EMPTY) + &model("a", "512Mi") + &model("b", "1Gi") + &model("c", "536870912")),
    );
    assert_eq!(
        listed(objects.at("ConfigMap/modelconfig-iris-0", "/data/models.json")),
        json!(["a", "c"])
    );
}

#[test]
fn a_newcomer_never_takes_the_memory_of_a_loaded_model() {
    let mut live = with_ready_service(EMPTY, &model("loaded", "768Mi"));
    assert_eq!(ready(&mut live, "loaded")["status"], "True");
    let loaded = key(Kind::TrainedModel, "loaded");
    assert_eq!(
        live.get(&loaded)["status"]["url"],
        "http://iris.test/v2/models/loaded/infer"
    );

    live.add(&model("first-by-name", "512Mi"));
    let cause = "the model needs 512Mi, and 256Mi is left of the server's memory limit of 1Gi";
    assert_eq!(ready(&mut live, "first-by-name")["message"], cause);
    let settled = live.pass(&loaded);
    assert!(settled.status.is_none() && settled.metadata.is_none());

    live.remove(&loaded);
    assert_eq!(ready(&mut live, "first-by-name")["status"], "True");
}

#[test]
fn ready_means_loaded_and_the_last_word_on_a_spec_stands_while_no_pod_speaks() {
    let mut live = with_ready_service(EMPTY, &model("a", "1"));
    for (load, status, message) in [
        (
            None,
            "Unknown",
            json!("the service's pods have yet to load the model"),
        ),
        (
            Some(Load::Failed("pod p cannot".to_owned())),
            "False",
            json!("pod p cannot"),
        ),
        (None, "False", json!("pod p cannot")),
        (Some(Load::Loaded), "True", Value::Null),
        (None, "True", Value::Null),
    ] {
        live.load = load;
        let ready = ready(&mut live, "a");
        assert_eq!(
            (&ready["status"], &ready["message"]),
            (&json!(status), &message)
        );
    }
    live.patch(
        &key(Kind::TrainedModel, "a"),
        json!({"metadata": {"generation": 2}}),
    );
    assert_eq!(ready(&mut live, "a")["status"], "Unknown");
}

#[test]
fn a_copy_of_a_loaded_models_manifest_does_not_inherit_its_place() {
    let mut live = with_ready_service(
        EMPTY,
        &(model("first", "256Mi") + &model("second", "768Mi")),
    );
    for name in ["first", "second"] {
        live.second += 1;
        ready(&mut live, name);
    }
    let mut copy = live.get(&key(Kind::TrainedModel, "first"));
    copy["metadata"]["name"] = json!("copy");
    live.add(&copy.to_string());
    assert_eq!(
        ready(&mut live, "copy")["reason"],
        "MemoryResourceNotAvailable"
    );
}

#[test]
fn the_runtimes_limit_counts_when_the_service_sets_none() {
    let runtime = runtime(
        "own",
        "containers: [{name: kserve-container, resources: {limits: {memory: 100Mi}}}]",
    );
    let mut live = with_ready_service(
        "model: {modelFormat: {name: sklearn}}",
        &(runtime + &model("a", "1Gi")),
    );
    live.patch(
        &key(Kind::InferenceService, "iris"),
        json!({"status": {"servingRuntimeName": "own"}}),
    );
    assert_eq!(
        ready(&mut live, "a")["reason"],
        "MemoryResourceNotAvailable"
    );
}

#[test]
fn a_model_waits_for_a_service_that_can_take_it() {
    assert_eq!(
        ready(&mut Live::new(&model("a", "1")), "a")["message"],
        "there is no InferenceService iris"
    );
    assert_eq!(
        ready(&mut Live::new(&(iris(EMPTY) + &model("a", "1"))), "a")["reason"],
        "InferenceServiceNotReady"
    );
    assert_eq!(
        ready(&mut with_ready_service(MODEL, &model("a", "1")), "a")["reason"],
        "IsNotMMSPredictor"
    );
}

#[test]
fn a_model_is_refused_with_the_cause() {
    let live = Live::new(&model("a", "1Gi"));
    assert_eq!(live.admission_errors(&model("a", "1024Mi")), "");
    for (manifest, cause) in [
        (
            model("a", "2Gi"),
            "spec.model.memory: cannot be changed from 1Gi",
        ),
        (model("b", "-1"), "spec.model.memory: may not be negative"),
        (model("b.c", "1"), "metadata.name: may hold only"),
        (
            model("b", "1").replace("s3://", "file:///"),
            "spec.model.storageUri: must start with one of s3://",
        ),
        (
            model("b", "1").replace("iris", "a/b"),
            "spec.inferenceService: is not the name",
        ),
    ] {
        assert!(
            live.admission_errors(&manifest).contains(cause),
            "{cause}: {}",
            live.admission_errors(&manifest)
        );
    }
}

#[test]
fn salver_is_the_sidecar_unless_an_image_is_configured() {
    let sidecar = |manifests: &str| {
        let objects = render(manifests);
        assert!(
            !objects
                .at("Deployment/iris-predictor", "/spec")
                .to_string()
                .contains("salver")
        );
        json!(["image", "args/0"].map(|field| {
            objects.at("Pod/iris-predictor", &format!("/spec/containers/1/{field}"))
        }))
    };
    assert_eq!(
        sidecar(&iris(EMPTY)),
        json!([Installation::default().image, "agent"])
    );
    assert_eq!(
        sidecar(&iris(&format!("{EMPTY}, batcher: {{}}"))),
        json!([Installation::default().image, "agent"])
    );
    assert_eq!(
        sidecar(&(iris(EMPTY) + &config("agent", json!({"image": "own"})))),
        json!(["own", "--enable-puller"])
    );
}
