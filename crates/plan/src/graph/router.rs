//! The router's pod, and the objects that run it.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, HTTPGetAction, LocalObjectReference, PodSpec, Probe,
    ResourceRequirements, SecurityContext,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::config::Router;
use salver_api::graph::{GRAPH_FLAG, Graph, GraphSpec, HEADERS_VARIABLE, READY_PATH};
use salver_api::inference_service::{Component, Mode};
use salver_api::{Kind, keys};
use serde_json::{Value, json};

use crate::gateway::Front;
use crate::pod::{ContainerExt, given, strings};
use crate::rollout::Rollout;
use crate::service::lend::Plain;
use crate::{Child, Result, View};

const KIND_LABEL: &str = "serving.kserve.io/kind";

/// `argument` is the spec, with the URLs of its services.
pub(super) fn build(
    graph: &Graph,
    argument: String,
    mode: Mode,
    rollout: &Rollout,
    front: &mut Front,
    view: &View,
) -> Result<Vec<Child>> {
    let mut metadata = graph.metadata.clone();
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(keys::GRAPH_LABEL.to_owned(), graph.name().to_owned());
    // With it, the children would pass for that service's.
    labels.remove(keys::SERVICE_LABEL);

    let (config, spec) = (view.config::<Router>(), &graph.spec);
    let image = match config.image.as_str() {
        "" => view.installation().image.clone(),
        configured => configured.to_owned(),
    };
    let secrets = config
        .image_pull_secrets
        .iter()
        .map(|name| LocalObjectReference { name: name.clone() });
    let pod = PodSpec {
        containers: vec![container(graph, image, argument, config)],
        affinity: spec.affinity.clone(),
        automount_service_account_token: Some(false),
        image_pull_secrets: Some(Vec::from_iter(secrets)).filter(|secrets| !secrets.is_empty()),
        node_name: given(&spec.node_name).map(str::to_owned),
        node_selector: spec.node_selector.clone(),
        service_account_name: given(&spec.service_account_name).map(str::to_owned),
        tolerations: spec.tolerations.clone(),
        ..PodSpec::default()
    };
    let mut children = Plain {
        owner: Kind::Graph,
        metadata,
        mode,
        pod,
        scaling: scaling(spec),
    }
    .build(rollout, front, view)?;
    for child in children
        .iter_mut()
        .filter(|child| child.key.kind == Kind::KnativeService)
    {
        adapt_knative(&mut child.body["spec"], spec);
    }
    Ok(children)
}

pub(super) fn scaling(spec: &GraphSpec) -> Component {
    let GraphSpec {
        min_replicas,
        max_replicas,
        scale_target,
        scale_metric,
        ..
    } = *spec;
    Component {
        min_replicas,
        max_replicas,
        scale_target,
        scale_metric,
        ..Component::default()
    }
}

/// Salver's image is called as KServe's is, so either can stand in the template.
fn container(graph: &Graph, image: String, argument: String, config: &Router) -> Container {
    let own = graph
        .spec
        .resources
        .clone()
        .filter(|own| *own != ResourceRequirements::default());
    let check = HTTPGetAction {
        path: Some(READY_PATH.to_owned()),
        port: IntOrString::Int(keys::HTTP_PORT),
        scheme: Some("HTTP".to_owned()),
        ..HTTPGetAction::default()
    };
    let mut container = Container {
        name: graph.name().to_owned(),
        image: Some(image),
        image_pull_policy: Some(config.image_pull_policy.clone())
            .filter(|policy| !policy.is_empty()),
        args: Some(vec![GRAPH_FLAG.to_owned(), argument]),
        resources: Some(ResourceRequirements {
            claims: None,
            ..own.unwrap_or_else(|| config.resources.requirements())
        }),
        readiness_probe: Some(Probe {
            http_get: Some(check),
            initial_delay_seconds: Some(5),
            timeout_seconds: Some(2),
            period_seconds: Some(5),
            success_threshold: Some(1),
            failure_threshold: Some(3),
            ..Probe::default()
        }),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities {
                drop: Some(strings(["ALL"])),
                add: None,
            }),
            privileged: Some(false),
            read_only_root_filesystem: Some(true),
            run_as_non_root: Some(true),
            ..SecurityContext::default()
        }),
        ..Container::default()
    };
    if let Some(patterns) = config.headers.get("propagate") {
        container.set_var(HEADERS_VARIABLE, patterns.join(","));
    }
    container
}

/// Unlike a service's, a graph's Knative Service leaves its traffic and its container's name to
/// Knative.
fn adapt_knative(service: &mut Value, spec: &GraphSpec) {
    let remove =
        |object: &mut Value, field| object.as_object_mut().map(|fields| fields.remove(field));
    remove(service, "traffic");
    let template = &mut service["template"];
    remove(&mut template["spec"]["containers"][0], "name");
    template["metadata"]["labels"][KIND_LABEL] = json!(Kind::Graph.name());
    if let Some(seconds) = spec.timeout {
        template["spec"]["timeoutSeconds"] = json!(seconds);
    }
}
