//! Plans a service until it settles, playing the controllers of its children.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::Kind;
use salver_api::config::{self, Config};
use salver_api::inference_service::InferenceService;
use serde_json::{Value, json};

use super::{Rendered, World};
use crate::{Child, Cluster, Failure, Installation, Key, Object, Store, View, inject, service};

/// Enough for workloads, then routes, then the status that follows from both.
const ROUNDS: usize = 3;

impl World {
    pub fn render(&self, service: &InferenceService) -> Result<Rendered, Failure> {
        let mut service = service.clone();
        service.metadata.generation.get_or_insert(1);
        let uid = service.metadata.uid.get_or_insert_default().clone();
        let mut future = Future { world: self, store: Store::default() };
        let home = &self.installation.namespace;
        for kind in [Kind::ServingRuntime, Kind::ClusterServingRuntime, Kind::ClusterStorageContainer, Kind::ConfigMap]
        {
            for object in self.store.list(kind, if kind == Kind::ConfigMap { home } else { service.namespace() }) {
                future.store.insert(object);
            }
        }
        let mut children = Vec::new();
        for _ in 0..ROUNDS {
            // With no live children to keep, `disable-auto-update` must not find the service ready.
            if let Some(status) = &mut service.status {
                status.url = None;
                status.conditions.retain(|condition| condition.r#type != "Ready");
            }
            let plan = service::plan(&service, &View::new(&future), &Time(Default::default()), None);
            if let Some(failure) = plan.failure {
                return Err(failure);
            }
            for child in &plan.children {
                let mut live = child.body.clone();
                live["metadata"]["ownerReferences"] = json!([{"uid": uid, "controller": true}]);
                live["status"] = self.ready_status(child, &service);
                future.store.insert(Arc::new(Object::new(child.key.kind, live)));
            }
            (service.status, children) = (Some(plan.status), plan.children);
        }
        Ok(Rendered { service, children })
    }

    /// A pod for each workload, named after it, as the pod webhook leaves it. The `component` label tells them apart.
    pub fn pods(&self, rendered: &Rendered) -> Result<Vec<Pod>, Failure> {
        let workloads =
            rendered.children.iter().filter(|child| matches!(child.key.kind, Kind::Deployment | Kind::KnativeService));
        let pod = |child: &Child| {
            let mut pod: Pod = serde_json::from_value(child.body["spec"]["template"].clone()).map_err(|error| {
                Failure::invalid(format!("the pod template of {} is malformed: {error}", child.key))
            })?;
            pod.metadata.namespace = Some(child.key.namespace.clone());
            inject::inject(&mut pod, &child.key.namespace, &View::new(self))?;
            pod.metadata.name = Some(child.key.name.clone());
            Ok(pod)
        };
        workloads.map(pod).collect()
    }

    /// What the child's own controller would report in the end.
    fn ready_status(&self, child: &Child, service: &InferenceService) -> Value {
        let holds = |name: &str| json!({"type": name, "status": "True"});
        let Key { kind, namespace, name } = &child.key;
        match kind {
            Kind::Deployment => json!({"availableReplicas": 1, "conditions": [holds("Available")]}),
            Kind::HttpRoute => json!({"parents": [{"conditions": [holds("Accepted")]}]}),
            Kind::KnativeService => {
                let view = View::new(self);
                let is_private = service.label(salver_api::keys::KNATIVE_VISIBILITY_LABEL) == Some("cluster-local");
                let public = service::knative_domains(&view).into_iter().next();
                let domain = match public.unwrap_or_else(|| view.config::<config::Ingress>().ingress_domain.clone()) {
                    _ if is_private => format!("svc.{}", self.installation.cluster_domain),
                    domain => domain,
                };
                let conditions = ["Ready", "RoutesReady", "ConfigurationsReady"].map(holds);
                json!({"url": format!("http://{name}.{namespace}.{domain}"), "conditions": conditions})
            }
            _ => Value::Null,
        }
    }
}

/// The world once some children exist.
struct Future<'a> {
    world: &'a World,
    store: Store,
}

impl Cluster for Future<'_> {
    fn store(&self) -> &Store {
        &self.store
    }

    fn fetch(&self, key: &Key) -> Option<Arc<Object>> {
        self.world.fetch(key)
    }

    fn config(&self) -> &Config {
        &self.world.config
    }

    fn installation(&self) -> &Installation {
        &self.world.installation
    }
}
