//! The console of `salver serve`, in a real browser.

use super::graphs::graph;
use super::*;
use crate::support::Run;

#[test]
fn the_console_shows_and_calls_local_services() {
    let browser = ["SALVER_TEST_BROWSER_PYTHON", "SALVER_TEST_CHROMIUM"].map(provided);
    let (Some(project), [Some(python), Some(chromium)]) = (Project::new(), browser) else {
        return;
    };
    let mut crash = project.container("v1");
    crash["command"] = json!(["sh", "-c", "echo '<b>no weights</b>'; exit 3"]);
    let objects = [
        custom("sums", project.container("v1")),
        custom("broken", crash),
        graph("chain", "Sequence", json!([{"serviceName": "sums"}])),
    ];
    let mut server = Server::start(project.command(&objects).args(["--ui-port", "0"]));
    let line = server.process.wait_for_log("The console is at");
    Command::new(python)
        .arg(repo("tests/e2e/serve/console.py"))
        .arg(line.rsplit(' ').next().unwrap())
        .args([chromium, project.path("manifest.json")])
        .env("no_proxy", "*")
        .run();

    let unasked = Server::ready(&mut project.command(&objects[..1]), &["sums"]);
    assert!(!unasked.process.log().contains("console"));
}
