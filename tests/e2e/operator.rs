//! The operator against a real API server. No pod runs here, so the tests write the statuses that a
//! kubelet would cause.

mod admission;
mod children;
mod commands;
mod configuration;
pub mod delivery;
mod graphs;
mod installs;
mod lifecycle;
mod llm;
mod neighbours;
mod output;
mod pod_rules;
mod replicas;
mod restore;
mod tenants;
mod upgrade;
mod waking;

use std::ffi::OsStr;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Background, Cluster, Request, Run, SALVER, ensure, eventually, free_port};

/// A service that needs nothing but the catalogue. `predictor` adds fields to the predictor, in
/// flow style.
pub fn service(name: &str, annotations: &str, predictor: &str) -> String {
    format!(
        "
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {{name: {name}, annotations: {{{annotations}}}}}
spec: {{predictor: {{model: {{modelFormat: {{name: sklearn}}, storageUri: 's3://models/{name}'}}, {predictor}}}}}
"
    )
}

pub struct Operator<'a> {
    cluster: &'a Cluster,
    process: Background,
    pub metrics: String,
    arguments: Vec<String>,
}

impl<'a> Operator<'a> {
    /// Installs Salver, and runs its operator outside the cluster until it leads.
    pub fn install(cluster: &'a Cluster, options: &[&str]) -> Self {
        Self::install_with(SALVER.as_ref(), cluster, options)
    }

    fn install_with(binary: &OsStr, cluster: &'a Cluster, options: &[&str]) -> Self {
        cluster
            .command(binary)
            .args(["install", "--no-operator"])
            .run();
        let url = format!(
            "--webhook-url=https://{}:{}",
            cluster.address(),
            free_port()
        );
        let operator = Self::start_with(
            binary,
            cluster,
            options
                .iter()
                .map(ToString::to_string)
                .chain([url])
                .collect(),
        );
        eventually("the configuration", || {
            cluster.try_kubectl(&["get", "-n", "kserve", "cm/inferenceservice-config"])
        });
        operator
    }

    fn start(cluster: &'a Cluster, arguments: Vec<String>) -> Self {
        Self::start_with(SALVER.as_ref(), cluster, arguments)
    }

    fn start_with(binary: &OsStr, cluster: &'a Cluster, arguments: Vec<String>) -> Self {
        let metrics = format!("{}:{}", cluster.address(), free_port());
        let mut command = cluster.command(binary);
        let mut process = Background::start(
            "operator",
            command
                .args(["operator", "--metrics-listen", &metrics])
                .args(&arguments),
        );
        process.until("the operator to be ready", |_| {
            let response = Request::get(format!("http://{metrics}/readyz")).send_in(cluster)?;
            ensure(response.status == 200, response.status)
        });
        Operator {
            cluster,
            process,
            metrics,
            arguments,
        }
    }

    /// Stops it gracefully, and starts it again with more `arguments`.
    fn restart(mut self, arguments: &[&str]) -> Self {
        assert!(self.process.stop(Signal::TERM).success());
        self.arguments
            .extend(arguments.iter().map(ToString::to_string));
        let operator = Self::start(self.cluster, self.arguments);
        eventually("a first pass", || {
            ensure(operator.metric("salver_reconciles_total") > 0, "none")
        });
        operator.settle();
        operator
    }

    fn metric(&self, name: &str) -> u64 {
        let response = Request::get(format!("http://{}/metrics", self.metrics))
            .send_in(self.cluster)
            .unwrap();
        sum(&response.body, |line| line.starts_with(name))
    }

    /// Waits until the operator has nothing left to do, and returns how many passes it has made.
    fn settle(&self) -> u64 {
        let mut earlier = None;
        eventually("the operator to go idle", || {
            let passes = (self.metric("salver_queue_depth") == 0)
                .then(|| self.metric("salver_reconciles_total"));
            passes
                .filter(|_| std::mem::replace(&mut earlier, passes) == passes)
                .ok_or("it is busy".to_owned())
        })
    }
}

fn sum(metrics: &str, counts: impl Fn(&str) -> bool) -> u64 {
    metrics
        .lines()
        .filter(|line| counts(line))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64)
        .sum()
}

/// Write requests for services and their children, as the API server counts them. Those that change
/// nothing count too.
fn writes(cluster: &Cluster) -> u64 {
    let has = |line: &str, label: &str, values: &[&str]| {
        values
            .iter()
            .any(|value| line.contains(&format!("{label}=\"{value}\"")))
    };
    sum(&cluster.kubectl(&["get", "--raw", "/metrics"]), |line| {
        line.starts_with("apiserver_request_total")
            && has(line, "verb", &["APPLY", "PATCH", "PUT", "POST", "DELETE"])
            && has(
                line,
                ",resource",
                &[
                    "inferenceservices",
                    "llminferenceservices",
                    "deployments",
                    "services",
                    "ingresses",
                    "horizontalpodautoscalers",
                    "secrets",
                    "serviceaccounts",
                    "roles",
                    "rolebindings",
                    "clusterrolebindings",
                    "httproutes",
                    "inferencepools",
                    "leaderworkersets",
                    "resourceclaimtemplates",
                ],
            )
    })
}

/// Waits until the field at `pointer` has the value `wanted`.
#[track_caller]
pub fn await_field(cluster: &Cluster, object: &str, pointer: &str, wanted: impl Into<Value>) {
    let ((kind, name), wanted) = (object.split_once('/').unwrap(), wanted.into());
    eventually(&format!("{pointer} of {object} to be {wanted}"), || {
        let found = cluster
            .try_get(kind, name)?
            .pointer(pointer)
            .cloned()
            .unwrap_or_default();
        ensure(found == wanted, found)
    });
}

#[track_caller]
pub fn await_gone(cluster: &Cluster, object: &str) {
    eventually(&format!("{object} to go"), || {
        let found = cluster.try_kubectl(&["get", object, "--ignore-not-found", "--output=name"])?;
        ensure(found.trim().is_empty(), found)
    });
}

/// Waits for a condition of an InferenceService, or of `KIND/NAME`, to have this status, and a
/// message that holds `text`.
#[track_caller]
pub fn await_condition(
    cluster: &Cluster,
    service: &str,
    name: &str,
    status: &str,
    text: &str,
) -> Value {
    eventually(
        &format!("{name} of {service} to be {status} with {text:?}"),
        || {
            let (kind, service) = service.split_once('/').unwrap_or(("isvc", service));
            let conditions = cluster.try_get(kind, service)?["status"]["conditions"].take();
            let found = conditions
                .as_array()
                .into_iter()
                .flatten()
                .find(|condition| condition["type"] == name);
            let matches = |found: &&Value| {
                found["status"] == status
                    && found["message"].as_str().unwrap_or_default().contains(text)
            };
            found.filter(matches).cloned().ok_or(conditions.to_string())
        },
    )
}

fn await_event(cluster: &Cluster, service: &str, reason: &str) -> String {
    let selector = format!("--field-selector=involvedObject.name={service},reason={reason}");
    eventually(&format!("the event {reason}"), || {
        let messages = cluster.try_kubectl(&[
            "get",
            "events",
            &selector,
            "--output=jsonpath={.items[*].message}",
        ])?;
        ensure(!messages.is_empty(), "none").map(|()| messages)
    })
}

pub fn patch(cluster: &Cluster, object: &str, patch: Value) {
    cluster.kubectl(&[
        "patch",
        object,
        "--type=merge",
        "--patch",
        &patch.to_string(),
    ]);
}

pub fn configure(cluster: &Cluster, key: &str, value: &str) {
    let patch = json!({"data": {key: value}}).to_string();
    cluster.kubectl(&[
        "patch",
        "-n",
        "kserve",
        "cm/inferenceservice-config",
        "--type=merge",
        "--patch",
        &patch,
    ]);
}

/// Applies a service, and plays the Deployment controller until the service is ready.
pub fn deploy(cluster: &Cluster, name: &str, manifest: &str) {
    cluster.apply(manifest);
    mark_available(cluster, &format!("{name}-predictor"), true);
    await_condition(cluster, name, "Ready", "True", "");
}

fn mark_available(cluster: &Cluster, deployment: &str, is_available: bool) {
    let (count, truth) = if is_available {
        (1, "True")
    } else {
        (0, "False")
    };
    let conditions = json!([{"type": "Available", "status": truth}]);
    let status = json!({"status": {"replicas": 1, "readyReplicas": count, "availableReplicas": count, "conditions": conditions}});
    eventually("the Deployment", || {
        cluster.try_kubectl(&[
            "patch",
            "deployment",
            deployment,
            "--subresource=status",
            "--type=merge",
            "--patch",
            &status.to_string(),
        ])
    });
}

/// Plays the kubelet, on a cluster with controllers, until every Deployment has rolled out.
fn start_pods(cluster: &Cluster) {
    let ready =
        json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}).to_string();
    eventually("the pods to start", || {
        let pending = cluster.try_kubectl(&[
            "get",
            "pods",
            "--field-selector=status.phase=Pending",
            "-oname",
        ])?;
        if !pending.is_empty() {
            let mut patch = cluster.command("kubectl");
            patch
                .args([
                    "patch",
                    "--subresource=status",
                    "--type=merge",
                    "--patch",
                    &ready,
                ])
                .args(pending.lines())
                .try_run()?;
        }
        let all = list(cluster, "deployments");
        let is_done = |it: &Value| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "availableReplicas"]
                    .iter()
                    .all(|count| {
                        it["status"][count].as_i64().unwrap_or(0) == it["spec"]["replicas"]
                    })
        };
        ensure(!all.is_empty() && all.iter().all(is_done), pending)
    });
}

/// The objects of some kinds in the default namespace.
fn list(cluster: &Cluster, kinds: &str) -> Vec<Value> {
    let list: Value = serde_json::from_str(&cluster.kubectl(&["get", kinds, "-ojson"])).unwrap();
    list["items"].as_array().unwrap().clone()
}

/// The share of each of a service's versions, the stable one first.
fn shares(cluster: &Cluster, service: &str) -> Value {
    let status = cluster.get("isvc", service)["status"].take();
    let route: Value = serde_json::from_str(
        status["annotations"]["salver.dev/route"]
            .as_str()
            .unwrap_or("{}"),
    )
    .unwrap();
    route["components"][0]["versions"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| it["percent"].clone())
        .collect()
}

fn await_shares(cluster: &Cluster, service: &str, wanted: &[u32]) {
    eventually("the shares", || {
        ensure(
            shares(cluster, service) == json!(wanted),
            shares(cluster, service),
        )
    });
}

/// Where a Deployment's template names its model.
const URI: &str =
    "/spec/template/metadata/annotations/internal.serving.kserve.io~1storage-initializer-sourceuri";
