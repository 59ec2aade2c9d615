//! What a user wrote wins over a runtime and over defaults, and a pod that cannot be made is
//! refused.

use super::*;

const DEPLOYMENT: &str = "Deployment/iris-predictor";

fn over(container: &str, model: &str) -> String {
    let spec = format!(
        "supportedModelFormats: [{{name: own, autoSelect: true}}], containers: [{{name: kserve-container, image: i, {container}}}]"
    );
    runtime("own", &spec)
        + &iris(&format!(
            "model: {{modelFormat: {{name: own}}, storageUri: 's3://m', {model}}}"
        ))
}

fn field(manifests: &str, name: &str) -> Value {
    render(manifests)
        .at(DEPLOYMENT, &format!("{CONTAINER}/{name}"))
        .clone()
}

#[test]
fn limits_rise_to_a_request_and_requests_fall_to_a_limit() {
    let large = json!({"cpu": "4", "memory": "8Gi"});
    let requests = "resources: {requests: {cpu: 4, memory: 8Gi}}";
    for manifests in [
        iris(&format!("containers: [{{image: i, {requests}}}]")),
        iris(&format!(
            "model: {{modelFormat: {{name: sklearn}}, {requests}}}"
        )),
    ] {
        assert_eq!(
            field(&manifests, "resources"),
            json!({"requests": large, "limits": large})
        );
    }
    let small = field(
        &iris("containers: [{image: i, resources: {limits: {cpu: 100m}}}]"),
        "resources/requests",
    );
    assert_eq!(small, json!({"cpu": "100m", "memory": "2Gi"}));
    let gpus = over(
        "resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 1}}",
        "resources: {limits: {nvidia.com/gpu: 2}}",
    );
    assert_eq!(
        field(&gpus, "resources/requests"),
        json!({"nvidia.com/gpu": "2"})
    );
}

#[test]
fn a_services_flag_replaces_its_runtimes() {
    assert_eq!(
        field(
            &over("args: [--port=3000, --a]", "args: [--port=4000]"),
            "args"
        ),
        json!(["--a", "--port=4000"])
    );
}

#[test]
fn a_label_that_cannot_win_gets_a_warning() {
    let warnings = findings(
        &service(
            "name: iris, labels: {app: mine}",
            &format!("predictor: {{{MODEL}}}"),
        ),
        false,
    );
    assert!(
        warnings.starts_with("metadata.labels.app: does not reach the pods"),
        "{warnings}"
    );
}

#[test]
fn a_pod_that_the_api_server_would_refuse_is_refused_at_admission() {
    for (model, cause) in [
        (
            "resources: {requests: {nvidia.com/gpu: 1}}",
            "a request for nvidia.com/gpu needs an equal limit",
        ),
        (
            "resources: {limits: {nvidia.com/gpu: 0.5}}",
            "spec.predictor.model.resources: nvidia.com/gpu must be a whole number",
        ),
        ("imagePullPolicy: always", "did you mean Always?"),
        (
            "volumeMounts: [{name: data, mountPath: /data}]",
            "spec.predictor.model.volumeMounts: in the container kserve-container",
        ),
    ] {
        let errors = findings(
            &iris(&format!(
                "model: {{modelFormat: {{name: sklearn}}, storageUri: 's3://m', {model}}}"
            )),
            true,
        );
        assert!(errors.contains(cause), "{errors}");
    }
    assert!(
        findings(&iris("containers: [{name: kserve-container}]"), true)
            .contains("image: is required")
    );
    let graph = "resources: {requests: {cpu: 2}, limits: {cpu: 1}}, nodes: {root: {routerType: Sequence, steps: [{serviceUrl: 'http://a'}]}}";
    assert!(
        findings(&live::alpha("InferenceGraph", "name: g", graph), true)
            .contains("at most its limit")
    );
}

#[test]
fn a_misspelt_key_of_salvers_is_refused_with_the_nearest() {
    let with = |metadata: &str| {
        findings(
            &service(
                &format!("name: iris, {metadata}"),
                &format!("predictor: {{{MODEL}}}"),
            ),
            true,
        )
    };
    assert!(
        with("annotations: {salver.dev/idle-second: '5'}")
            .contains("did you mean salver.dev/idle-seconds?")
    );
    assert!(
        with("labels: {salver.dev/gateway: 'true'}").contains("belongs in metadata.annotations")
    );
    assert_eq!(with("annotations: {salver.dev/idle-seconds: '5'}"), "");
}

#[test]
fn a_runtimes_template_cannot_do_unbounded_work() {
    let looping = format!(
        "{{{{range 1000}}}}{}{{{{end}}}}",
        "{{$a := print 1}}".repeat(3500)
    );
    assert_fails(&over(&format!("args: ['{looping}']"), ""), "of actions");
    let looping = format!(
        "{{{{range 1000}}}}{}{{{{end}}}}",
        "{{$a := 1}}".repeat(3500)
    );
    assert_fails(&over(&format!("args: ['{looping}']"), ""), "with a range");
    let hidden = format!(
        r#"{{{{range 1000}}}}{{{{$x := and "}}}}" {} "{{{{"}}}}{{{{end}}}}"#,
        "1 ".repeat(20_000)
    );
    assert_fails(&over(&format!("args: ['{hidden}']"), ""), "with a range");
    let many =
        vec![format!("'{{{{range 9}}}}{}{{{{end}}}}'", "{{$a := 1}}".repeat(100)); 50].join(", ");
    assert_fails(&over(&format!("args: [{many}]"), ""), "1 MiB of actions");
}

#[test]
fn knatives_settings_are_read_where_its_webhook_runs() {
    let metadata = "name: m, annotations: {serving.kserve.io/deploymentMode: Knative, autoscaling.knative.dev/initial-scale: '0'}";
    let mut live = live::Live::new(&service(
        metadata,
        "predictor: {containers: [{name: kserve-container, image: i}]}",
    ));
    live.add("{apiVersion: v1, kind: ConfigMap, metadata: {name: config-autoscaler, namespace: serverless}, data: {allow-zero-initial-scale: 'true'}}");
    let is_allowed = |live: &live::Live| {
        let plan = live
            .plan(&live::key(salver_api::Kind::InferenceService, "m"))
            .unwrap();
        plan.children.iter().any(|child| {
            child.to_json()["spec"]
                .to_string()
                .contains("initial-scale")
        })
    };
    assert!(!is_allowed(&live));
    live.add(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: webhook.serving.knative.dev},
          webhooks: [{clientConfig: {service: {namespace: serverless}}}]}",
    );
    assert!(is_allowed(&live));
}

#[test]
fn each_component_logs_as_its_own_logger_says() {
    let logger = |size: u32| {
        format!(
            "logger: {{url: 's3://logs', mode: all, batchSize: {size}, storage: {{key: k, path: p{size}, parameters: {{format: json}}}}}}"
        )
    };
    let own = "containers: [{name: kserve-container, image: i}]";
    let spec = format!(
        "predictor: {{{own}, {}}}, transformer: {{{own}, {}}}, explainer: {{{own}, logger: {{url: '', mode: all}}}}",
        logger(2),
        logger(3)
    );
    let objects = render(&service("name: m", &spec));
    let flag = |pod: &str, name: &str| {
        let args = each(
            objects.at(&format!("Pod/m-{pod}"), "/spec/containers/1/args"),
            "",
        );
        args[args.iter().position(|it| *it == name).unwrap() + 1]
            .as_str()
            .unwrap()
    };
    assert_eq!(
        [
            flag("predictor", "--log-batch-size"),
            flag("transformer", "--log-batch-size")
        ],
        ["2", "3"]
    );
    assert_eq!(
        [
            flag("transformer", "--log-store-path"),
            flag("explainer", "--log-url")
        ],
        ["p3", "http://default-broker"]
    );
}

#[test]
fn a_steps_name_may_not_be_the_index_of_another() {
    let steps = "[{name: '1', serviceUrl: 'http://a'}, {serviceUrl: 'http://b'}]";
    let graph = live::alpha(
        "InferenceGraph",
        "name: g",
        &format!("nodes: {{root: {{routerType: Ensemble, steps: {steps}}}}}"),
    );
    assert!(findings(&graph, true).contains("also named \"1\""));
}
