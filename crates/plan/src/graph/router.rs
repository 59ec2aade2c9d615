//! The router's pod, and the objects that run it.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, HTTPGetAction, LocalObjectReference, PodSpec, Probe,
    ResourceRequirements, SecurityContext,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::config::Router;
use salver_api::gateway::{Component, ServiceRoute};
use salver_api::graph::{GRAPH_FLAG, Graph, HEADERS_VARIABLE, READY_PATH};
use salver_api::inference_service::Mode;
use salver_api::{Kind, keys};

use crate::core::pod::{ContainerExt, given, strings};
use crate::core::resource::add_ons::RevisionSettings;
use crate::core::{Child, Result, View};
use crate::gateway::{self, Routing};
use crate::hosts;
use crate::workload::{
    self, Owner, Scaler, Settings, Workload, deployment, inherited, knative, service,
};

/// Its name in the gateway's route.
const COMPONENT: &str = "router";
const KIND_LABEL: &str = "serving.kserve.io/kind";

/// `argument` is the spec, with the URLs of its services.
pub(super) fn workload(
    graph: &Graph,
    argument: String,
    mode: Mode,
    view: &View,
) -> Result<Workload> {
    let mut metadata = graph.metadata.clone();
    if mode == Mode::Knative {
        knative::require_installed(view)?;
        knative::drop_invalid_initial_scale(&mut metadata, view)?;
    }
    let mut labels = inherited(&metadata.labels);
    labels.insert(keys::GRAPH_LABEL.to_owned(), graph.name().to_owned());
    // With this label, the children would be mistaken for an InferenceService's.
    labels.remove(keys::SERVICE_LABEL);
    Ok(Workload {
        name: graph.name().to_owned(),
        labels,
        annotations: inherited(&metadata.annotations),
        pod: pod(graph, argument, view).into(),
        settings: Settings::from(&graph.spec),
        pinned: None,
    })
}

/// The Service, the Deployment and its autoscaler, and the gateway's route to them.
pub(super) fn standard(
    owner: &Owner,
    router: &Workload,
    routing: &Routing,
) -> Result<(Vec<Child>, ServiceRoute)> {
    let scaler = Scaler::of(router)?;
    let minimum = router.settings.min_replicas;
    let mut service = service::build(owner, router);
    let mut deployment =
        deployment::build(owner, router, minimum.filter(|_| scaler == Scaler::None));
    if workload::gateway::has_revisions(owner, router, routing) {
        deployment = deployment::with_revision(deployment);
    }

    let is_scaled = workload::gateway::is_scaled(owner, router, scaler, routing);
    let host = hosts::public_host(owner.name(), owner.metadata, owner.view.config()).ok();
    let component = Component {
        is_scaled,
        hosts: gateway::claims(host),
        ..workload::gateway::component(COMPONENT, router, Vec::new())
    };
    let component = routing.connect(
        component,
        is_scaled || routing.is_protecting(),
        &[],
        owner.live,
    )?;
    let is_redirected = component.as_ref().is_some_and(gateway::is_redirected);
    if is_redirected {
        service = gateway::redirect(service);
    }
    let scaling = (is_scaled && is_redirected)
        .then(|| workload::gateway::scaling(owner, COMPONENT, &router.settings));
    let scaler = if scaling.is_some() {
        Scaler::External
    } else {
        scaler
    };
    let deployment = gateway::with_scaling(deployment, scaling, owner.live);

    let mut children = vec![service.into(), deployment.into()];
    children.extend(scaler.build(owner, router, minimum)?);
    Ok((
        children,
        ServiceRoute {
            components: Vec::from_iter(component),
            ..ServiceRoute::default()
        },
    ))
}

/// Unlike a service's, a graph's Knative Service leaves its traffic and its container's name to
/// Knative.
pub(super) fn knative_service(owner: &Owner, router: &Workload, timeout: Option<i64>) -> Child {
    let mut service = knative::build(owner, router, None);
    let settings = RevisionSettings {
        timeout_seconds: timeout,
        container_concurrency: None,
        response_start_timeout_seconds: None,
    };
    service.spec.template = service
        .spec
        .template
        .without_container_name()
        .with_revision_settings(&settings);
    service
        .spec
        .template
        .set_label(KIND_LABEL, Kind::Graph.name());
    service.into()
}

fn pod(graph: &Graph, argument: String, view: &View) -> PodSpec {
    let config = view.config::<Router>();
    let spec = &graph.spec;
    let image = match config.image.as_str() {
        "" => view.installation().image.clone(),
        configured => configured.to_owned(),
    };
    let secrets = config
        .image_pull_secrets
        .iter()
        .map(|name| LocalObjectReference { name: name.clone() });
    PodSpec {
        containers: vec![container(graph, image, argument, config)],
        affinity: spec.affinity.clone(),
        automount_service_account_token: Some(false),
        image_pull_secrets: Some(Vec::from_iter(secrets)).filter(|secrets| !secrets.is_empty()),
        node_name: given(&spec.node_name).map(str::to_owned),
        node_selector: spec.node_selector.clone(),
        service_account_name: given(&spec.service_account_name).map(str::to_owned),
        tolerations: spec.tolerations.clone(),
        ..PodSpec::default()
    }
}

/// Salver's image takes the same arguments as KServe's router, so the template can name either.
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
