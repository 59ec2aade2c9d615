//! What the commands print about a cluster, word for word. `INSTA_UPDATE=always` renews the
//! snapshots.

use insta::assert_snapshot;

use super::*;
use crate::support::Transcript;

#[test]
fn commands_from_install_to_uninstall() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let mut transcript = Transcript::on(&cluster);
    transcript
        .run("status")
        .run("diff")
        .run("rollout update --all")
        .run("takeover")
        .run("handback")
        .run("status --context nowhere");
    assert_snapshot!("before_install", transcript.take());

    transcript
        .run("install --no-operator")
        .run("install --no-operator -n elsewhere")
        .run("takeover")
        .run("handback --dry-run")
        .run("status");
    assert_snapshot!("install", transcript.take());

    let mut operator = Operator::install(&cluster, &[]);
    deploy(&cluster, "iris", &service("iris", "", ""));
    cluster.apply(&service("unknown", "", "").replace("sklearn", "unheard-of"));
    cluster.apply(&service("stopped", "serving.kserve.io/stop: 'true'", ""));
    await_condition(&cluster, "unknown", "Ready", "False", "");
    await_condition(&cluster, "stopped", "Stopped", "True", "");
    operator.settle();
    transcript
        .run("status")
        .run("status -A")
        .run("status iris")
        .run("status isvc/iris -o json")
        .run("status unknown")
        .run("status stopped")
        .run("status nobody")
        .run("status pod/iris");
    assert_snapshot!("status", transcript.take());

    cluster.kubectl(&["delete", "isvc/unknown"]);
    transcript
        .file("scaled.yaml", &service("iris", "", "maxReplicas: 3"))
        .file("edited.yaml", &service("iris", "", "hostname: one"))
        .file("new.yaml", &service("new", "", ""))
        .file("invalid.yaml", &service("iris", "", "minReplicas: -1"))
        .run("diff")
        .run("diff scaled.yaml")
        .run("diff scaled.yaml -o json")
        .run("diff edited.yaml")
        .run("diff new.yaml")
        .run("diff invalid.yaml");
    assert_snapshot!("diff", transcript.take());

    transcript
        .run("rollout update iris")
        .run("rollout update -A")
        .run("rollout update nobody");
    assert_snapshot!("rollout", transcript.take());

    operator.process.stop(Signal::TERM);
    transcript
        .run("uninstall")
        .run("status")
        .run("status iris")
        .note("No pod runs on this cluster.")
        .run("install --timeout 1");
    assert_snapshot!("uninstall", transcript.take());
}
