//! Turns the route in a service's status into the gateway's own terms.

use std::time::Duration;

use salver_api::gateway::{
    Component, DEFAULT_TIMEOUT, DEFAULT_WAIT, Redirect, ServiceRoute, version_name,
};
use salver_api::llm::published;
use salver_cluster::objects::ModelService;
use salver_gateway::spec::{self, Access, Policy, ServiceId, WithNoPod};

pub(super) fn service(id: &ServiceId, object: &ModelService) -> Option<spec::Service> {
    let route = ServiceRoute::of(Some(&object.status.annotations))?;
    let is_stopped = route.components.iter().all(|it| it.versions.is_empty());
    let model = |(name, since): (&String, &i64)| spec::Model {
        name: name.clone(),
        qualified_name: published(&id.namespace, name),
        since: *since,
        pinned_to: route.pins.get(name).cloned(),
    };
    let mut models = Vec::from_iter(route.models.iter().map(model));
    models.sort_by_key(|it| Some(&it.name) != route.base_model.as_ref());
    // The annotation counts at once, whether or not the operator is there.
    let access = Access::of(|key| object.metadata.annotation(key));
    Some(spec::Service {
        id: id.clone(),
        created: object.metadata.created().unwrap_or_default(),
        is_public: !route.is_private,
        exposes_control_paths: route.exposes_control_paths,
        access: Access {
            requires_auth: route.is_protected.then_some(true).or(access.requires_auth),
            ..access
        },
        fallback: route.fallback,
        explains_picks: route.explains_picks,
        models,
        group: route.group.map(|it| spec::Group {
            name: it.name,
            weight: it.weight,
        }),
        engine: None,
        components: route
            .components
            .into_iter()
            .map(|it| component(id, it, is_stopped))
            .collect(),
    })
}

fn component(service: &ServiceId, route: Component, is_stopped: bool) -> spec::Component {
    let seconds = |set: Option<u32>, default| Duration::from_secs(set.unwrap_or(default).into());
    let port = |port: &salver_api::gateway::Port| spec::Port {
        is_grpc: port.is_grpc,
        is_optional: false,
        listener_port: port.listener_port,
    };
    let version = |version: salver_api::gateway::Version| spec::Version {
        name: version_name(&version.pods).to_owned(),
        pods: version.pods,
        percent: version.percent,
        ports: version.ports,
        pin: version.pin,
    };
    spec::Component {
        label: match is_stopped {
            true => service.to_string(),
            false => format!("the {} of {service}", route.name),
        },
        name: route.name,
        hosts: route.hosts.into_iter().collect(),
        ports: route.ports.iter().map(port).collect(),
        versions: route.versions.into_iter().map(version).collect(),
        trial: route.trial,
        model: route.model,
        needs: Vec::new(),
        is_bypassed: matches!(route.redirect, None | Some(Redirect::Leaving(_))),
        policy: Policy {
            with_no_pod: match route.fault {
                _ if is_stopped => WithNoPod::Fail("is stopped".to_owned()),
                Some(fault) => WithNoPod::Fail(format!("cannot start: {fault}")),
                None if route.is_scaled => WithNoPod::Wake,
                None => Policy::default().with_no_pod,
            },
            is_scaled: route.is_scaled,
            concurrency: route.concurrency,
            wait: seconds(route.wait, DEFAULT_WAIT),
            timeout: seconds(route.timeout, DEFAULT_TIMEOUT),
        },
    }
}
