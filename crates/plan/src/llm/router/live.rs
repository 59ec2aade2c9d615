//! The parts of live Gateways, HTTPRoutes and InferencePools that a plan reads.

use salver_api::condition::Truth;
use salver_api::llm::{Parent, RouteSpec};
use salver_api::{Kind, StringMap};

use crate::core::Key;
use crate::core::live::projections;

projections! {
    pub struct Metadata {
        pub name: String,
        pub namespace: String,
        pub generation: i64,
        pub annotations: StringMap,
    }

    pub struct Gateway {
        pub metadata: Metadata,
        pub spec: GatewaySpec,
        pub status: GatewayStatus,
    }

    pub struct GatewaySpec {
        pub listeners: Vec<Listener>,
    }

    pub struct Listener {
        pub name: String,
        pub protocol: String,
        pub port: i32,
        pub hostname: String,
    }

    pub struct GatewayStatus {
        pub addresses: Vec<Address>,
        pub conditions: Vec<Report>,
    }

    pub struct Address {
        pub value: String,
    }

    pub struct HttpRoute {
        pub metadata: Metadata,
        pub spec: RouteSpec,
        pub status: Attachments,
    }

    pub struct Pool {
        pub metadata: Metadata,
        pub status: Attachments,
    }

    pub struct Attachments {
        #[serde(alias = "parent")]
        pub parents: Vec<Attachment>,
    }

    /// What one gateway says about a route or a pool.
    pub struct Attachment {
        pub parent_ref: Parent,
        pub conditions: Vec<Report>,
    }

    pub struct Report {
        pub r#type: String,
        pub status: String,
        pub reason: String,
        pub message: String,
        pub observed_generation: i64,
    }
}

impl Report {
    pub fn is_true(&self) -> bool {
        Truth::from(self.status.clone()) == Truth::True
    }

    pub fn is_older_than(&self, metadata: &Metadata) -> bool {
        (1..metadata.generation).contains(&self.observed_generation)
    }
}

impl Attachment {
    pub fn report(&self, name: &str) -> Option<&Report> {
        self.conditions.iter().find(|report| report.r#type == name)
    }
}

/// `None` for a parent of another kind.
pub fn gateway(parent: &Parent, namespace: &str) -> Option<Key> {
    let is_gateway = parent
        .kind
        .as_deref()
        .is_none_or(|kind| kind == Kind::Gateway.name());
    is_gateway.then(|| {
        Key::new(
            Kind::Gateway,
            parent.namespace.as_deref().unwrap_or(namespace),
            &parent.name,
        )
    })
}

pub fn gateways(spec: &RouteSpec, namespace: &str) -> impl Iterator<Item = Key> {
    spec.parents()
        .iter()
        .filter_map(move |parent| gateway(parent, namespace))
}

impl HttpRoute {
    pub fn parents_at(&self, key: &Key) -> impl Iterator<Item = &Parent> {
        self.spec
            .parents()
            .iter()
            .filter(move |parent| gateway(parent, &self.metadata.namespace).as_ref() == Some(key))
    }

    /// What the controller of `parent` says. Policy controllers add entries too, which accept
    /// nothing.
    pub fn attachment(&self, parent: &Parent) -> Option<&Attachment> {
        let identity = |parent: &Parent| {
            (
                gateway(parent, &self.metadata.namespace),
                parent.name.clone(),
                parent.section_name.clone(),
                parent.port,
            )
        };
        self.status.parents.iter().find(|found| {
            identity(&found.parent_ref) == identity(parent) && found.report("Accepted").is_some()
        })
    }
}
