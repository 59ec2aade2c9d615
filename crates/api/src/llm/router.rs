//! How requests reach an engine: gateways, a route, and a scheduler that picks the pod.

use k8s_openapi::api::core::v1::{ConfigMapKeySelector, LocalObjectReference, PodSpec};
use serde_json::Value;

use super::RouteSpec;
use crate::StringMap;
use crate::extended::Extended;
use crate::objects::objects;

objects! {
    pub struct Router {
        /// `{}` makes an HTTPRoute from the preset.
        pub route: Option<RouteConfig>,
        /// By default, the Gateway that the configuration names.
        pub gateway: Option<Gateways>,
        /// Has no effect.
        pub ingress: Option<Ingresses>,
        /// `{}` runs llm-d's scheduler from the preset.
        pub scheduler: Option<Scheduler>,
    }

    pub struct RouteConfig {
        pub http: Option<Http>,
        /// The services of a group share the traffic for their model, by weight.
        #[schemars(length(min = 1, max = 63), regex(pattern = "^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"))]
        pub group: Option<String>,
        #[schemars(range(min = 0, max = 1_000_000))]
        pub weight: Option<i32>,
    }

    pub struct Http {
        pub refs: Option<Vec<LocalObjectReference>>,
        pub spec: Option<RouteSpec>,
    }

    pub struct Gateways {
        pub refs: Option<Vec<GatewayRef>>,
    }

    pub struct GatewayRef {
        #[serde(flatten)]
        pub target: Named,
        pub section_name: Option<String>,
    }

    pub struct Ingresses {
        pub refs: Option<Vec<Named>>,
    }

    pub struct Named {
        #[serde(default)]
        pub name: String,
        pub namespace: Option<String>,
    }

    pub struct Scheduler {
        pub pool: Option<Pool>,
        pub labels: Option<StringMap>,
        pub annotations: Option<StringMap>,
        pub template: Option<Extended<PodSpec>>,
        pub config: Option<SchedulerConfig>,
        pub replicas: Option<i32>,
        pub tokenizer: Option<Tokenizer>,
    }

    pub struct Tokenizer {
        pub template: Option<Extended<PodSpec>>,
    }

    pub struct SchedulerConfig {
        #[schemars(with = "Option<serde_json::Map<String, Value>>")]
        pub inline: Option<Value>,
        pub r#ref: Option<ConfigMapKeySelector>,
    }

    pub struct Pool {
        pub spec: Option<PoolSpec>,
        pub r#ref: Option<LocalObjectReference>,
    }

    /// An InferencePool's spec.
    pub struct PoolSpec {
        pub selector: PoolSelector,
        #[schemars(length(min = 1, max = 8))]
        pub target_ports: Vec<Port>,
        #[schemars(extend("enum" = ["http", "kubernetes.io/h2c"], "x-default" = "http"))]
        pub app_protocol: Option<String>,
        pub endpoint_picker_ref: Option<Picker>,
    }

    pub struct PoolSelector {
        pub match_labels: StringMap,
    }

    pub struct Port {
        #[schemars(range(min = 1, max = 65535))]
        pub number: i32,
    }

    pub struct Picker {
        pub name: String,
        #[schemars(extend("x-default" = ""))]
        pub group: Option<String>,
        #[schemars(extend("x-default" = "Service"))]
        pub kind: Option<String>,
        pub port: Option<Port>,
        #[schemars(extend("enum" = ["FailOpen", "FailClose"], "x-default" = "FailClose"))]
        pub failure_mode: Option<String>,
    }
}
