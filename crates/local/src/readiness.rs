//! Whether a process is ready, and which protocol it then speaks.

use std::net::Ipv4Addr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::keys;
use salver_gateway::spec::{Dialect, Probe};
use salver_http::Upstream;
use salver_inference::Protocol;

use crate::ports::loopback;

pub(crate) struct Readiness {
    pub port: u16,
    /// With no path, it is ready when it accepts a connection.
    pub path: Option<String>,
    pub speaks: Speaks,
}

#[derive(Clone, Copy)]
pub(crate) enum Speaks {
    /// It gets requests as they are.
    Anything,
    Only(Protocol),
    /// One of the two, which its own routes tell.
    Undeclared,
}

impl Readiness {
    pub async fn passes(&self) -> bool {
        let (port, headers) = (self.port, Vec::new());
        let probe = match self.path.clone() {
            Some(path) => Probe::Get {
                port,
                path,
                headers,
            },
            None => Probe::Connect { port },
        };
        probe.passes(Ipv4Addr::LOCALHOST.into()).await
    }

    /// Asks a server that is ready, and that calls its model `model`.
    pub async fn dialect(&self, model: &str) -> Option<Arc<Dialect>> {
        let server = Upstream::at(loopback(self.port));
        let get = async |path: &str| {
            let (status, body) = salver_gateway::get(&server, path).await?;
            (status.is_success() || status.is_redirection()).then_some(body)
        };
        let [v1_ready, v2_ready, v2_metadata] = [
            (Protocol::V1, ""),
            (Protocol::V2, "/ready"),
            (Protocol::V2, ""),
        ]
        .map(|(protocol, rest)| protocol.model_path(model, rest));
        let protocol = match self.speaks {
            Speaks::Anything => return None,
            Speaks::Only(protocol) => protocol,
            // A server made with the kserve package has the routes of both, but a handler that is
            // written for one. KServe takes that to be V1 unless told otherwise.
            Speaks::Undeclared if get(&v1_ready).await.is_some() => Protocol::V1,
            Speaks::Undeclared if get(&v2_ready).await.is_some() => Protocol::V2,
            Speaks::Undeclared if get("/v2/health/ready").await.is_some() => Protocol::V2,
            Speaks::Undeclared => Protocol::V1,
        };
        let metadata = match protocol {
            Protocol::V2 => get(&v2_metadata).await,
            Protocol::V1 => None,
        };
        let signature = metadata.and_then(|json| serde_json::from_slice(&json).ok());
        Some(Arc::new(Dialect {
            model: model.to_owned(),
            protocol,
            translates: false,
            signature: signature.unwrap_or_default(),
        }))
    }
}

pub(crate) fn serving_port(container: &Container) -> i32 {
    let first = container.ports.iter().flatten().next();
    first.map_or(keys::HTTP_PORT, |port| port.container_port)
}

/// The path of the container's own probe, if that is a plain GET of the port that it serves on.
pub(crate) fn probe_path(container: &Container) -> Option<String> {
    let port = container.ports.iter().flatten().next();
    let get = container.readiness_probe.as_ref()?.http_get.as_ref()?;
    let is_own_port = match &get.port {
        IntOrString::Int(number) => *number == serving_port(container),
        IntOrString::String(name) => port.is_some_and(|port| port.name.as_ref() == Some(name)),
    };
    let is_plain = get.scheme.as_deref() != Some("HTTPS") && get.http_headers.is_none();
    let path = get
        .path
        .as_deref()
        .unwrap_or_default()
        .trim_start_matches('/');
    (is_own_port && is_plain).then(|| format!("/{path}"))
}
