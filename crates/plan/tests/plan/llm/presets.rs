//! Merging and templates.

use proptest::prelude::*;

use super::*;

fn with_command(word: &str, rest: &str) -> String {
    let template = format!(
        "template: {{containers: [{{name: main, command: [{}]}}]}}",
        json!(word)
    );
    chat(&format!("{MODEL}, baseRefs: [{{name: mine}}], {rest}")) + &llm_config("mine", &template)
}

fn expanded(word: &str, rest: &str) -> Value {
    render(&with_command(word, rest))
        .at(ENGINE, &format!("{CONTAINER}/command/0"))
        .clone()
}

#[test]
fn every_built_in_preset_passes_admission() {
    let presets =
        salver_plan::catalog::all(&Installation::default()).filter(|(kind, _)| kind.is_converted());
    let presets = Vec::from_iter(presets.map(|(_, preset)| preset));
    assert_eq!(presets.len(), 15);
    assert_eq!(findings(&manifest::to_yaml(&presets), true), "");
}

#[test]
fn trimming_stops_at_a_line_break() {
    assert_eq!(
        expanded("a \\\n  {{- if true -}}  b {{- end -}} \nc", ""),
        "a \\\nb\nc"
    );
}

#[test]
fn a_pointer_to_zero_is_true_and_an_absent_one_is_false() {
    assert_eq!(expanded("{{ or .Spec.Replicas 7 }}", "replicas: 0"), "0");
    assert_eq!(expanded("{{ or .Spec.Replicas 7 }}", ""), "7");
    assert_eq!(
        expanded(
            "{{ shutdownTimeout .Spec.Template 15 }}",
            "template: {terminationGracePeriodSeconds: 0}"
        ),
        "0"
    );
}

#[test]
fn a_config_with_a_broken_template_is_refused_with_the_cause() {
    assert_fails(&with_command("{{ .Spec.Modle.Name }}", ""), "Modle");
    assert_fails(&with_command("{{ if }}", ""), "{{ if }}");
    assert_fails(
        &with_command("{{ ChildName 1 }}", ""),
        "ChildName NAME SUFFIX",
    );
}

#[test]
fn no_template_takes_the_stack_the_memory_or_all_the_time() {
    let branches = |count| format!("{{{{if 0}}}}{}{{{{end}}}}x", "{{else if 0}}".repeat(count));
    assert_eq!(expanded(&branches(64), ""), "x");
    assert_eq!(
        expanded(
            r#"{{ printf "%s-%03d" .Name 7 | urlquery }}{{ range 2 }}{{ print . }}{{ end }}"#,
            ""
        ),
        "chat-00701"
    );
    for (template, limit) in [
        (branches(3000), "64 else branches"),
        (
            "{{ $x := .Name }}{{ range 40 }}{{ $x = print $x $x }}{{ end }}".to_owned(),
            "arguments of print",
        ),
        (
            r#"{{ range 999 }}{{ $x := printf "%60000d" 1 }}{{ end }}"#.to_owned(),
            "4 MiB",
        ),
        (
            format!("{{{{ printf `{}` 1 }}}}", "%60000[1]d".repeat(9000)),
            "arguments of printf",
        ),
        (
            format!(
                "{{{{ range 999 }}}}{}{{{{ end }}}}",
                "{{ $x := 1 }}".repeat(9000)
            ),
            "with a range",
        ),
        (
            r#"{{ define "a" }}x{{ end }}{{ template "a" }}"#.to_owned(),
            "define and block",
        ),
    ] {
        assert_fails(&with_command(&template, ""), limit);
    }
    let large = json!(format!(
        "{{{{ range 999 }}}}{}{{{{ end }}}}",
        "x".repeat(1000)
    ));
    let many = format!(
        "template: {{containers: [{{name: main, args: {}}}]}}",
        json!(vec![large; 5])
    );
    assert_fails(&(chat(MODEL) + &llm_config("many", &many)), "4 MiB");
}

#[test]
fn a_script_is_found_behind_the_shells_options() {
    for options in [
        "-ceuo, pipefail",
        "-c, -o, pipefail",
        "-o, pipefail, -c",
        "-c, +x, --",
    ] {
        let command = format!("[bash, {options}, 'serve {{{{ .Spec.Model.Name }}}}']");
        let config = llm_config(
            "mine",
            &format!("template: {{containers: [{{name: main, command: {command}}}]}}"),
        );
        let service =
            chat("model: {uri: 'hf://org/model', name: 'x;id'}, baseRefs: [{name: mine}]");
        assert_fails(&(service + &config), "into a shell script");
    }
}

#[test]
fn the_merged_spec_must_be_valid() {
    let scaled = llm_config("scaled", "scaling: {maxReplicas: 3, wva: {hpa: {}}}");
    assert_fails(
        &(chat(&format!(
            "{MODEL}, replicas: 1, baseRefs: [{{name: scaled}}]"
        )) + &scaled),
        "together with replicas",
    );
    assert_fails(
        &(chat(&format!(
            "{MODEL}, worker: {{}}, baseRefs: [{{name: scaled}}]"
        )) + &scaled),
        "needs data or pipeline",
    );
    assert_fails(
        &chat(&format!("{MODEL}, baseRefs: [{{name: absent}}]")),
        "no LLMInferenceServiceConfig \"absent\"",
    );
}

#[test]
fn a_route_with_only_hostnames_keeps_the_presets_rules() {
    let objects = render(&chat(&format!(
        "{MODEL}, router: {{route: {{http: {{spec: {{hostnames: [chat.test]}}}}}}}}"
    )));
    let route = objects.at("HTTPRoute/chat-kserve-route", "/spec");
    assert_eq!(
        (
            &route["hostnames"],
            &route["rules"][0]["backendRefs"][0]["name"]
        ),
        (&json!(["chat.test"]), &json!("chat-kserve-workload-svc"))
    );
}

#[test]
fn an_outdated_scheduler_plugin_is_named() {
    let scheduler = "scheduler: {config: {inline: {apiVersion: llm-d.ai/v1alpha1, kind: \
                     EndpointPickerConfig, plugins: [{type: pd-profile-handler}]}}}";
    assert_fails(
        &chat(&format!("{MODEL}, router: {{{scheduler}}}")),
        "pd-profile-handler; use disagg-profile-handler",
    );
}

proptest! {
    #![proptest_config(crate::properties::seeded(12))]

    #[test]
    fn every_child_has_a_name_of_its_own_that_fits(name in "[a-z][a-z0-9-]{20,61}[a-z0-9]") {
        let spec = format!("{MODEL}, prefill: {{}}, router: {{route: {{}}, scheduler: {{tokenizer: {{}}}}}}");
        let objects = render(&object("LLMInferenceService", &format!("name: {name}"), &spec)).0;
        let names = objects.iter().map(|object| (object["kind"].to_string(), object["metadata"]["name"].as_str().unwrap()));
        let names = std::collections::BTreeSet::from_iter(names);
        prop_assert_eq!(names.len(), objects.len());
        prop_assert!(names.iter().all(|(_, name)| name.len() <= 63 && !name.ends_with('-')), "{names:?}");
    }
}
