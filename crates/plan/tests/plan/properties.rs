//! Seeded property tests of merging and naming.

use std::io::Write;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;
use salver_plan::merge;

use super::*;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A container whose lists hold some of a few keys, in any order.
fn container(mark: &'static str) -> impl Strategy<Value = Value> {
    let keys = || subsequence(vec![1, 2, 3, 4, 5], 1..=5).prop_shuffle();
    (keys(), keys(), keys(), keys()).prop_map(move |(env, ports, mounts, args)| {
        let list = |keys: Vec<i32>, item: &dyn Fn(i32) -> Value| keys.into_iter().map(item).collect::<Value>();
        json!({
            "env": list(env, &|key| json!({"name": format!("V{key}"), "value": mark})),
            "ports": list(ports, &|key| json!({"containerPort": key, "name": mark})),
            "volumeMounts": list(mounts, &|key| json!({"mountPath": format!("/{key}"), "name": mark})),
            "args": list(args, &|key| json!(key.to_string())),
            "resources": {"limits": {mark: "1"}},
        })
    })
}

fn pod(mark: &'static str) -> impl Strategy<Value = Value> {
    let names = subsequence((0..12).collect::<Vec<_>>(), 8..=12).prop_shuffle();
    (names, proptest::collection::vec(container(mark), 12)).prop_map(|(names, mut containers)| {
        containers.truncate(names.len());
        containers.iter_mut().zip(names).for_each(|(container, name)| container["name"] = json!(format!("c{name}")));
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": {"containers": containers}})
    })
}

/// `None` where there is no kubectl, which CI does not allow.
fn kubectl_patch(base: &Value, patch: &Value) -> Option<Value> {
    let mut command = Command::new("kubectl");
    command
        .args([
            "patch",
            "--local",
            "-f-",
            "-ojson",
            "--patch",
            &patch.to_string(),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let Ok(mut kubectl) = command.spawn() else {
        assert!(std::env::var_os("CI").is_none(), "kubectl is missing");
        eprintln!("left out: kubectl is missing");
        return None;
    };
    kubectl
        .stdin
        .take()?
        .write_all(base.to_string().as_bytes())
        .unwrap();
    Some(serde_json::from_slice(&kubectl.wait_with_output().unwrap().stdout).unwrap())
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn strategic_merge_agrees_with_kubectl(mut base in pod("base"), patch in pod("patch")) {
        let Some(expected) = kubectl_patch(&base, &patch) else { return Ok(()) };
        merge::strategic(&mut base, patch);
        prop_assert_eq!(base, expected);
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn an_admitted_name_makes_only_valid_names(name in "[a-z](-predictor|-default|[a-z0-9]{1,9}){0,9}", namespace in "[a-z]{1,12}") {
        let spec = format!("predictor: {{{MODEL}}}, transformer: {{containers: [{{image: t}}]}}");
        let result = try_render(&service(&format!("name: '{name}', namespace: '{namespace}'"), &spec));
        let longest = format!("{name}-transformer").len() + "isvc.".len().max(namespace.len() + 1);
        prop_assert_eq!(result.is_ok(), longest <= 63, "{:?}", result.as_ref().err());
        if let Ok(objects) = result {
            prop_assert_eq!(&objects.1["url"], &format!("http://{name}-{namespace}.example.com"));
            let labels = objects.0.iter().flat_map(|object| object["metadata"]["labels"].as_object().unwrap().values());
            prop_assert!(labels.map(|value| value.as_str().unwrap().len()).max() <= Some(63));
        }
    }
}
