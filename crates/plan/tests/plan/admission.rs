//! What admission refuses, and how it says so.

use super::*;

#[test]
fn each_error_names_its_field_and_cause() {
    let class = |class: &str, predictor: &str| {
        service(
            &format!("name: iris, annotations: {{serving.kserve.io/autoscalerClass: {class}}}"),
            &format!("predictor: {{{MODEL}, {predictor}}}"),
        )
    };
    let canary = |percent, name| {
        format!("{{trafficPercent: {percent}, predictor: {{name: {name}, {MODEL}}}}}")
    };
    let canaries = |list: String| {
        service(
            "name: iris",
            &format!("predictor: {{{MODEL}}}, canary: [{list}]"),
        )
    };
    let logger = |fields: &str| iris(&format!("{MODEL}, logger: {{mode: all, {fields}}}"));
    let tied = |name| {
        runtime(
            name,
            "protocolVersions: [v1], supportedModelFormats: [{name: f, autoSelect: true, \
             priority: 1}], containers: []",
        )
    };
    let cases = [
        (
            service("name: 1ris", &format!("predictor: {{{MODEL}}}")),
            "metadata.name: must consist of",
        ),
        (
            service(
                "name: iris, namespace: Bad_NS",
                &format!("predictor: {{{MODEL}}}"),
            ),
            "metadata.namespace: must consist of",
        ),
        (
            iris(&format!("{MODEL}, labels: {{a: 'b c'}}")),
            "spec.predictor.labels.a: must be at most 63",
        ),
        (
            iris(MODEL) + &config("ingress", json!({"domainTemplate": "{{ .Name "})),
            "data.ingress: domainTemplate",
        ),
        (
            iris("sklearn: {}, xgboost: {}"),
            "spec.predictor: may have only one of xgboost and model",
        ),
        (
            iris("model: {modelFormat: {name: sklearn}, name: mine}"),
            "spec.predictor.model.name: may not be set",
        ),
        (
            iris("containers: [{image: i, env: [{name: PYTHONPATH, value: x}]}]"),
            "spec.predictor.containers[0].env: PYTHONPATH",
        ),
        (
            iris(&format!("{MODEL}, logger: {{}}")),
            "spec.predictor.logger.mode: is required",
        ),
        (
            logger("url: 'kafka://broker'"),
            "spec.predictor.logger.url: must start with http://",
        ),
        (
            logger("url: 'http://sink:http'"),
            "logger.url: is not a valid URL",
        ),
        (
            logger("url: 's3://logs/../up'"),
            "logger.url: can have no `.` or `..` segment",
        ),
        (
            logger("storage: {path: a, key: k, parameters: {format: avro}}"),
            "format: must be json, csv or parquet",
        ),
        (
            logger("batchInterval: soon"),
            "logger.batchInterval: must be a duration",
        ),
        (
            logger("batchSize: 5000000000"),
            "logger.batchSize: must be a whole number",
        ),
        (
            logger("marshallerUrl: marshaller"),
            "logger.marshallerUrl: starts with neither",
        ),
        (
            logger("metadataHeaders: ['X User']"),
            "logger.metadataHeaders: has \"X User\"",
        ),
        (
            logger("storage: {path: ../up, key: k, parameters: {}}"),
            "logger.storage.path: can have no",
        ),
        (
            iris(&format!("{MODEL}, batcher: {{maxLatency: 0}}")),
            "batcher.maxLatency: must be a whole number",
        ),
        (
            iris(MODEL) + &config("logger", json!({"batchInterval": "5"})),
            "data.logger: batchInterval must be",
        ),
        (
            iris(&format!("{MODEL}, storageUris: [{{uri: 's3://a'}}]")),
            "storageUris: cannot be set together",
        ),
        (
            iris(
                "containers: [{image: i}], storageUris: [{uri: 's3://a', mountPath: /a}, {uri: \
                 's3://b', mountPath: /b}]",
            ),
            "common parent",
        ),
        (
            iris("containers: [{image: i}], storageUris: [{uri: 's3://a', mountPath: /a/../b}]"),
            "storageUris[0].mountPath",
        ),
        (
            iris("model: {modelFormat: {name: sklearn}, storageUri: 'ftp://a'}"),
            "scheme \"ftp\" is not supported",
        ),
        (class("other", ""), "is no autoscaler class"),
        (
            class("hpa", "scaleTarget: 101"),
            "scaleTarget: the utilization 101",
        ),
        (
            class("keda", "scaleMetric: cpu"),
            "scaleMetric: is not for KEDA",
        ),
        (class("none", "workerSpec: {}"), "must be pvc:// or oci://"),
        (
            canaries(format!("{}, {}", canary(60, "a"), canary(60, "b"))),
            "take 120%",
        ),
        (
            canaries(format!("{}, {}", canary(1, "a"), canary(1, "a"))),
            "canary[1].predictor.name: is taken",
        ),
        (
            tied("a") + &tied("b"),
            "ServingRuntime a has the same priority",
        ),
        (
            iris(MODEL).replace("v1beta1", "v1alpha2"),
            "apiVersion: must be serving.kserve.io/v1beta1",
        ),
    ];
    for (manifests, cause) in cases {
        assert_fails(&manifests, cause);
    }
}

#[test]
fn a_frozen_service_still_renders() {
    let frozen = service(
        "name: iris, annotations: {serving.kserve.io/disable-auto-update: 'true'}",
        &format!("predictor: {{{MODEL}}}"),
    );
    assert_eq!(
        render(&frozen).at("Ingress/iris", "/spec/rules/0/host"),
        "iris-default.example.com"
    );
}
