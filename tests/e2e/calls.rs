//! `salver predict` and `salver chat` at a URL, and what `salver deploy` does with no cluster.

mod on_cluster;

use std::fs;
use std::process::Command;

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Background, Run, SALVER, Transcript, ensure, free_port, provided, repo};

fn server() -> (Background, String) {
    let port = free_port().to_string();
    let mut command = Command::new("python3");
    command
        .arg(repo("tests/e2e/calls/server.py"))
        .args(["127.0.0.1", &port]);
    let mut server = Background::start("the model server", &mut command);
    server.wait_for_log("listening");
    (server, format!("http://127.0.0.1:{port}"))
}

#[test]
fn predict_takes_json_and_tables() {
    let (_server, url) = server();
    let (sum, echo) = (
        format!("predict {url} --model sum"),
        format!("predict {url}/v1/models/echo"),
    );
    let mut session = Transcript::offline();
    session
        .file("requests.jsonl", "{\"instances\": [[429, 1]]}\n{\"instances\": [[503, 1]]}\n")
        .file("rows.csv", "Export\r\n\r\nid;a;b\r\n007;1,5;2\r\n123456789012345678901234;-3;4\r\n")
        .file("texts.csv", "prediction\n=1+1\n@home\n\"two\nlines\"\n")
        .run(&format!("{sum} [1,2]"))
        .run(&format!("{sum} [[1,2],[3,4]]"))
        .run(&format!(r#"{sum} {{"id":"7","inputs":[{{"name":"x","datatype":"FP64","shape":[1,2],"data":[1,2]}}]}}"#))
        .note("This one seems to take V1, and takes only V2.")
        .run(&format!("predict {url} --model tensor [1,2]"))
        .note("Each of these fails once, with 429 and with 503.")
        .run(&format!("{sum} requests.jsonl"))
        .run_with_input(&sum, "[[5, 6]]")
        .run(&format!("{sum} rows.csv --columns a,b"))
        .run(&format!("{echo} texts.csv"))
        .note("A prompt goes to the model that is asked for, even one that the server lacks.")
        .run(&format!(r#"predict {url} --model adapter {{"prompt":"a","model":"chatty"}}"#))
        .run(&format!(r#"predict {url} {{"prompt":"a","model":"typo"}}"#))
        .file("cars.csv", "AGE,Top Speed,id\n3,180,7\n")
        .run(&format!("predict {url} --model named cars.csv"))
        .run(&format!("predict {url} --model named rows.csv --columns b,a"));
    assert_snapshot!("predict", session.take());

    session
        .file("kept.csv", "mine")
        .run(&format!("predict {url} [1,2]"))
        .run(&format!("predict {url} --model lost [1,2]"))
        .run(&format!("predict http://127.0.0.1:{} [1,2]", free_port()))
        .run(&format!("{sum} [1,"))
        .run(&format!(r#"{sum} [{{"a":1}}]"#))
        .run(&sum)
        .run(&format!("{sum} lost.csv"))
        .run(&format!("{sum} rows.csv"))
        .run(&format!("{sum} rows.csv --columns c"))
        .run(&format!("predict {url}/v1/models/sum:explain [1,2]"))
        .run(&format!("predict {url} --model spent rows.csv"))
        .run(&format!("predict {url} --model named rows.csv"))
        .run(&format!("{sum} rows.csv --probabilities"))
        .run(&format!("{sum} rows.csv --output-file kept.csv"))
        .run(&format!(
            "{sum} rows.csv --output-file ./rows.csv --overwrite"
        ))
        .run(&format!("{sum} rows.csv --output-file out.parquet"));
    assert_snapshot!("predict_errors", session.take());
    let mut onto_input = Command::new(SALVER);
    let kept = session.path("kept.csv");
    onto_input
        .args(sum.split(' '))
        .args(["--overwrite", "--output-file"])
        .arg(&kept);
    let refusal = onto_input
        .stdin(fs::File::open(kept).unwrap())
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("part of the input"));
    assert_eq!(session.read("kept.csv"), "mine");
}

#[test]
fn predict_stops_at_a_rejected_row_and_goes_on_once_it_is_corrected() {
    let (_server, url) = server();
    let run = format!("predict {url} --model sum rows.csv --output-file out.csv");
    let mut session = Transcript::offline();
    session
        .file("rows.csv", "a,b\n1,1\n2,2\n3,3\n4,\n5,5\n")
        .run(&run)
        .run(&format!("{run} --columns a"))
        .note("A row that is done changes.")
        .file("rows.csv", "a,b\n1,1\n9,9\n3,3\n4,4\n5,5\n")
        .run(&run)
        .note("The output changes.")
        .file("out.csv", "a,b,prediction\n3,3,6\n2,2,4\n1,1,2\n")
        .run(&run)
        .file("out.csv", "a,b,prediction\n1,1,2\n2,2,4\n3,3,6\n")
        .note("Only the rejected row changes.")
        .file("rows.csv", "a,b\n1,1\n2,2\n3,3\n4,4\n5,5\n")
        .run(&format!("{run} --batch-size 2"));
    let whole = "a,b,prediction\n1,1,2\n2,2,4\n3,3,6\n4,4,8\n5,5,10\n";
    assert_eq!(session.read("out.csv"), whole);
    session.run(&run).run(&format!("{run} --overwrite"));
    assert_eq!(session.read("out.csv"), whole);
    assert_snapshot!("predict_resumed", session.take());
}

#[test]
fn a_parquet_file_comes_back_whole_and_in_order_after_an_interrupt_and_a_kill() {
    let Some(python) = provided("SALVER_TEST_PARQUET_PYTHON") else {
        return;
    };
    let ((_server, url), folder) = (server(), tempfile::tempdir().unwrap());
    let write = "import pyarrow as a, pyarrow.parquet as p; \
                 p.write_table(a.table({'a': range(6000), 'b': [1] * 6000}), 'rows.parquet')";
    Command::new(python)
        .args(["-c", write])
        .current_dir(&folder)
        .run();
    let mut command = Command::new(SALVER);
    command
        .args([
            "predict",
            &url,
            "--model=sum",
            "rows.parquet",
            "--output-file=out.csv",
            "--batch-size=10",
        ])
        .current_dir(&folder);
    let output = folder.path().join("out.csv");
    let written = || fs::read_to_string(&output).unwrap_or_default();
    for (signal, rows) in [(Signal::INT, 200), (Signal::KILL, 1500)] {
        let mut run = Background::start("salver predict", &mut command);
        run.until("some rows", |_| {
            ensure(written().lines().count() > rows, "too few")
        });
        assert!(!run.stop(signal).success());
        assert!(written().lines().count() < 6000);
    }
    fs::write(&output, written() + "half a ro").unwrap();
    command.run();
    let rows = (0..6000).map(|a| format!("{a},1,{}\n", a + 1));
    assert!(written() == format!("a,b,prediction\n{}", String::from_iter(rows)));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn chat_streams_for_one_prompt_or_a_conversation() {
    let (_server, url) = server();
    let mut session = Transcript::offline();
    session
        .run(&format!("chat {url} How are you?"))
        .run(&format!(
            "chat {url}/v1 --model adapter --system Brief --max-tokens 5 Hello"
        ))
        .run_with_input(&format!("chat {url}"), "From\nstdin\n")
        .run(&format!("chat {url} escape"))
        .run(&format!("chat {url} refuse"))
        .run(&format!("chat {url} break"))
        .run(&format!("chat {url} stall --timeout 2"))
        .run(&format!("chat {url}/elsewhere Hello"))
        .run(&format!("chat {url}"));
    assert_snapshot!("chat", session.take());

    let mut terminal = Command::new("python3");
    terminal
        .arg(repo("tests/e2e/calls/terminal.py"))
        .args([SALVER, &url]);
    let shown = terminal.run();
    for reply in ["heard: one | chatty heard: one | two\n", "heard: three\n"] {
        assert!(shown.contains(reply), "{shown}");
    }
}

/// A language model's folder, whose weights take no room on the disk.
fn add_language_model(session: &mut Transcript, gibibytes: u64) {
    let config = json!({
        "architectures": ["LlamaForCausalLM"], "hidden_size": 4096, "num_attention_heads": 32,
        "num_key_value_heads": 8, "num_hidden_layers": 32, "max_position_embeddings": 8192,
    });
    session.file("llama/config.json", &config.to_string());
    let weights = fs::File::create(session.path("llama/model.safetensors")).unwrap();
    weights.set_len(gibibytes << 30).unwrap();
}

#[test]
fn deploy_prints_a_manifest_or_says_what_it_lacks() {
    let mut session = Transcript::offline();
    add_language_model(&mut session, 15);
    session
        .env("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
        .env("AWS_ACCESS_KEY_ID", "a")
        .env("AWS_SECRET_ACCESS_KEY", "b")
        .file("iris/model.joblib", "")
        .run("deploy pvc://models/iris --format sklearn --print -n team --memory 1Gi --service-account models")
        .run("deploy pvc://models/chat --format llm --print --gpus 2 --memory 40Gi --gpu-memory 80Gi")
        .run("deploy pvc://models/small --format gguf --print")
        .run("deploy pvc://models/iris")
        .run("deploy pvc://models/iris --format sklearn --to s3://a/b")
        .run("deploy pvc://models/iris --format sklearn --memory 16")
        .run("deploy iris")
        .note("Both are found before the 15 GiB are read.")
        .run("deploy llama --to ftp://a/b --print")
        .run("deploy llama --to s3://a/b")
        .run("deploy lost --to s3://a/b");
    std::os::unix::fs::symlink("../llama/config.json", session.path("iris/notes")).unwrap();
    session.run("deploy iris --to s3://a/b --print");
    assert_snapshot!("deploy", session.take());
}
