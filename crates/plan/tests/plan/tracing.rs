//! An InferenceService's `spec.tracing`.

use super::*;

fn traced(format: &str, more: &str, tracing: &str) -> String {
    let model = format!("model: {{modelFormat: {{name: {format}}}, storageUri: 's3://m', {more}}}");
    let own = "containers: [{name: kserve-container, image: own}]";
    service(
        "name: m, namespace: team",
        &format!("predictor: {{{model}}}, transformer: {{{own}}}, tracing: {{{tracing}}}"),
    )
}

#[test]
fn each_component_gets_the_defaults_and_its_own_name() {
    let own = "env: [{name: OTEL_TRACES_SAMPLER_ARG, value: '1'}]";
    let objects = render(&traced("sklearn", own, "exporter: console"));
    for (role, share) in [("predictor", "1"), ("transformer", "0.05")] {
        let container = objects.at(&format!("Deployment/m-{role}"), CONTAINER);
        let attributes = format!(
            "k8s.namespace.name=team,k8s.node.name=$(OTEL_RESOURCE_ATTRIBUTES_NODE_NAME),\
             k8s.pod.name=$(OTEL_RESOURCE_ATTRIBUTES_POD_NAME),isvc.name=m,isvc.component={role}"
        );
        for (name, value) in [
            ("OTEL_SERVICE_NAME", &*format!("m-{role}")),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://otel-collector:4317"),
            ("OTEL_TRACES_EXPORTER", "console"),
            ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"),
            ("OTEL_TRACES_SAMPLER_ARG", share),
            ("OTEL_RESOURCE_ATTRIBUTES", &attributes),
        ] {
            assert_eq!(variable(container, name), value, "{name}");
        }
    }
}

#[test]
fn servers_that_do_not_read_the_variables_are_told_in_their_own_way() {
    let server = |format, more| {
        let objects = render(&traced(format, more, "exporterEndpoint: 'http://c:1'"));
        objects.at("Deployment/m-predictor", CONTAINER).clone()
    };
    let mlserver = server("sklearn", "runtime: kserve-mlserver, protocolVersion: v2");
    assert_eq!(variable(&mlserver, "MLSERVER_TRACING_SERVER"), "http://c:1");
    let vllm = server("vLLM", "args: [--collect-detailed-traces=model]")["args"].to_string();
    assert!(
        vllm.ends_with(r#"=model","--otlp-traces-endpoint","http://c:1"]"#),
        "{vllm}"
    );
    let triton = server("triton", "")["args"].to_string();
    assert!(
        triton.contains(r#""--trace-config","opentelemetry,url=http://c:1""#),
        "{triton}"
    );
}

#[test]
fn knative_gets_no_variable_that_it_rejects_by_default() {
    let knative = config("deploy", json!({"defaultDeploymentMode": "Knative"}));
    let objects = render(&(traced("sklearn", "", "") + &knative));
    let container = objects.at("Service/m-predictor", CONTAINER);
    assert_eq!(variable(container, "OTEL_SERVICE_NAME"), "m-predictor");
    assert!(!container.to_string().contains("fieldRef"), "{container}");
}

#[test]
fn a_wrong_sampler_or_endpoint_is_rejected() {
    assert_fails(
        &traced("sklearn", "", "sampler: often"),
        "sampler: must be one of always_on",
    );
    for endpoint in ["collector:4317", "http://", "grpc://c"] {
        let tracing = format!("exporterEndpoint: '{endpoint}'");
        assert_fails(
            &traced("sklearn", "", &tracing),
            "must be a URL with a host",
        );
    }
}
