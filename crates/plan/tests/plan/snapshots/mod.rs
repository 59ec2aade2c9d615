//! What the planner makes of each file in `cases/`. The result is in `planned/`, under the same
//! name. After an intended change, run with `INSTA_UPDATE=always` and review the diff.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use salver_api::trained_model::Load;
use salver_api::{Kind, config};
use salver_plan::{Cluster, Event, Key, Object, Plan, View, admit, catalog, inject};

use super::live::{self, Live};
use super::*;

/// Enough for workloads, then routes, then whatever waits for a delay to pass.
const ROUNDS: usize = 6;

macro_rules! cases {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), include_str!(concat!("cases/", stringify!($name), ".yaml")));
        }
    )*};
}

cases! {
    cache, graph_knative, graph_standard,
    injected_logger_and_batcher, injected_oci, injected_pvc, injected_s3,
    llm_multi_node, llm_prefill, llm_scheduler, llm_single_node, llm_sleeping,
    llm_sleeping_prefill,
    service_canary, service_gateway_api, service_keda, service_knative, service_multi_node,
    service_no_runtime, service_sleeping, service_sleeping_canary, service_standard,
    service_stopped, service_transformer, trained_models,
}

fn check(name: &str, manifests: &str) {
    let mut cluster = Simulation::new(name.contains("sleeping"));
    for (kind, manifest) in live::read(manifests) {
        cluster.apply(kind, manifest);
    }
    cluster.settle();
    let documents = if name.starts_with("injected") {
        cluster.pods()
    } else {
        cluster.results()
    };
    let planned = manifest::to_yaml(&documents);
    insta::with_settings!(
        {snapshot_path => "planned", prepend_module_to_snapshot => false, omit_expression => true},
        { insta::assert_snapshot!(name, planned) }
    );
}

/// A cluster in which every child becomes ready at once.
struct Simulation {
    live: Live,
    /// The last plan of each owner, and all its events so far.
    owners: BTreeMap<Key, (Plan, Vec<Event>)>,
}

impl Simulation {
    fn new(has_gateway: bool) -> Simulation {
        let mut live = Live::default();
        live.installation.has_gateway = has_gateway;
        live.installation.image = "salver:test".to_owned();
        live.load = Some(Load::Loaded);
        for (kind, mut entry) in catalog::all(&live.installation.clone()) {
            admit::default(kind, &mut entry, &View::new(&live)).unwrap();
            live.put(kind, entry);
        }
        let owners = BTreeMap::new();
        Simulation { live, owners }
    }

    /// A second manifest of one name is an edit, made once the first has settled.
    fn apply(&mut self, kind: Kind, mut manifest: Value) {
        let key = Object::new(kind, manifest.clone()).key;
        if kind == Kind::ConfigMap && key.name == config::NAME {
            return self.live.configure_all(&manifest["data"]);
        }
        let view = View::new(&self.live);
        admit::default(kind, &mut manifest, &view).unwrap();
        assert_eq!(admit::validate(kind, &manifest, None, &view).errors, []);
        if self.owners.contains_key(&key) {
            self.settle();
            let edit = json!({"metadata": {"generation": 2}, "spec": manifest["spec"]});
            return self.live.patch(&key, edit);
        }
        manifest["metadata"]["generation"] = json!(1);
        self.live.put(kind, manifest);
        if Kind::OWNERS.contains(&kind) {
            self.owners.insert(key, Default::default());
        }
    }

    fn settle(&mut self) {
        for _ in 0..ROUNDS {
            for key in Vec::from_iter(self.owners.keys().cloned()) {
                let plan = self.live.pass(&key);
                for child in &plan.children {
                    self.make_ready(&child.key);
                }
                let (last, events) = self.owners.get_mut(&key).unwrap();
                for event in plan.events.iter().chain(&plan.notices) {
                    if !events.contains(event) {
                        events.push(event.clone());
                    }
                }
                *last = plan;
            }
            self.live.second += 30;
        }
    }

    fn make_ready(&mut self, key: &Key) {
        let holds = |name: &str| json!({"type": name, "status": "True"});
        let accepted = |parent: &Value| {
            let conditions = ["Accepted", "ResolvedRefs"].map(holds);
            json!({"parentRef": parent, "conditions": conditions})
        };
        let status = match key.kind {
            Kind::Deployment => {
                let mut progressing = holds("Progressing");
                progressing["reason"] = json!("NewReplicaSetAvailable");
                json!({"availableReplicas": 1, "conditions": [holds("Available"), progressing]})
            }
            Kind::LeaderWorkerSet => {
                json!({"readyReplicas": 1, "conditions": [holds("Available")]})
            }
            Kind::HttpRoute => {
                let route = self.live.get(key);
                let parents = each(&route["spec"]["parentRefs"], "");
                json!({"parents": Vec::from_iter(parents.into_iter().map(accepted))})
            }
            Kind::InferencePool => {
                let gateway = json!({"namespace": "kserve", "name": "kserve-ingress-gateway"});
                json!({"parents": [accepted(&gateway)]})
            }
            Kind::KnativeService => json!({
                "url": format!("http://{}.{}.example.com", key.name, key.namespace),
                "conditions": (["Ready", "RoutesReady", "ConfigurationsReady"].map(holds)),
            }),
            Kind::ModelNode => {
                self.owners.entry(key.clone()).or_default();
                return;
            }
            _ => return,
        };
        self.live.patch(key, json!({"status": status}));
    }

    /// For each owner, a document with its status and events, and then its children.
    fn results(&self) -> Vec<Value> {
        let mut documents = Vec::new();
        for (key, (plan, events)) in &self.owners {
            let events = events.iter().map(|event| {
                let level = if event.warning { "Warning" } else { "Normal" };
                format!("{level} {}: {}", event.reason, event.message)
            });
            let mut owner = self.live.get(key);
            documents.push(json!({key.to_string(): {
                "annotations": owner["metadata"]["annotations"].take(),
                "events": Vec::from_iter(events),
                "status": owner["status"].take(),
            }}));
            documents.extend(plan.children.iter().map(|child| child.to_json()));
        }
        documents.iter_mut().for_each(mask_planner_digest);
        documents
    }

    /// A pod of each Deployment, as the pod webhook leaves it.
    fn pods(&self) -> Vec<Value> {
        let pod = |deployment: &std::sync::Arc<Object>| {
            let template = self.live.get(&deployment.key)["spec"]["template"].take();
            let mut pod: Pod = serde_json::from_value(template).unwrap();
            inject::inject(&mut pod, "default", &View::new(&self.live)).unwrap();
            json!(pod)
        };
        self.live.store().all(Kind::Deployment).map(pod).collect()
    }
}

/// The digest of the planner's source changes with every edit of it.
fn mask_planner_digest(value: &mut Value) {
    match value {
        Value::String(text) => {
            const FIELD: &str = r#""planner":""#;
            if let Some((before, rest)) = text.split_once(FIELD) {
                let after = rest.trim_start_matches(|c: char| c.is_ascii_hexdigit());
                *text = format!("{before}{FIELD}PLANNER{after}");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_planner_digest),
        Value::Object(fields) => fields.values_mut().for_each(mask_planner_digest),
        _ => {}
    }
}
