//! Choosing a runtime, and merging a model into it.

use super::*;

fn offering(name: &str, format: &str, more: &str) -> String {
    runtime(
        name,
        &format!(
            "supportedModelFormats: [{{name: f, {format}}}], containers: [{{name: \
             kserve-container, image: {name}}}], {more}"
        ),
    )
}

#[test]
fn every_runtime_in_the_catalogue_is_valid_pinned_and_renders() {
    let catalog = salver_plan::catalog::all(&Installation::default())
        .map(|(_, entry)| entry)
        .filter(|entry| entry["kind"] == "ClusterServingRuntime");
    let catalog = Vec::from_iter(catalog);
    assert_eq!(findings(&manifest::to_yaml(&catalog), true), "");
    // An LLM's runtime is tested with its preset.
    for runtime in catalog
        .iter()
        .filter(|it| it["spec"]["containers"][0]["name"] != "main")
    {
        let (name, format) = (
            &runtime["metadata"]["name"],
            &runtime["spec"]["supportedModelFormats"][0]["name"],
        );
        let workers = if runtime["spec"]["workerSpec"].is_null() {
            ""
        } else {
            "workerSpec: {}"
        };
        let predictor = format!(
            "predictor: {{model: {{modelFormat: {{name: {format}}}, runtime: {name}, storageUri: \
             'pvc://m'}}, {workers}}}"
        );
        let objects = render(&service(
            "name: iris, annotations: {serving.kserve.io/autoscalerClass: none}",
            &predictor,
        ));
        let container = objects.at("Deployment/iris-predictor", CONTAINER);
        let tag = container["image"]
            .as_str()
            .unwrap()
            .rsplit_once(':')
            .unwrap()
            .1;
        assert!(
            tag.contains(|c: char| c.is_ascii_digit()) && !container.to_string().contains("{{"),
            "{container}"
        );
    }
}

#[test]
fn selection_goes_by_priority_then_protocol_then_name() {
    let chosen = |runtimes: &[String]| {
        render(
            &(iris("model: {modelFormat: {name: f}, storageUri: 'pvc://m'}") + &runtimes.concat()),
        )
        .1["servingRuntimeName"]
            .clone()
    };
    let mut runtimes = vec![
        offering("d", "autoSelect: true", ""),
        offering("c", "autoSelect: true", ""),
    ];
    assert_eq!(chosen(&runtimes), "c");
    runtimes.push(offering("e", "autoSelect: true", "protocolVersions: [v1]"));
    assert_eq!(chosen(&runtimes), "e");
    runtimes.push(offering("f", "autoSelect: true, priority: 1", ""));
    runtimes.push(offering(
        "g",
        "autoSelect: true, priority: 2",
        "disabled: true",
    ));
    runtimes.push(offering("h", "priority: 3", ""));
    assert_eq!(chosen(&runtimes), "f");
}

#[test]
fn a_failed_selection_says_why_each_candidate_failed() {
    let runtimes = offering("a", "autoSelect: true", "protocolVersions: [v2]")
        + &offering("b", "autoSelect: false", "");
    assert_fails(
        &(iris("model: {modelFormat: {name: f}}") + &runtimes),
        "a does not speak v1 (set protocolVersion to v2); b is used only when",
    );
    assert_fails(
        &iris("model: {modelFormat: {name: sklern}}"),
        "did you mean \"sklearn\"?",
    );
}

#[test]
fn a_model_merges_over_its_runtime() {
    let container = "{name: kserve-container, image: 'host:5000/server:1', args: \
                     ['--name={{.Name}}'], env: [{name: A, value: a}, {name: B, value: b}]}";
    let base = runtime(
        "r",
        &format!(
            "supportedModelFormats: [{{name: f}}], labels: {{from: runtime, kept: runtime}}, \
             containers: [{container}]"
        ),
    );
    let env =
        "[{name: NEW, value: n1}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]";
    let model = format!(
        "model: {{modelFormat: {{name: f}}, runtime: r, runtimeVersion: '2', storageUri: \
         'pvc://m', args: [--own], env: {env}}}"
    );
    let objects = render(&(iris(&format!("{model}, labels: {{from: component}}")) + &base));
    let container = objects.at("Deployment/iris-predictor", CONTAINER);
    assert_eq!(
        (&container["image"], &container["args"]),
        (
            &json!("host:5000/server:2"),
            &json!(["--name=iris", "--own"])
        )
    );
    assert_eq!(
        each(&container["env"], "/name"),
        ["NEW", "A", "B", "INFERENCE_SERVICE_NAME"]
    );
    assert!(container["env"][2]["value"].is_null());
    let labels = objects.at("Service/iris-predictor", "/metadata/labels");
    assert_eq!(
        (&labels["from"], &labels["kept"]),
        (&json!("component"), &json!("runtime"))
    );
}

#[test]
fn a_value_in_a_template_stays_text_and_a_runaway_template_is_stopped() {
    let with_argument = |argument: &str| {
        let model = format!(
            "model: {{modelFormat: {{name: sklearn}}, storageUri: 'pvc://m', workingDir: \
             '{argument}'}}"
        );
        service(
            r#"name: iris, annotations: {note: '", "image": "{{.Name}}'}"#,
            &format!("predictor: {{{model}}}"),
        )
    };
    let objects = render(&with_argument("{{.Annotations.note}}"));
    assert_eq!(
        objects.at("Deployment/iris-predictor", CONTAINER)["workingDir"],
        r#"", "image": "{{.Name}}"#
    );
    assert_fails(
        &with_argument("{{.Labels.absent}}"),
        "{{.Labels.absent}}: it refers to a field, label or annotation that is not set",
    );
    for runaway in [
        "{{range 9999}}{{range 9999}}{{range 9999}}{{end}}{{end}}{{end}}",
        r#"{{define "a"}}{{template "a"}}{{end}}{{template "a"}}"#,
    ] {
        assert_fails(&with_argument(runaway), "in the container kserve-container");
    }
}
