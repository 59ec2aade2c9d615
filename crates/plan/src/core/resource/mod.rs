//! The objects that a plan asks for, as types. They become JSON in [`Child::to_json`] alone.
//!
//! A digest of that JSON is stored on each child, so a change to how any of these types is
//! serialized rewrites objects in every cluster.

/// Declares types whose fields are camel case in JSON, and are left out when `None`.
macro_rules! specs {
    ($($item:item)*) => {$(
        #[serde_with::skip_serializing_none]
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

pub(crate) mod add_ons;
pub(crate) mod istio;
mod template;

use std::collections::BTreeMap;

use add_ons::{
    AlphaPoolSpec, CollectorSpec, KnativeServiceSpec, LeaderWorkerSetSpec, ScaledObjectSpec,
};
use istio::VirtualServiceSpec;
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::DeploymentStrategy;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerSpec;
use k8s_openapi::api::core::v1::{
    LocalObjectReference, ObjectReference, PersistentVolumeClaimSpec, PersistentVolumeSpec,
    ServiceSpec,
};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort};
use k8s_openapi::api::networking::v1::{IngressSpec, NetworkPolicySpec};
use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};
use k8s_openapi::api::resource::v1::ResourceClaimTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use salver_api::convert::ToJson;
use salver_api::llm::{PoolSpec, RouteSpec};
use salver_api::model_node::ModelNodeSpec;
use salver_api::{Kind, StringMap};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;
pub use template::PodTemplate;

use crate::core::Key;

/// An object that a plan wants to exist.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub key: Key,
    pub metadata: ObjectMeta,
    pub(crate) body: Body,
    /// Used by every service in its namespace, and so owned by none.
    pub shared: bool,
    /// For a TLS Secret: the hosts that its writer must issue a certificate for, under the Secret's
    /// key if it has one.
    pub certify: Option<Vec<String>>,
}

impl Child {
    pub(crate) fn new(metadata: ObjectMeta, body: impl Into<Body>) -> Child {
        let body = body.into();
        Child {
            key: Key::of(body.kind(), &metadata),
            metadata,
            body,
            shared: false,
            certify: None,
        }
    }

    pub fn to_json(&self) -> Value {
        let mut object = json!(self.body);
        object["apiVersion"] = self.key.kind.api_version().into();
        object["kind"] = self.key.kind.name().into();
        object["metadata"] = self.metadata.to_json();
        object
    }

    /// The pod template of a workload that serves requests.
    pub fn template(&self) -> Option<&PodTemplate> {
        match &self.body {
            Body::Deployment { spec } => Some(&spec.template),
            Body::KnativeService { spec } => Some(&spec.template),
            Body::LeaderWorkerSet { spec } => Some(&spec.leader_worker_template),
            _ => None,
        }
    }

    /// Changes this child if it is the Service `name`.
    pub(crate) fn map_service(self, name: &str, change: impl FnOnce(Service) -> Service) -> Child {
        match self.body {
            Body::Service { spec } if self.key.name == name => change(Resource {
                metadata: self.metadata,
                spec: *spec,
            })
            .into(),
            _ => self,
        }
    }

    pub(crate) fn into_deployment(self) -> Option<Deployment> {
        let Body::Deployment { spec } = self.body else {
            return None;
        };
        Some(Resource {
            metadata: self.metadata,
            spec: *spec,
        })
    }

    pub(crate) fn set_template(&mut self, template: PodTemplate) {
        match &mut self.body {
            Body::Deployment { spec } => spec.template = template,
            Body::KnativeService { spec } => spec.template = template,
            Body::LeaderWorkerSet { spec } => spec.leader_worker_template = template,
            _ => {}
        }
    }
}

/// A child whose kind is still known to the compiler, for the steps that go on to edit it.
#[derive(Clone, Debug)]
pub(crate) struct Resource<Spec> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
}

pub(crate) type Deployment = Resource<DeploymentSpec>;
pub(crate) type Service = Resource<ServiceSpec>;

impl<Spec> Resource<Spec> {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}

impl<Spec: Into<Body>> From<Resource<Spec>> for Child {
    fn from(resource: Resource<Spec>) -> Child {
        Child::new(resource.metadata, resource.spec)
    }
}

/// Declares [`Body`], with a variant for each kind that has a `spec` of the given type.
macro_rules! bodies {
    ($($(#[$attribute:meta])* $kind:ident: $spec:ty,)*) => {
        /// The fields of a child besides its type and metadata.
        #[skip_serializing_none]
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged, rename_all_fields = "camelCase")]
        pub(crate) enum Body {
            $($kind { $(#[$attribute])* spec: Box<$spec> },)*
            ConfigMap { data: StringMap },
            Secret { r#type: &'static str, data: BTreeMap<String, ByteString> },
            ServiceAccount {
                secrets: Option<Vec<ObjectReference>>,
                image_pull_secrets: Option<Vec<LocalObjectReference>>,
            },
            Role { rules: Vec<PolicyRule> },
            RoleBinding(Binding),
            ClusterRoleBinding(Binding),
            EndpointSlice {
                address_type: &'static str,
                ports: Vec<EndpointPort>,
                /// The API server stores an empty list as none.
                #[serde(skip_serializing_if = "Vec::is_empty")]
                endpoints: Vec<Endpoint>,
            },
            /// The spec of a live object, repeated with whatever fields it has.
            Unchanged {
                #[serde(skip)]
                kind: Kind,
                spec: Value,
            },
        }

        $(impl From<$spec> for Body {
            fn from(spec: $spec) -> Body {
                Body::$kind { spec: Box::new(spec) }
            }
        })*

        impl Body {
            fn kind(&self) -> Kind {
                match self {
                    $(Body::$kind { .. } => Kind::$kind,)*
                    Body::ConfigMap { .. } => Kind::ConfigMap,
                    Body::Secret { .. } => Kind::Secret,
                    Body::ServiceAccount { .. } => Kind::ServiceAccount,
                    Body::Role { .. } => Kind::Role,
                    Body::RoleBinding(_) => Kind::RoleBinding,
                    Body::ClusterRoleBinding(_) => Kind::ClusterRoleBinding,
                    Body::EndpointSlice { .. } => Kind::EndpointSlice,
                    Body::Unchanged { kind, .. } => *kind,
                }
            }
        }
    };
}

bodies! {
    AlphaInferencePool: AlphaPoolSpec,
    DaemonSet: DaemonSetSpec,
    Deployment: DeploymentSpec,
    HorizontalPodAutoscaler: HorizontalPodAutoscalerSpec,
    HttpRoute: RouteSpec,
    InferencePool: PoolSpec,
    Ingress: IngressSpec,
    Job: JobSpec,
    KnativeService: KnativeServiceSpec,
    LeaderWorkerSet: LeaderWorkerSetSpec,
    ModelNode: ModelNodeSpec,
    NetworkPolicy: NetworkPolicySpec,
    OpenTelemetryCollector: CollectorSpec,
    #[serde(serialize_with = "to_json")]
    PersistentVolume: PersistentVolumeSpec,
    PersistentVolumeClaim: PersistentVolumeClaimSpec,
    ResourceClaimTemplate: ResourceClaimTemplateSpec,
    ScaledObject: ScaledObjectSpec,
    Service: ServiceSpec,
    VirtualService: VirtualServiceSpec,
}

fn to_json<S: Serializer>(spec: &PersistentVolumeSpec, serializer: S) -> Result<S::Ok, S::Error> {
    spec.to_json().serialize(serializer)
}

// These three are k8s-openapi's types, but for their [`PodTemplate`].

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct DeploymentSpec {
    /// With none, the count is left to whoever scales it.
    pub replicas: Option<i32>,
    pub selector: LabelSelector,
    pub strategy: Option<DeploymentStrategy>,
    pub template: PodTemplate,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct DaemonSetSpec {
    pub selector: LabelSelector,
    pub template: PodTemplate,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JobSpec {
    pub ttl_seconds_after_finished: i32,
    pub template: PodTemplate,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Binding {
    pub subjects: Vec<Subject>,
    pub role_ref: RoleRef,
}

pub(crate) fn match_labels(labels: StringMap) -> LabelSelector {
    LabelSelector {
        match_labels: Some(labels),
        match_expressions: None,
    }
}
