//! Restores that need what no test cluster has: Knative's revisions, and the nodes of a multi-node service.

use salver_api::{Kind, keys};
use salver_plan::Key;

use super::live::{Live, key};
use super::*;

/// The service alone, as a backup has it.
fn exported(live: &Live, key: &Key) -> String {
    let mut service = live.get(key);
    service.as_object_mut().unwrap().remove("status");
    service["metadata"]["generation"] = json!(1);
    format!("---\n{service}\n")
}

#[test]
fn a_knative_canary_that_was_rolled_back_starts_again_from_its_stable_revision() {
    let metadata = "name: m, annotations: {serving.kserve.io/deploymentMode: Knative}";
    let mut live = Live::new(&service(metadata, "predictor: {containers: [{name: kserve-container, image: one}]}"));
    let (service, knative) = (key(Kind::InferenceService, "m"), key(Kind::KnativeService, "m-predictor"));
    let roll_out = |live: &mut Live, revision: &str| {
        let traffic = json!([{"revisionName": revision, "latestRevision": true, "percent": 100}]);
        let status =
            json!({"latestCreatedRevisionName": revision, "latestReadyRevisionName": revision, "traffic": traffic});
        live.patch(&knative, json!({"status": status}));
    };
    let planned = |live: &mut Live| {
        live.pass(&service);
        let spec = live.get(&knative)["spec"].take();
        json!([
            spec["template"]["spec"]["containers"][0]["image"],
            spec["traffic"][0]["percent"],
            spec["traffic"][1]["revisionName"]
        ])
    };
    live.pass(&service);
    roll_out(&mut live, "m-1");
    live.pass(&service);
    let rejected = json!({"containers": [{"name": "kserve-container", "image": "two"}], "canaryTrafficPercent": 0});
    live.patch(&service, json!({"spec": {"predictor": rejected}}));
    assert_eq!(planned(&mut live), json!(["two", 0, "m-1"]));

    let mut alone = Live::new(&exported(&live, &service));
    assert_eq!([planned(&mut alone), planned(&mut alone)], [json!(["one", 100, null]), json!(["one", 100, null])]);
    roll_out(&mut alone, "m-7");
    assert_eq!(planned(&mut alone), json!(["two", 0, "m-7"]));
    assert!(alone.get(&service)["metadata"]["annotations"][keys::STATE].as_str().unwrap().contains("m-7"));

    let mut restored = live.get(&knative);
    restored.as_object_mut().unwrap().remove("status");
    live.add(&format!("---\n{restored}\n"));
    live.add(&exported(&live, &service));
    assert_eq!(planned(&mut live), json!(["two", 0, "m-1"]));
}

#[test]
fn a_paused_service_comes_back_with_the_components_that_it_ran() {
    let own = runtime(
        "own",
        "supportedModelFormats: [{name: own, autoSelect: true}], containers: [{name: kserve-container, image: one}],
         workerSpec: {containers: [{name: worker-container, image: one}]}",
    );
    let metadata = "name: m, generation: 3, annotations: {serving.kserve.io/disable-auto-update: 'true', serving.kserve.io/autoscalerClass: none}";
    let spec = "predictor: {model: {modelFormat: {name: own}, storageUri: 'pvc://one'}, workerSpec: {pipelineParallelSize: 3}},
        transformer: {containers: [{name: kserve-container, image: one}]}";
    let (mut live, m) = (Live::new(&(service(metadata, spec) + &own)), key(Kind::InferenceService, "m"));
    let workloads = |plan: salver_plan::Plan| {
        let children =
            plan.children.into_iter().filter(|child| matches!(child.key.kind, Kind::Deployment | Kind::Service));
        Vec::from_iter(children.map(|child| (child.key, child.body["spec"].to_string())))
    };
    let before = workloads(live.pass(&m));
    let ready = json!({"status": {"url": "http://m", "conditions": [{"type": "Ready", "status": "True"}]}});
    live.patch(&m, ready.clone());
    live.pass(&m);
    live.patch(&m, ready);
    let held_back = json!({"predictor": {"name": "new", "model": {"storageUri": "pvc://two"}}, "transformer": null, "explainer": {"containers": [{"name": "kserve-container", "image": "e"}]}});
    live.patch(&m, json!({"metadata": {"generation": 4}, "spec": held_back}));
    assert_eq!(workloads(live.pass(&m)), []);
    assert_eq!(workloads(Live::new(&exported(&live, &m)).pass(&m)), before);
}
