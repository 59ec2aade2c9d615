//! Writing and pruning children.

use serde_json::json;

use super::*;

const CONTAINER: &str = "/spec/template/spec/containers/0";
const CLASS: &str = "serving.kserve.io/autoscalerClass";

#[test]
fn a_deleted_or_edited_child_is_restored() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    deploy(&cluster, "iris", &service("iris", "", ""));
    assert_eq!(
        cluster.get("isvc", "iris")["status"]["url"],
        "http://iris-default.example.com"
    );
    assert!(await_event(&cluster, "iris", "Created").contains("Created Deployment iris-predictor"));
    await_event(&cluster, "iris", "InferenceServiceReady");

    for child in [
        "ingress/iris",
        "service/iris-predictor",
        "hpa/iris-predictor",
        "deployment/iris-predictor",
    ] {
        cluster.kubectl(&["delete", child]);
        await_field(&cluster, child, "/metadata/ownerReferences/0/name", "iris");
    }
    let image = cluster
        .get("deployment", "iris-predictor")
        .pointer(&format!("{CONTAINER}/image"))
        .cloned();
    cluster.kubectl(&[
        "set",
        "image",
        "deployment/iris-predictor",
        "kserve-container=other",
    ]);
    await_field(
        &cluster,
        "deployment/iris-predictor",
        &format!("{CONTAINER}/image"),
        image,
    );
    cluster.kubectl(&[
        "label",
        "hpa/iris-predictor",
        "serving.kserve.io/inferenceservice-",
    ]);
    await_field(
        &cluster,
        "hpa/iris-predictor",
        "/metadata/labels/serving.kserve.io~1inferenceservice",
        "iris",
    );

    // Server-side apply alone cannot undo these two.
    patch(
        &cluster,
        "service/iris-predictor",
        json!({"spec": {"ports": [{"name": "iris-predictor", "port": 81}]}}),
    );
    await_field(&cluster, "service/iris-predictor", "/spec/ports/0/port", 80);
    let probe = json!([{"op": "replace", "path": format!("{CONTAINER}/readinessProbe"), "value": {"httpGet": {"port": 1}}}]);
    cluster.kubectl(&[
        "patch",
        "deployment/iris-predictor",
        "--type=json",
        "--patch",
        &probe.to_string(),
    ]);
    await_field(
        &cluster,
        "deployment/iris-predictor",
        &format!("{CONTAINER}/readinessProbe/tcpSocket/port"),
        8080,
    );
    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": {"model": {"readinessProbe": {"httpGet": {"port": 9}}}}}}),
    );
    await_field(
        &cluster,
        "deployment/iris-predictor",
        &format!("{CONTAINER}/readinessProbe/httpGet/port"),
        9,
    );
}

#[test]
fn a_settled_service_and_a_restart_cause_no_write() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    deploy(
        &cluster,
        "iris",
        &service(
            "iris",
            "",
            "hostIPC: false, containers: [{name: s, image: s, resources: {limits: {cpu: 0.5}}}]",
        ),
    );
    let mounts = service("mounts", "", "storageUris: [{uri: 's3://models/a'}]")
        .replace(", storageUri: 's3://models/mounts'", "");
    cluster.kubectl(&["create", "serviceaccount", "default"]);
    deploy(&cluster, "mounts", &mounts);
    let nodes = service(
        "nodes",
        &format!("{CLASS}: none"),
        "workerSpec: {pipelineParallelSize: 2}",
    );
    cluster.apply(
        &nodes
            .replace("sklearn", "huggingface")
            .replace("s3://", "pvc://"),
    );
    await_field(
        &cluster,
        "deployment/nodes-predictor-worker",
        "/spec/replicas",
        1,
    );
    operator.settle();

    let before = writes(&cluster);
    cluster.kubectl(&["rollout", "restart", "deployment/iris-predictor"]);
    cluster.kubectl(&["label", "service/iris-predictor", "team=other"]);
    operator.settle();
    assert_eq!(writes(&cluster), before + 2, "only those two writes");

    let operator = operator.restart(&[]);
    assert!(operator.metric("salver_reconciles_total") >= 3);
    assert_eq!(writes(&cluster), before + 2, "no write after the restart");

    // A new image is what an upgrade brings.
    let template = || cluster.get("deployment", "mounts-predictor")["spec"]["template"].take();
    let (kept, _operator) = (
        template(),
        operator.restart(&["--image=localhost/salver:next"]),
    );
    assert_eq!(
        (writes(&cluster), template()),
        (before + 3, kept),
        "one note, that its initializer is pending"
    );

    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": {"labels": {"new": "yes"}}}}),
    );
    await_field(
        &cluster,
        "service/iris-predictor",
        "/metadata/labels/new",
        "yes",
    );
    assert_eq!(
        cluster.get("service", "iris-predictor")["metadata"]["labels"]["team"],
        "other"
    );
    let template = &cluster.get("deployment", "iris-predictor")["spec"]["template"];
    assert!(template["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
}

#[test]
fn a_child_of_someone_else_is_reported_and_left_alone() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    cluster.kubectl(&["create", "deployment", "iris-predictor", "--image=theirs"]);
    let owner = json!({"apiVersion": "example.test/v1", "kind": "Widget", "name": "other", "uid": "1", "controller": true});
    let labels = json!({"serving.kserve.io/inferenceservice": "iris"});
    patch(
        &cluster,
        "deployment/iris-predictor",
        json!({"metadata": {"ownerReferences": [owner], "labels": labels}}),
    );
    let theirs = cluster.get("deployment", "iris-predictor");

    cluster.apply(&service("iris", "", ""));
    await_condition(
        &cluster,
        "iris",
        "Ready",
        "False",
        "Deployment iris-predictor already exists and is owned by Widget other",
    );
    assert!(await_event(&cluster, "iris", "InternalError").contains("Widget other"));
    assert!(
        cluster.try_get("hpa", "iris-predictor").is_err(),
        "an HPA would scale their Deployment"
    );
    cluster.kubectl(&["delete", "isvc/iris"]);
    assert_eq!(cluster.get("deployment", "iris-predictor"), theirs);

    // One with no owner and no label is in no cache, and its removal is noticed all the same.
    cluster.kubectl(&[
        "create",
        "service",
        "clusterip",
        "rose-predictor",
        "--tcp=5",
    ]);
    cluster.apply(&service("rose", "", ""));
    await_condition(
        &cluster,
        "rose",
        "Ready",
        "False",
        "Service rose-predictor already exists",
    );
    assert_eq!(
        cluster.get("service", "rose-predictor")["spec"]["ports"][0]["port"],
        5
    );
    cluster.kubectl(&["delete", "service/rose-predictor"]);
    await_field(&cluster, "service/rose-predictor", "/spec/ports/0/port", 80);
}

#[test]
fn what_is_no_longer_planned_is_pruned_and_a_failed_plan_prunes_nothing() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    deploy(&cluster, "iris", &service("iris", "", ""));
    let backend = "/spec/rules/0/http/paths/0/backend/service/name";

    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"transformer": {"containers": [{"image": "transformer"}]}}}),
    );
    for condition in ["TransformerReady", "Ready"] {
        await_condition(&cluster, "iris", condition, "False", "iris-transformer");
    }
    await_field(&cluster, "ingress/iris", backend, "iris-predictor");
    mark_available(&cluster, "iris-transformer", true);
    await_field(&cluster, "ingress/iris", backend, "iris-transformer");

    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"transformer": null, "predictor": {"model": {"runtime": "absent"}}}}),
    );
    await_condition(
        &cluster,
        "iris",
        "LatestDeploymentReady",
        "False",
        "no ServingRuntime \"absent\"",
    );
    cluster.get("deployment", "iris-transformer");
    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": {"model": {"runtime": null}}}}),
    );
    for kind in ["deployment", "service", "hpa"] {
        await_gone(&cluster, &format!("{kind}/iris-transformer"));
    }

    mark_available(&cluster, "iris-predictor", false);
    assert!(await_event(&cluster, "iris", "InferenceServiceNotReady").contains("Ready"));
    await_field(&cluster, "ingress/iris", backend, "iris-predictor");

    // Nothing collects garbage here, so this is the finalizer's work.
    cluster.kubectl(&["delete", "isvc/iris"]);
    assert_eq!(
        cluster.kubectl(&[
            "get",
            "deployment,service,hpa,ingress",
            "-lserving.kserve.io/inferenceservice",
            "-oname"
        ]),
        ""
    );
}

#[test]
fn changing_the_scaler_keeps_the_replica_count_and_an_add_on_needs_no_restart() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    let set_class = |class: &str| {
        patch(
            &cluster,
            "isvc/iris",
            json!({"metadata": {"annotations": {CLASS: class}}}),
        )
    };
    cluster.apply(&service(
        "iris",
        &format!("{CLASS}: none"),
        "minReplicas: 3",
    ));
    await_field(&cluster, "deployment/iris-predictor", "/spec/replicas", 3);
    set_class("hpa");
    await_field(&cluster, "hpa/iris-predictor", "/spec/minReplicas", 3);
    assert_eq!(
        cluster.get("deployment", "iris-predictor")["spec"]["replicas"],
        3
    );

    cluster.kubectl(&["scale", "deployment/iris-predictor", "--replicas=5"]);
    set_class("keda");
    await_condition(
        &cluster,
        "iris",
        "LatestDeploymentReady",
        "False",
        "needs KEDA",
    );
    cluster.get("hpa", "iris-predictor");
    let Some(()) = cluster.install_crds("keda") else {
        return;
    };
    await_field(
        &cluster,
        "scaledobject/iris-predictor",
        "/spec/minReplicaCount",
        3,
    );
    assert!(
        cluster.try_get("hpa", "iris-predictor").is_err(),
        "the old scaler goes before the new one comes"
    );

    set_class("external");
    await_gone(&cluster, "scaledobject/iris-predictor");
    assert_eq!(
        cluster.get("deployment", "iris-predictor")["spec"]["replicas"],
        5
    );
}

#[test]
fn knative_mode_waits_for_knative_and_stopping_spares_a_foreign_virtual_service() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    cluster.apply(&service("plain", "", ""));
    cluster.apply(&service(
        "iris",
        "serving.kserve.io/deploymentMode: Serverless",
        "",
    ));
    await_condition(&cluster, "iris", "Ready", "False", "needs Knative Serving");
    await_event(&cluster, "iris", "ServerlessModeRejected");
    assert_eq!(
        operator.settle(),
        operator.settle(),
        "there is no retry loop"
    );

    let Some(()) = cluster.install_crds("knative") else {
        return;
    };
    await_field(
        &cluster,
        "ksvc/iris-predictor",
        "/spec/traffic/0/percent",
        100,
    );
    await_event(&cluster, "iris", "VirtualServiceCRDNotFound");
    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": {"maxReplicas": 2}}}),
    );
    await_field(&cluster, "isvc/iris", "/status/observedGeneration", 2);

    let Some(()) = cluster.install_crds("istio") else {
        return;
    };
    cluster.apply("{apiVersion: networking.istio.io/v1beta1, kind: VirtualService, metadata: {name: iris}, spec: {hosts: [theirs]}}");
    cluster.kubectl(&["annotate", "isvc/iris", "serving.kserve.io/stop=true"]);
    await_condition(&cluster, "iris", "Stopped", "True", "");
    await_gone(&cluster, "ksvc/iris-predictor");
    assert_eq!(
        cluster.get("virtualservice", "iris")["spec"]["hosts"],
        json!(["theirs"])
    );
    let warned = [
        "get",
        "events",
        "--field-selector=reason=VirtualServiceCRDNotFound",
        "-ojsonpath={.items[*].involvedObject.name}",
    ];
    assert_eq!(
        cluster.kubectl(&warned),
        "iris",
        "once, and not in Standard mode"
    );
}

#[test]
fn what_a_user_removes_is_removed_and_a_fight_is_slowed_and_named() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    deploy(
        &cluster,
        "iris",
        &service("iris", "", "serviceAccountName: admin"),
    );
    let diff = cluster
        .command(SALVER)
        .args(["diff", "-"])
        .input(service("iris", "", ""))
        .run();
    assert!(
        diff.contains(r#"serviceAccountName: "admin" -> (none)"#),
        "{diff}"
    );
    cluster.apply(&service("iris", "", ""));
    await_field(
        &cluster,
        "deployment/iris-predictor",
        "/spec/template/spec/serviceAccountName",
        Value::Null,
    );
    await_field(
        &cluster,
        "deployment/iris-predictor",
        "/spec/template/spec/serviceAccount",
        Value::Null,
    );

    let rewrite = r#"{"spec": {"maxReplicas": 9}}"#;
    let fight = || {
        cluster.kubectl(&[
            "patch",
            "hpa/iris-predictor",
            "--field-manager=rival",
            "--patch",
            rewrite,
        ])
    };
    let contested = eventually("the fight to be named", || {
        fight();
        let status = cluster.command(SALVER).args(["status", "iris"]).run();
        ensure(status.contains("Cause: ChildContested"), &status).map(|()| status)
    });
    assert!(
        contested.contains(
            r#"the field manager "rival" keeps changing HorizontalPodAutoscaler iris-predictor"#
        ),
        "{contested}"
    );
    await_condition(&cluster, "iris", "Ready", "True", "");
    // An edit that finds its own last one still there changes nothing.
    eventually("the operator to hold off", || {
        ensure(
            fight().contains("no change") && fight().contains("no change"),
            "it writes",
        )
    });
    let events = list(&cluster, "events")
        .into_iter()
        .filter(|it| it["message"] == "Updated HorizontalPodAutoscaler iris-predictor");
    let counts = Vec::from_iter(events.map(|event| event["count"].as_u64().unwrap()));
    assert!(matches!(counts[..], [3..=12]), "{counts:?}");
    assert!(operator.metric(r#"salver_writes_total{kind="HorizontalPodAutoscaler""#) <= 13);
}

#[test]
fn a_refused_child_keeps_no_endpoints_from_following_the_gateway() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &["--gateway"]);
    // The name of its certificate is taken.
    cluster.kubectl(&[
        "create",
        "secret",
        "generic",
        "chat-kserve-self-signed-certs",
    ]);
    cluster.apply(
        "{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, spec: {model: {uri: 'hf://a/b'}},
          metadata: {name: chat, annotations: {salver.dev/scale-to-zero: 'true'}}}",
    );
    await_condition(&cluster, "llmisvc/chat", "Ready", "False", "already exists");
    await_field(
        &cluster,
        "endpointslice/chat-kserve-workload-svc-gateway-ipv4",
        "/addressType",
        "IPv4",
    );
}

#[test]
fn a_service_keeps_its_old_port_until_a_pod_responds_on_the_new_one() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    cluster.apply(&service("iris", "", ""));
    start_pods(&cluster);
    let old = list(&cluster, "pods")[0]["metadata"]["labels"]["pod-template-hash"].clone();
    let leads_to = || {
        let spec = cluster.get("service", "iris-predictor")["spec"].take();
        json!([
            spec["ports"][0]["targetPort"],
            spec["selector"]["pod-template-hash"]
        ])
    };

    cluster.apply(&service("iris", "", "logger: {mode: all}"));
    eventually("a second pod", || {
        ensure(list(&cluster, "pods").len() == 2, "one")
    });
    operator.settle();
    assert_eq!(leads_to(), json!([8080, old]));
    start_pods(&cluster);
    eventually("the sidecar's port", || {
        ensure(leads_to() == json!([9081, null]), leads_to())
    });
}

#[test]
fn a_canary_that_is_promoted_before_its_service_has_moved_leaves_that_the_old_port() {
    // With no gateway pod, the Service never moves.
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let operator = Operator::install(&cluster, &["--gateway"]);
    cluster.apply(&service("iris", "", ""));
    start_pods(&cluster);
    await_condition(&cluster, "iris", "Ready", "True", "");
    cluster.apply(&service(
        "iris",
        "",
        "logger: {mode: all}, canaryTrafficPercent: 50",
    ));
    await_shares(&cluster, "iris", &[50, 50]);
    start_pods(&cluster);
    cluster.apply(&service("iris", "", "logger: {mode: all}"));
    eventually("a third pod", || {
        ensure(list(&cluster, "pods").len() == 3, "two")
    });
    operator.settle();
    assert_eq!(
        cluster.get("service", "iris-predictor")["spec"]["ports"][0]["targetPort"],
        8080
    );
}
