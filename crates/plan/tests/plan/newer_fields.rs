//! A pod field that only a newer Kubernetes knows reaches the pod template, with a warning.

use super::*;

const POD: &str = "/spec/template/spec";

#[test]
fn a_services_fields_pass_at_any_depth() {
    let manifest = iris(
        "workloadRef: {name: gang}, \
         volumes: [{name: weights, teleport: {from: mars}}], \
         tolerations: [{key: a}, {key: b, graceSeconds: 3}], \
         model: {modelFormat: {name: sklearn}, storageUri: 's3://models/iris', \
           checkpointPolicy: Always, securityContext: {landlockRules: [ro]}, \
           env: [{name: TOKEN, valueFrom: {oracleRef: {ask: token}}}]}",
    );
    let objects = render(&manifest);
    let pod = objects.at("Deployment/iris-predictor", POD);
    assert_eq!(pod["workloadRef"], json!({"name": "gang"}));
    assert_eq!(
        pod["volumes"],
        json!([{"name": "weights", "teleport": {"from": "mars"}}])
    );
    assert_eq!(
        pod["tolerations"],
        json!([{"key": "a"}, {"key": "b", "graceSeconds": 3}])
    );
    let server = &pod["containers"][0];
    assert_eq!(server["checkpointPolicy"], "Always");
    assert_eq!(server["securityContext"]["landlockRules"], json!(["ro"]));
    assert_eq!(
        server["env"][0],
        json!({"name": "TOKEN", "valueFrom": {"oracleRef": {"ask": "token"}}})
    );

    let warnings = findings(&manifest, false);
    assert_eq!(warnings.lines().count(), 6, "{warnings}");
    let warning = "spec.predictor.workloadRef: is not a field of Kubernetes 1.34, and goes into \
                   the pod template unchecked\n";
    assert!(warnings.contains(warning), "{warnings}");
}

#[test]
fn a_services_field_overrides_its_runtimes() {
    let own = runtime(
        "own",
        "supportedModelFormats: [{name: own}], tolerations: [{key: a, graceSeconds: 3}], containers: [\
         {name: helper, image: helper, checkpointPolicy: Never}, \
         {name: kserve-container, image: own, checkpointPolicy: OnStop, numaAware: true}]",
    );
    let service = iris(
        "tolerations: [{key: b}], model: {modelFormat: {name: own}, runtime: own, \
         storageUri: 's3://models/iris', checkpointPolicy: Always}",
    );
    let objects = render(&(own + &service));
    let pod = objects.at("Deployment/iris-predictor", POD);
    assert_eq!(
        each(&pod["containers"], "/checkpointPolicy"),
        ["Always", "Never"]
    );
    assert_eq!(
        each(&pod["containers"], "/numaAware"),
        [&json!(true), &Value::Null]
    );
    assert_eq!(pod["tolerations"], json!([{"key": "b"}]));
}

#[test]
fn a_field_stays_with_a_container_that_is_renamed_or_moved() {
    let objects = render(&service(
        "name: iris",
        "predictor: {containers: [{name: helper, image: i}, \
           {name: kserve-container, image: i, numaAware: true}]}, \
         transformer: {containers: [{name: mine, image: i, numaAware: true}]}, \
         explainer: {art: {type: SquareAttack, numaAware: true}}",
    ));
    for component in ["predictor", "transformer", "explainer"] {
        let server = objects.at(&format!("Deployment/iris-{component}"), CONTAINER);
        assert_eq!(server["name"], "kserve-container");
        assert_eq!(server["numaAware"], true, "{component}");
    }
}

#[test]
fn a_canary_inherits_the_field() {
    let objects = render(&service(
        "name: iris",
        &format!(
            "predictor: {{{MODEL}, workloadRef: {{name: gang}}}}, \
             canary: [{{trafficPercent: 10, predictor: {{name: next, {MODEL}}}}}]"
        ),
    ));
    let pod = objects.at("Deployment/iris-next-predictor", POD);
    assert_eq!(pod["workloadRef"]["name"], "gang");
}

#[test]
fn an_llms_fields_pass_through_its_configs_and_presets() {
    let manifests = "
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata: {name: gang}
spec: {template: {workloadRef: {name: gang}, containers: []}}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {name: chat}
spec:
  model: {uri: 'hf://org/chat'}
  baseRefs: [{name: gang}]
  template: {containers: [{name: main, numaAware: true}]}
  router: {scheduler: {template: {containers: [{name: main, numaAware: false}]}}}
";
    let objects = render(manifests);
    let engine = objects.at("Deployment/chat-kserve", POD);
    assert_eq!(engine["workloadRef"]["name"], "gang");
    assert_eq!(engine["containers"][0]["numaAware"], true);
    let scheduler = objects.at("Deployment/chat-kserve-router-scheduler", CONTAINER);
    assert_eq!(scheduler["numaAware"], false);
    assert_eq!(findings(manifests, false).lines().count(), 3);
}

#[test]
fn a_name_that_only_resembles_a_known_one_passes_with_a_hint() {
    let manifest = iris(&format!("{MODEL}, schedulingGroup: {{name: gang}}"));
    assert_eq!(findings(&manifest, true), "");
    assert!(findings(&manifest, false).ends_with("did you mean `schedulingGates`?\n"));
}

#[test]
fn a_near_miss_or_a_misplaced_field_is_an_error() {
    let model = |fields: &str| format!("model: {{modelFormat: {{name: sklearn}}, {fields}}}");
    for (predictor, error) in [
        (
            "nodeSelectors: {a: b}".to_owned(),
            "did you mean `nodeSelector`?",
        ),
        ("hostpid: true".to_owned(), "did you mean `hostPID`?"),
        ("replicas: 2".to_owned(), "Replicas`?"),
        (
            "storageUri: 's3://a/b'".to_owned(),
            "did you mean to put it under `model`?",
        ),
        (
            "volumes: [{name: a, emptyDri: {}}]".to_owned(),
            "did you mean `emptyDir`?",
        ),
        (
            model("storageURI: 's3://a/b'"),
            "did you mean `storageUri`?",
        ),
        (
            model("resources: {limit: {cpu: 1}}"),
            "did you mean `limits`?",
        ),
        (model("resources: {cpu: 1}"), "resources.cpu: unknown field"),
        (model("resources: {nvidia.com/gpu: 1}"), "unknown field"),
        (model("minReplicas: 1"), "model.minReplicas: unknown field"),
        (
            model("nodeSelector: {a: b}"),
            "model.nodeSelector: unknown field",
        ),
    ] {
        assert_fails(&iris(&predictor), error);
    }
}

/// No type would carry it there, so it would be lost.
#[test]
fn an_unknown_field_outside_a_pod_is_an_error() {
    for manifest in [
        iris(&format!("{MODEL}, logger: {{mode: all, numaAware: true}}")),
        iris(&format!("{MODEL}, deploymentStrategy: {{numaAware: true}}")),
        runtime("own", "containers: [], numaAware: true"),
    ] {
        assert_fails(&manifest, "numaAware: unknown field");
    }
}

#[test]
fn every_component_takes_a_scheduling_group() {
    let group = "schedulingGroup: {podGroupName: gang}";
    let own = format!("containers: [{{name: kserve-container, image: own}}], {group}");
    let model = "model: {modelFormat: {name: huggingface}, storageUri: 'pvc://m'}";
    let spec = format!(
        "predictor: {{{model}, {group}, workerSpec: {{pipelineParallelSize: 2, {group}}}}}, \
         transformer: {{{own}}}, explainer: {{{own}}}"
    );
    let metadata = "name: m, annotations: {serving.kserve.io/autoscalerClass: none}";
    let objects = render(&service(metadata, &spec));
    for part in ["predictor", "predictor-worker", "transformer", "explainer"] {
        let pod = objects.at(&format!("Deployment/m-{part}"), POD);
        assert_eq!(pod["schedulingGroup"]["podGroupName"], "gang", "{part}");
    }
}
