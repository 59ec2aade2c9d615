//! A route that matches the names of many adapters.

use proptest::prelude::*;
use regex::Regex;

use super::*;

fn with_adapters(names: &[String], strategy: &str) -> String {
    let adapters = json!(Vec::from_iter(
        names
            .iter()
            .map(|it| json!({"name": it, "uri": "hf://a/b"}))
    ));
    let annotations = json!({"serving.kserve.io/lora-model-routing-strategy": strategy});
    chat(&format!(
        "model: {{uri: 'hf://org/model', lora: {{adapters: {adapters}}}}}, router: {{route: {{}}}}, \
         annotations: {annotations}"
    ))
}

fn numbered(count: usize) -> Vec<String> {
    (0..count)
        .map(|number| format!("adapter-{number}"))
        .collect()
}

/// The header matches of the rule that takes every path.
fn headers(manifest: &str) -> Vec<Value> {
    let objects = render(manifest);
    let annotations = objects.at(ENGINE, "/spec/template/metadata/annotations");
    assert!(
        !annotations.to_string().contains("routing"),
        "{annotations}"
    );
    let rules = objects
        .at("HTTPRoute/chat-kserve-route", "/spec/rules")
        .as_array()
        .unwrap();
    each(&rules.last().unwrap()["matches"], "/headers/0")
        .into_iter()
        .cloned()
        .collect()
}

#[test]
fn names_are_matched_exactly_while_they_fit_unless_someone_has_chosen() {
    let kinds = |manifest: String| {
        Vec::from_iter(
            headers(&manifest)
                .into_iter()
                .map(|mut it| it["type"].take()),
        )
    };
    assert_eq!(kinds(with_adapters(&numbered(7), "")), ["Exact"; 8]);
    assert_eq!(
        kinds(with_adapters(&numbered(8), "")),
        ["RegularExpression"]
    );
    assert_eq!(kinds(with_adapters(&[], "regex")), ["Exact"]);
    let regex = config("ingress", json!({"loraModelRoutingStrategy": "regex"}));
    assert_eq!(
        kinds(with_adapters(&numbered(1), "exact") + &regex),
        ["Exact"; 2]
    );
    assert_eq!(
        headers(&(with_adapters(&numbered(1), "") + &regex))[0]["value"],
        "^publishers/default/models/(chat|adapter-0)$"
    );
    assert_fails(&with_adapters(&numbered(8), "exact"), "to \"regex\"");
    assert_fails(
        &with_adapters(&numbered(8), "glob"),
        "must be exact or regex",
    );
}

#[test]
fn no_expression_is_longer_than_the_gateway_api_takes() {
    let headers = headers(&with_adapters(&numbered(500), ""));
    let patterns = Vec::from_iter(headers.iter().map(|it| it["value"].as_str().unwrap()));
    assert!(patterns.len() > 1 && patterns.iter().all(|it| it.len() <= 4096));
    assert_eq!(patterns.concat().matches("adapter-").count(), 500);
}

proptest! {
    #![proptest_config(crate::properties::seeded(12))]

    #[test]
    fn an_adapters_name_is_no_wildcard(name in r"a[.+*?()|\[\]{^$\\-]{1,6}z") {
        let headers = headers(&with_adapters(std::slice::from_ref(&name), "regex"));
        let pattern = Regex::new(headers[0]["value"].as_str().unwrap()).unwrap();
        let matches = |name: &str| pattern.is_match(&format!("publishers/default/models/{name}"));
        prop_assert!(matches(&name) && matches("chat"));
        prop_assert!(!["a", "z", "az", "abz", "chatz"].into_iter().any(matches));
    }
}
