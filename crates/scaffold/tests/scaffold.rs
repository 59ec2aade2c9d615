//! Files in, a manifest or an error out.

use salver_api::manifest::to_yaml;
use salver_scaffold::{Choices, Error, Format, Model, Task};
use salver_storage::Env;

/// Each file is `PATH` or `PATH=CONTENT`.
async fn inspect(files: &[&str], format: Option<Format>) -> Result<Model, Error> {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("My_Model");
    for file in files {
        let (path, content) = file.split_once('=').unwrap_or((file, "1234"));
        let path = folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    let choices = Choices { name: None, format };
    Model::inspect(folder.to_str().unwrap(), &choices, &Env::default()).await
}

#[tokio::test]
async fn the_format_comes_from_the_files() {
    for (files, format) in [
        (&["iris.joblib", "requirements.txt"][..], Format::Sklearn),
        (&["model.pkl", "scaler.pkl"], Format::Sklearn),
        (&["a.ubj", "request.json={}"], Format::XgBoost),
        (&["a.json={\n \"learner\": {"], Format::XgBoost),
        (&["a.bst"], Format::XgBoost),
        (&["a.bst=tree\nversion=v4"], Format::LightGbm),
        (&["a.txt=tree\r\nversion=v4"], Format::LightGbm),
        (&["MLmodel", "model.pkl"], Format::MlFlow),
        (&["a.onnx", "config.json"], Format::Onnx),
        (&["a/1/model.onnx"], Format::Onnx),
        (&["1/saved_model.pb"], Format::TensorFlow),
        (&["a-1-of-2.gguf", "a-2-of-2.gguf"], Format::Gguf),
    ] {
        assert_eq!(inspect(files, None).await.unwrap().format, format);
    }
}

#[tokio::test]
async fn a_config_tells_the_task_and_copies_of_weights_do_not_count() {
    for (class, rest, extra, task) in [
        ("LlamaForCausalLM", "", "a", None),
        (
            "Qwen3ForCausalLM",
            "",
            "modules.json",
            Some(Task::Embedding),
        ),
        (
            "BertModel",
            r#","vocab_size":9"#,
            "a",
            Some(Task::Embedding),
        ),
        (
            "BertForSequenceClassification",
            r#","id2label":{"0":"a"}"#,
            "a",
            Some(Task::Reranking),
        ),
        (
            "BertForSequenceClassification",
            "",
            "a",
            Some(Task::Classification),
        ),
    ] {
        let config = format!(r#"config.json={{"architectures":["{class}"]{rest}}}"#);
        let files = [&*config, "model.safetensors", "pytorch_model.bin", extra];
        let model = inspect(&files, None).await.unwrap();
        assert_eq!((model.task, model.is_generative()), (task, task.is_none()));
        assert_eq!(model.weight_bytes, Some(4));
        assert_eq!(model.config.unwrap()["architectures"][0], class);
    }
}

#[tokio::test]
async fn nothing_is_guessed() {
    for (files, message) in [
        (
            &["a.pkl", "b.onnx"][..],
            "more than one model: a.pkl (sklearn), b.onnx (onnx)",
        ),
        (&["a.pkl", "b.pkl"], "a.pkl (sklearn), b.pkl (sklearn)"),
        (&["a.md", "run/b.onnx"], "which holds run/b.onnx, a.md"),
        (&["a.tar.gz"], "only a download would show its files"),
    ] {
        let error = inspect(files, None).await.unwrap_err();
        assert!(error.to_string().ends_with(message), "{error}");
        let help = miette::Diagnostic::help(&error).unwrap().to_string();
        assert!(help.contains("--format"), "{help}");
        let chosen = inspect(files, Some(Format::Onnx)).await.unwrap();
        assert_eq!(chosen.format, Format::Onnx);
    }
}

#[tokio::test]
async fn the_manifest_is_short() {
    let model = inspect(&["model.joblib"], None).await.unwrap();
    assert_eq!(
        to_yaml([&model.manifest("s3://models/mine")]),
        "apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: my-model
spec:
  predictor:
    model:
      modelFormat:
        name: sklearn
      storageUri: s3://models/mine
"
    );
}

#[tokio::test]
async fn a_remote_file_is_read_and_its_signature_is_not_shown() {
    let get = |body: &'static str| axum::routing::get(move || async move { body });
    let app = axum::Router::new()
        .route("/trees.bst", get("tree\nversion=v4\n"))
        .route("/notes.txt", get("hello"));
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async { axum::serve(socket, app).await });
    let inspect = async |file| {
        let uri = format!("http://{address}/{file}?signature=secret");
        Model::inspect(&uri, &Choices::default(), &Env::default()).await
    };

    let model = inspect("trees.bst").await.unwrap();
    assert_eq!((&*model.name, model.format), ("trees", Format::LightGbm));
    assert_eq!(model.weight_bytes, Some(16));
    for file in ["notes.txt", "missing.bst"] {
        let error = format!("{:?}", inspect(file).await.unwrap_err());
        assert!(error.contains(file) && !error.contains("secret"), "{error}");
    }
}

#[tokio::test]
async fn what_only_serve_does_is_named() {
    for (files, parts) in [
        (&["model.joblib"][..], &[][..]),
        (&["model.joblib", "requirements.txt"], &["requirements.txt"]),
        (
            &["a.onnx"],
            &["/v2/models/my-model/infer", "my-model/1/model.onnx"],
        ),
    ] {
        let gaps = inspect(files, None).await.unwrap().cluster_gaps(None);
        assert_eq!(gaps.len(), parts.len(), "{gaps:?}");
        assert!(
            gaps.iter().zip(parts).all(|(gap, part)| gap.contains(part)),
            "{gaps:?}"
        );
    }
}
