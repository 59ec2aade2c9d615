//! What the pod webhook adds.

use salver_plan::{View, inject};

use super::*;

fn variable<'a>(objects: &'a Objects, name: &str) -> &'a Value {
    let env = objects
        .at("Pod/iris-predictor", "/spec/initContainers/0/env")
        .as_array()
        .unwrap();
    env.iter()
        .find(|variable| variable["name"] == name)
        .unwrap_or_else(|| panic!("{name} is not set"))
}

fn secret(name: &str, fields: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: \
         {{{fields}}}}}\n"
    )
}

#[test]
fn s3_settings_fall_back_to_the_service_account_and_keys_travel_by_reference() {
    let annotations = "{serving.kserve.io/s3-endpoint: 'http://minio:9000', \
                       serving.kserve.io/s3-region: account}";
    let account = format!(
        "---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: default, annotations: \
         {annotations}}}, secrets: [{{name: s3}}, {{name: web}}]}}\n"
    );
    let secrets = secret(
        "s3",
        "AWS_ACCESS_KEY_ID: private, AWS_SECRET_ACCESS_KEY: private, AWS_DEFAULT_REGION: secret",
    ) + &secret("web", "https-host: example.test, headers: private");
    let objects = render(&(iris(MODEL) + &account + &secrets));
    assert_eq!(
        variable(&objects, "AWS_ENDPOINT_URL")["value"],
        "http://minio:9000"
    );
    assert_eq!(variable(&objects, "AWS_DEFAULT_REGION")["value"], "secret");
    assert_eq!(
        variable(&objects, "example.test-headers")["valueFrom"]["secretKeyRef"]["key"],
        "headers"
    );
    assert!(!format!("{objects:?}").contains("private"));
}

#[test]
fn storage_config_turns_a_path_into_a_uri() {
    let model = iris(
        "model: {modelFormat: {name: sklearn}, storage: {key: main, path: /iris, parameters: \
         {region: north}}}",
    );
    assert_fails(&model, "the Secret \"storage-config\" does not exist");
    assert_fails(
        &(model.clone() + &secret("storage-config", r#"main: '{"type": "s3"}'"#)),
        "needs a bucket",
    );
    let objects =
        render(&(model + &secret("storage-config", r#"main: '{"type": "s3", "bucket": "b"}'"#)));
    assert_eq!(
        objects.at("Pod/iris-predictor", "/spec/initContainers/0/args"),
        &json!(["s3://b/iris", "/mnt/models"])
    );
    assert_eq!(
        variable(&objects, "STORAGE_OVERRIDE_CONFIG")["value"],
        r#"{"region":"north"}"#
    );
}

#[test]
fn an_oci_reference_never_becomes_shell_syntax() {
    assert_fails(
        &iris(r#"sklearn: {storageUri: "oci://a'; reboot; '"}"#),
        "not an image reference",
    );
}

#[test]
fn injecting_twice_changes_nothing() {
    for uri in [
        "s3://m/a",
        "pvc://claim/a",
        "oci://m:1",
        "oci+native://m:1",
        "oci+fetch://m:1",
    ] {
        let world = world(&iris(&format!(
            "sklearn: {{storageUri: '{uri}'}}, logger: {{mode: all}}, batcher: {{}}"
        )));
        let pods = world
            .pods(&world.render().next().unwrap().1.unwrap())
            .unwrap();
        assert!(
            json!(pods[0].spec.as_ref().unwrap().containers[0].volume_mounts)
                .to_string()
                .contains("/mnt"),
            "{uri}"
        );
        let mut again = pods[0].clone();
        inject::inject(&mut again, "default", &View::new(&world)).unwrap();
        assert_eq!(again, pods[0], "{uri}");
    }
}

#[test]
fn one_file_of_a_claim_lands_in_the_folder_that_its_server_searches() {
    for (path, argument, mounted) in [
        (
            "a/iris.joblib",
            "--model_dir=/mnt/models",
            "/mnt/models/iris.joblib",
        ),
        ("a/v1.0", "--model_dir=/mnt/models", "/mnt/models"),
        ("a/iris.joblib", "--file=/mnt/models", "/mnt/models"),
    ] {
        let server = runtime(
            "own",
            &format!(
                "supportedModelFormats: [{{name: own}}], containers: [{{name: kserve-container, \
                 image: i, args: ['{argument}']}}]"
            ),
        );
        let model = format!(
            "model: {{modelFormat: {{name: own}}, runtime: own, storageUri: 'pvc://claim/{path}'}}"
        );
        let objects = render(&(iris(&model) + &server));
        let mount = objects.at("Pod/iris-predictor", "/spec/containers/0/volumeMounts/0");
        assert_eq!([&mount["subPath"], &mount["mountPath"]], [path, mounted]);
    }
}
