//! Plans one owner of any kind against objects that are taken as they stand, statuses included.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::config::Config;
use salver_api::release::Assessment;
use salver_api::trained_model::Load;
use salver_api::{Kind, manifest};
use salver_plan::{Cluster, Installation, Key, Object, Plan, Store, View, admit, merge};
use serde_json::{Value, json};

/// One of the v1alpha1 kinds. The last two arguments are the insides of a flow mapping.
pub fn alpha(kind: &str, metadata: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: serving.kserve.io/v1alpha1, kind: {kind}, metadata: {{{metadata}}}, \
         spec: {{{spec}}}}}\n"
    )
}

#[derive(Default)]
pub struct Live {
    store: Store,
    config: Config,
    pub installation: Installation,
    pub second: i64,
    /// The add-ons that the cluster lacks.
    pub absent: Vec<Kind>,
    /// What the pods say of every TrainedModel.
    pub load: Option<Load>,
    /// What the gateways say of every service.
    pub assessments: Vec<Assessment>,
}

pub fn read(manifests: &str) -> impl Iterator<Item = (Kind, Value)> + use<> {
    manifest::read("test.yaml", manifests.as_bytes())
        .unwrap()
        .into_iter()
        .map(|document| {
            let mut value = document.to_value();
            let kind = Kind::find(
                value["apiVersion"].as_str().unwrap(),
                value["kind"].as_str().unwrap(),
            )
            .unwrap();
            if kind.is_namespaced() && value["metadata"]["namespace"].is_null() {
                value["metadata"]["namespace"] = json!("default");
            }
            (kind, value)
        })
}

pub fn key(kind: Kind, name: &str) -> Key {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    Key::new(kind, namespace, name)
}

impl Live {
    pub fn new(manifests: &str) -> Live {
        let mut live = Live::default();
        live.add(manifests);
        live
    }

    pub fn add(&mut self, manifests: &str) {
        read(manifests).for_each(|(kind, value)| self.put(kind, value));
    }

    pub fn configure(&mut self, section: &str, value: Value) {
        (self.config, _) = Config::read(&[(section.to_owned(), value.to_string())].into());
    }

    /// Takes the `data` of the configuration's ConfigMap.
    pub fn configure_all(&mut self, data: &Value) {
        (self.config, _) = Config::read(&serde_json::from_value(data.clone()).unwrap());
    }

    pub fn put(&mut self, kind: Kind, mut value: Value) {
        let metadata = &mut value["metadata"];
        metadata["uid"] = json!(format!(
            "{kind} {} {}",
            metadata["namespace"], metadata["name"]
        ));
        self.store.insert(Arc::new(Object::new(kind, value)));
    }

    #[track_caller]
    pub fn get(&self, key: &Key) -> Value {
        self.store
            .get(key)
            .unwrap_or_else(|| panic!("there is no {key}"))
            .decode()
            .unwrap()
    }

    pub fn patch(&mut self, key: &Key, patch: Value) {
        let mut value = self.get(key);
        merge::strategic(&mut value, patch);
        drop_removed_keys(&mut value);
        self.put(key.kind, value);
    }

    pub fn remove(&mut self, key: &Key) {
        self.store.remove(key).unwrap();
    }

    pub fn plan(&self, key: &Key) -> Result<Plan, String> {
        let owner = self.store.get(key).unwrap();
        let now = Time(k8s_openapi::jiff::Timestamp::from_second(self.second).unwrap());
        salver_plan::plan(&owner, &View::new(self), &now, None).map_err(|failure| failure.message)
    }

    pub fn with_view<T>(&self, key: &Key, look: impl FnOnce(&Object, &View) -> T) -> T {
        look(&self.store.get(key).unwrap(), &View::new(self))
    }

    /// Plans an owner, and stores its new children, metadata and status. Nothing is pruned.
    #[track_caller]
    pub fn pass(&mut self, key: &Key) -> Plan {
        let (plan, mut owner) = (self.plan(key).unwrap(), self.get(key));
        for child in &plan.children {
            let mut body = child.to_json();
            body["status"] = self
                .store
                .get(&child.key)
                .map_or(Value::Null, |_| self.get(&child.key)["status"].take());
            body.as_object_mut()
                .unwrap()
                .retain(|_, field| !field.is_null());
            if key.can_own(&child.key) {
                body["metadata"]["ownerReferences"] = json!([{"apiVersion": "", "kind": "", "name": "", "uid": owner["metadata"]["uid"], "controller": true}]);
            }
            self.put(child.key.kind, body);
        }
        merge::strategic(
            &mut owner["metadata"],
            plan.metadata.clone().unwrap_or(json!({})),
        );
        drop_removed_keys(&mut owner);
        owner["status"] = plan.status.clone().unwrap_or(owner["status"].take());
        self.put(key.kind, owner);
        plan
    }

    /// Why admission would refuse this manifest, as an update if the object exists.
    pub fn admission_errors(&self, manifest: &str) -> String {
        let (kind, value) = read(manifest).next().unwrap();
        let old = self
            .store
            .get(&Object::new(kind, value.clone()).key)
            .map(|old| old.decode().unwrap());
        admit::validate(kind, &value, old.as_ref(), &View::new(self))
            .errors
            .iter()
            .map(ToString::to_string)
            .collect()
    }
}

/// In a merge patch, null removes a label or an annotation.
fn drop_removed_keys(object: &mut Value) {
    for pointer in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(Value::Object(entries)) = object.pointer_mut(pointer) {
            entries.retain(|_, value| !value.is_null());
        }
    }
}

impl Cluster for Live {
    fn store(&self) -> &Store {
        &self.store
    }

    fn fetch(&self, key: &Key) -> Option<Arc<Object>> {
        self.store.get(key)
    }

    fn load(&self, _: &Key, _: &str) -> Option<Load> {
        self.load.clone()
    }

    fn assessments(&self, _: &Key) -> Vec<Assessment> {
        self.assessments.clone()
    }

    fn serves(&self, kind: Kind) -> bool {
        !self.absent.contains(&kind)
    }

    fn config(&self) -> &Config {
        &self.config
    }

    fn installation(&self) -> &Installation {
        &self.installation
    }
}
