//! LLMInferenceServices.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{ONE_THREAD, chat_cache, stream_a_completion};

fn llm(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "serving.kserve.io/v1alpha2", "kind": "LLMInferenceService", "metadata": {"name": name}, "spec": spec})
}

fn ready(command: &mut Command, names: &[&str]) -> Server {
    let mut server = Server::start(command);
    for name in names {
        server.process.wait_for_log(&format!(
            "{name} is ready at {}/default/{name}/v1",
            server.origin
        ));
    }
    server
}

#[test]
#[ignore = "slow: tests/run --all"]
fn openais_client_streams_from_the_example() {
    let (Some(cache), Some(python)) = (chat_cache(), provided("SALVER_TEST_KSERVE_PYTHON")) else {
        return;
    };
    let server = ready(
        serve_command(&repo("examples/chat.yaml"), &cache)
            .envs([ONE_THREAD])
            .arg("--python")
            .arg(&python),
        &["chat"],
    );
    for base in ["/v1", "/default/chat/v1"] {
        let names = stream_a_completion(&mut Command::new(&python), &server.url(base), "smollm");
        assert_eq!(names, (json!(["smollm"]), json!(["smollm"])));
    }
    let completion = server.post(
        "/v1/completions",
        json!({"model": "publishers/default/models/smollm", "prompt": "One, two,", "max_tokens": 2}),
    );
    assert_eq!(completion["model"], "smollm");
    let (status, error) = server.ask(Request::post(
        server.url("/v1/completions"),
        json!({"model": "gpt"}),
    ));
    assert_eq!(
        (status, &error["error"]["message"]),
        (
            404,
            &json!("there is no model named \"gpt\"; /v1/models lists them")
        )
    );
}

/// Responds to each request with how it was started and what it was asked.
const ECHO: &str = r#"
import http.server, json, sys
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        asked = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"argv": sys.argv, "asked": asked}).encode())
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Echo).serve_forever()
"#;

#[test]
fn the_engine_follows_the_model_and_requests_follow_its_name() {
    let Some(project) = Project::new() else {
        return;
    };
    for file in [
        "hub/config.json",
        "hub/model.safetensors",
        "adapter/adapter_config.json",
        "small.gguf",
    ] {
        project.write(file, "{}");
    }
    let gguf = llm(
        "small",
        json!({"model": {"uri": "small.gguf", "lora": {"adapters": [{"name": "unloaded", "uri": "./adapter"}]}}}),
    );
    assert!(
        failure(
            project
                .command(std::slice::from_ref(&gguf))
                .env("PATH", "/nowhere")
        )
        .contains("no llama-server")
    );

    for engine in ["bin/vllm", "bin/llama-server"] {
        project.write(engine, format!("#!{}{ECHO}", project.python.display()));
        fs::set_permissions(project.path(engine), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let model = json!({"uri": "./hub", "name": "org/big", "lora": {"adapters": [{"name": "sql", "uri": "./adapter"}]}});
    let big = llm(
        "big",
        json!({"model": model, "template": {"containers": [{"name": "main", "args": ["--a 'b c'"]}]}}),
    );
    let server = ready(
        project
            .command(&[big, gguf])
            .env("PATH", project.path("bin")),
        &["big", "small"],
    );
    let ask = |model: &str| {
        server.post(
            "/v1/chat/completions",
            json!({"messages": [], "model": model}),
        )
    };

    let response = ask("publishers/default/models/sql");
    let argv: Vec<String> = serde_json::from_value(response["argv"].clone()).unwrap();
    assert_eq!(response["asked"], json!({"messages": [], "model": "sql"}));
    assert!(
        argv[0].ends_with("vllm") && Path::new(&argv[2]).join("config.json").is_file(),
        "{argv:?}"
    );
    assert_eq!(
        [&argv[3..6], &argv[8..10]].concat(),
        [
            "--served-model-name=org/big",
            "--enable-lora",
            "--lora-modules",
            "--a",
            "b c"
        ]
    );
    let adapter: Value = serde_json::from_str(&argv[6]).unwrap();
    assert!(
        Path::new(adapter["path"].as_str().unwrap())
            .join("adapter_config.json")
            .is_file()
    );

    let argv = ask("small")["argv"].take();
    assert!(
        argv[0].as_str().unwrap().ends_with("llama-server")
            && argv[2].as_str().unwrap().ends_with("small.gguf"),
        "{argv}"
    );
    // llama-server would respond for the adapter with the base model.
    assert_eq!(
        server
            .ask(Request::post(
                server.url("/v1/completions"),
                json!({"model": "unloaded"})
            ))
            .0,
        404
    );
    assert_eq!(server.get("/v1/models/org%2Fbig")["id"], "org/big");
    assert_eq!(server.get("/default/big/v1/models")["data"][1]["id"], "sql");
}

#[test]
fn a_command_in_tmp_runs_with_the_users_own_files() {
    let Some(project) = Project::new() else {
        return;
    };
    let folder = TempDir::new_in("/tmp").unwrap();
    let (engine, template) = (folder.path().join("engine"), folder.path().join("template"));
    fs::write(&engine, format!("#!{}{ECHO}", project.python.display())).unwrap();
    fs::set_permissions(&engine, fs::Permissions::from_mode(0o755)).unwrap();
    project.write("hub/config.json", "{}");
    let args = json!([template, "/home/me/grammar", "--port", "8000"]);
    let main = json!({"name": "main", "command": [engine], "args": args});
    let own = llm(
        "own",
        json!({"model": {"uri": "./hub"}, "template": {"containers": [main]}}),
    );

    let argv = ready(&mut project.command(&[own]), &["own"])
        .post("/v1/completions", json!({"model": "own"}))["argv"]
        .take();
    assert_eq!(
        argv.as_array().unwrap()[..3],
        [json!(engine), json!(template), json!("/home/me/grammar")]
    );
}
