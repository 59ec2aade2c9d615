//! A model's file, folder or URI in place of a manifest.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::edits::under_load;
use super::mlserver::shared_cache;
use super::{Project, Server, failure, model, serve_command};
use crate::support::{Request, Run, Transcript, provided, repo};

const IRIS: [[f64; 4]; 2] = [[6.8, 2.8, 4.8, 1.4], [5.0, 3.4, 1.5, 0.2]];

fn served(source: impl AsRef<Path>, cache: &Path, name: &str) -> Server {
    let mut server = Server::start(serve_command(source.as_ref(), cache).args(["--name", name]));
    server.process.wait_for_log("curl ");
    server
}

/// The response to the line that it printed.
fn as_printed(server: &mut Server) -> Value {
    let curl = server.process.wait_for_log("curl ");
    let mut shell = Command::new("sh");
    serde_json::from_str(&shell.args(["-c", &curl]).env("no_proxy", "*").run()).unwrap()
}

#[test]
fn what_is_no_model_says_why() {
    let mut transcript = Transcript::offline();
    for file in [
        "two/a.joblib",
        "two/b.onnx",
        "data/a.csv",
        "data/run/a.pkl",
        "a.tar.gz",
    ] {
        transcript.file(file, "");
    }
    let manifest = fs::read_to_string(repo("examples/iris.yaml")).unwrap();
    transcript
        .file("iris.yaml", &manifest)
        .file("broken/model.joblib", "")
        .file("broken/iris.yaml", "apiVersion: [")
        .file("llm/model.safetensors", "")
        .file(
            "llm/config.json",
            r#"{"architectures": ["GPT2LMHeadModel"]}"#,
        )
        .run("serve two")
        .run("serve data")
        .run("serve data/a.csv")
        .run("serve a.tar.gz")
        .run("serve absent.joblib")
        .run("serve broken")
        .run("serve ftp://user:secret@localhost/a.joblib")
        .run("serve two --format keras")
        .run("serve two/a.joblib --name Iris")
        .run("serve two/a.joblib two/b.onnx --name iris")
        .run("serve two/a.joblib data/run/a.pkl")
        .run("serve iris.yaml --name iris")
        .run("serve --listen 0 two --format pmml")
        .run("serve --listen 0 llm --format huggingface");
    insta::assert_snapshot!(transcript.take());
}

#[test]
fn check_names_what_only_serve_does() {
    let service = |name: &str, format: &str, rest: &str| {
        format!(
            "apiVersion: serving.kserve.io/v1beta1\nkind: InferenceService\nmetadata: {{name: {name}}}\n\
             spec: {{predictor: {{model: {{modelFormat: {{name: {format}}}, {rest}}}}}}}\n"
        )
    };
    let mut transcript = Transcript::offline();
    transcript
        .file("model/model.joblib", "")
        .file("model/requirements.txt", "")
        .file("a.yaml", &service("a", "sklearn", "storageUri: ./model"))
        .file(
            "b.yaml",
            &service(
                "b",
                "sklearn",
                "storageUri: 's3://a/b', protocolVersion: v2",
            ),
        )
        .file(
            "c.yaml",
            &service(
                "c",
                "onnx",
                "storageUri: 's3://a/c.onnx', protocolVersion: v2",
            ),
        )
        .run("check --strict a.yaml b.yaml")
        .run("check --strict c.yaml");
    insta::assert_snapshot!(transcript.take());
}

#[test]
fn a_file_runs_on_the_scikit_learn_that_it_names_and_is_followed() {
    let (Some(project), Some(cache)) = (Project::new(), shared_cache()) else {
        return;
    };
    let Some(python) = provided("SALVER_TEST_FORMATS_PYTHON") else {
        return;
    };
    let file = project.path("My_Iris.joblib");
    fs::copy(repo("examples/iris/model.joblib"), &file).unwrap();
    let mut server = Server::ready(&mut serve_command(&file, &cache), &["my-iris"]);
    assert_eq!(server.predict("my-iris", json!(IRIS)), json!([1, 0]));

    let url = server.url("/default/my-iris/v1/models/my-iris:predict");
    under_load(&url, json!({"instances": IRIS}), || {
        // With another version than the example's, and compressed.
        let train = "import joblib, sys, sklearn.dummy as it
model = it.DummyClassifier(strategy='constant', constant=7).fit([[0] * 4], [7])
joblib.dump(model, sys.argv[1], compress=3)";
        Command::new(python).args(["-c", train]).arg(&file).run();
        server.process.wait_for_log("has taken over");
    });
    assert_eq!(server.predict("my-iris", json!(IRIS)), json!([7, 7]));
    assert!(!server.process.log().contains("InconsistentVersionWarning"));

    fs::write(&file, "half a file").unwrap();
    server
        .process
        .wait_for_log("The earlier version of my-iris still serves");
    assert_eq!(server.predict("my-iris", json!(IRIS)), json!([7, 7]));
}

#[test]
fn a_model_that_cannot_load_fails_once_with_the_line_to_add() {
    let (Some(project), Some(cache)) = (Project::new(), shared_cache()) else {
        return;
    };
    // It needs a module that the example's scikit-learn lacks.
    project.write(
        "model/model.pkl",
        "V_sklearn_version\np0\nV1.2.2\np1\ncsklearn.gone\nTree\n.",
    );
    let requirements = fs::read(repo("examples/iris/requirements.txt")).unwrap();
    project.write("model/requirements.txt", requirements);
    let message = failure(&mut serve_command(&project.path("model"), &cache));
    assert!(!message.contains("restarting"), "{message}");
    for part in [
        "cannot load its model: ModuleNotFoundError: No module named 'sklearn.gone'",
        "put the line scikit-learn==1.2.2 in the requirements.txt",
    ] {
        assert!(message.contains(part), "{part}: {message}");
    }
}

#[test]
fn a_uri_is_served_again_with_no_network() {
    let Some(cache) = shared_cache() else { return };
    let Some(python) = provided("SALVER_TEST_KSERVE_PYTHON") else {
        return;
    };
    let mut web = Command::new(python);
    web.args(["-u", "-m", "http.server", "--bind=127.0.0.1", "0"]);
    let mut web = crate::support::Background::start("web", web.current_dir(repo("examples/iris")));
    let line = web.wait_for_log("Serving HTTP");
    let origin = line.split(['(', ')']).nth(1).unwrap();
    let uri = format!("{origin}model.joblib?token=hush");
    let mut command = serve_command(uri.as_ref(), &cache);
    command.env("no_proxy", "*");

    let first = Server::ready(&mut command, &["model"]);
    drop(web);
    let second = Server::ready(&mut command, &["model"]);
    assert!(second.process.log().contains("serving the cached copy"));
    for server in [first, second] {
        assert_eq!(server.predict("model", json!(IRIS)), json!([1, 0]));
        assert!(!server.process.log().contains("hush"));
    }
}

#[test]
#[ignore = "slow: tests/run --all"]
fn an_onnx_model_takes_its_own_inputs_in_either_protocol() {
    let Some(cache) = shared_cache() else { return };
    let uri = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx";
    let server = served(uri, &cache, "minilm");
    let metadata = server.get("/v2/models/minilm");
    assert_eq!(metadata["inputs"][0]["name"], "input_ids");

    let row = json!({"input_ids": [101, 7592, 102], "attention_mask": [1, 1, 1], "token_type_ids": [0, 0, 0]});
    let tensor =
        |(name, data)| json!({"name": name, "datatype": "INT64", "shape": [1, 3], "data": data});
    let mut inputs = Vec::from_iter(row.as_object().unwrap().iter().map(tensor));
    let v2 = server.post("/v2/models/minilm/infer", json!({"inputs": inputs}));
    assert_eq!(v2["outputs"][0]["shape"], json!([1, 3, 384]));
    let v1 = server.post("/v1/models/minilm:predict", json!({"instances": [row]}));
    assert_eq!(v1["predictions"][0][1][0], v2["outputs"][0]["data"][384]);

    let infer = |inputs: &[Value]| {
        let url = server.url("/v2/models/minilm/infer");
        server.ask(Request::post(url, json!({"inputs": inputs})))
    };
    let (status, body) = infer(&inputs[1..]);
    assert!(
        status == 400 && body.to_string().contains("attention_mask"),
        "{body}"
    );
    inputs[0]["data"][0] = json!(0.5);
    assert_eq!(infer(&inputs).0, 400);
}

#[test]
#[ignore = "slow: tests/run --all"]
fn hugging_face_models_embed_rerank_and_classify() {
    let Some(cache) = shared_cache() else { return };
    let mut server = served(
        "hf://sentence-transformers/all-MiniLM-L6-v2",
        &cache,
        "embed",
    );
    assert_eq!(as_printed(&mut server)["usage"]["prompt_tokens"], 4);
    let (path, texts) = (
        "/default/embed/openai/v1/embeddings",
        ["a cat", "a kitten", "tax law"],
    );
    let found = server.post(path, json!({"model": "embed", "input": texts}));
    let vector = |row: usize| found["data"][row]["embedding"].as_array().unwrap();
    let cosine = |row| -> f64 {
        let pairs = vector(0).iter().zip(vector(row));
        pairs
            .map(|(a, b)| a.as_f64().unwrap() * b.as_f64().unwrap())
            .sum()
    };
    assert!((cosine(0) - 1.0).abs() < 1e-4 && cosine(1) > 0.7 && cosine(2) < 0.3);
    let predicted = server.post("/v1/models/embed:predict", json!({"instances": texts}));
    assert_eq!(predicted["predictions"][1], found["data"][1]["embedding"]);
    for body in [
        json!({"model": "embed", "input": [1]}),
        json!({"input": "a"}),
        json!([]),
    ] {
        assert_eq!(server.ask(Request::post(server.url(path), body)).0, 400);
    }

    let mut server = served("hf://cross-encoder/ms-marco-MiniLM-L6-v2", &cache, "rank");
    let ranked = as_printed(&mut server);
    assert_eq!(
        ranked["results"][0]["document"]["text"],
        "A cat is an animal."
    );
    assert_eq!(ranked["results"][1]["index"], 0);

    let uri = "hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english";
    let mut server = served(uri, &cache, "mood");
    assert_eq!(as_printed(&mut server), json!({"predictions": [1]}));
    let texts = json!({"instances": ["Awful. ".repeat(999), "Splendid!"]});
    assert_eq!(
        server.post("/v1/models/mood:predict", texts)["predictions"],
        json!([0, 1])
    );

    let Some(project) = Project::new() else {
        return;
    };
    let mut scored = model("mood", "huggingface", uri);
    scored["spec"]["predictor"]["model"]["args"] = json!(["--return_probabilities"]);
    let mut command = project.command(&[scored]);
    let server = Server::ready(command.env("SALVER_CACHE_DIR", cache), &["mood"]);
    let found = server.post(
        "/v1/models/mood:predict",
        json!({"instances": ["Splendid!"]}),
    );
    let chance = |class: &str| found["predictions"][0][class].as_f64().unwrap();
    assert!(chance("1") > 0.9 && (chance("0") + chance("1") - 1.0).abs() < 1e-4);
}

#[test]
#[ignore = "slow: tests/run --all"]
fn a_language_model_on_the_hub_chats() {
    let Some(cache) = provided("SALVER_TEST_CACHE") else {
        return;
    };
    let uri = "hf://HuggingFaceTB/SmolLM2-135M-Instruct";
    let server = served(uri, &cache.join("chat"), "smol");
    let messages = json!([{"role": "user", "content": "What is the capital of France?"}]);
    let request =
        json!({"model": "smol", "messages": messages, "max_tokens": 16, "temperature": 0});
    let reply = server.post("/v1/chat/completions", request);
    assert!(reply.to_string().contains("Paris"), "{reply}");
}
