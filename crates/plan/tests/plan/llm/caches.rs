//! Which model cache a service is matched with.

use super::*;

const PREFIX: &str = "internal.serving.kserve.io/localmodel";
/// What an earlier match with a cache of the namespace left behind.
const STALE: &str = "labels: {internal.serving.kserve.io/localmodel: old, \
                     internal.serving.kserve.io/localmodel-namespace: default}, annotations: \
                     {internal.serving.kserve.io/localmodel-sourceuri: old, \
                     internal.serving.kserve.io/localmodel-pvc-name: old, ";

fn cache(kind: &str, metadata: &str, uri: &str, groups: &str) -> String {
    let spec = format!("sourceModelUri: '{uri}', modelSize: 1Gi, nodeGroups: [{groups}]");
    object(kind, metadata, &spec).replace("v1alpha2", "v1alpha1")
}

fn of_cluster(name: &str, uri: &str, groups: &str) -> String {
    cache("LocalModelCache", &format!("name: {name}"), uri, groups)
}

fn of_namespace(name: &str, namespace: &str, uri: &str) -> String {
    cache(
        "LocalModelNamespaceCache",
        &format!("name: {name}, namespace: {namespace}"),
        uri,
        "own",
    )
}

fn enabled(caches: &str) -> String {
    config("localModel", json!({"enabled": true})) + caches
}

/// The cache, its namespace, its URI and the claim, which must be the same in both versions.
#[track_caller]
fn matched(world_around: &str, annotations: &str) -> Value {
    let service = object(
        "LLMInferenceService",
        &format!("name: chat, {STALE}{annotations}}}"),
        "model: {uri: 'hf://org/model/v2'}",
    );
    let [newer, older] =
        [service.clone(), service.replace("v1alpha2", "v1alpha1")].map(|service| {
            let stored: Value = world(&(service + world_around))
                .object(salver_api::Kind::LlmService, "default", "chat")
                .unwrap();
            let fields = [
                ("labels", ""),
                ("labels", "-namespace"),
                ("annotations", "-sourceuri"),
                ("annotations", "-pvc-name"),
            ];
            json!(
                fields.map(
                    |(map, suffix)| stored["metadata"][map][format!("{PREFIX}{suffix}")].clone()
                )
            )
        });
    assert_eq!(newer, older);
    newer
}

#[test]
fn a_cache_of_the_namespace_beats_even_a_longer_one_of_the_cluster() {
    let caches = of_cluster("wide", "hf://org/model/v2", "gpu")
        + &of_namespace("near", "default", "hf://org")
        + &of_namespace("far", "other", "hf://org/model");
    assert_eq!(
        matched(&enabled(&caches), ""),
        json!(["near", "default", "hf://org", "near-own"])
    );
}

#[test]
fn the_longest_match_wins_and_the_namespace_label_goes() {
    let caches = of_cluster("a", "hf://org", "gpu")
        + &of_cluster("b", "hf://org/model/", "gpu, cpu")
        + &of_cluster("c", "hf://org/model/v", "gpu");
    assert_eq!(
        matched(&enabled(&caches), ""),
        json!(["b", null, "hf://org/model/", "b-gpu"])
    );
}

#[test]
fn the_node_group_annotation_must_name_one_of_the_caches_groups() {
    let caches = enabled(
        &(of_namespace("near", "default", "hf://org/model")
            + &of_cluster("wide", "hf://org/model", "gpu, cpu")),
    );
    assert_eq!(
        matched(&caches, "serving.kserve.io/nodegroup: cpu")[3],
        "wide-cpu"
    );
    assert_eq!(
        matched(&caches, "serving.kserve.io/nodegroup: tpu"),
        json!([null, null, null, null])
    );
}

#[test]
fn the_match_is_removed_with_no_cache_by_opting_out_and_with_caching_off() {
    let (fitting, nothing) = (
        of_cluster("wide", "hf://org/model", "gpu"),
        json!([null, null, null, null]),
    );
    assert_eq!(
        matched(&enabled(&of_cluster("other", "hf://org/mod", "gpu")), ""),
        nothing
    );
    assert_eq!(
        matched(
            &enabled(&fitting),
            "serving.kserve.io/disable-localmodel: 'true'"
        ),
        nothing
    );
    assert_eq!(matched(&fitting, ""), nothing);
}

#[test]
fn a_cached_model_is_mounted_and_not_downloaded() {
    let objects = render(
        &(chat("model: {uri: 'hf://org/model/v2'}")
            + &enabled(&of_cluster("wide", "hf://org/model", "gpu"))),
    );
    let pod = objects.at(ENGINE, "/spec/template/spec");
    assert_eq!(pod["initContainers"], Value::Null);
    assert!(
        each(&pod["volumes"], "/persistentVolumeClaim/claimName").contains(&&json!("wide-gpu"))
    );
    // The folder is the start of the SHA-256 of the cache's URI.
    assert!(
        each(&pod["containers"][0]["volumeMounts"], "/subPath")
            .contains(&&json!("models/759d2c8a9177d6ad/v2")),
        "{pod}"
    );
}
