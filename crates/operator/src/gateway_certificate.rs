//! The certificate of a gateway that was exposed with none of its own. The leader renews it, and
//! adds the load balancer's address once there is one.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use salver_api::Kind;
use salver_api::config::Ingress;
use salver_api::gateway::{AUTHORITY_SECRET, EXTERNAL_SERVICE, ISSUED_SECRET, NAME};
use salver_cluster::backoff;
use salver_cluster::names::MANAGER;
use salver_cluster::objects::{LoadBalancer, Partial};
use salver_plan::Key;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::authority::{self, Order};
use crate::context::Operator;
use crate::error::TaskError;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(crate) async fn run(operator: Arc<Operator>) {
    // A load balancer most often gets its address soon after an install.
    let mut pause = SHORTEST_PAUSE;
    loop {
        backoff::persist("issue the gateway's certificate", || refresh(&operator)).await;
        sleep(pause).await;
        pause = pause.mul_f32(1.05).min(LONGEST_PAUSE);
    }
}

async fn refresh(operator: &Operator) -> Result<(), TaskError> {
    let (client, options) = (&operator.client, &operator.options);
    let (home, domain) = (
        &options.installation.namespace,
        &options.installation.cluster_domain,
    );
    let service: Option<LoadBalancer> = client
        .get(&Key::new(Kind::Service, home, EXTERNAL_SERVICE))
        .await?;
    let Partial { status, .. } = service.unwrap_or_default();
    let mut hosts = options.gateway_hosts.clone();
    hosts.extend(status.addresses().map(str::to_owned));
    hosts.extend([
        operator
            .cache
            .look(|view| format!("*.{}", view.config::<Ingress>().ingress_domain)),
        format!("{EXTERNAL_SERVICE}.{home}.svc"),
        format!("{EXTERNAL_SERVICE}.{home}.svc.{domain}"),
        // For `kubectl port-forward`.
        "localhost".to_owned(),
    ]);
    let order = Order {
        secret: Key::new(Kind::Secret, home, AUTHORITY_SECRET),
        authority: "Salver gateway authority",
        subject: NAME,
        hosts,
        lifetime: options.certificate_lifetime,
    };
    let issued = authority::ensure(client, order).await?;
    let encoded = |pem: String| ByteString(pem.into_bytes());
    let wanted = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": ISSUED_SECRET},
        "type": "kubernetes.io/tls",
        "data": {
            "ca.crt": encoded(issued.authority),
            "tls.crt": encoded(issued.chain),
            "tls.key": encoded(issued.key),
        },
    });
    let path = Key::new(Kind::Secret, home, ISSUED_SECRET);
    if client
        .get::<Value>(&path)
        .await?
        .is_none_or(|live| live["data"] != wanted["data"])
    {
        client.apply(&path, MANAGER, &wanted).await?;
    }
    Ok(())
}
