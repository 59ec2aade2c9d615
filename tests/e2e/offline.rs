//! `salver check`, `render` and `pull`, as a user calls them.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::operator::service;
use crate::support::{Run, SALVER, repo};

/// The exit code, standard output and standard error of a command run among these files.
fn salver(files: &[(&str, &str)], arguments: &[&str]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), text).unwrap();
    }
    let output = Command::new(SALVER)
        .args(arguments)
        .current_dir(&folder)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn render_prints_children_and_passes_over_other_kinds() {
    let files = [
        ("a.yaml", &*service("iris", "", "")),
        ("b.json", r#"{"apiVersion": "v1", "kind": "Namespace"}"#),
        ("notes.txt", "["),
    ];
    let (code, output, errors) = salver(&files, &["render", ".", "-n", "team", "-ojson", "--pods"]);
    assert_eq!((code, errors.as_str()), (0, ""));
    let list: Value = serde_json::from_str(&output).unwrap();
    let items = list["items"].as_array().unwrap();
    assert_eq!(
        items.iter().map(|item| &item["kind"]).collect::<Vec<_>>(),
        [
            "Service",
            "Deployment",
            "Ingress",
            "HorizontalPodAutoscaler",
            "Pod"
        ]
    );
    assert!(
        items
            .iter()
            .all(|item| item["metadata"]["namespace"] == "team")
    );

    let piped = Command::new(SALVER)
        .args(["render", "-f", "-"])
        .input(files[0].1)
        .run();
    assert_eq!(piped, salver(&files, &["render", "a.yaml"]).1);
}

#[test]
fn check_names_the_file_line_and_nearest_field() {
    let example = fs::read_to_string(repo("examples/iris.yaml")).unwrap();
    assert_eq!(
        salver(&[("iris.yaml", &example)], &["check", "iris.yaml"]).0,
        0
    );

    let line = example
        .lines()
        .position(|line| line.contains("storageUri:"))
        .unwrap()
        + 1;
    let (code, output, errors) = salver(
        &[("iris.yaml", &example.replace("storageUri:", "storageURI:"))],
        &["check", "iris.yaml"],
    );
    assert_eq!((code, output.as_str()), (1, ""));
    let expected = format!(
        "iris.yaml:{line}: error: InferenceService iris: spec.predictor.model.storageURI: unknown \
         field; did you mean `storageUri`?"
    );
    assert!(errors.contains(&expected), "{errors}");

    let (code, _, errors) = salver(
        &[(
            "iris.yaml",
            &example.replace("name: sklearn", "name: other"),
        )],
        &["check", "iris.yaml"],
    );
    assert!(
        code == 1 && errors.contains("no runtime supports the model format \"other\""),
        "{errors}"
    );
}

#[test]
fn a_failure_exits_with_1_and_a_wrong_call_with_2() {
    let (code, _, errors) = salver(&[], &["check", "absent.yaml"]);
    assert!(
        code == 1 && errors.contains("cannot read absent.yaml"),
        "{errors}"
    );
    let (code, _, errors) = salver(&[], &["check", "/dev/zero"]);
    assert!(code == 1 && errors.contains("16 MiB"), "{errors}");
    for call in [
        &["check"][..],
        &["render", "-oxml", "."],
        &["pull", "a", "b", "c"],
        &["chek", "."],
        &["operator", "--webhook-url=http://a"],
    ] {
        assert_eq!(salver(&[], call).0, 2, "{call:?}");
    }
}

#[test]
fn bare_pairs_of_uri_and_folder_mean_pull() {
    let (model, folder) = (repo("examples/iris"), tempfile::tempdir().unwrap());
    Command::new(SALVER)
        .arg(format!("file://{}", model.display()))
        .arg(folder.path())
        .run();
    assert_eq!(
        fs::read(folder.path().join("model.joblib")).unwrap(),
        fs::read(model.join("model.joblib")).unwrap()
    );
}

#[test]
fn check_reads_subfolders_and_passes_over_what_is_no_manifest() {
    let (good, other) = (service("good", "", ""), service("other", "", ""));
    let files = [
        ("apps/good.yaml", &*good),
        ("apps/team/deep/other.yml", &*other),
        (
            "apps/team/model/config.json",
            r#"{"kind": "bert", "vocab": {"apiVersion": 7}}"#,
        ),
        ("apps/team/model/conda.yaml", "dependencies: [pip]"),
        ("apps/.github/broken.yaml", "["),
        ("apps/chart/Chart.yaml", "apiVersion: v2"),
    ];
    let (code, _, errors) = salver(&files, &["check", "apps", "apps/good.yaml"]);
    assert_eq!((code, errors.lines().count()), (0, 2), "{errors}");
    assert!(
        errors.contains("apps/chart: warning: this Helm chart")
            && errors.contains("2 services are valid")
    );

    for broken in [
        "a: [",
        "kind: InferenceService",
        &other.replace("InferenceService", "Predictor"),
        &other.replace("predictor", "predictr"),
    ] {
        let (code, _, errors) = salver(
            &[files[0], ("apps/team/a.yaml", broken)],
            &["check", "apps"],
        );
        assert!(
            code == 1 && errors.starts_with("apps/team/a.yaml:"),
            "{errors}"
        );
    }
}

#[test]
fn a_path_with_no_object_is_an_error() {
    let files = [
        ("good.yaml", &*service("good", "", "")),
        ("empty.yaml", "---\n# Source: a\n"),
        ("none/a.yaml", ""),
    ];
    for command in ["check", "render", "serve"] {
        for (path, name) in [
            ("-", "<stdin>"),
            ("empty.yaml", "empty.yaml"),
            ("none", "none"),
        ] {
            let (code, _, errors) = salver(&files, &[command, "good.yaml", path]);
            assert!(
                code == 1
                    && errors.contains(&format!("{name}: error: there is no Kubernetes object")),
                "{errors}"
            );
        }
    }
}

#[test]
fn check_reports_in_json_and_fails_on_a_warning_if_strict() {
    let example = fs::read_to_string(repo("examples/iris.yaml")).unwrap();
    let report = |manifest: &str, more: &[&str]| {
        let (code, output, _) = salver(
            &[("a.yaml", manifest)],
            &[&["check", "a.yaml", "-o", "json"], more].concat(),
        );
        (code, serde_json::from_str::<Value>(&output).unwrap())
    };
    assert_eq!(
        report(&example, &["--strict"]),
        (0, json!({"valid": true, "services": 1, "problems": []}))
    );

    let line = example
        .lines()
        .position(|line| line.contains("storageUri:"))
        .unwrap()
        + 1;
    let (code, misspelt) = report(&example.replace("storageUri:", "storageURI:"), &[]);
    let expected = json!({
        "level": "error", "file": "a.yaml", "line": line, "object": "InferenceService iris", "help": null,
        "field": "spec.predictor.model.storageURI", "message": "unknown field; did you mean `storageUri`?",
    });
    assert_eq!(
        (code, &misspelt["valid"], &misspelt["problems"]),
        (1, &json!(false), &json!([expected]))
    );
    assert_eq!(report("a: [", &[]).1["problems"][0]["file"], "a.yaml");

    let unloadable = example
        .replace("name: sklearn", "name: lightgbm")
        .replace("./iris", "s3://models/model.txt");
    for (more, expected) in [(&[][..], 0), (&["--strict"], 1)] {
        let (code, report) = report(&unloadable, more);
        assert_eq!((code, &report["valid"]), (expected, &json!(expected == 0)));
        assert!(
            report["problems"][0]["message"]
                .as_str()
                .unwrap()
                .contains("ends in .bst"),
            "{report}"
        );
    }
}

/// Runs `salver check` on `text` with this many MiB for its heap, and gives its standard error.
fn check_within(mebibytes: u32, text: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let script = format!(r#"ulimit -d {} && exec "$0" check "$1""#, mebibytes << 10);
    let output = Command::new("sh")
        .args(["-c", &script, SALVER])
        .arg(file.path())
        .output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

#[test]
fn check_reads_a_file_of_tiny_mappings_in_bounded_memory() {
    // An eighth of the largest file, and of the memory that such a file may take.
    let mappings = "{a: 1},".repeat((2 << 20) / 7);
    for (head, result) in [
        (
            "apiVersion: v1\nkind: Thing",
            "no service among the manifests",
        ),
        ("a: b", "this is no Kubernetes object"),
    ] {
        let said = check_within(80, &format!("{head}\nitems: [{mappings}]"));
        assert!(said.contains(result), "{said}");
    }
}

#[test]
fn check_refuses_an_object_that_no_api_server_would_take() {
    let text = service("iris", &format!("a: {}", "x".repeat(3 << 20)), "");
    let said = check_within(80, &text);
    assert!(said.contains("the API server's limit of 3 MiB"), "{said}");
}

#[test]
fn check_keeps_the_children_of_one_service_at_a_time() {
    let services = String::from_iter(
        (0..500).map(|n| format!("---\n{}\n", service(&format!("m{n}"), "", ""))),
    );
    let said = check_within(30, &services);
    assert!(said.contains("500 services are valid"), "{said}");
}
