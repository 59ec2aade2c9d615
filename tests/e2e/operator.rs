//! The operator against a real API server. No pod runs here, so the tests write the statuses that a kubelet would cause.

mod admission;
mod children;
mod commands;
pub mod delivery;
mod graphs;
mod lifecycle;
mod llm;
mod replicas;
mod waking;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Background, Cluster, Request, Run, SALVER, ensure, eventually, free_port};

/// A service that needs nothing but the catalogue. `predictor` adds fields to the predictor, in flow style.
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
    metrics: String,
    arguments: Vec<String>,
}

impl<'a> Operator<'a> {
    /// Installs Salver, and runs its operator outside the cluster until it leads.
    fn install(cluster: &'a Cluster, options: &[&str]) -> Self {
        cluster.command(SALVER).args(["install", "--no-operator"]).run();
        let url = format!("--webhook-url=https://{}:{}", cluster.address(), free_port());
        let operator = Self::start(cluster, options.iter().map(ToString::to_string).chain([url]).collect());
        eventually("the configuration", || cluster.try_kubectl(&["get", "-n", "kserve", "cm/inferenceservice-config"]));
        operator
    }

    fn start(cluster: &'a Cluster, arguments: Vec<String>) -> Self {
        let metrics = format!("{}:{}", cluster.address(), free_port());
        let mut command = cluster.command(SALVER);
        let mut process =
            Background::start("operator", command.args(["operator", "--metrics-listen", &metrics]).args(&arguments));
        process.until("the operator to be ready", |_| {
            let response = Request::get(format!("http://{metrics}/readyz")).send_in(cluster)?;
            ensure(response.status == 200, response.status)
        });
        Operator { cluster, process, metrics, arguments }
    }

    /// Stops it gracefully, and starts it again with more `arguments`.
    fn restart(mut self, arguments: &[&str]) -> Self {
        assert!(self.process.stop(Signal::TERM).success());
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        let operator = Self::start(self.cluster, self.arguments);
        eventually("a first pass", || ensure(operator.metric("salver_reconciles_total") > 0, "none"));
        operator.settle();
        operator
    }

    fn metric(&self, name: &str) -> u64 {
        let response = Request::get(format!("http://{}/metrics", self.metrics)).send_in(self.cluster).unwrap();
        sum(&response.body, |line| line.starts_with(name))
    }

    /// Waits until the operator has nothing left to do, and returns how many passes it has made.
    fn settle(&self) -> u64 {
        let mut earlier = None;
        eventually("the operator to go idle", || {
            let passes = (self.metric("salver_queue_depth") == 0).then(|| self.metric("salver_reconciles_total"));
            passes.filter(|_| std::mem::replace(&mut earlier, passes) == passes).ok_or("it is busy".to_owned())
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

/// Write requests for services and their children, as the API server counts them. Those that change nothing count too.
fn writes(cluster: &Cluster) -> u64 {
    let has = |line: &str, label: &str, values: &[&str]| {
        values.iter().any(|value| line.contains(&format!("{label}=\"{value}\"")))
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
        let found = cluster.try_get(kind, name)?.pointer(pointer).cloned().unwrap_or_default();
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

/// Waits for a condition of an InferenceService, or of `KIND/NAME`, to have this status, and a message that holds `text`.
#[track_caller]
pub fn await_condition(cluster: &Cluster, service: &str, name: &str, status: &str, text: &str) -> Value {
    eventually(&format!("{name} of {service} to be {status} with {text:?}"), || {
        let (kind, service) = service.split_once('/').unwrap_or(("isvc", service));
        let conditions = cluster.try_get(kind, service)?["status"]["conditions"].take();
        let found = conditions.as_array().into_iter().flatten().find(|condition| condition["type"] == name);
        let matches =
            |found: &&Value| found["status"] == status && found["message"].as_str().unwrap_or_default().contains(text);
        found.filter(matches).cloned().ok_or(conditions.to_string())
    })
}

fn await_event(cluster: &Cluster, service: &str, reason: &str) -> String {
    let selector = format!("--field-selector=involvedObject.name={service},reason={reason}");
    eventually(&format!("the event {reason}"), || {
        let messages = cluster.try_kubectl(&["get", "events", &selector, "--output=jsonpath={.items[*].message}"])?;
        ensure(!messages.is_empty(), "none").map(|()| messages)
    })
}

pub fn patch(cluster: &Cluster, object: &str, patch: Value) {
    cluster.kubectl(&["patch", object, "--type=merge", "--patch", &patch.to_string()]);
}

pub fn configure(cluster: &Cluster, key: &str, value: &str) {
    let patch = json!({"data": {key: value}}).to_string();
    cluster.kubectl(&["patch", "-n", "kserve", "cm/inferenceservice-config", "--type=merge", "--patch", &patch]);
}

/// Applies a service, and plays the Deployment controller until the service is ready.
fn deploy(cluster: &Cluster, name: &str, manifest: &str) {
    cluster.apply(manifest);
    mark_available(cluster, &format!("{name}-predictor"), true);
    await_condition(cluster, name, "Ready", "True", "");
}

fn mark_available(cluster: &Cluster, deployment: &str, is_available: bool) {
    let (count, truth) = if is_available { (1, "True") } else { (0, "False") };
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
