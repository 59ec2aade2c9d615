//! The servers that steps call. Steps with one scheme, host and port share their connections.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{Request, StatusCode};
use salver_http::tls::ClientConfig;
use salver_http::{Body, Upstream};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::{Host, Url};

const SIDECAR_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Origins {
    known: HashMap<url::Origin, Arc<Origin>>,
    sidecar: Option<Arc<Sidecar>>,
}

pub(crate) struct Origin {
    direct: Upstream,
    /// For https: the same server in plain HTTP, which is the way to call it from behind a sidecar.
    meshed: Option<(Arc<Sidecar>, Upstream)>,
}

struct Sidecar {
    admin: SocketAddr,
    is_there: OnceCell<bool>,
}

impl Origins {
    pub fn new(sidecar: Option<SocketAddr>) -> Origins {
        let sidecar = sidecar.map(|admin| {
            Arc::new(Sidecar {
                admin,
                is_there: OnceCell::new(),
            })
        });
        Origins {
            known: HashMap::new(),
            sidecar,
        }
    }

    pub fn of(&mut self, url: &Url) -> Result<Arc<Origin>, String> {
        if let Some(known) = self.known.get(&url.origin()) {
            return Ok(Arc::clone(known));
        }
        let at = |default| {
            Upstream::new(
                url.host_str().unwrap_or_default(),
                url.port().unwrap_or(default),
            )
        };
        let origin = match url.scheme() {
            "http" => Origin {
                direct: at(80),
                meshed: None,
            },
            "https" => Origin {
                direct: at(443).with_tls(tls()?),
                meshed: self
                    .sidecar
                    .clone()
                    .filter(|_| is_in_cluster(url))
                    .map(|sidecar| (sidecar, at(80))),
            },
            _ => return Err("its serviceUrl starts with neither http:// nor https://".to_owned()),
        };
        Ok(Arc::clone(
            self.known.entry(url.origin()).or_insert(Arc::new(origin)),
        ))
    }
}

impl Origin {
    pub async fn upstream(&self) -> &Upstream {
        match &self.meshed {
            Some((sidecar, plain)) if Box::pin(sidecar.is_there()).await => plain,
            _ => &self.direct,
        }
    }
}

impl Sidecar {
    /// Asked at the first request and not at the start, when a sidecar may not be listening yet.
    async fn is_there(&self) -> bool {
        let ask = async || {
            let response = timeout(
                SIDECAR_TIMEOUT,
                Upstream::at(self.admin).send(Request::new(Body::empty())),
            )
            .await;
            matches!(response, Ok(Ok(response)) if response.status() == StatusCode::OK)
        };
        *self.is_there.get_or_init(ask).await
    }
}

/// A sidecar encrypts only what stays in its mesh. To any other host, it would send the body and
/// any password as they are.
fn is_in_cluster(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => !name.contains('.') || name.split('.').nth(2) == Some("svc"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Trusts the system's authorities, or those in `SSL_CERT_FILE`. A graph with no https step never
/// loads them.
fn tls() -> Result<Arc<ClientConfig>, String> {
    static CONFIG: OnceLock<Result<Arc<ClientConfig>, String>> = OnceLock::new();
    CONFIG
        .get_or_init(|| salver_http::tls::trusting(None))
        .clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn https_is_left_to_a_sidecar_only_for_services_of_the_cluster() {
        let mut origins = Origins::new(Some(([127, 0, 0, 1], 15000).into()));
        for (host, expected) in [
            ("iris", true),
            ("iris.team.svc", true),
            ("iris.team.svc.cluster.local", true),
            ("api.example.test", false),
            ("svc.example.test", false),
            ("192.0.2.1", false),
        ] {
            let origin = origins
                .of(&format!("https://{host}/").parse().unwrap())
                .unwrap();
            assert_eq!(origin.meshed.is_some(), expected, "{host}");
        }
    }
}
