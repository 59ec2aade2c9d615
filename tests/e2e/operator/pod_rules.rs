//! Salver's merging, and its rules for pods, against the API server's own.

use std::process::Command;

use super::*;

/// Values for some fields of a container. Each is valid by itself, and many conflict with another
/// of their row.
fn valid_fields() -> Vec<(&'static str, Value)> {
    let both = |list: Value| json!({"requests": list, "limits": list});
    let probes = json!([{"httpGet": {"port": 1}}, {"tcpSocket": {"port": "http"}}, {"exec": {"command": ["a"]}}, {"grpc": {"port": 2}}]);
    vec![
        (
            "resources",
            json!([
                {"requests": {"cpu": "4", "memory": "8Gi"}}, {"limits": {"cpu": "100m", "memory": "64Mi"}}, both(json!({"cpu": "1"})),
                both(json!({"nvidia.com/gpu": "1"})), {"limits": {"nvidia.com/gpu": "2"}}, {"requests": {"ephemeral-storage": "9Gi"}},
                {"limits": {"ephemeral-storage": "1Gi"}},
            ]),
        ),
        ("readinessProbe", probes.clone()),
        ("livenessProbe", probes),
        (
            "lifecycle",
            json!([{"preStop": {"exec": {"command": ["a"]}}}, {"preStop": {"sleep": {"seconds": 1}}}]),
        ),
        (
            "ports",
            json!([[{"name": "http", "containerPort": 80}], [{"name": "http", "containerPort": 81}], [{"name": "web", "containerPort": 80}]]),
        ),
        (
            "env",
            json!([
                [{"name": "A", "value": "a"}], [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "a"}}}],
                [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            ]),
        ),
        (
            "volumeMounts",
            json!([[{"name": "data", "mountPath": "/a", "subPath": "a"}], [{"name": "data", "mountPath": "/a", "subPathExpr": "$(A)"}]]),
        ),
        (
            "securityContext",
            json!([
                {"privileged": true}, {"allowPrivilegeEscalation": false}, {"seccompProfile": {"type": "RuntimeDefault"}},
                {"seccompProfile": {"type": "Localhost", "localhostProfile": "a"}},
            ]),
        ),
    ]
}

fn pick(choices: &Value, random: &mut fastrand::Rng) -> Value {
    random.choice(choices.as_array().unwrap()).unwrap().clone()
}

fn container(random: &mut fastrand::Rng) -> Value {
    let mut container = json!({"image": "image"});
    for (field, choices) in valid_fields() {
        if random.u8(..4) > 0 {
            container[field] = pick(&choices, random);
        }
    }
    container
}

fn list_of(items: Vec<Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let version = if kind == "ServingRuntime" {
        "v1alpha1"
    } else {
        "v1beta1"
    };
    json!({"apiVersion": format!("serving.kserve.io/{version}"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[test]
fn a_merge_of_valid_parts_is_a_valid_pod_and_salver_refuses_what_the_api_server_does() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let dry_run = |text: &str| {
        cluster
            .command("kubectl")
            .args(["create", "--dry-run=server", "-f-"])
            .input(text)
            .try_run()
    };
    let (mut random, mut inputs) = (fastrand::Rng::with_seed(1), Vec::new());
    let volumes = json!([[{"name": "data", "emptyDir": {}}], [{"name": "data", "configMap": {"name": "a"}}], [{"name": "data", "hostPath": {"path": "/a"}}]]);
    for name in (0..60).map(|case| format!("case-{case}")) {
        let (mut base, mut model) = (container(&mut random), container(&mut random));
        (base["name"], model["modelFormat"], model["runtime"]) =
            (json!("kserve-container"), json!({"name": "f"}), json!(name));
        let runtime = json!({"supportedModelFormats": [{"name": "f"}], "containers": [base], "volumes": pick(&volumes, &mut random)});
        let transformer = json!({"containers": [container(&mut random)], "volumes": volumes[0]});
        let spec = json!({"predictor": {"model": model, "volumes": pick(&volumes, &mut random)}, "transformer": transformer});
        inputs.extend([
            object("ServingRuntime", &name, runtime),
            object("InferenceService", &name, spec),
        ]);
    }
    let rendered = Command::new(SALVER)
        .args(["render", "-ojson", "-"])
        .input(list_of(inputs))
        .run();
    let mut children: Vec<Value> =
        serde_json::from_value(serde_json::from_str::<Value>(&rendered).unwrap()["items"].take())
            .unwrap();
    children.retain(|child| child["kind"] == "Deployment");
    assert_eq!(dry_run(&list_of(children)).unwrap().lines().count(), 120);

    for (container, pod, is_valid) in cases() {
        let mut pod = pod;
        pod["containers"] = json!([{"name": "kserve-container", "image": "image"}]);
        pod["containers"][0]
            .as_object_mut()
            .unwrap()
            .extend(container.as_object().unwrap().clone());
        let template = json!({"metadata": {"labels": {"a": "a"}}, "spec": pod});
        let spec = json!({"selector": {"matchLabels": {"a": "a"}}, "template": template});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec});
        let service = object("InferenceService", "a", json!({"predictor": pod}));
        let checked = Command::new(SALVER)
            .args(["check", "-"])
            .input(service.to_string())
            .try_run();
        assert_eq!(
            (dry_run(&deployment.to_string()).is_ok(), checked.is_ok()),
            (is_valid, is_valid),
            "{pod}: {checked:?}"
        );
    }
}

#[test]
fn a_limit_that_was_filled_in_follows_a_later_request_and_one_that_was_written_stays() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    let apply = |resources: Value| {
        let container = json!({"name": "kserve-container", "image": "i", "resources": resources});
        let service = object(
            "InferenceService",
            "a",
            json!({"predictor": {"containers": [container]}}),
        );
        cluster
            .command("kubectl")
            .args(["apply", "-f-"])
            .input(service.to_string())
            .try_run()?;
        Ok::<_, String>(
            cluster.get("isvc", "a")["spec"]["predictor"]["containers"][0]["resources"].take(),
        )
    };
    let set = |path: &str, amount: &str| {
        let path = format!("/spec/predictor/containers/0/resources/{path}");
        let patch = json!([{"op": "replace", "path": path, "value": amount}]).to_string();
        cluster.try_kubectl(&["patch", "isvc/a", "--type=json", "--patch", &patch])
    };
    assert_eq!(apply(json!({})).unwrap()["limits"]["cpu"], "1");
    set("requests/cpu", "4").unwrap();
    await_field(
        &cluster,
        "deployment/a-predictor",
        "/spec/template/spec/containers/0/resources/limits/cpu",
        "4",
    );

    apply(json!({"limits": {"cpu": "2"}})).unwrap();
    assert!(
        set("requests/cpu", "3")
            .unwrap_err()
            .contains("at most its limit of 2")
    );
    set("limits/cpu", "8").unwrap();
    set("requests/cpu", "6").unwrap();
    cluster.kubectl(&["label", "isvc/a", "team=a"]);
    await_field(
        &cluster,
        "isvc/a",
        "/spec/predictor/containers/0/resources/requests/cpu",
        "6",
    );
}

/// Fields of a container and of its pod, and whether those are valid.
fn cases() -> Vec<(Value, Value, bool)> {
    let data = json!({"volumes": [{"name": "data"}]});
    let mount = |extra: &str| json!({"volumeMounts": [{"name": "data", "mountPath": "/a", "subPath": extra}]});
    let containers = [
        (
            json!({"resources": {"requests": {"nvidia.com/gpu": "1"}}}),
            false,
        ),
        (
            json!({"resources": {"limits": {"nvidia.com/gpu": "500m"}}}),
            false,
        ),
        (
            json!({"resources": {"requests": {"amd.com/gpu": "1"}, "limits": {"amd.com/gpu": "2"}}}),
            false,
        ),
        (json!({"resources": {"limits": {"gpu": "1"}}}), false),
        (
            json!({"resources": {"limits": {"nvidia.com/gpu": "2000m", "hugepages-2Mi": "4Mi", "cpu": "1"}}}),
            true,
        ),
        (json!({"imagePullPolicy": "always"}), false),
        (json!({"image": ""}), false),
        (json!({"terminationMessagePolicy": "Logs"}), false),
        (json!({"ports": [{"containerPort": 70000}]}), false),
        (
            json!({"ports": [{"containerPort": 1, "name": "a-name-that-is-too-long"}]}),
            false,
        ),
        (
            json!({"ports": [{"containerPort": 1, "name": "h2c", "protocol": "UDP"}]}),
            true,
        ),
        (
            json!({"ports": [{"containerPort": 1, "protocol": "tcp"}]}),
            false,
        ),
        (
            json!({"env": [{"name": "A", "value": "a", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]}),
            false,
        ),
        (json!({"env": [{"name": "a.b-c"}]}), true),
        (json!({"livenessProbe": {"periodSeconds": 1}}), false),
        (
            json!({"livenessProbe": {"tcpSocket": {"port": 1}, "successThreshold": 2}}),
            false,
        ),
        (
            json!({"readinessProbe": {"httpGet": {"port": "8080"}}}),
            false,
        ),
        (
            json!({"readinessProbe": {"httpGet": {"port": 1, "scheme": "http"}}}),
            false,
        ),
        (
            json!({"securityContext": {"privileged": true, "allowPrivilegeEscalation": false}}),
            false,
        ),
        (mount("a"), false),
    ];
    let pods = [
        (json!({"restartPolicy": "Never"}), false),
        (json!({"dnsPolicy": "default"}), false),
        (json!({"serviceAccountName": "My_Account"}), false),
        (json!({"nodeSelector": {"gpu": "A100 80GB"}}), false),
        (
            json!({"tolerations": [{"key": "a", "operator": "Exists", "value": "a"}]}),
            false,
        ),
        (
            json!({"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}),
            true,
        ),
        (json!({"volumes": [{"name": "my_data"}]}), false),
        (
            json!({"volumes": [{"name": "a", "emptyDir": {}, "configMap": {"name": "a"}}]}),
            false,
        ),
        (
            json!({"initContainers": [{"name": "kserve-container", "image": "a"}]}),
            false,
        ),
    ];
    let mounts = [
        (mount("a..b"), data.clone(), true),
        (mount("../a"), data, false),
    ];
    let containers = containers
        .into_iter()
        .map(|(container, is_valid)| (container, json!({}), is_valid));
    containers
        .chain(
            pods.into_iter()
                .map(|(pod, is_valid)| (json!({}), pod, is_valid)),
        )
        .chain(mounts)
        .collect()
}
