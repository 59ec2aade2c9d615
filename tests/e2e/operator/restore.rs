//! After a restore, or a deletion by mistake, the same models serve.

use super::*;

const OWNERS: &str = "isvc,llmisvc,ig";
const CHILDREN: &str = "deployments,services,hpa,ingress,secrets";
const STOP: &str = "serving.kserve.io/stop";
const OTHERS: &str = "
apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata: {name: graph}
spec: {nodes: {root: {routerType: Sequence, steps: [{serviceUrl: 'http://own-predictor'}]}}}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {name: chat}
spec: {model: {uri: 'hf://org/chat'}, template: {containers: [{name: main, env: [{name: DROPPED, value: later}]}]}}
";
const RUNTIME: &str = "
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {name: own}
spec: {supportedModelFormats: [{name: xgboost, autoSelect: true}], containers: [{name: kserve-container, image: own}]}
";

fn versioned(name: &str, version: &str) -> String {
    let (annotations, predictor) = match name {
        "paused" => ("serving.kserve.io/disable-auto-update: 'true'", ""),
        _ => ("", "canaryTrafficPercent: 0"),
    };
    service(name, annotations, predictor).replace("s3://models/", &format!("s3://{version}/"))
}

/// As a user's repository has them: a rolled-back canary, an edit that is paused, and one
/// service of each other sort.
fn manifests() -> String {
    let own = service("own", "", "").replace("sklearn", "xgboost");
    [
        versioned("canary", "rejected"),
        versioned("paused", "held-back"),
        own,
        OTHERS.to_owned(),
    ]
    .join("---")
}

fn start(cluster: &Cluster) -> (Operator<'_>, Vec<Value>) {
    let operator = Operator::install(cluster, &["--gateway"]);
    cluster.apply(
        &[
            RUNTIME.to_owned(),
            versioned("canary", "stable"),
            versioned("paused", "stable"),
        ]
        .join("---"),
    );
    operator.settle();
    start_pods(cluster);
    await_condition(cluster, "paused", "Ready", "True", "");
    await_condition(cluster, "canary", "PredictorReady", "True", "");
    cluster.apply(&manifests());
    await_shares(cluster, "canary", &[100, 0]);
    operator.settle();
    start_pods(cluster);
    operator.settle();
    for name in ["canary", "paused"] {
        await_field(
            cluster,
            &format!("deployment/{name}-predictor"),
            URI,
            format!("s3://stable/{name}"),
        );
    }
    (operator, templates(cluster))
}

fn templates(cluster: &Cluster) -> Vec<Value> {
    list(cluster, "deployments")
        .into_iter()
        .map(|it| json!([it["metadata"]["name"], it["spec"]["template"]]))
        .collect()
}

/// Waits for the same templates, and makes sure that no Deployment has had another meanwhile.
#[track_caller]
fn await_same(cluster: &Cluster, operator: &Operator, before: &[Value]) {
    eventually("the same templates", || {
        ensure(templates(cluster) == before, json!(templates(cluster)))
    });
    start_pods(cluster);
    operator.settle();
    assert_eq!(
        (templates(cluster), shares(cluster, "canary")),
        (before.to_vec(), json!([100, 0]))
    );
    assert_eq!(list(cluster, "replicasets").len(), before.len());
    for deployment in list(cluster, "deployments") {
        assert!(
            deployment["metadata"]["ownerReferences"][0]["uid"].is_string(),
            "{deployment}"
        );
    }
}

fn wipe(cluster: &Cluster) {
    cluster.kubectl(&["delete", &format!("{OWNERS},servingruntimes"), "--all"]);
    eventually("the children to go", || {
        ensure(
            list(cluster, "deployments,replicasets,secrets,ingress").is_empty(),
            "some are left",
        )
    });
}

fn create_missing(cluster: &Cluster, manifests: String) {
    let errors = cluster
        .command("kubectl")
        .args(["create", "-f-"])
        .input(manifests)
        .try_run()
        .err()
        .unwrap_or_default();
    assert!(
        errors.lines().all(|it| it.contains("AlreadyExists")),
        "{errors}"
    );
}

/// Creates objects as Velero does: with no UID, status, owner or cluster IP, and with its own
/// labels.
pub(super) fn restore(cluster: &Cluster, objects: &[Value]) {
    let stripped = |object: &Value| {
        let mut object = object.clone();
        object.as_object_mut().unwrap().remove("status");
        object["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|field, _| {
                ["name", "labels", "annotations", "finalizers"].contains(&field.as_str())
            });
        object["metadata"]["labels"]["velero.io/restore-name"] = json!("today");
        object
            .get_mut("spec")
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|spec| spec.retain(|field, _| !field.starts_with("clusterIP")));
        object
    };
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects.iter().map(stripped))});
    create_missing(cluster, list.to_string());
}

#[test]
fn a_backup_is_restored_in_either_order() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let (operator, before) = start(&cluster);
    let [owners, children, runtimes] =
        [OWNERS, CHILDREN, "servingruntimes"].map(|kinds| list(&cluster, kinds));
    for order in [
        [&owners, &runtimes, &children],
        [&children, &owners, &runtimes],
    ] {
        wipe(&cluster);
        for objects in order {
            restore(&cluster, objects);
            operator.settle();
        }
        await_same(&cluster, &operator, &before);
    }

    // The restore wrote the first one's fields, and the second one's have no manager at all.
    let forget_managers = || {
        patch(
            &cluster,
            "deployment/own-predictor",
            json!({"metadata": {"managedFields": [{}]}}),
        )
    };
    forget_managers();
    patch(
        &cluster,
        "llmisvc/chat",
        json!({"spec": {"template": null}}),
    );
    patch(
        &cluster,
        "servingruntime/own",
        json!({"spec": {"containers": [{"name": "kserve-container", "image": "own", "tty": true}]}}),
    );
    await_field(
        &cluster,
        "deployment/own-predictor",
        "/spec/template/spec/containers/0/tty",
        true,
    );
    forget_managers();
    cluster.apply(RUNTIME);
    patch(
        &cluster,
        "servingruntime/own",
        json!({"spec": {"containers": [{"name": "kserve-container", "image": "own"}]}}),
    );
    await_field(
        &cluster,
        "deployment/own-predictor",
        "/spec/template/spec/containers/0/tty",
        Value::Null,
    );
    eventually("the variable to go", || {
        let spec = cluster.get("deployment", "chat-kserve")["spec"].to_string();
        ensure(!spec.contains("DROPPED"), spec)
    });
}

#[test]
fn an_export_an_orphaning_a_stop_and_a_deletion_bring_back_the_stable_version() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let (operator, before) = start(&cluster);

    cluster.kubectl(&["annotate", "isvc/canary", &format!("{STOP}=true")]);
    await_gone(&cluster, "deployment/canary-predictor");
    cluster.kubectl(&["annotate", "isvc/canary", &format!("{STOP}-")]);
    await_field(
        &cluster,
        "deployment/canary-predictor",
        URI,
        "s3://stable/canary",
    );
    cluster.kubectl(&[
        "delete",
        "deployment",
        "canary-predictor",
        "paused-predictor",
        "--cascade=foreground",
    ]);
    await_same(&cluster, &operator, &before);

    let pods = || {
        Vec::from_iter(
            list(&cluster, "pods")
                .into_iter()
                .map(|pod| pod["metadata"]["uid"].clone()),
        )
    };
    let running = pods();
    cluster.kubectl(&["delete", OWNERS, "--all", "--cascade=orphan"]);
    cluster.apply(&manifests());
    operator.settle();
    await_same(&cluster, &operator, &before);
    assert_eq!(pods(), running);

    let exported = cluster.kubectl(&[
        "get",
        &format!("{OWNERS},servingruntimes,deployments"),
        "-oyaml",
    ]);
    wipe(&cluster);
    // A Deployment that the operator has made first has another UID than the exported one.
    create_missing(&cluster, exported);
    operator.settle();
    await_same(&cluster, &operator, &before);
}

#[test]
fn an_orphan_that_the_new_spec_has_no_use_for_goes() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    cluster.apply(&service("iris", "", ""));
    start_pods(&cluster);
    await_field(&cluster, "ingress/iris", "/metadata/name", "iris");
    cluster.kubectl(&["delete", "isvc/iris", "--cascade=orphan"]);
    await_field(
        &cluster,
        "ingress/iris",
        "/metadata/ownerReferences",
        Value::Null,
    );
    let private = "labels: {networking.kserve.io/visibility: cluster-local}, annotations";
    cluster.apply(&service("iris", "", "").replace("annotations", private));
    await_gone(&cluster, "ingress/iris");
}
