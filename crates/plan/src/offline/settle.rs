//! Plans the services until they settle, playing the controllers of their children.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::config::{self, Config};
use salver_api::convert::FromJson;
use salver_api::json::each;
use salver_api::{Kind, keys};
use serde_json::{Value, json};

use super::{Input, Rendered, World};
use crate::core::{
    Cluster, Installation, Key, Object, PlanFailure, PodTemplate, Read, Store, View, merge,
};
use crate::inject;
use crate::workload::knative_config;

/// Enough for what is referred to, then workloads, then routes, then the groups that follow from
/// those.
const ROUNDS: usize = 5;
/// What a service may refer to that is taken to exist.
const ASSUMED: [Kind; 3] = [Kind::Gateway, Kind::HttpRoute, Kind::InferencePool];

impl World {
    /// Each service, with what it settles on. The last round is lazy, so that a caller need not
    /// keep the children of all services at once.
    pub fn render(&self) -> impl Iterator<Item = (&Input, Result<Rendered, PlanFailure>)> {
        let mut future = Future {
            world: self,
            store: self.store.clone(),
        };
        for object in ASSUMED.iter().flat_map(|kind| self.store.all(*kind)) {
            future.settle(object.key.kind, object.decode().unwrap_or_default());
        }
        for _ in 1..ROUNDS {
            for input in &self.services {
                // The last round reports a failure, if it lasts.
                future.plan(&input.key).ok();
            }
        }
        self.services
            .iter()
            .map(move |input| (input, future.plan(&input.key)))
    }

    /// A pod for each workload, named after it, as the pod webhook leaves it. The `component` label
    /// tells them apart.
    pub fn pods(&self, rendered: &Rendered) -> Result<Vec<Pod>, PlanFailure> {
        let mut pods = Vec::new();
        for child in &rendered.children {
            let key = &child.key;
            for (suffix, template) in child.template().into_iter().flat_map(PodTemplate::pods) {
                let mut pod = Pod::from_json(template).map_err(|error| {
                    PlanFailure::invalid(format!("the pod template of {key} is malformed: {error}"))
                })?;
                pod.metadata.namespace = Some(key.namespace.clone());
                inject::inject(&mut pod, &key.namespace, &View::new(self))?;
                pod.metadata.name = Some(format!("{}{suffix}", key.name));
                pods.push(pod);
            }
        }
        Ok(pods)
    }
}

/// The world once some children exist.
struct Future<'a> {
    world: &'a World,
    store: Store,
}

impl Future<'_> {
    fn plan(&mut self, key: &Key) -> Result<Rendered, PlanFailure> {
        let mut service: Value = self
            .store
            .get(key)
            .map_or(Ok(Value::Null), |service| service.decode())?;
        let uid = format!("{}/{key}", key.namespace);
        service["metadata"]["uid"] = json!(uid);
        service["metadata"]["generation"] =
            json!(service["metadata"]["generation"].as_i64().unwrap_or(1));
        // With no live children to keep, `disable-auto-update` must not find the service ready.
        if let Some(status) = service.get_mut("status").and_then(Value::as_object_mut) {
            status.retain(|field, _| field != "url" && field != "conditions");
        }
        let view = View::new(self);
        let plan = crate::planner::plan(
            &Object::new(key.kind, service.clone()),
            &view,
            &Time(Default::default()),
            None,
        )?;
        for read in view.into_reads() {
            match read {
                Read::Object(key) if ASSUMED.contains(&key.kind) => self.assume(&key),
                _ => {}
            }
        }
        for child in &plan.children {
            let mut live = child.to_json();
            live["metadata"]["ownerReferences"] = json!([{"kind": key.kind.name(), "name": key.name, "uid": uid, "controller": true}]);
            self.settle(child.key.kind, live);
        }
        if let Some(patch) = plan.metadata {
            merge::strategic(&mut service["metadata"], patch);
        }
        service["status"] = plan.status.unwrap_or_else(|| service["status"].take());
        let service = Arc::new(Object::new(key.kind, service));
        self.store.insert(service.clone());
        let mut children = plan.children;
        // It is about live pods, and differs from one build to the next.
        for annotations in children
            .iter_mut()
            .filter_map(|child| child.metadata.annotations.as_mut())
        {
            annotations.remove(keys::TEMPLATE);
        }
        plan.failure.map_or(Ok(Rendered { service, children }), Err)
    }

    fn assume(&mut self, key: &Key) {
        if self.store.get(key).is_none() {
            let (namespace, name) = View::new(self.world).config::<config::Ingress>().gateway();
            let spec = json!({"parentRefs": [{"namespace": namespace, "name": name}]});
            self.settle(
                key.kind,
                json!({"metadata": {"namespace": key.namespace, "name": key.name}, "spec": spec}),
            );
        }
    }

    /// Stores an object with what its own controller would report in the end.
    fn settle(&mut self, kind: Kind, mut object: Value) {
        let holds = |name: &str| json!({"type": name, "status": "True"});
        let accepted = |parent: &Value| json!({"parentRef": parent, "conditions": [holds("Accepted"), holds("ResolvedRefs")]});
        object["status"] = match kind {
            Kind::Deployment => json!({"availableReplicas": 1, "conditions": [holds("Available")]}),
            Kind::LeaderWorkerSet => {
                json!({"readyReplicas": 1, "conditions": [holds("Available")]})
            }
            Kind::Gateway => json!({"conditions": [holds("Programmed")]}),
            Kind::HttpRoute => {
                json!({"parents": Vec::from_iter(each(&object["spec"]["parentRefs"]).map(accepted))})
            }
            Kind::InferencePool => {
                let gateways = self.store.all(Kind::Gateway).map(|gateway| &gateway.key);
                json!({"parents": Vec::from_iter(gateways.map(|key| accepted(&json!({"namespace": key.namespace, "name": key.name}))))})
            }
            Kind::KnativeService => {
                let conditions = ["Ready", "RoutesReady", "ConfigurationsReady"].map(holds);
                json!({"url": self.knative_url(&object["metadata"]), "conditions": conditions})
            }
            _ => Value::Null,
        };
        self.store.insert(Arc::new(Object::new(kind, object)));
    }

    fn knative_url(&self, metadata: &Value) -> String {
        let view = View::new(self.world);
        let domain = match knative_config::domains(&view).into_iter().next() {
            _ if metadata["labels"][keys::KNATIVE_VISIBILITY_LABEL] == "cluster-local" => {
                format!("svc.{}", view.installation().cluster_domain)
            }
            public => {
                public.unwrap_or_else(|| view.config::<config::Ingress>().ingress_domain.clone())
            }
        };
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        format!("http://{}.{}.{domain}", text("name"), text("namespace"))
    }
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

    fn serves(&self, kind: Kind) -> bool {
        kind != Kind::AlphaInferencePool
    }
}
