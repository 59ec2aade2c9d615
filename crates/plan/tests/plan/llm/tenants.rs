//! A tenant's own rules on the shared Gateway.

use super::*;

fn with_rule(found: &str, gateway: &str) -> String {
    let rule = format!("{{matches: [{found}], backendRefs: [{{name: mine, port: 80}}]}}");
    chat(&format!(
        "{MODEL}, router: {{route: {{http: {{spec: {{rules: [{rule}]}}}}}}, {gateway}}}"
    ))
}

#[test]
fn a_match_that_could_take_another_namespaces_requests_is_refused() {
    let neighbour = object("LLMInferenceService", "name: chat, namespace: other", MODEL);
    let header = |namespace| {
        format!(
            "{{headers: [{{name: X-Gateway-Model-Name, value: publishers/{namespace}/models/m}}]}}"
        )
    };
    let path = |path: &str| format!("{{path: {{value: '{path}'}}}}");
    let pattern =
        |pattern: &str| format!("{{path: {{type: RegularExpression, value: '{pattern}'}}}}");
    let paths = [
        "/",
        "/other",
        "/later/chat/v1/completions",
        "/publishers/other/models/m",
        "/v1/chat/completions",
    ];
    let patterns = ["/.*", "/default/x|/other/.*", "/default/?.*"];
    for found in paths
        .map(path)
        .into_iter()
        .chain(patterns.map(pattern))
        .chain([header("other")])
    {
        let errors = findings(&(neighbour.clone() + &with_rule(&found, "")), true);
        assert!(
            errors.contains("can match another namespace's requests"),
            "{found}: {errors}"
        );
        assert_eq!(
            findings(&with_rule(&found, "gateway: {refs: [{name: mine}]}"), true),
            "",
            "{found}"
        );
    }
    let own = [
        "/default",
        "/default/any/thing",
        "/publishers/default/models/m",
        "/chat",
        "/chat/v1/completions",
    ];
    for found in own
        .map(path)
        .into_iter()
        .chain([pattern("^/default/.*"), header("default")])
    {
        assert_eq!(
            findings(&(neighbour.clone() + &with_rule(&found, "")), true),
            "",
            "{found}"
        );
    }
}

#[test]
fn a_config_of_the_tenants_follows_the_same_rules_and_an_administrators_is_not() {
    let rules = "router: {route: {http: {spec: {rules: [{matches: [{path: {value: /v1/models}}], \
                 backendRefs: [{name: a, port: 80}]}]}}}}";
    let service = chat(&format!("{MODEL}, baseRefs: [{{name: rules}}]"));
    assert_fails(
        &(service.clone() + &llm_config("rules", rules)),
        "can match another namespace's requests",
    );
    render(&(service + &llm_config("rules, namespace: kserve", rules)));
}
