//! A service or one of its children, reduced to what a status shows.

use salver_api::Kind;
use salver_api::convert::metadata_of;
use salver_cluster::objects::{
    Conditions, LabelSelector, Metadata, ModelService, ModelServiceStatus, Partial, Pod, PodStatus,
    Service, Unread, Workload,
};
use salver_plan::rollout::Record;
use salver_plan::{Key, Object, Tag};
use serde::Deserialize;
use serde_json::Value;

pub(super) struct Member {
    pub key: Key,
    pub metadata: Metadata,
    /// The services that its labels name.
    pub made_for: Vec<Key>,
    /// Set for a workload that keeps an older pod template.
    pub pending: Option<Record>,
    pub body: Body,
}

pub(super) enum Body {
    ModelService(ModelServiceStatus),
    /// An Ingress, an HTTPRoute or a VirtualService.
    Routing {
        hosts: Vec<String>,
        backends: Vec<String>,
        status: AttachmentStatus,
    },
    Pool(LabelSelector, AttachmentStatus),
    Service(Box<Service>),
    /// A Deployment or a LeaderWorkerSet.
    Workload(Box<Workload>),
    KnativeService(Box<Workload>, Option<String>),
    Scaler(ScalerSpec),
    Pod(PodStatus),
}

/// What the Gateways that an HTTPRoute or an InferencePool is attached to have reported.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct AttachmentStatus {
    pub parents: Vec<Parent>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Parent {
    pub conditions: Conditions,
}

/// Of a HorizontalPodAutoscaler or a ScaledObject.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ScalerSpec {
    pub scale_target_ref: Named,
    #[serde(alias = "minReplicaCount")]
    pub min_replicas: i64,
    #[serde(alias = "maxReplicaCount")]
    pub max_replicas: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    pub name: String,
}

/// An Ingress has its hosts in its rules, and the other kinds in a list.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RoutingSpec {
    #[serde(alias = "hostnames")]
    hosts: Vec<String>,
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    host: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PoolSpec {
    selector: LabelSelector,
}

impl Member {
    pub fn new(kind: Kind, value: Value) -> Member {
        let body = Body::new(kind, &value);
        let metadata = Metadata::of(&value);
        let pending = Record::of(&metadata_of(&value)).filter(|record| record.pending);
        let object = Object::new(kind, value);
        let made_for = object.tags.iter().filter_map(|tag| match tag {
            Tag::For(owner) => Some(owner.clone()),
            _ => None,
        });
        Member {
            key: metadata.key(kind),
            metadata,
            made_for: made_for.collect(),
            pending,
            body,
        }
    }
}

impl Body {
    fn new(kind: Kind, value: &Value) -> Body {
        match kind {
            _ if Kind::ROUTED.contains(&kind) => Body::ModelService(ModelService::of(value).status),
            _ if kind.is_scaler() => Body::Scaler(Partial::<_, Unread>::of(value).spec),
            Kind::Pod => Body::Pod(Pod::of(value).status),
            Kind::Service => Body::Service(Service::of(value).into()),
            Kind::Deployment | Kind::LeaderWorkerSet => Body::Workload(Workload::of(value).into()),
            Kind::KnativeService => {
                let url = ModelService::of(value).status.url;
                Body::KnativeService(Workload::of(value).into(), url)
            }
            Kind::InferencePool => {
                let pool = Partial::<PoolSpec, _>::of(value);
                Body::Pool(pool.spec.selector, pool.status)
            }
            _ => {
                let Partial { spec, status, .. } = Partial::<RoutingSpec, _>::of(value);
                let in_rules = spec.rules.into_iter().filter_map(|rule| rule.host);
                Body::Routing {
                    hosts: spec.hosts.into_iter().chain(in_rules).collect(),
                    backends: value.get("spec").map(names_within).unwrap_or_default(),
                    status,
                }
            }
        }
    }
}

/// Every `name` at any depth, since each kind of route nests its backends in another way.
fn names_within(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(names_within).collect(),
        Value::Object(fields) => {
            let own = fields.get("name").and_then(Value::as_str);
            let nested = fields.values().flat_map(names_within);
            nested.chain(own.map(str::to_owned)).collect()
        }
        _ => Vec::new(),
    }
}
