//! The planner: manifests in, objects out.

mod admission;
mod caches;
mod catalog;
mod exposure;
mod fallbacks;
mod faults;
mod gateway;
mod graphs;
mod handover;
mod hosts;
mod injection;
mod live;
mod llm;
mod merging;
mod neighbours;
mod newer_fields;
mod properties;
mod protection;
mod releases;
mod restore;
mod rollout;
mod runtimes;
mod scheduling;
mod snapshots;
mod tracing;
mod trained_models;

use salver_api::manifest;
use salver_plan::Installation;
use salver_plan::offline::World;
use serde_json::{Value, json};

const MODEL: &str = "model: {modelFormat: {name: sklearn}, storageUri: 's3://models/iris'}";
const CONTAINER: &str = "/spec/template/spec/containers/0";

/// An InferenceService. Both arguments are the insides of a flow mapping.
fn service(metadata: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, metadata: \
         {{{metadata}}}, spec: {{{spec}}}}}\n"
    )
}

fn iris(predictor: &str) -> String {
    service("name: iris", &format!("predictor: {{{predictor}}}"))
}

fn runtime(name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: serving.kserve.io/v1alpha1, kind: ServingRuntime, metadata: {{name: \
         {name}}}, spec: {{{spec}}}}}\n"
    )
}

fn config(key: &str, value: Value) -> String {
    let metadata = json!({"name": "inferenceservice-config"});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: value.to_string()}})
    )
}

fn world(manifests: &str) -> World {
    World::new(
        manifest::read("test.yaml", manifests.as_bytes()).unwrap(),
        "default",
        Installation::default(),
    )
}

fn findings(manifests: &str, are_errors: bool) -> String {
    let findings = world(manifests)
        .findings
        .into_iter()
        .filter(|finding| finding.is_error == are_errors);
    findings
        .map(|finding| format!("{}\n", finding.field))
        .collect()
}

/// The first service's children and pods, and its status.
#[derive(Debug)]
struct Objects(Vec<Value>, Value);

impl Objects {
    #[track_caller]
    fn at(&self, object: &str, pointer: &str) -> &Value {
        let (kind, name) = object.split_once('/').unwrap();
        let found = self
            .0
            .iter()
            .find(|found| found["kind"] == kind && found["metadata"]["name"] == name);
        found
            .unwrap_or_else(|| panic!("there is no {object}"))
            .pointer(pointer)
            .unwrap_or(&Value::Null)
    }
}

/// The value of a container's variable.
fn variable<'a>(container: &'a Value, name: &str) -> &'a Value {
    let mut all = container["env"].as_array().into_iter().flatten();
    all.find(|it| it["name"] == name)
        .map_or(&Value::Null, |it| &it["value"])
}

/// The error is admission's, the planner's or the pod webhook's.
fn try_render(manifests: &str) -> Result<Objects, String> {
    let world = world(manifests);
    if let Some(finding) = world.findings.iter().find(|finding| finding.is_error) {
        return Err(finding.field.to_string());
    }
    let rendered = world
        .render()
        .next()
        .unwrap()
        .1
        .map_err(|failure| failure.message)?;
    let pods = world.pods(&rendered).map_err(|failure| failure.message)?;
    let objects = rendered
        .children
        .into_iter()
        .map(|child| child.to_json())
        .chain(pods.iter().map(|pod| json!(pod)));
    Ok(Objects(
        objects.collect(),
        rendered.service.decode::<Value>().unwrap()["status"].take(),
    ))
}

#[track_caller]
fn render(manifests: &str) -> Objects {
    try_render(manifests).unwrap()
}

#[track_caller]
fn assert_fails(manifests: &str, cause: &str) {
    let error = try_render(manifests).map(drop).expect_err(cause);
    assert!(error.contains(cause), "{error}");
}

/// One field of each item of a list.
fn each<'a>(list: &'a Value, pointer: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item.pointer(pointer).unwrap_or(&Value::Null))
        .collect()
}
