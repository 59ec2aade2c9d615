//! Where Salver differs from KServe on purpose. Those that need a cluster are in
//! `tests/e2e/operator`.

use super::*;

const KNATIVE: &str = "annotations: {serving.kserve.io/deploymentMode: Knative}";
const COMPANIONS: &str =
    "transformer: {containers: [{image: t}]}, explainer: {containers: [{image: e}]}";

fn gateway() -> String {
    config("ingress", json!({"enableGatewayApi": true}))
}

#[test]
fn names_that_hold_a_component_keep_their_hosts() {
    for (name, namespace) in [
        ("my-predictor-x", "a"),
        ("a-default", "b-predictor"),
        ("a-transformer", "team-default"),
    ] {
        let objects = render(&service(
            &format!("name: {name}, namespace: {namespace}, {KNATIVE}"),
            &format!("predictor: {{{MODEL}}}"),
        ));
        assert_eq!(
            objects.1["url"],
            format!("http://{name}.{namespace}.example.com")
        );
    }
}

#[test]
fn a_long_name_runs_with_ingress_off_and_is_refused_with_the_limit_otherwise() {
    let (name, namespace) = ("n".repeat(40), "s".repeat(40));
    let manifest = service(
        &format!("name: {name}, namespace: {namespace}"),
        &format!("predictor: {{{MODEL}}}"),
    );
    assert_fails(&manifest, "DNS allows 63");
    let objects = render(&(manifest + &config("ingress", json!({"disableIngressCreation": true}))));
    assert_eq!(
        objects.1["url"],
        format!("http://{name}-predictor.{namespace}.svc.cluster.local")
    );
}

#[test]
fn incomplete_predictors_are_refused_with_the_cause() {
    assert_fails(&iris(""), "needs a `model`, or `containers`");
    assert_fails(
        &iris("containers: [{name: a, image: a}, {name: b, image: b}]"),
        "one must be named kserve-container",
    );
    let nodes = "predictor: {model: {modelFormat: {name: sklearn}, runtime: kserve-sklearnserver, \
                 storageUri: 'pvc://m'}, workerSpec: {}}";
    assert_fails(
        &service(
            "name: iris, annotations: {serving.kserve.io/autoscalerClass: none}",
            nodes,
        ),
        "has no workerSpec",
    );
}

#[test]
fn a_server_listed_after_its_sidecar_keeps_both() {
    let objects = render(&iris(
        "containers: [{name: sidecar, image: a}, {name: kserve-container, image: b}]",
    ));
    assert_eq!(
        each(
            objects.at(
                "Deployment/iris-predictor",
                "/spec/template/spec/containers"
            ),
            "/image"
        ),
        ["b", "a"]
    );
}

#[test]
fn the_disallowed_lists_hold_without_their_configuration_key() {
    let annotations = "annotations: {kubectl.kubernetes.io/last-applied-configuration: x, \
                       salver.dev/example-request: x, mine: x}";
    let objects = render(
        &(service(
            &format!("name: iris, {annotations}"),
            &format!("predictor: {{{MODEL}}}"),
        ) + &config("deploy", json!({}))),
    );
    let template = objects
        .at(
            "Deployment/iris-predictor",
            "/spec/template/metadata/annotations",
        )
        .as_object()
        .unwrap();
    assert!(template.contains_key("mine"));
    assert!(!template.keys().any(|key| key.contains("last-applied")
        || key.contains("salver.dev")
        || key == "modelFormat"));
}

#[test]
fn a_standard_service_reports_its_own_generation_and_rollout() {
    let status = render(&service(
        "name: iris, generation: 7",
        &format!("predictor: {{{MODEL}}}"),
    ))
    .1;
    assert_eq!(status["observedGeneration"], 7);
    let latest = status["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|condition| condition["type"] == "LatestDeploymentReady");
    assert_eq!(latest.unwrap()["status"], "True");
}

#[test]
fn each_ingress_host_reaches_its_component() {
    let objects = render(&service(
        "name: iris",
        &format!("predictor: {{{MODEL}}}, {COMPANIONS}"),
    ));
    let rules = objects.at("Ingress/iris", "/spec/rules");
    assert_eq!(
        each(rules, "/host"),
        [
            "iris",
            "iris-transformer",
            "iris-explainer",
            "iris-predictor"
        ]
        .map(|name| json!(format!("{name}-default.example.com")))
        .iter()
        .collect::<Vec<_>>()
    );
    assert_eq!(
        each(rules, "/http/paths/0/backend/service/name"),
        [
            "iris-transformer",
            "iris-transformer",
            "iris-explainer",
            "iris-predictor"
        ]
    );
}

#[test]
fn canary_weights_apply_to_predictors_only_and_a_canary_gets_storage() {
    let model =
        |uri| format!("model: {{modelFormat: {{name: sklearn}}}}, storageUris: [{{uri: '{uri}'}}]");
    let canary = format!(
        "canary: [{{trafficPercent: 20, predictor: {{name: next, {}}}}}]",
        model("s3://models/next")
    );
    let spec = format!(
        "predictor: {{{}}}, {canary}, {COMPANIONS}",
        model("s3://models/iris")
    );
    let manifests =
        |metadata: &str| service(&format!("name: iris, {metadata}"), &spec) + &gateway();
    let objects = render(&manifests(""));
    // The transformer calls the predictor's Service, so the split is made there, and not a second
    // time in the route.
    assert_eq!(
        each(
            objects.at("HTTPRoute/iris-predictor", "/spec/rules/0/backendRefs"),
            "/name"
        ),
        ["iris-predictor"]
    );
    let versions = objects
        .route()
        .unwrap()
        .component("predictor")
        .unwrap()
        .versions
        .clone();
    assert_eq!(
        Vec::from_iter(versions.iter().map(|version| version.percent)),
        [80, 20]
    );
    let direct = render(&manifests("annotations: {salver.dev/gateway: 'false'}"));
    assert_eq!(
        each(
            direct.at("HTTPRoute/iris-predictor", "/spec/rules/0/backendRefs"),
            "/weight"
        ),
        [80, 20]
    );
    assert_eq!(
        each(
            objects.at("HTTPRoute/iris", "/spec/rules/0/backendRefs"),
            "/name"
        ),
        ["iris-explainer"]
    );
    assert_eq!(
        each(
            objects.at("HTTPRoute/iris", "/spec/rules/1/backendRefs"),
            "/name"
        ),
        ["iris-transformer"]
    );
    assert_eq!(
        objects.at(
            "Deployment/iris-next-predictor",
            "/spec/template/spec/initContainers/0/args/0"
        ),
        "s3://models/next"
    );
}

#[test]
fn gateway_routes_match_by_prefix_and_claim_only_their_own_path() {
    let objects = render(
        &(iris(MODEL)
            + &config(
                "ingress",
                json!({"enableGatewayApi": true, "pathTemplate": "/m/{{.Namespace}}/{{.Name}}"}),
            )),
    );
    assert_eq!(
        objects.at("HTTPRoute/iris", "/spec/hostnames"),
        &json!(["iris-default.example.com"])
    );
    assert_eq!(
        objects.at("HTTPRoute/iris", "/spec/rules/0/matches"),
        &json!([{"path": {"type": "PathPrefix", "value": "/"}}])
    );
    assert_eq!(
        objects.at("HTTPRoute/iris.path", "/spec/hostnames"),
        &json!(["example.com"])
    );
    assert_eq!(
        each(
            objects.at("HTTPRoute/iris.path", "/spec/rules"),
            "/matches/0/path/value"
        ),
        ["/m/default/iris"]
    );
    assert_eq!(
        objects.at(
            "HTTPRoute/iris.path",
            "/spec/rules/0/filters/1/urlRewrite/path/replacePrefixMatch"
        ),
        "/"
    );
}

#[test]
fn hpa_behavior_host_ipc_and_a_claims_subpath_are_honoured() {
    let shared = runtime(
        "r",
        "hostIPC: true, supportedModelFormats: [{name: f, autoSelect: true}], containers: [{name: \
         kserve-container, image: i}]",
    );
    let predictor = "model: {modelFormat: {name: f}}, storageUris: [{uri: 'pvc://claim/a/b'}], \
                     autoScaling: {behavior: {scaleDown: {selectPolicy: Disabled}}}";
    let objects = render(&(iris(predictor) + &shared));
    assert_eq!(
        objects.at(
            "HorizontalPodAutoscaler/iris-predictor",
            "/spec/behavior/scaleDown/selectPolicy"
        ),
        "Disabled"
    );
    assert_eq!(
        objects.at("Deployment/iris-predictor", "/spec/template/spec/hostIPC"),
        true
    );
    assert_eq!(
        objects.at(
            "Deployment/iris-predictor",
            &format!("{CONTAINER}/volumeMounts/0/subPath")
        ),
        "a/b"
    );
}

#[test]
fn a_field_with_no_effect_gets_a_warning() {
    assert_eq!(findings(&iris(MODEL), false), "");
    for field in [
        "minReplicas: 0",
        "canaryTrafficPercent: 10",
        "scaleMetric: rps",
    ] {
        let spec = format!("predictor: {{{MODEL}, {field}}}");
        assert_eq!(
            findings(&service("name: iris", &spec), false),
            "",
            "the gateway honours it"
        );
        let warnings = findings(
            &service(
                "name: iris, annotations: {salver.dev/gateway: 'false'}",
                &spec,
            ),
            false,
        );
        assert!(
            warnings.contains(field.split(':').next().unwrap()),
            "{field}: {warnings}"
        );
    }
}

#[test]
fn a_malformed_configuration_key_is_named() {
    assert_fails(
        &(iris(MODEL) + &config("storageInitializer", json!({"cpuLimit": "lots"}))),
        "data.storageInitializer: cpuLimit",
    );
}
