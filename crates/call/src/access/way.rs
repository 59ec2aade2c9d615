//! Chooses the Service to which the API server passes a user's requests.
//!
//! A tenant may have it pass them to the service's own Service. But the API server finds pods
//! through Endpoints, and a Service that leads to the gateway has none.

use salver_api::Kind;
use salver_api::gateway::{self, INTERNAL_SERVICE, PASS_SERVICE, ServiceRoute};
use salver_cluster::objects::Service;
use salver_cluster::{Collection, ServicePort};
use salver_inspect::{Doing, Reader, installed};
use salver_plan::Key;
use serde_json::Value;

use crate::error::Error;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entrance {
    /// The gateway's internal listener, for an administrator.
    Internal,
    OwnService,
    /// The gateway's listener that requires a pass.
    WithPass,
}

pub(super) struct Way {
    pub entrance: Entrance,
    pub port: ServicePort,
}

impl Way {
    pub async fn find(reader: &Reader, service: &Key, route: &ServiceRoute) -> Result<Way, Error> {
        let name = format!("{}/{}", service.namespace, service.name);
        if !route.components.is_empty()
            && let Some(home) = unless_forbidden(installed::namespace(reader).await)?.flatten()
            && let Some(way) = Way::to_gateway(reader, &home, Entrance::Internal).await?
        {
            return Ok(way);
        }
        let not_running = || {
            Error::new(format!("{name} has no Service to call")).help(format!(
                "`salver status -n {} {}` says why",
                service.namespace, service.name
            ))
        };
        let own = own_service(reader, service, route).await?;
        let own = own.ok_or_else(not_running)?;
        if own.spec.external_name.is_some() {
            return Err(Error::new(format!(
                "{name} runs under Knative, where the API server cannot reach it"
            ))
            .help("give the URL that `salver status` shows in place of the name"));
        }
        if own.spec.is_behind_gateway() || route.is_protected {
            let home = gateways_namespace(reader, &own).await?.ok_or_else(|| {
                Error::new(format!("no gateway serves {name} yet"))
                    .help("try again in a few seconds, or see the Deployment salver-gateway")
            })?;
            for entrance in [Entrance::Internal, Entrance::WithPass] {
                if let Some(way) = Way::to_gateway(reader, &home, entrance).await? {
                    return Ok(way);
                }
            }
            return Err(lacks_proxy(&name, &home, PASS_SERVICE)
                .help("`salver install` grants that to all users; or give the service's URL"));
        }
        let port = ServicePort {
            port: own.spec.ports.first().ok_or_else(not_running)?.port,
            namespace: own.metadata.namespace,
            name: own.metadata.name,
        };
        let way = Way::if_allowed(reader, Entrance::OwnService, port.clone()).await?;
        way.ok_or_else(|| {
            lacks_proxy(&name, &port.namespace, &port.name)
                .help("ask for the role `edit` in that namespace, or give the service's URL")
        })
    }

    async fn to_gateway(
        reader: &Reader,
        home: &str,
        entrance: Entrance,
    ) -> Result<Option<Way>, Error> {
        let name = match entrance {
            Entrance::WithPass => PASS_SERVICE,
            _ => INTERNAL_SERVICE,
        };
        let port = ServicePort {
            namespace: home.to_owned(),
            name: name.to_owned(),
            port: 80,
        };
        Way::if_allowed(reader, entrance, port).await
    }

    async fn if_allowed(
        reader: &Reader,
        entrance: Entrance,
        port: ServicePort,
    ) -> Result<Option<Way>, Error> {
        let is_allowed = reader.client.may_proxy(&port).await;
        let is_allowed = is_allowed.doing("ask what you may do")?;
        Ok(is_allowed.then_some(Way { entrance, port }))
    }

    pub fn explain_refused_pass(&self, service: &Key, error: salver_inspect::Error) -> Error {
        if !is_forbidden(&error) {
            return error.into();
        }
        let Key {
            namespace, name, ..
        } = service;
        let error = Error::new(format!(
            "calling {namespace}/{name} needs the right to create apikeys.salver.dev in the \
             namespace {namespace}"
        ));
        error.help(match self.entrance {
            Entrance::WithPass => "ask for the role `edit` there, or give the service's URL",
            _ => "ask for the role `edit` there, or set SALVER_API_KEY to a key or a token",
        })
    }
}

fn lacks_proxy(service: &str, namespace: &str, name: &str) -> Error {
    Error::new(format!(
        "calling {service} needs the right to create services/proxy for {name} in the namespace \
         {namespace}"
    ))
}

fn is_forbidden(error: &salver_inspect::Error) -> bool {
    matches!(error, salver_inspect::Error::Request(_, cause) if cause.is_forbidden())
}

fn unless_forbidden<T>(result: Result<T, salver_inspect::Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if is_forbidden(&error) => Ok(None),
        result => Ok(Some(result?)),
    }
}

/// The one that gets the requests for the service as a whole. One that the gateway does not serve
/// has no route to name it.
async fn own_service(
    reader: &Reader,
    service: &Key,
    route: &ServiceRoute,
) -> Result<Option<Service>, Error> {
    let named = |suffix: &str| format!("{}{suffix}", service.name);
    let names = match (route.components.first(), service.kind) {
        (Some(first), _) => vec![first.service.clone()],
        (None, Kind::InferenceService) => vec![named("-transformer"), named("-predictor")],
        (None, Kind::LlmService) => vec![named("-kserve-workload-svc")],
        (None, _) => vec![named("")],
    };
    for name in names {
        let key = Key::new(Kind::Service, &service.namespace, &name);
        if let Some(found) = reader.get(&key).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// A tenant can read that only from the slice that leads its Service to the gateway's pods.
async fn gateways_namespace(reader: &Reader, own: &Service) -> Result<Option<String>, Error> {
    let (label, value) = gateway::OUR_SLICE;
    let selector = format!(
        "{}={},{label}={value}",
        gateway::SLICE_OF,
        own.metadata.name
    );
    let slices = Collection::of(Kind::EndpointSlice, &own.metadata.namespace).labels(&selector);
    let slices: Vec<Value> = reader.list(&slices).await?;
    let mut homes = slices
        .iter()
        .filter_map(|slice| slice["endpoints"][0]["targetRef"]["namespace"].as_str());
    Ok(homes.next().map(str::to_owned))
}
