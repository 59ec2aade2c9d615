//! Converting an LLMInferenceService to the other version and back loses nothing.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use proptest::{collection, option};
use salver_api::Kind;
use salver_api::llm::convert::{OLD_API_VERSION as OLD, convert};
use salver_api::schema::Schema;
use serde_json::{Value, json};

const NEW: &str = "serving.kserve.io/v1alpha2";

fn maybe(choices: &[Value]) -> impl Strategy<Value = Option<Value>> + use<> {
    option::of(select(choices.to_vec()))
}

/// `own` is a field of the model and its adapters that only one version has.
fn model(own: &'static str, values: &[Value]) -> impl Strategy<Value = Value> + use<> {
    let adapter = ("[a-z]{1,4}", maybe(values))
        .prop_map(move |(name, value)| json!({"name": name, "uri": "hf://a/b", own: value}));
    (maybe(values), option::of(collection::vec(adapter, 0..12))).prop_map(move |(value, adapters)| {
        json!({"uri": "hf://a/b", own: value, "lora": adapters.map(|adapters| json!({"adapters": adapters}))})
    })
}

fn service(
    version: &str,
    annotations: Option<Value>,
    mut spec: Value,
    pool: Option<Value>,
) -> Value {
    spec["router"] = json!(pool.map(|pool| json!({"scheduler": {"pool": {"spec": pool}}})));
    let status = json!({"workloads": {"service": {"kind": "Service", "name": "chat"}}});
    let metadata = json!({"name": "chat", "annotations": annotations});
    stored(json!({"apiVersion": version, "metadata": metadata, "spec": spec, "status": status}))
}

fn newer() -> impl Strategy<Value = Value> {
    let cache = || {
        maybe(&[
            json!({"cpu": "1Gi"}),
            json!({"cpu": 5, "secondary": [{"fileSystem": {"emptyDir": {"size": "1Gi"}}}]}),
        ])
    };
    let picker = maybe(&[
        json!({"name": "epp"}),
        json!({"name": "epp", "port": {"number": 9}, "failureMode": "FailOpen"}),
    ]);
    let pool = (collection::vec(1..9000, 1..8), maybe(&[json!("kubernetes.io/h2c")]), picker).prop_map(|(ports, protocol, picker)| {
        let ports = Vec::from_iter(ports.iter().map(|port| json!({"number": port})));
        json!({"selector": {"matchLabels": {"a": "b"}}, "targetPorts": ports, "appProtocol": protocol, "endpointPickerRef": picker})
    });
    let annotations = maybe(&[
        json!({"mine": "x"}),
        json!({"internal.serving.kserve.io/model-criticality": "Sheddable"}),
        json!({"internal.serving.kserve.io/model-criticality": "nonsense"}),
        json!({"internal.serving.kserve.io/lora-criticalities": r#"{"0":"Critical","10":"Standard","2":"Standard"}"#}),
        json!({"internal.serving.kserve.io/lora-criticalities": "["}),
    ]);
    let model = model(
        "confidential",
        &[
            json!({"enabled": true, "resourceId": "kbs:///a/b/c"}),
            json!({"enabled": false}),
        ],
    );
    (
        annotations,
        model,
        cache(),
        option::of(cache()),
        option::of(pool),
    )
        .prop_map(|(annotations, model, cache, prefill, pool)| {
            let prefill = prefill.map(|cache| json!({"kvCacheOffloading": cache}));
            service(
                NEW,
                annotations,
                json!({"model": model, "kvCacheOffloading": cache, "prefill": prefill}),
                pool,
            )
        })
}

fn older() -> impl Strategy<Value = Value> {
    let picker = json!({"name": "epp", "group": "", "kind": "Service", "failureMode": "FailOpen"});
    let pool = (1..9000, option::of(option::of(1..9000))).prop_map(move |(target, port)| {
        let mut picker = picker.clone();
        picker["portNumber"] = json!(port.flatten());
        json!({"selector": {"a": "b"}, "targetPortNumber": target, "extensionRef": port.map(|_| picker)})
    });
    (
        maybe(&[json!({"mine": "x"})]),
        model("criticality", &[json!("Critical"), json!("Sheddable")]),
        option::of(pool),
    )
        .prop_map(|(annotations, model, pool)| {
            service(OLD, annotations, json!({"model": model}), pool)
        })
}

/// As an API server holds it: with its version's defaults, and with no field that the version
/// lacks.
fn stored(mut object: Value) -> Value {
    static OLD_SCHEMA: std::sync::LazyLock<Option<Schema>> =
        std::sync::LazyLock::new(|| Schema::of_old_version(Kind::LlmService));
    let schema = if object["apiVersion"] == OLD {
        OLD_SCHEMA.as_ref()
    } else {
        Schema::of_kind(Kind::LlmService)
    };
    assert_eq!(schema.unwrap().conform(&mut object), []);
    object
}

fn converted(mut object: Value, version: &str) -> Value {
    convert(&mut object, version).unwrap();
    stored(object)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn through_the_older_version(service in newer()) {
        prop_assert_eq!(converted(converted(service.clone(), OLD), NEW), service);
    }

    #[test]
    fn through_the_newer_version(service in older()) {
        prop_assert_eq!(converted(converted(service.clone(), NEW), OLD), service);
    }
}

#[test]
fn an_edit_in_the_older_version_keeps_what_that_cannot_show() {
    let pool =
        json!({"selector": {"matchLabels": {}}, "targetPorts": [{"number": 1}, {"number": 2}]});
    let mut old = converted(
        service(
            NEW,
            None,
            json!({"kvCacheOffloading": {"cpu": "1Gi"}}),
            Some(pool),
        ),
        OLD,
    );
    old["spec"]["router"]["scheduler"]["pool"]["spec"]["targetPortNumber"] = json!(7);
    let new = converted(old, NEW);
    assert_eq!(
        new["spec"]["router"]["scheduler"]["pool"]["spec"]["targetPorts"],
        json!([{"number": 7}, {"number": 2}])
    );
    assert_eq!(new["spec"]["kvCacheOffloading"]["cpu"], "1Gi");
    assert_eq!(new["metadata"], json!({"name": "chat"}));
}
