//! The console in a real browser, and the commands that show the same: `logs` and `top`.

use insta::assert_snapshot;
use regex::Regex;

use crate::support::{Cluster, Run, Runtime, SALVER, Transcript, provided, repo};

#[test]
fn each_screen_and_action_works_in_a_browser() {
    let [Some(python), Some(chromium), Some(trainer)] = [
        "SALVER_TEST_BROWSER_PYTHON",
        "SALVER_TEST_CHROMIUM",
        "SALVER_TEST_MLSERVER_PYTHON",
    ]
    .map(provided) else {
        return;
    };
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::MlServer) else {
        return;
    };
    cluster.load_salver();
    cluster.command(SALVER).arg("install").run();
    let story = cluster
        .command(python)
        .arg(repo("tests/e2e/pods/traffic/console.py"))
        .arg(SALVER)
        .args([chromium, trainer, cluster.folder("console")])
        .run();
    println!("{story}");

    let tenant = cluster.folder("console").join("tenant.kubeconfig");
    let mut transcript = Transcript::on(&cluster);
    transcript
        .run("logs broken")
        .run("logs imageless")
        .run("logs nobody")
        .run("top -n team --interval 1")
        .run(&format!(
            "top -n team --interval 1 --kubeconfig {}",
            tenant.display()
        ))
        .run("top --interval 0")
        .run("ui --namespace Wrong");
    let text = transcript
        .take()
        .replace(tenant.to_str().unwrap(), "tenant");
    let pods = Regex::new(r"-predictor-\w+-\w{5}").unwrap();
    assert_snapshot!("logs_and_top", pods.replace_all(&text, "-predictor-[POD]"));
}
