//! Where Salver does better than KServe. The rows that need a live cluster are in
//! tests/e2e/operator/llm.

use super::*;

#[test]
fn templates_see_parallelism_that_stands_only_in_a_config() {
    let wide = llm_config("wide", "parallelism: {tensor: 4, data: 8, dataLocal: 2}");
    let objects = render(
        &(chat(&format!(
            "{MODEL}, worker: {{}}, baseRefs: [{{name: wide}}]"
        )) + &wide),
    );
    let group = objects.at(
        "LeaderWorkerSet/chat-kserve-mn",
        "/spec/leaderWorkerTemplate",
    );
    assert_eq!(group["size"], 4);
    let worker = group["workerTemplate"].to_string();
    assert!(
        worker.contains("--tensor-parallel-size=4") && worker.contains("--data-parallel-size=8"),
        "{worker}"
    );
}

#[test]
fn a_chat_template_stays_text_beside_a_template_of_ours() {
    let arguments = [
        "{% for m in messages %}{{ m.content }}{{ \"\\n\" }}{% endfor %}",
        "{{ .Prompt }}",
        "{{ true }}",
    ];
    let all = json!(
        [
            &arguments[..],
            &["{{ .ObjectMeta.Name }}", "{{ `{{ x }}` }}"]
        ]
        .concat()
    );
    let objects = render(&chat(&format!(
        "{MODEL}, template: {{containers: [{{name: main, args: {all}}}]}}"
    )));
    assert_eq!(
        *objects.at(ENGINE, &format!("{CONTAINER}/args")),
        json!([&arguments[..], &["chat", "{{ x }}"]].concat())
    );
}

#[test]
fn a_value_never_becomes_structure_or_shell_syntax() {
    let name = r#"a","image":"evil $(reboot) `id`"#;
    let service = |rest: &str| {
        chat(&format!(
            "model: {{uri: 'hf://org/model', name: {}}}, {rest}",
            json!(name)
        ))
    };
    assert_eq!(*render(&service("")).var(ENGINE, "ENGINE_MODEL"), name);

    let with = |container: &str| {
        service("baseRefs: [{name: mine}]")
            + &llm_config(
                "mine",
                &format!("template: {{containers: [{{name: main, {container}}}]}}"),
            )
    };
    assert_fails(
        &with("command: [bash, -ec, 'serve \"{{ .Spec.Model.Name }}\"']"),
        "puts .Spec.Model.Name into a shell script",
    );
    // The preset's script evaluates its arguments.
    assert_fails(
        &with("args: ['{{ .Spec.Model.Name }}']"),
        "into a shell script",
    );
    assert_fails(
        &with(r#"command: [serve, '{"name":"{{ .Spec.Model.Name }}"}']"#),
        "into JSON",
    );
    let direct = render(&with("command: [serve, '{{ .Spec.Model.Name }}']"));
    assert_eq!(*direct.at(ENGINE, &format!("{CONTAINER}/command/1")), name);
}

#[test]
fn an_adapters_name_reaches_the_engine_as_one_word() {
    let lora = r#"model: {uri: 'hf://org/model', lora: {adapters: [{name: "it's $(x)", uri: 'hf://org/adapter'}]}}"#;
    let argument = |rest: &str| {
        render(&chat(&format!("{lora}, {rest}")))
            .at(ENGINE, &format!("{CONTAINER}/args/2"))
            .as_str()
            .unwrap()
            .to_owned()
    };
    let wanted = r#"{"name":"it's $(x)","path":"/mnt/lora/it-s---x-"}"#;
    let echoed = std::process::Command::new("sh")
        .args(["-c", r#"eval "printf %s $1""#, "-", &argument("")])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&echoed.stdout), wanted);
    assert_eq!(
        argument("template: {containers: [{name: main, command: [vllm, serve]}]}"),
        wanted
    );
}

#[test]
fn the_name_that_the_user_wrote_wins() {
    let base = llm_config("base", "model: {uri: 'hf://org/model', name: shared}");
    let served = |model: &str| {
        render(&(chat(&format!("{model} baseRefs: [{{name: base}}]")) + &base))
            .var(ENGINE, "ENGINE_MODEL")
            .clone()
    };
    assert_eq!(served("model: {uri: '', name: mine},"), "mine");
    assert_eq!(served(""), "shared");
}

#[test]
fn pipeline_parallelism_has_presets() {
    let group = "worker: {}, parallelism: {pipeline: 3}";
    let objects = render(&chat(&format!("{MODEL}, {group}, prefill: {{{group}}}")));
    for name in ["chat-kserve-mn", "chat-kserve-mn-prefill"] {
        let group = objects.at(
            &format!("LeaderWorkerSet/{name}"),
            "/spec/leaderWorkerTemplate",
        );
        assert_eq!(group["size"], 3);
        assert!(
            group["workerTemplate"]
                .to_string()
                .contains(r#"{"name":"ENGINE_PIPELINE","value":"3"}"#)
        );
    }
}

#[test]
fn a_storage_container_applies_and_brings_its_own_scheme() {
    let container = "---\n{apiVersion: serving.kserve.io/v1alpha1, kind: ClusterStorageContainer, \
                     metadata: {name: mine}, spec: {container: {name: mine, image: 'mine:1'}, \
                     supportedUriFormats: [{prefix: 'hf://'}, {prefix: 'vault://'}]}}\n";
    for uri in ["hf://org/model", "vault://model"] {
        let objects = render(&(chat(&format!("model: {{uri: '{uri}'}}")) + container));
        let initializer = objects.at(ENGINE, "/spec/template/spec/initContainers/0");
        assert_eq!(
            (&initializer["image"], &initializer["args"]),
            (&json!("mine:1"), &json!([uri, "/mnt/models"]))
        );
    }
    assert_fails(
        &chat("model: {uri: 'vault://model'}"),
        "add a ClusterStorageContainer",
    );
}

#[test]
fn route_timeouts_can_be_switched_off() {
    let service = chat(&format!("{MODEL}, router: {{route: {{}}}}"));
    let has_timeouts = |manifests: &str| {
        render(manifests)
            .at("HTTPRoute/chat-kserve-route", "/spec")
            .to_string()
            .contains("timeouts")
    };
    assert!(has_timeouts(&service));
    assert!(!has_timeouts(
        &(service + &config("ingress", json!({"disableHTTPRouteTimeout": true})))
    ));
}

#[test]
fn gateway_refs_and_a_scheduler_need_no_route() {
    let objects = render(&chat(&format!(
        "{MODEL}, router: {{gateway: {{refs: [{{name: mine}}]}}, scheduler: {{}}}}"
    )));
    assert_eq!(objects.condition("Ready")["status"], "True");
    assert_eq!(
        objects.1["router"],
        Value::Null,
        "the pool is reported only with a route"
    );
    assert_eq!(
        objects.1["url"],
        "http://salver-gateway-internal.kserve.svc.cluster.local/default/chat"
    );
}

#[test]
fn two_services_never_share_a_cluster_role_binding() {
    let service = |metadata| {
        object(
            "LLMInferenceService",
            metadata,
            &format!("{MODEL}, router: {{scheduler: {{}}}}"),
        )
    };
    let world = world(&(service("name: c, namespace: a-b") + &service("name: b-c, namespace: a")));
    let children = world
        .render()
        .flat_map(|(_, rendered)| rendered.unwrap().children);
    let bindings = children.filter(|child| child.to_json()["kind"] == "ClusterRoleBinding");
    let bindings = Vec::from_iter(
        bindings.map(|child| json!([child.key.name, child.to_json()["subjects"][0]["namespace"]])),
    );
    assert_eq!(
        bindings,
        [
            json!(["a-b-c-epp-auth-rb", "a-b"]),
            json!(["a:b-c-epp-auth-rb", "a"])
        ]
    );
}
