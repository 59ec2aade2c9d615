//! Planning with no cluster: the inputs, the built-in catalogue, and children that are ready at once.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::config::{self, Config};
use salver_api::field::{FieldError, Path, nearest};
use salver_api::inference_service::InferenceService;
use salver_api::manifest::{Document, Origin};
use salver_api::{Kind, StringMap};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Child, Cluster, Failure, Installation, Key, Object, Store, View, admit, catalog, inject, service};

/// Enough for workloads, then routes, then the status that follows from both.
const ROUNDS: usize = 3;

/// Something wrong with an input, or worth a warning.
#[derive(Clone, Debug)]
pub struct Finding {
    pub is_error: bool,
    pub origin: Origin,
    /// The object, as in `InferenceService iris`.
    pub subject: String,
    pub field: FieldError,
}

/// An InferenceService that passed admission.
pub struct Input {
    pub service: InferenceService,
    pub origin: Origin,
}

/// What the operator would settle on.
pub struct Rendered {
    /// With its final status, which names its runtime.
    pub service: InferenceService,
    pub children: Vec<Child>,
}

pub struct World {
    store: Store,
    config: Config,
    installation: Installation,
    built_in: Vec<Key>,
    pub services: Vec<Input>,
    pub findings: Vec<Finding>,
}

impl World {
    /// Admits `documents` as a cluster would. Kinds that no plan reads are passed over.
    pub fn new(documents: Vec<Document>, namespace: &str, installation: Installation) -> World {
        let (store, config) = (Store::default(), Config::default());
        let mut world = World { store, config, installation, built_in: vec![], services: vec![], findings: vec![] };
        let mut inputs: Vec<_> =
            documents.into_iter().filter_map(|document| world.identify(document, namespace)).collect();
        // Admitting a service reads the rest. Among equals the order stays, so that the last of a name wins.
        inputs.sort_by_key(|(key, _)| (key.kind == Kind::InferenceService, key.kind != Kind::ConfigMap));
        for (key, document) in inputs {
            world.add(&key, document);
        }
        for mut runtime in catalog::runtimes() {
            // A cluster fills in the same defaults when the operator adds the catalogue.
            let defaulted = admit::default(Kind::ClusterServingRuntime, &mut runtime, &View::new(&world));
            let object = Object::new(Kind::ClusterServingRuntime, runtime);
            if defaulted.is_ok() && world.store.get(&object.key).is_none() {
                world.built_in.push(object.key.clone());
                world.store.insert(Arc::new(object));
            }
        }
        world
    }

    /// A Secret, ConfigMap or other object among the inputs. A Secret's `stringData` is folded into its `data`.
    pub fn object<T: DeserializeOwned>(&self, kind: Kind, namespace: &str, name: &str) -> Option<T> {
        self.store.get(&Key::new(kind, namespace, name))?.decode().ok()
    }

    /// Whether this ClusterServingRuntime is the catalogue's, and not one among the inputs.
    pub fn is_built_in(&self, runtime: &str) -> bool {
        self.built_in.contains(&Key::new(Kind::ClusterServingRuntime, "", runtime))
    }

    pub fn render(&self, service: &InferenceService) -> Result<Rendered, Failure> {
        let mut service = service.clone();
        service.metadata.generation.get_or_insert(1);
        let uid = service.metadata.uid.get_or_insert_default().clone();
        let mut future = Future { world: self, store: Store::default() };
        for kind in [Kind::ServingRuntime, Kind::ClusterServingRuntime, Kind::ClusterStorageContainer, Kind::ConfigMap]
        {
            for object in self.store.all(kind) {
                future.store.insert(object.clone());
            }
        }
        let mut children = Vec::new();
        for _ in 0..ROUNDS {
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

    fn identify(&mut self, mut document: Document, namespace: &str) -> Option<(Key, Document)> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (api_version, kind_name) = (text(&document.value["apiVersion"]), text(&document.value["kind"]));
        let name = text(&document.value["metadata"]["name"]);
        let mut refuse = |field: &str, message: String| {
            let subject = format!("{kind_name} {name}").trim_end().to_owned();
            self.findings.push(Finding {
                is_error: true,
                origin: document.origin.clone(),
                subject,
                field: Path::of(field).error(message),
            });
        };
        let Some(kind) = Kind::find(&api_version, &kind_name) else {
            let meant = nearest(&kind_name, Kind::OURS.iter().map(|kind| kind.name()))
                .filter(|meant| meant.len().abs_diff(kind_name.len()) <= 2);
            match Kind::OURS.iter().find(|kind| Some(kind.name()) == meant) {
                Some(kind) if kind.name() == kind_name => {
                    refuse("apiVersion", format!("must be {}", kind.api_version()))
                }
                Some(kind) if api_version.starts_with(Kind::GROUP) => {
                    refuse("kind", format!("unknown kind; did you mean `{kind}`?"))
                }
                _ => {}
            }
            return None;
        };
        if !Kind::OURS.contains(&kind) && !matches!(kind, Kind::Secret | Kind::ServiceAccount | Kind::ConfigMap) {
            return None;
        }
        if name.is_empty() {
            refuse("metadata.name", "is required, as a string".to_owned());
            return None;
        }
        let namespace = match (kind, name.as_str()) {
            (Kind::ConfigMap, config::NAME) => &self.installation.namespace,
            _ => namespace,
        };
        let metadata = &mut document.value["metadata"];
        if kind.is_namespaced() && (metadata["namespace"].is_null() || metadata["namespace"] == "") {
            metadata["namespace"] = json!(namespace);
        }
        Some((Key::new(kind, &text(&metadata["namespace"]), &name), document))
    }

    fn add(&mut self, key: &Key, Document { mut value, origin }: Document) {
        let view = View::new(self);
        let mut findings = match admit::default(key.kind, &mut value, &view) {
            Ok(()) => admit::validate(key.kind, &value, None, &view),
            Err(errors) => admit::Findings { errors, warnings: Vec::new() },
        };
        if key.kind == Kind::Secret {
            fold_string_data(&mut value);
        } else if key.kind == Kind::ConfigMap && key.name == config::NAME {
            self.configure(key, &value["data"], &mut findings);
        }
        if findings.errors.is_empty() {
            let object = Arc::new(Object::new(key.kind, value));
            if let Some(Ok(service)) = (key.kind == Kind::InferenceService).then(|| object.decode::<InferenceService>())
            {
                if self.store.get(key).is_some() {
                    findings.warn(&Path::of("metadata.name"), "replaces an earlier service of this name");
                    self.services.retain(|earlier| {
                        (earlier.service.namespace(), earlier.service.name()) != (&key.namespace, &key.name)
                    });
                }
                self.services.push(Input { service, origin: origin.clone() });
            }
            self.store.insert(object);
        }
        let all = findings
            .errors
            .into_iter()
            .map(|field| (true, field))
            .chain(findings.warnings.into_iter().map(|field| (false, field)));
        self.findings.extend(all.map(|(is_error, field)| Finding {
            is_error,
            origin: origin.clone(),
            subject: key.to_string(),
            field,
        }));
    }

    fn configure(&mut self, key: &Key, data: &Value, findings: &mut admit::Findings) {
        let Ok(data) = serde_json::from_value::<Option<StringMap>>(data.clone()) else {
            return findings.refuse(&Path::of("data"), "every value must be a string that holds JSON");
        };
        let (config, errors) = Config::default().updated(&data.unwrap_or_default());
        findings.errors.extend(errors.into_iter().map(|error| Path::of("data").key(error.key).error(error.cause)));
        self.config = config;
        self.installation.namespace.clone_from(&key.namespace);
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

fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(entries)) = secret.as_object_mut().and_then(|fields| fields.remove("stringData")) else {
        return;
    };
    if !secret["data"].is_object() {
        secret["data"] = json!({});
    }
    for (key, value) in entries {
        secret["data"][key] =
            json!(BASE64_STANDARD.encode(value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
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

impl Cluster for World {
    fn store(&self) -> &Store {
        &self.store
    }

    fn fetch(&self, key: &Key) -> Option<Arc<Object>> {
        self.store.get(key)
    }

    fn config(&self) -> &Config {
        &self.config
    }

    fn installation(&self) -> &Installation {
        &self.installation
    }
}
