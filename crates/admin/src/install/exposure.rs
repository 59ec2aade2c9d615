//! `install --expose`: a LoadBalancer that leads to the gateway's TLS port, where callers must
//! authenticate.

use std::time::Duration;

use salver_api::gateway::{EXTERNAL_SERVICE, ISSUED_SECRET, NAME};
use salver_api::{Kind, keys};
use salver_cluster::names::OPERATOR;
use salver_cluster::objects::{LoadBalancer, Workload};
use salver_plan::Key;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};
use crate::session::{NotYet, Session};

const SECRET_FLAG: &str = "--tls-secret=";
const HOST_FLAG: &str = "--gateway-host=";
/// Many clusters have no load balancers, so an install does not wait long for an address.
const ADDRESS_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Exposure {
    /// With none, the operator issues a certificate.
    pub tls_secrets: Vec<String>,
    /// More names for that certificate.
    pub hosts: Vec<String>,
}

impl Exposure {
    /// That of the install which is there. An upgrade that dropped it would open the public listener.
    pub async fn live(session: &Session, home: &str) -> Result<Option<Self>> {
        let values = async |deployment: &str, flag: &str| {
            let key = Key::new(Kind::Deployment, home, deployment);
            let live: Workload = session.reader.get(&key).await?.unwrap_or_default();
            let args = live
                .spec
                .template
                .spec
                .containers
                .into_iter()
                .flat_map(|it| it.args);
            Ok::<_, Error>(Vec::from_iter(
                args.filter_map(|it| it.strip_prefix(flag).map(str::to_owned)),
            ))
        };
        let mut tls_secrets = values(NAME, SECRET_FLAG).await?;
        let (is_exposed, hosts) = (!tls_secrets.is_empty(), values(OPERATOR, HOST_FLAG).await?);
        tls_secrets.retain(|name| name != ISSUED_SECRET);
        Ok(is_exposed.then_some(Self { tls_secrets, hosts }))
    }

    pub(super) fn secrets(&self) -> Vec<&str> {
        match self.tls_secrets.is_empty() {
            true => vec![ISSUED_SECRET],
            false => self.tls_secrets.iter().map(String::as_str).collect(),
        }
    }

    pub(super) fn gateway_args(&self) -> Vec<String> {
        let secrets = self
            .secrets()
            .into_iter()
            .map(|name| format!("{SECRET_FLAG}{name}"));
        ["--require-auth".to_owned()]
            .into_iter()
            .chain(secrets)
            .collect()
    }

    pub(super) fn operator_args(&self) -> Vec<String> {
        let hosts = self.hosts.iter().map(|host| format!("{HOST_FLAG}{host}"));
        let all = ["--certify-gateway".to_owned()].into_iter().chain(hosts);
        all.filter(|_| self.tls_secrets.is_empty()).collect()
    }

    /// Before anything is changed.
    pub(super) async fn require_secrets(&self, session: &Session, home: &str) -> Result<()> {
        for name in &self.tls_secrets {
            let secret: Option<Value> = session
                .reader
                .get(&Key::new(Kind::Secret, home, name))
                .await?;
            if secret.is_none_or(|it| {
                ["tls.crt", "tls.key"]
                    .iter()
                    .any(|key| it["data"][key].is_null())
            }) {
                return Err(Error::Input(format!(
                    "there is no Secret {name} with tls.crt and tls.key in the namespace {home}; make \
                     it with `kubectl create secret tls`"
                )));
            }
        }
        Ok(())
    }

    /// Says where it is, and how to trust it.
    pub(super) async fn announce(&self, session: &Session, home: &str) -> Result<()> {
        let address = async {
            loop {
                let key = Key::new(Kind::Service, home, EXTERNAL_SERVICE);
                let live: LoadBalancer = session.reader.get(&key).await?.unwrap_or_default();
                if let Some(address) = live.status.addresses().next() {
                    return Ok::<_, Error>(address.to_owned());
                }
                sleep(Duration::from_millis(500)).await;
            }
        };
        session.say(match timeout(ADDRESS_WAIT, address).await.ok().transpose()? {
            Some(address) if address.contains(':') => format!("Models are published at https://[{address}]."),
            Some(address) => format!("Models are published at https://{address}."),
            None => format!(
                "The load balancer has no address yet. `kubectl get service {EXTERNAL_SERVICE} -n {home}` will show it."
            ),
        });
        session.say("Callers there need a key, which `salver key create` makes.");
        if self.tls_secrets.is_empty() {
            let is_issued = async || match session
                .reader
                .get_metadata(&Key::new(Kind::Secret, home, ISSUED_SECRET))
                .await?
            {
                Some(_) => Ok(()),
                None => Err(NotYet::Waiting(
                    "the operator has not issued a certificate".to_owned(),
                )),
            };
            session.until(is_issued).await?;
            session.say(format!(
                "The certificate is Salver's own. To trust it, give your clients this file:\n  \
                 kubectl get secret {ISSUED_SECRET} -n {home} -o jsonpath='{{.data.ca\\.crt}}' | base64 -d > salver-ca.crt"
            ));
        }
        Ok(())
    }
}

/// It has no port without TLS, so no key crosses the network in the clear.
pub(super) fn service(home: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": EXTERNAL_SERVICE, "namespace": home},
        "spec": {
            "type": "LoadBalancer",
            // It keeps callers' addresses, for the log and for rationing strangers.
            "externalTrafficPolicy": "Local",
            "selector": {keys::NAME_LABEL: NAME},
            "ports": [{"name": "https", "port": 443, "targetPort": "tls"}],
        },
    })
}
