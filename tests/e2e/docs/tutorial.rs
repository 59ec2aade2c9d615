//! Runs the tutorial's `console` blocks, and checks the output that they show.
//!
//! Each line that a page shows must appear, in order. In it, `…` stands for any text.

use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;

use super::between;
use crate::support::{Background, Cluster, Runtime, SALVER, ensure, provided, repo};

#[test]
fn on_a_laptop() {
    let Some(cache) = provided("SALVER_TEST_CACHE") else {
        return;
    };
    follow("laptop.md", || {
        let mut shell = Command::new("bash");
        shell.env("SALVER_CACHE_DIR", cache.join("serve"));
        shell
    });
}

#[test]
fn on_a_cluster() {
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::MlServer) else {
        return;
    };
    cluster.load_salver();
    follow("cluster.md", || cluster.command("bash"));
}

fn follow(page: &str, shell: impl Fn() -> Command) {
    let page = fs::read_to_string(repo("docs/tutorial").join(page)).unwrap();
    let folder = Path::new(SALVER).parent().unwrap().display();
    let (mut running, mut count) = (Vec::new(), 0);
    for block in between(&page, "```console\n", "```") {
        for step in format!("\n{block}")
            .replace("\\\n", "")
            .split("\n$ ")
            .skip(1)
        {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let script = format!(
                "PATH={folder}:$PATH no_proxy='*'; export no_proxy; cd '{}'; exec 2>&1; {}",
                repo("").display(),
                command.trim_end_matches('&'),
            );
            let mut shell = shell();
            shell.args(["-c", &script]).env("NO_COLOR", "1");
            if command.ends_with('&') {
                let mut process = Background::start(command, &mut shell);
                process.until(command, |it| ensure(shows(&it.log(), shown), it.log()));
                running.push(process);
            } else {
                let output = String::from_utf8(shell.output().unwrap().stdout).unwrap();
                assert!(
                    shows(&output, shown),
                    "$ {command}\n{output}\nThe page shows:\n{shown}"
                );
            }
            count += 1;
        }
    }
    assert!(count >= 5, "{count}");
}

fn shows(output: &str, shown: &str) -> bool {
    assert!(
        !shown.trim().is_empty(),
        "each command must show some output"
    );
    let mut lines = output.lines().map(str::trim_end);
    shown.lines().all(|line| {
        let pattern = Regex::new(&format!("^{}$", regex::escape(line).replace('…', ".*"))).unwrap();
        lines.any(|line| pattern.is_match(line))
    })
}
