//! What a user writes beats what a preset or the planner would add, or else is refused.

use super::*;

const SCHEDULER: &str = "Deployment/chat-kserve-router-scheduler";

fn with_main(fields: &str, rest: &str) -> Objects {
    render(&chat(&format!(
        "{MODEL}, template: {{containers: [{{name: main, {fields}}}]}}, {rest}"
    )))
}

fn scheduler_arguments(flag: &str) -> Vec<String> {
    let scheduler =
        format!("replicas: 2, template: {{containers: [{{name: main, args: ['{flag}']}}]}}");
    let objects = render(&chat(&format!(
        "{MODEL}, router: {{scheduler: {{{scheduler}}}}}"
    )));
    serde_json::from_value(objects.at(SCHEDULER, &format!("{CONTAINER}/args")).clone()).unwrap()
}

fn with_adapters(adapters: impl IntoIterator<Item = String>, rest: &str) -> String {
    let adapters = Value::from_iter(
        adapters
            .into_iter()
            .map(|name| json!({"name": name, "uri": "pvc://claim/a"})),
    );
    chat(&format!(
        "model: {{uri: 'hf://org/model', lora: {{adapters: {adapters}}}}}, {rest}"
    ))
}

#[test]
fn another_source_or_action_replaces_the_presets() {
    let variable = "{name: HF_HUB_CACHE, valueFrom: {configMapKeyRef: {name: a, key: b}}}";
    let objects = with_main(
        &format!("env: [{variable}], readinessProbe: {{tcpSocket: {{port: 8000}}}}"),
        "",
    );
    assert_eq!(objects.var(ENGINE, "HF_HUB_CACHE"), &Value::Null);
    let main = objects.at(ENGINE, CONTAINER);
    assert_eq!(main["readinessProbe"]["httpGet"], Value::Null);
    assert_eq!(main["readinessProbe"]["tcpSocket"]["port"], 8000);
    assert!(main["livenessProbe"]["httpGet"].is_object());
}

#[test]
fn a_tracing_endpoint_of_the_users_is_not_followed_by_another() {
    let flag = "'--otlp-traces-endpoint http://mine:1'";
    for fields in [
        format!("args: [{flag}]"),
        format!("env: [{{name: VLLM_ADDITIONAL_ARGS, value: {flag}}}]"),
    ] {
        let main = with_main(&fields, "tracing: {}")
            .at(ENGINE, CONTAINER)
            .to_string();
        assert_eq!(main.matches("--otlp-traces-endpoint").count(), 1, "{main}");
    }
}

#[test]
fn a_schedulers_flag_counts_with_an_equals_sign_too() {
    for (flag, start, kept) in [
        (
            "--config-text={apiVersion: v1, kind: Mine, plugins: [{type: mine}]}",
            "--config",
            "mine",
        ),
        ("--config-file=/etc/epp.yaml", "--config", "/etc/epp.yaml"),
        ("--ha-enable-leader-election=false", "--ha", "false"),
    ] {
        let mut arguments = scheduler_arguments(flag);
        arguments.retain(|argument| argument.starts_with(start));
        assert!(
            matches!(&arguments[..], [only] if only.contains(kept)),
            "{arguments:?}"
        );
    }
}

#[test]
fn adapters_that_would_share_a_volume_are_refused() {
    assert_fails(
        &with_adapters(["sql-v1.0", "sql-v1-0"].map(str::to_owned), ""),
        "share a volume's name",
    );
}

#[test]
fn a_route_that_the_gateway_api_would_refuse_fails_with_the_way_out() {
    let routed = |count, rest| {
        with_adapters(
            (0..count).map(|n| format!("a{n}")),
            &format!("router: {{route: {{}}}}, {rest}"),
        )
    };
    render(&routed(7, ""));
    let exact = format!("annotations: {{{}: exact}}", salver_api::keys::LORA_ROUTING);
    assert_fails(&routed(8, &exact), "72 matches");
    render(&routed(
        8,
        &format!(
            "annotations: {{{}: 'false'}}",
            salver_api::keys::MODEL_ROUTING
        ),
    ));
    assert_fails(
        &chat("model: {uri: 'hf://org/model', name: my model}, router: {route: {}}"),
        "model.name",
    );
}

#[test]
fn fields_that_do_less_than_they_say_get_a_warning() {
    let unused = findings(
        &chat(&format!("{MODEL}, parallelism: {{pipeline: 2}}")),
        false,
    );
    assert!(unused.contains("with no worker"), "{unused}");
    let unseen = findings(
        &llm_config("mine", "router: {route: {group: g, weight: 1}}"),
        false,
    );
    assert!(unseen.contains("set it on each service"), "{unseen}");
}
