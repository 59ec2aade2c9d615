//! The pods that run an engine.

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PodSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Scaling;
use crate::StringMap;
use crate::extended::Extended;
use crate::objects::objects;

objects! {
    pub struct Workload {
        /// When unset, the live count is left alone.
        #[schemars(range(min = 0))]
        pub replicas: Option<i32>,
        /// An autoscaler, in place of `replicas`.
        pub scaling: Option<Scaling>,
        pub parallelism: Option<Parallelism>,
        /// Labels for the pods.
        pub labels: Option<StringMap>,
        /// Annotations for the pods.
        pub annotations: Option<StringMap>,
        /// The pod, or with `worker` the leader of each group. The engine is the container `main`.
        pub template: Option<Extended<PodSpec>>,
        /// The other pods of a group that spans nodes.
        pub worker: Option<Extended<PodSpec>>,
        pub kv_cache_offloading: Option<KvCache>,
        pub rollout_strategy: Option<Rollout>,
    }

    pub struct Parallelism {
        #[schemars(range(min = 1))]
        pub tensor: Option<i32>,
        #[schemars(range(min = 1))]
        pub pipeline: Option<i32>,
        #[schemars(range(min = 1))]
        pub data: Option<i32>,
        #[schemars(range(min = 1))]
        pub data_local: Option<i32>,
        #[serde(rename = "dataRPCPort")]
        #[schemars(range(min = 1, max = 65535))]
        pub data_rpc_port: Option<i32>,
        pub expert: Option<bool>,
    }

    pub struct Rollout {
        pub max_unavailable: Option<IntOrString>,
        pub max_surge: Option<IntOrString>,
    }

    pub struct KvCache {
        /// How much main memory holds what leaves the GPU.
        pub cpu: Quantity,
        #[schemars(with = "Option<String>", extend("enum" = ["lru", "arc"], "x-default" = "lru"))]
        pub eviction_policy: Option<String>,
        pub secondary: Option<Vec<Tier>>,
    }

    pub struct Tier {
        pub file_system: Option<FileSystem>,
    }

    pub struct FileSystem {
        pub empty_dir: Option<Scratch>,
        pub pvc: Option<Claim>,
    }

    pub struct Scratch {
        pub size: Quantity,
    }

    pub struct Claim {
        #[serde(default, deserialize_with = "crate::convert::from_json")]
        pub spec: Option<PersistentVolumeClaimSpec>,
        pub r#ref: Option<ClaimRef>,
    }

    pub struct ClaimRef {
        pub name: String,
        pub path: Option<String>,
    }
}

/// How a model is split over the pods of a group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split {
    Data,
    Pipeline,
}

impl Workload {
    pub fn split(&self) -> Option<Split> {
        match self.parallelism.as_ref()? {
            Parallelism { data: Some(_), .. }
            | Parallelism {
                data_local: Some(_),
                ..
            } => Some(Split::Data),
            Parallelism { pipeline, .. } => pipeline.map(|_| Split::Pipeline),
        }
    }

    /// The number of pods in a group.
    pub fn group_size(&self) -> i32 {
        let Some(Parallelism {
            data,
            data_local,
            pipeline,
            ..
        }) = &self.parallelism
        else {
            return 1;
        };
        match self.split() {
            Some(Split::Data) => (data.unwrap_or(1) / data_local.unwrap_or(1).max(1)).max(1),
            _ => pipeline.unwrap_or(1),
        }
    }

    pub fn tiers(&self) -> &[Tier] {
        self.kv_cache_offloading
            .as_ref()
            .and_then(|cache| cache.secondary.as_deref())
            .unwrap_or_default()
    }
}
