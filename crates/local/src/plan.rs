//! What the manifests ask to be served.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Pod;
use salver_api::Kind;
use salver_gateway::spec::{self, ServiceId, ServiceKind};
use salver_inference::Protocol;
use salver_plan::offline::World;
use salver_scaffold::Task;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::console::{announce, announce_encoder, announce_llm};
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::llm::Llm;
use crate::service::Service;

pub struct Plan {
    /// In the order of the manifests.
    pub workloads: Vec<Workload>,
    pub world: World,
}

/// Reads and plans the manifests as they are now.
pub type Replan = Box<dyn FnMut() -> Replanned + Send>;

pub struct Replanned {
    /// The files and folders that were read, or looked for.
    pub sources: Vec<PathBuf>,
    /// The error is for people, and may have several lines.
    pub plan: Result<Plan, String>,
}

#[derive(Debug)]
pub enum Workload {
    Service(Box<Service>),
    Llm(Box<Llm>),
    Graph(Box<Graph>),
    /// It needs `what`, which only a cluster has.
    NeedsCluster {
        id: ServiceId,
        what: String,
    },
}

impl Plan {
    /// One port has no namespaces.
    pub(crate) fn check_names(&self) -> Result<()> {
        let ids = Vec::from_iter(self.workloads.iter().map(|it| it.route().id));
        let of = |kind| ids.iter().filter(move |id| id.kind == kind);
        let mut names = HashSet::new();
        if let Some(second) = of(ServiceKind::Inference).find(|id| !names.insert(&id.name)) {
            return Err(Error::SameName(second.name.clone()));
        }
        match of(ServiceKind::Graph).find(|id| !names.insert(&id.name)) {
            Some(graph) => Err(Error::Graph {
                name: graph.name.clone(),
                cause:
                    "a service or another graph has its name, and one port cannot tell them apart"
                        .to_owned(),
            }),
            None => Ok(()),
        }
    }
}

impl Workload {
    /// Its entry in the gateway's table, with no component yet.
    pub(crate) fn route(&self) -> spec::Service {
        match self {
            Self::Service(service) => service.route.clone(),
            Self::Llm(llm) => llm.route(),
            Self::Graph(graph) => graph.route(),
            Self::NeedsCluster { id, .. } => spec::Service::new(id.clone()),
        }
    }

    pub(crate) fn example_request(&self) -> Option<&str> {
        match self {
            Self::Service(service) => service.example_request.as_deref(),
            Self::Graph(graph) => graph.example_request.as_deref(),
            _ => None,
        }
    }

    /// Prints its URL, and a call.
    pub(crate) fn announce(&self, origin: &str, task: Option<Task>) {
        let route = self.route();
        if let Some(task) = task.filter(|_| self.example_request().is_none()) {
            return announce_encoder(origin, &route.id, task);
        }
        let protocol = match self {
            Self::Llm(_) => return announce_llm(origin, &route),
            Self::Graph(graph) => graph.protocol(),
            _ => Protocol::V1,
        };
        announce(origin, &route.id.name, protocol, self.example_request());
    }

    fn pods(&self) -> Vec<&Pod> {
        match self {
            Self::Service(it) => [&it.predictor]
                .into_iter()
                .chain(it.canaries.iter().map(|(_, pod, _)| pod))
                .chain(&it.transformer)
                .chain(&it.explainer)
                .collect(),
            Self::Llm(llm) => vec![&llm.pod],
            _ => Vec::new(),
        }
    }

    /// Changes with its plan, and with each Secret and ConfigMap that its pods may name.
    pub(crate) fn digest(&self, world: &World) -> [u8; 32] {
        let (mut hash, mut names) = (
            Sha256::new_with_prefix(format!("{self:?}")),
            BTreeSet::new(),
        );
        let (pods, id) = (serde_json::to_value(self.pods()), self.route().id);
        let mut pending = Vec::from_iter(&pods);
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => {
                    let named = ["name", "secretName"].map(|key| fields.get(key)?.as_str());
                    names.extend(named.into_iter().flatten());
                    pending.extend(fields.values());
                }
                _ => {}
            }
        }
        for name in names {
            for kind in [Kind::Secret, Kind::ConfigMap] {
                let object = world.object::<Value>(kind, &id.namespace, name);
                let data = object.map(|it| format!("{}{}", it["data"], it["binaryData"]));
                hash.update(format!("{data:?}"));
            }
        }
        hash.finalize().into()
    }
}
