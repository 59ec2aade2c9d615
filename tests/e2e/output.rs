//! What the commands print with no cluster, word for word. `INSTA_UPDATE=always` renews the
//! snapshots.

use insta::assert_snapshot;

use crate::support::Transcript;

const IRIS: &str = "\
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://models/iris
";

/// A valid manifest, and one with each sort of fault.
fn among_manifests() -> Transcript<'static> {
    let mut transcript = Transcript::offline();
    transcript
        .file("iris.yaml", IRIS)
        .file("typo.yaml", &IRIS.replace("storageUri", "storageUrl"))
        .file("format.yaml", &IRIS.replace("sklearn", "unheard-of"))
        .file("runtime.yaml", &format!("{IRIS}      runtime: mine\n"))
        .file("key.yaml", &format!("{IRIS}      storage: {{key: a}}\n"))
        .file("broken.yaml", "kind: [")
        .file("empty.yaml", "")
        .file("other.yaml", "{apiVersion: v1, kind: Namespace}");
    transcript
}

#[test]
fn wrong_arguments() {
    let mut transcript = Transcript::offline();
    transcript
        .run("stauts")
        .run("check")
        .run("status -n Upper")
        .run("rollout update")
        .run("handback --force --dry-run")
        .run("operator --webhook-url http://here")
        .run("operator --pin-presets perhaps")
        .run("status")
        .run("install --kubeconfig missing");
    assert_snapshot!(transcript.take());
}

#[test]
fn render() {
    let mut transcript = among_manifests();
    assert_snapshot!("render", transcript.run("render iris.yaml --pods").take());
    transcript
        .run("render other.yaml -o json")
        .run("render typo.yaml")
        .run("render runtime.yaml")
        .run("render missing.yaml");
    assert_snapshot!("render_errors", transcript.take());
}

#[test]
fn check() {
    let mut transcript = among_manifests();
    for (name, flag) in [("check_text", ""), ("check_json", "-o json")] {
        for arguments in [
            "iris.yaml",
            "other.yaml",
            "typo.yaml",
            "format.yaml",
            "runtime.yaml",
            "key.yaml",
            "key.yaml --strict",
            "broken.yaml empty.yaml missing.yaml",
        ] {
            transcript.run(&format!("check {arguments} {flag}"));
        }
        assert_snapshot!(name, transcript.take());
    }
}

#[test]
fn pull_errors() {
    let mut transcript = Transcript::offline();
    transcript
        .run("pull")
        .run("pull a out b")
        .run("pull a s3://bucket/out")
        .run("pull ftp://localhost/model out")
        .run("pull ./missing out")
        .run("pull hf:// out")
        .run("pull oci:// out");
    assert_snapshot!(transcript.take());
}
