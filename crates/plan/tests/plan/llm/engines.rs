//! Which engine runs, and what its pod must give it.

use super::*;

const SGLANG: &str = "runtime: kserve-llm-sglang";

#[test]
fn sglang_gets_its_own_preset_and_its_runtimes_image() {
    let objects = render(&chat(&format!("{MODEL}, {SGLANG}, trustRemoteCode: true")));
    let engine = objects.at(ENGINE, CONTAINER);
    assert_eq!(engine["image"], "docker.io/lmsysorg/sglang:v0.5.14");
    assert!(
        engine["command"]
            .to_string()
            .contains("sglang.launch_server")
    );
    assert_eq!(engine["args"], json!(["--trust-remote-code"]));
    assert_eq!(
        objects.1["appliedConfigs"],
        json!([
            {"name": "kserve-config-sglang-template", "namespace": "kserve", "source": "Preset"},
            {"name": "kserve-llm-sglang", "source": "ServingRuntime"},
        ])
    );
    assert_fails(
        &chat(&format!("{MODEL}, {SGLANG}, prefill: {{}}")),
        "spec.prefill: is for vLLM only",
    );
}

#[test]
fn a_runtime_goes_over_the_presets_and_under_the_service() {
    let own = |more: &str| {
        runtime(
            "own",
            &format!("containers: [{{name: main, image: pinned}}], {more}"),
        )
    };
    let prefill = "prefill: {template: {containers: [{name: main, image: written}]}}";
    let manifest = chat(&format!("{MODEL}, runtime: own, {prefill}"));
    let objects = render(&(manifest.clone() + &own("")));
    let image = |name| objects.at(name, CONTAINER)["image"].clone();
    assert_eq!(
        [image(ENGINE), image("Deployment/chat-kserve-prefill")],
        ["pinned", "written"]
    );

    assert_fails(&manifest, "there is no ServingRuntime \"own\"");
    assert_fails(&(manifest + &own("disabled: true")), "own is disabled");
    assert_fails(
        &chat(&format!("{MODEL}, runtime: kserve-vllmserver")),
        "no container named main",
    );
}

#[test]
fn remote_code_is_trusted_only_when_asked_for() {
    let args = |more: &str| {
        render(&chat(&format!("{MODEL}, {more}"))).at(ENGINE, CONTAINER)["args"].clone()
    };
    assert_eq!(
        args("trustRemoteCode: true"),
        json!(["--trust-remote-code"])
    );
    assert_eq!(
        [args("trustRemoteCode: false"), args("")],
        [Value::Null, Value::Null]
    );
}

#[test]
fn shared_memory_has_room_for_an_offloaded_cache() {
    let limit = |more: &str| {
        let objects = render(&chat(&format!(
            "{MODEL}, kvCacheOffloading: {{cpu: 10Gi}}, {more}"
        )));
        let mut volumes = objects
            .at(ENGINE, "/spec/template/spec/volumes")
            .as_array()
            .unwrap()
            .iter();
        volumes.find(|it| it["name"] == "dshm").unwrap()["emptyDir"]["sizeLimit"].clone()
    };
    assert_eq!(limit(""), "11Gi");
    assert_eq!(
        limit("template: {volumes: [{name: dshm, emptyDir: {sizeLimit: 12Gi}}]}"),
        "12Gi"
    );
}

#[test]
fn the_launch_script_tells_vllm_its_pods_address() {
    let objects = render(&chat(&format!("{MODEL}, prefill: {{}}")));
    for workload in [ENGINE, "Deployment/chat-kserve-prefill"] {
        let engine = objects.at(workload, CONTAINER);
        assert!(engine["env"].to_string().contains("status.podIP"));
        let script = engine["command"][2].as_str().unwrap();
        let script = script.replace("exec vllm", "echo $VLLM_NIXL_SIDE_CHANNEL_HOST");
        let launched = |address: &str| {
            let mut shell = std::process::Command::new("/bin/bash");
            shell
                .args(["-c", &script])
                .env_clear()
                .env("PATH", "")
                .env("ENGINE_IP", address);
            String::from_utf8(shell.output().unwrap().stdout).unwrap()
        };
        let (v4, v6) = (launched("10.0.0.7"), launched("fd00::7"));
        assert!(
            v4.starts_with("10.0.0.7 serve") && !v4.contains("--host"),
            "{v4}"
        );
        assert!(
            v6.starts_with("fd00::7 serve") && v6.contains(" --host=:: "),
            "{v6}"
        );
    }
}
