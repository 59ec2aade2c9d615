//! What the user sees. A closed or unread stream is no reason to stop serving, so nothing here uses
//! `println!`.

mod stream;

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use salver_gateway::spec::{Service, ServiceId};
use salver_inference::Protocol;
use salver_scaffold::Task;
use salver_storage::{Progress, Summary};
use serde_json::json;

use self::stream::Stream;
use crate::status::Log;

static STDOUT: LazyLock<Arc<Stream>> = LazyLock::new(|| Stream::start(io::stdout()));
static STDERR: LazyLock<Arc<Stream>> = LazyLock::new(|| Stream::start(io::stderr()));

/// How much may wait for a reader before the lines of processes are dropped, and then Salver's own.
const BACKLOG: usize = 8 << 20;
const OWN_BACKLOG: usize = BACKLOG + (1 << 20);

/// A process that never ends its line must not fill memory.
const LONGEST_LINE: u64 = 16 << 10;

/// A message of Salver's own.
pub fn say(message: impl Display) {
    let message = message.to_string();
    if let Some(log) = Log::current() {
        log.push("salver", &message);
    }
    STDERR.push(&(message + "\n"), OWN_BACKLOG);
}

/// Gives readers a moment to take what is left. Call it before the process exits.
pub fn flush() {
    [&STDERR, &STDOUT]
        .iter()
        .for_each(|stream| stream.flush(Duration::from_secs(2)));
}

/// A pull's progress as plain lines, for when stderr is no terminal and so may not be read.
pub(crate) struct PullLog;

impl Progress for PullLog {
    fn started(&self, source: &str, _files: usize, _bytes: Option<u64>) {
        say(format_args!("Pulling {source}"));
    }

    fn note(&self, message: &str) {
        say(message);
    }

    fn finished(&self, summary: Option<&Summary>) {
        if let Some(Summary { bytes, elapsed, .. }) = summary {
            say(format_args!(
                "Pulled {bytes} bytes in {:.1} s",
                elapsed.as_secs_f64()
            ));
        }
    }
}

/// Copies a process's output to stderr until it ends, with `label` before each line. It blocks.
///
/// Returns the last exception that the process reported, which a server's noise at shutdown tends
/// to bury.
pub(crate) fn relay(label: &str, output: impl Read, log: Option<Log>) -> Option<String> {
    let (mut output, mut line, mut exception) = (BufReader::new(output), Vec::new(), None);
    while (&mut output)
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)
        .is_ok_and(|length| length > 0)
    {
        let text = String::from_utf8_lossy(&line);
        STDERR.push(&format!("[{label}] {}\n", text.trim_end()), BACKLOG);
        log.iter().for_each(|log| log.push(label, text.trim_end()));
        let kind = text
            .split_once(": ")
            .map(|(kind, _)| kind)
            .filter(|kind| !kind.contains(' '));
        if kind.is_some_and(|kind| kind.ends_with("Error") || kind.ends_with("Exception")) {
            exception = Some(text.trim_end().to_owned());
        }
        line.clear();
    }
    exception
}

/// Prints a ready model's URL, and a command that calls it with `example` as the body.
pub(crate) fn announce(origin: &str, name: &str, protocol: Protocol, example: Option<&str>) {
    let (url, route) = (
        origin.to_owned() + &protocol.model_path(name, ""),
        protocol.infer_suffix(),
    );
    ready(
        name,
        &url,
        route,
        &example.map_or("@input.json".to_owned(), quoted),
    );
}

pub(crate) fn announce_llm(origin: &str, llm: &Service) {
    let model = llm.models.first().map(|model| &model.name);
    let request = json!({"model": model, "messages": [{"role": "user", "content": "Hello!"}]});
    let url = format!("{origin}/{}/v1", llm.id);
    ready(
        &llm.id.name,
        &url,
        "/chat/completions",
        &quoted(&request.to_string()),
    );
}

pub(crate) fn announce_encoder(origin: &str, id: &ServiceId, task: Task) {
    let name = &id.name;
    let (route, request) = match task {
        Task::Embedding => ("/embeddings", json!({"model": name, "input": ["Hello!"]})),
        Task::Reranking => {
            let documents = ["Berlin is a city.", "A cat is an animal."];
            let request = json!({"model": name, "query": "What is a cat?", "documents": documents});
            ("/rerank", request)
        }
        _ => {
            let request = json!({"instances": ["What a lovely day."]}).to_string();
            return announce(origin, name, Protocol::V1, Some(&request));
        }
    };
    let url = format!("{origin}/{id}/openai/v1");
    ready(name, &url, route, &quoted(&request.to_string()));
}

fn quoted(json: &str) -> String {
    format!(
        "'{}'",
        json.trim()
            .replace(char::is_control, " ")
            .replace('\'', r"'\''")
    )
}

fn ready(name: &str, url: &str, route: &str, body: &str) {
    let curl = format!("curl {url}{route} -H 'Content-Type: application/json' -d {body}");
    STDOUT.push(&format!("{name} is ready at {url}\n  {curl}\n"), usize::MAX);
}
