//! Two replicas, of which one writes.

use super::*;

#[test]
fn a_follower_writes_nothing_until_the_leader_dies() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let mut leader = Operator::install(&cluster, &[]);
    let listen = format!("--webhook-listen={}:{}", cluster.address(), free_port());
    let follower = Operator::start(
        &cluster,
        leader.arguments.iter().cloned().chain([listen]).collect(),
    );
    deploy(&cluster, "iris", &service("iris", "", ""));
    assert_eq!(
        (
            leader.metric("salver_leader"),
            follower.metric("salver_leader")
        ),
        (1, 0)
    );
    assert_eq!(
        (
            follower.metric("salver_services"),
            follower.metric("salver_writes_total")
        ),
        (1, 0)
    );

    leader.process.stop(Signal::KILL);
    cluster.kubectl(&["delete", "ingress/iris"]);
    await_field(&cluster, "ingress/iris", "/metadata/name", "iris");
    assert_eq!(follower.metric("salver_leader"), 1);
}

#[test]
fn a_leader_whose_lease_is_taken_stops_writing() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let mut operator = Operator::install(&cluster, &[]);
    let take = r#"{"spec": {"holderIdentity": "another"}}"#;
    cluster.kubectl(&[
        "patch",
        "-n",
        "kserve",
        "lease/salver-operator",
        "--type=merge",
        "--patch",
        take,
    ]);
    operator.process.wait_for_log("lost the lease");

    cluster.apply(&service("iris", "", ""));
    await_field(
        &cluster,
        "deployment/iris-predictor",
        "/metadata/name",
        "iris-predictor",
    );
    operator.process.wait_for_log("Created");
    let log = operator.process.log();
    let since_loss = log.split_once("lost the lease").unwrap().1;
    assert!(
        since_loss.find("leading").unwrap() < since_loss.find("Created").unwrap(),
        "{since_loss}"
    );
}
