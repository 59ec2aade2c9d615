//! The reference pages that are generated from the code. `SALVER_RENEW=1` writes them anew.
//!
//! A page keeps its own introduction. What follows the marker is generated.

use std::fmt::Write;
use std::process::Command;
use std::{env, fs};

use salver_api::config::Config;
use salver_api::{annotations, env as variables};
use serde_json::Value;

use crate::operator::{Operator, deploy, service};
use crate::support::{Background, Cluster, Request, Run, SALVER, eventually, free_port, repo};

const MARKER: &str = "<!-- Generated from the code: see CONTRIBUTING.md. -->\n";

#[track_caller]
fn assert_current(page: &str, generated: &str) {
    let path = repo("docs/reference").join(page);
    let text = fs::read_to_string(&path).unwrap();
    let (introduction, stored) = text.split_once(MARKER).unwrap();
    if env::var_os("SALVER_RENEW").is_some() {
        return fs::write(path, [introduction, MARKER, generated].concat()).unwrap();
    }
    assert!(
        stored == generated,
        "{page} is stale; run the test with SALVER_RENEW=1"
    );
}

fn table(page: &mut String, heading: &str, columns: &[&str]) {
    let (titles, rule) = (columns.join(" | "), "---|".repeat(columns.len()));
    write!(page, "\n## {heading}\n\n| {titles} |\n|{rule}\n").unwrap();
}

#[test]
fn commands() {
    fn add(page: &mut String, words: &[&str]) {
        let help = Command::new(SALVER)
            .args(words)
            .arg("--help")
            .env_clear()
            .run();
        let lines = Vec::from_iter(help.lines().map(str::trim_end));
        let title = [&["salver"], words].concat().join(" ");
        write!(page, "\n## {title}\n\n```text\n{}\n```\n", lines.join("\n")).unwrap();
        let listed = lines
            .iter()
            .skip_while(|line| **line != "Commands:")
            .skip(1);
        let listed = listed
            .take_while(|line| !line.is_empty())
            .filter(|line| !line.starts_with("   "));
        for command in listed.filter_map(|line| line.split_whitespace().next()) {
            if command != "help" {
                add(page, &[words, &[command]].concat());
            }
        }
    }
    let mut page = String::new();
    add(&mut page, &[]);
    assert_current("commands.md", &page);
    assert!(
        Command::new(SALVER)
            .args(["completions", "bash"])
            .run()
            .contains("--delete-services")
    );
}

#[test]
fn annotations() {
    let mut page = String::new();
    for (heading, keys) in [
        ("Salver's annotations", &annotations::SALVERS[..]),
        ("KServe's annotations", &annotations::KSERVES),
    ] {
        table(&mut page, heading, &["Key", "Meaning"]);
        for (key, meaning) in keys {
            writeln!(page, "| `{key}` | {meaning} |").unwrap();
        }
    }
    assert_current("annotations.md", &page);
}

#[test]
fn environment() {
    let mut page = String::new();
    for group in variables::ALL.chunk_by(|a, b| a.group == b.group) {
        table(&mut page, group[0].group, &["Variable", "Meaning"]);
        for variable in group {
            writeln!(page, "| `{}` | {} |", variable.name, variable.description).unwrap();
        }
    }
    assert_current("environment.md", &page);
}

#[test]
fn configuration() {
    /// `values` has the field's value where the key is absent, and where it is `{}`.
    fn add(page: &mut String, root: &Value, schema: &Value, path: &str, values: [&Value; 2]) {
        let target = schema["$ref"]
            .as_str()
            .and_then(|it| root.pointer(&it[1..]));
        if let Some(fields) = target.unwrap_or(schema)["properties"].as_object() {
            for (name, field) in fields {
                let path = format!("{path}.{name}");
                add(
                    page,
                    root,
                    field,
                    path.trim_start_matches('.'),
                    values.map(|it| &it[name]),
                );
            }
            return;
        }
        let shown = values.map(|value| match value.to_string().as_str() {
            "null" | "\"\"" | "[]" | "{}" => "unset".to_owned(),
            json => format!("`{}`", json.replace("\",\"", "\", \"")),
        });
        let default = match shown {
            [stock, bare] if stock != bare => format!("{stock}; otherwise {bare}"),
            [stock, _] => stock,
        };
        let meaning = schema["description"]
            .as_str()
            .unwrap_or_else(|| panic!("{path} has no doc comment"));
        writeln!(
            page,
            "| `{path}` | {} | {default} |",
            meaning.replace('\n', " ")
        )
        .unwrap();
    }
    let mut page = String::new();
    for key in Config::reference() {
        write!(page, "\n## {}\n\n", key.name).unwrap();
        if let Some(description) = key.schema["description"].as_str() {
            write!(page, "{}\n\n", description.replace('\n', " ")).unwrap();
        }
        page += "| Field | Meaning | Default |\n|---|---|---|\n";
        add(
            &mut page,
            &key.schema,
            &key.schema,
            "",
            [&key.stock, &key.bare],
        );
    }
    assert_current("configuration.md", &page);
}

/// From what each program serves, so that the names are the ones that Prometheus sees.
#[test]
fn metrics() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    deploy(&cluster, "iris", &service("iris", "", ""));
    let [gateway, agent] = [(); 2].map(|()| free_port());
    let start = |arguments: String| {
        Background::start(
            &arguments,
            cluster.command(SALVER).args(arguments.split(' ')),
        )
    };
    let unused = ["", "internal-", "peer-"]
        .map(|name| format!("--{name}listen=127.0.0.1:0"))
        .join(" ");
    let _gateway = start(format!(
        "gateway {unused} --metrics-listen=127.0.0.1:{gateway}"
    ));
    let _agent = start(format!(
        "agent --address=127.0.0.1 --port=0 --metrics-port={agent}"
    ));

    let mut page = String::new();
    for (heading, address) in [
        ("The operator", operator.metrics.clone()),
        ("The gateway", format!("127.0.0.1:{gateway}")),
        ("The sidecar", format!("127.0.0.1:{agent}")),
    ] {
        table(&mut page, heading, &["Metric", "Type", "Meaning"]);
        let request = Request::get(format!("http://{address}/metrics"));
        let text = eventually("the metrics", || request.send_in(&cluster)).body;
        let lines = |prefix| {
            text.lines()
                .filter_map(move |line| line.strip_prefix(prefix)?.split_once(' '))
        };
        for ((name, help), (_, kind)) in lines("# HELP ").zip(lines("# TYPE ")) {
            let suffix = if kind == "counter" { "_total" } else { "" };
            writeln!(
                page,
                "| `{name}{suffix}` | {kind} | {} |",
                help.trim_end_matches('.')
            )
            .unwrap();
        }
    }
    assert_current("metrics.md", &page);
}
