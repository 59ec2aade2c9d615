//! Restores that need what no test cluster has: Knative's revisions, and the nodes of a multi-node
//! service.

use salver_api::{Kind, keys};
use salver_plan::Key;

use super::live::{Live, key};
use super::*;

/// The service alone, as a backup has it.
pub fn exported(live: &Live, key: &Key) -> String {
    let mut service = live.get(key);
    service.as_object_mut().unwrap().remove("status");
    service["metadata"]["generation"] = json!(1);
    format!("---\n{service}\n")
}

#[test]
fn a_knative_canary_that_was_rolled_back_starts_again_from_its_stable_revision() {
    let metadata = "name: m, annotations: {serving.kserve.io/deploymentMode: Knative}";
    let mut live = Live::new(&service(
        metadata,
        "predictor: {containers: [{name: kserve-container, image: one}]}",
    ));
    let (service, knative) = (
        key(Kind::InferenceService, "m"),
        key(Kind::KnativeService, "m-predictor"),
    );
    let roll_out = |live: &mut Live, revision: &str| {
        let traffic = json!([{"revisionName": revision, "latestRevision": true, "percent": 100}]);
        let status = json!({"latestCreatedRevisionName": revision, "latestReadyRevisionName": revision, "traffic": traffic});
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
    assert_eq!(
        [planned(&mut alone), planned(&mut alone)],
        [json!(["one", 100, null]), json!(["one", 100, null])]
    );
    roll_out(&mut alone, "m-7");
    assert_eq!(planned(&mut alone), json!(["two", 0, "m-7"]));
    assert!(
        alone.get(&service)["metadata"]["annotations"][keys::STATE]
            .as_str()
            .unwrap()
            .contains("m-7")
    );

    let mut restored = live.get(&knative);
    restored.as_object_mut().unwrap().remove("status");
    live.add(&format!("---\n{restored}\n"));
    live.add(&exported(&live, &service));
    assert_eq!(planned(&mut live), json!(["two", 0, "m-1"]));

    // With no template stored, as after an upgrade, the Revision has it.
    live.patch(
        &service,
        json!({"metadata": {"annotations": {keys::STATE: "{}"}}}),
    );
    live.add("{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {name: m-1}, spec: {containers: [{image: one}]}}");
    live.pass(&service);
    live.remove(&knative);
    assert_eq!(planned(&mut live), json!(["one", 100, null]));
}

#[test]
fn a_stored_template_has_nothing_that_the_spec_may_not() {
    let container = json!({"name": "kserve-container", "image": "one", "env": [{"name": "PYTHONPATH", "value": "/mnt"}]});
    let metadata = json!({"labels": {"app": "isvc.m-predictor", "tier": "gold", keys::SERVICE_LABEL: "other"}, "annotations": {"role": "admin"}});
    let state = json!({"stable": {"m-predictor": {"template": {"metadata": metadata, "spec": {"containers": [container]}}}}});
    let spec =
        "predictor: {canaryTrafficPercent: 0, containers: [{name: kserve-container, image: two}]}";
    let mut live = Live::new(&service(
        &format!("name: m, annotations: {{salver.dev/state: '{state}'}}"),
        spec,
    ));
    live.installation.has_gateway = true;
    live.configure(
        "inferenceService",
        json!({"serviceAnnotationDisallowedList": ["role"], "serviceLabelDisallowedList": ["tier"]}),
    );
    live.pass(&key(Kind::InferenceService, "m"));
    let deployment = live.get(&key(Kind::Deployment, "m-predictor"));
    assert_eq!(
        deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        "one"
    );
    for word in ["PYTHONPATH", "gold", "other", "admin"] {
        assert!(!deployment.to_string().contains(word), "{word}");
    }
}

#[test]
fn a_service_waits_for_the_cluster_runtime_that_it_ran_on() {
    let named = |name: &str| {
        let spec = "supportedModelFormats: [{name: own, autoSelect: true}], containers: [{name: kserve-container, image: i}]";
        super::live::alpha("ClusterServingRuntime", &format!("name: {name}"), spec)
    };
    let manifest = service(
        "name: m",
        "predictor: {model: {modelFormat: {name: own}, storageUri: 'pvc://one'}}",
    );
    let (mut live, m) = (
        Live::new(&(manifest + &named("first"))),
        key(Kind::InferenceService, "m"),
    );
    live.pass(&m);
    let mut restored = Live::new(&(exported(&live, &m) + &named("better")));
    assert!(
        restored
            .pass(&m)
            .failure
            .unwrap()
            .message
            .contains("ClusterServingRuntime first")
    );
    restored.add(&named("first"));
    assert_eq!(
        restored.pass(&m).status.unwrap()["clusterServingRuntimeName"],
        "first"
    );
}

#[test]
fn an_llm_comes_back_on_the_presets_that_it_had() {
    let preset = |prefix: &str| {
        let metadata = format!("{{name: {prefix}config-llm-template, namespace: kserve}}");
        let spec = format!("{{template: {{containers: [{{name: main, image: {prefix}engine}}]}}}}");
        format!(
            "---\n{{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceServiceConfig, metadata: {metadata}, spec: {spec}}}\n"
        )
    };
    let presets = preset("kserve-") + &preset("new-");
    let manifest = "---\n{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, metadata: {name: chat}, spec: {model: {uri: 'pvc://a'}}}";
    let (mut live, chat) = (
        Live::new(&(presets.clone() + manifest)),
        key(Kind::LlmService, "chat"),
    );
    live.pass(&chat);
    "new-".clone_into(&mut live.installation.presets.prefix);
    live.pass(&chat);
    let mut restored = Live::new(&(presets + &exported(&live, &chat)));
    restored.installation = live.installation.clone();
    restored.pass(&chat);
    let pod =
        restored.get(&key(Kind::Deployment, "chat-kserve"))["spec"]["template"]["spec"].take();
    assert_eq!(pod["containers"][0]["image"], "kserve-engine");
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
    let (mut live, m) = (
        Live::new(&(service(metadata, spec) + &own)),
        key(Kind::InferenceService, "m"),
    );
    let workloads = |plan: salver_plan::Plan| {
        let children = plan
            .children
            .into_iter()
            .filter(|child| matches!(child.key.kind, Kind::Deployment | Kind::Service));
        Vec::from_iter(
            children.map(|child| (child.key.clone(), child.to_json()["spec"].to_string())),
        )
    };
    let before = workloads(live.pass(&m));
    let ready =
        json!({"status": {"url": "http://m", "conditions": [{"type": "Ready", "status": "True"}]}});
    live.patch(&m, ready.clone());
    live.pass(&m);
    live.patch(&m, ready);
    let paused_spec = json!({"predictor": {"name": "new", "model": {"storageUri": "pvc://two"}}, "transformer": null, "explainer": {"containers": [{"name": "kserve-container", "image": "e"}]}});
    live.patch(
        &m,
        json!({"metadata": {"generation": 4}, "spec": paused_spec}),
    );
    assert_eq!(workloads(live.pass(&m)), []);
    let mut restored = Live::new(&exported(&live, &m));
    assert_eq!(workloads(restored.pass(&m)), before);
    restored.patch(&m, json!({"status": {"url": "http://m"}}));
    restored.pass(&m);
    let components = restored.get(&m)["status"]["components"].take();
    assert_eq!(
        Vec::from_iter(components.as_object().unwrap().keys()),
        ["predictor", "transformer"]
    );
}
