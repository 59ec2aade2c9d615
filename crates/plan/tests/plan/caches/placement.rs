//! Which nodes hold a model, and the volumes through which pods reach it.

use super::*;

const IRIS: &str = "s3://models/iris";

fn two_groups() -> Live {
    let nodes = node("b", "cpu: x") + &node("both", "cpu: x, gpu: x") + &node("other", "");
    one_node(&(group("cpu", "2Gi") + &nodes + &cache("iris", IRIS, "gpu, cpu", "")))
}

/// The group of each model that a node is to hold, or `None` if it gets no list.
fn placed(live: &mut Live, node: &str) -> Option<Value> {
    let list = live.pass(&key(Kind::Node, node)).children.pop()?.to_json();
    Some(json!(each(&list["spec"]["localModels"], "/nodeGroup")))
}

#[test]
fn a_cache_reaches_the_nodes_of_all_its_groups() {
    let mut live = two_groups();
    let groups = ["a", "b", "both", "other"].map(|node| placed(&mut live, node));
    assert_eq!(json!(groups), json!([["gpu"], ["cpu"], ["gpu"], null]));

    live.patch(
        &key(Kind::ModelNode, "a"),
        json!({"status": {"modelStatus": {"iris": "ModelDownloaded"}}}),
    );
    live.patch(
        &key(Kind::ModelNode, "b"),
        json!({"status": {"modelStatus": {"iris": "ModelDownloadError"}}}),
    );
    let plan = live.pass(&key(Kind::ModelCache, "iris"));
    assert_eq!(
        names(&plan),
        [
            "/iris-cpu-download",
            "/iris-gpu-download",
            "kserve-localmodel-jobs/iris-cpu",
            "kserve-localmodel-jobs/iris-gpu"
        ]
    );
    let nodes =
        json!({"a": "NodeDownloaded", "b": "NodeDownloadError", "both": "NodeDownloadPending"});
    assert_eq!(
        plan.status.unwrap(),
        json!({"nodeStatus": nodes, "copies": {"available": 1, "failed": 1, "total": 3}})
    );
}

#[test]
fn a_group_or_node_that_is_removed_leaves_the_cache() {
    let (mut live, iris) = (two_groups(), key(Kind::ModelCache, "iris"));
    live.pass(&iris);
    live.remove(&key(Kind::NodeGroup, "gpu"));
    live.remove(&key(Kind::Node, "b"));
    assert_eq!(
        json!(["a", "both"].map(|node| placed(&mut live, node))),
        json!([null, ["cpu"]])
    );

    let plan = live.pass(&iris);
    assert!(plan.prune && plan.children.is_empty());
    assert_eq!(
        Vec::from_iter(plan.kept.iter().map(|key| &*key.name)),
        ["iris-cpu-download", "iris-cpu"]
    );
    assert_eq!(
        plan.status.unwrap()["nodeStatus"],
        json!({"both": "NodeDownloadPending"})
    );
    assert_eq!(
        plan.failure.unwrap().message,
        "there is no LocalModelNodeGroup \"gpu\""
    );

    live.patch(
        &iris,
        json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}),
    );
    assert!(!live.pass(&iris).finalizer, "deletion ends");
    assert_eq!(placed(&mut live, "both"), Some(json!([])));
}

#[test]
fn a_node_that_is_down_keeps_its_models_and_so_does_a_malformed_cache() {
    let mut live = two_groups();
    placed(&mut live, "a");
    live.patch(&key(Kind::Node, "a"), json!({"status": null}));
    assert_eq!(placed(&mut live, "a"), Some(json!(["gpu"])));
    assert_eq!(
        live.pass(&key(Kind::ModelCache, "iris")).status.unwrap()["nodeStatus"]["a"],
        "NodeNotReady"
    );

    live.patch(
        &key(Kind::ModelCache, "iris"),
        json!({"spec": {"storage": 7}}),
    );
    assert!(
        live.plan(&key(Kind::Node, "a"))
            .unwrap_err()
            .contains("LocalModelCache iris is malformed")
    );
}

#[test]
fn each_namespace_with_a_consumer_gets_a_claim_on_its_group() {
    let (mut live, iris) = (two_groups(), key(Kind::ModelCache, "iris"));
    live.pass(&iris);
    live.add(
        &(consumer("red", "gpu")
            + &consumer("blue", "cpu")
            + &consumer("kserve-localmodel-jobs", "gpu")),
    );
    live.configure("localModel", json!({"disableVolumeManagement": true}));
    assert!(live.plan(&iris).unwrap().children.is_empty());

    live.configure("localModel", json!({}));
    let plan = live.pass(&iris);
    assert_eq!(
        names(&plan),
        [
            "/iris-cpu-blue",
            "/iris-gpu-red",
            "blue/iris-cpu",
            "red/iris-gpu"
        ]
    );
    assert_eq!(
        plan.children[1].to_json()["spec"]["claimRef"],
        json!({"namespace": "red", "name": "iris-gpu"})
    );
    let volume = &plan.children[1].to_json()["spec"];
    assert_eq!(
        volume["local"]["path"],
        format!("/gpu/claims/{}", salver_plan::digest(IRIS))
    );
    assert_eq!(volume["mountOptions"], json!(["ro"]));
    assert_eq!(
        plan.children[3].to_json()["spec"]["volumeName"],
        "iris-gpu-red"
    );
    assert_eq!(
        each(&plan.status.unwrap()["inferenceServices"], "/namespace"),
        ["blue", "kserve-localmodel-jobs", "red"]
    );
}

#[test]
fn only_a_group_with_a_folder_on_its_nodes_gets_an_agent() {
    let (mut live, gpu) = (two_groups(), key(Kind::NodeGroup, "gpu"));
    let plan = live.pass(&gpu);
    assert_eq!(names(&plan), ["kserve/salver-node-agent-gpu"]);
    assert_eq!(
        plan.children[0].to_json()["spec"]["template"]["spec"]["volumes"][0]["hostPath"]["path"],
        "/gpu"
    );
    assert_eq!(
        plan.status.unwrap(),
        json!({"used": "1Gi", "available": "1Gi"})
    );

    live.patch(
        &gpu,
        json!({"spec": {"persistentVolumeSpec": {"local": null}}}),
    );
    assert!(live.pass(&gpu).children.is_empty());
}

#[test]
fn an_inference_service_mounts_the_longest_match_and_its_transformer_still_downloads() {
    let caches = cache("all", "s3://models", "gpu", "") + &cache("iris", IRIS, "gpu", "");
    let around = config("localModel", json!({"enabled": true})) + &caches;
    let predictor =
        "predictor: {model: {modelFormat: {name: sklearn}, storageUri: 's3://models/iris/v2'}}";
    let transformer = "transformer: {containers: [{image: t, env: [{name: STORAGE_URI, value: \
                       's3://other/words'}]}]}";
    let objects =
        render(&(service("name: iris", &format!("{predictor}, {transformer}")) + &around));
    let pod = objects.at("Pod/iris-predictor", "/spec");
    assert_eq!(pod["initContainers"], Value::Null);
    assert_eq!(
        pod["volumes"][0]["persistentVolumeClaim"]["claimName"],
        "iris-gpu"
    );
    let folder = format!("models/{}/v2", salver_plan::digest(IRIS));
    assert_eq!(pod["containers"][0]["volumeMounts"][0]["subPath"], folder);
    assert_eq!(
        objects.at("Pod/iris-transformer", "/spec/initContainers/0/args/0"),
        "s3://other/words"
    );

    let confidential =
        iris(&MODEL.replace("storageUri", "confidential: {enabled: true}, storageUri"));
    assert_eq!(
        render(&(confidential + &around)).at("Pod/iris-predictor", "/spec/initContainers/0/args/0"),
        IRIS
    );
}

/// A Deployment whose pods mount the cache `iris`, and whose service is no longer matched with it.
fn workload(namespace: &str) -> String {
    let prefix = "internal.serving.kserve.io/localmodel";
    let notes = format!("labels: {{{prefix}: iris}}, annotations: {{{prefix}-pvc-name: iris-gpu}}");
    let fields = format!(
        "metadata: {{name: stable, namespace: {namespace}}}, spec: {{template: {{metadata: \
         {{{notes}}}}}}}"
    );
    format!("---\n{{apiVersion: apps/v1, kind: Deployment, {fields}}}\n")
}

#[test]
fn a_stable_version_gets_its_claim_although_its_service_has_moved_on() {
    let (mut live, iris) = (two_groups(), key(Kind::ModelCache, "iris"));
    live.pass(&iris);
    live.add(&workload("red"));
    assert_eq!(names(&live.pass(&iris)), ["/iris-gpu-red", "red/iris-gpu"]);

    live.remove(&key(Kind::NodeGroup, "gpu"));
    assert!(
        live.pass(&iris)
            .keeps(&key(Kind::PersistentVolumeClaim, "red/iris-gpu"))
    );
    let errors = live.with_view(&iris, |_, view| {
        salver_plan::admit::validate_deletion(&iris, view).errors
    });
    assert!(
        errors[0]
            .message
            .contains("in use by Deployment stable in namespace red")
    );
}

#[test]
fn kserves_claim_is_asked_for_so_that_a_takeover_adopts_it_and_gets_a_successor() {
    let (mut live, iris) = (two_groups(), key(Kind::ModelCache, "iris"));
    live.pass(&iris);
    live.add(
        "{apiVersion: v1, kind: PersistentVolume, metadata: {name: iris-gpu-red}, spec: {local: \
         {path: /gpu}}}",
    );
    live.add(&(consumer("red", "gpu") + &workload("red")));
    let successor = format!("iris-gpu-{}", &salver_plan::digest(IRIS)[..8]);
    let planned = [
        "/iris-gpu-red",
        &format!("/{successor}-red"),
        "red/iris-gpu",
        &format!("red/{successor}"),
    ];
    assert_eq!(names(&live.plan(&iris).unwrap()), planned);
}
