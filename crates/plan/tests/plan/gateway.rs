//! What services ask of the gateway.

use salver_api::Kind;
use salver_api::gateway::{Redirect, SCALING, ServiceRoute};
use salver_plan::{Key, Plan};

use super::live::{Live, key};
use super::*;

pub const GATEWAY: &str = "---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
 metadata: {name: g, namespace: kserve, labels: {kubernetes.io/service-name: salver-gateway}},
 endpoints: [{addresses: [10.0.0.1], nodeName: a, targetRef: {kind: Pod, namespace: kserve, name: g}},
   {addresses: [10.0.0.2], conditions: {ready: false}}]}
";
const SLICE: &str = "EndpointSlice/m-predictor-gateway-ipv4";
const DEPLOYMENT: &str = "Deployment/m-predictor";

fn pod(deployment: &str) -> String {
    let labels =
        json!({"app": format!("isvc.{deployment}"), "serving.kserve.io/inferenceservice": "m"});
    let (metadata, status) = (
        json!({"name": deployment, "labels": labels}),
        json!({"conditions": [{"type": "Ready", "status": "True"}]}),
    );
    format!(
        "---\n{}\n",
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": []}, "status": status})
    )
}

/// The service `m`, on a cluster with a gateway.
struct Story {
    live: Live,
    key: Key,
}

impl Story {
    fn new(metadata: &str, predictor: &str) -> Story {
        let spec = format!(
            "predictor: {{containers: [{{name: kserve-container, image: one}}], {predictor}}}"
        );
        let live = Live::new(
            &(service(&format!("name: m, {metadata}"), &spec) + GATEWAY + &pod("m-predictor")),
        );
        Story {
            live,
            key: key(Kind::InferenceService, "m"),
        }
    }

    fn pass(&mut self) -> Objects {
        let Plan {
            children, failure, ..
        } = self.live.pass(&self.key);
        assert_eq!(failure.map(|failure| failure.message), None);
        Objects(
            children.into_iter().map(|child| child.to_json()).collect(),
            self.status(),
        )
    }

    fn status(&self) -> Value {
        self.live.get(&self.key)["status"].take()
    }

    fn edit(&mut self, predictor: Value) -> Objects {
        self.live
            .patch(&self.key, json!({"spec": {"predictor": predictor}}));
        self.pass()
    }

    fn roll_out(&mut self, name: &str, is_done: bool) {
        let reason = if is_done {
            "NewReplicaSetAvailable"
        } else {
            "ReplicaSetUpdated"
        };
        let conditions = ["Available", "Progressing"]
            .map(|it| json!({"type": it, "status": "True", "reason": reason}));
        let status = json!({"availableReplicas": 1, "conditions": conditions});
        self.live
            .patch(&key(Kind::Deployment, name), json!({"status": status}));
    }
}

impl Objects {
    pub fn route(&self) -> Option<ServiceRoute> {
        ServiceRoute::of(
            serde_json::from_value(self.1["annotations"].clone())
                .ok()
                .as_ref(),
        )
    }

    fn has(&self, kind: &str) -> bool {
        self.0.iter().any(|object| object["kind"] == kind)
    }

    /// The path, whether the Service leads to its pods, and whether to the gateway.
    fn ways(&self) -> (Option<Redirect>, bool, bool) {
        let is_direct = self.at("Service/m-predictor", "/spec/selector/app") == "isvc.m-predictor";
        (
            self.route()
                .and_then(|route| route.components.first()?.redirect),
            is_direct,
            self.has("EndpointSlice"),
        )
    }

    /// Each version's share and image.
    fn split(&self) -> Vec<(u32, &str)> {
        let image = |pods: &str| {
            self.at(
                &pods.replace("isvc.", "Deployment/"),
                &format!("{CONTAINER}/image"),
            )
        };
        let versions = self.route().unwrap().components.remove(0).versions;
        versions
            .iter()
            .map(|version| (version.percent, image(&version.pods).as_str().unwrap()))
            .collect()
    }
}

#[test]
fn a_service_that_sleeps_leads_to_the_ready_gateways_and_has_one_scaler() {
    let objects = Story::new(
        "",
        "minReplicas: 0, maxReplicas: 4, containerConcurrency: 8",
    )
    .pass();
    assert_eq!(objects.ways(), (Some(Redirect::Active), false, true));
    assert_eq!(
        objects.0[0]["kind"], "EndpointSlice",
        "no refused child may keep it from being written"
    );
    assert_eq!(
        each(objects.at(SLICE, "/endpoints"), "/addresses/0"),
        ["10.0.0.1"]
    );
    assert_eq!(
        objects.at(SLICE, "/ports/0/port"),
        &json!(objects.route().unwrap().listener_ports().next().unwrap())
    );
    assert!(
        !objects.has("HorizontalPodAutoscaler")
            && objects.at(DEPLOYMENT, "/spec/replicas").is_null()
    );
    let scaling = objects.at(DEPLOYMENT, "/metadata/annotations")[SCALING]
        .as_str()
        .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(scaling).unwrap(),
        json!({"of": "m/predictor", "percent": 100, "min": 0, "max": 4, "target": {"concurrency": 8}, "idle": 300})
    );
}

#[test]
fn each_change_of_path_takes_two_steps_and_leaves_the_pods_alone() {
    let mut story = Story::new("annotations: {salver.dev/idle-seconds: '5'}", "");
    let direct = story.pass();
    assert_eq!(direct.ways(), (None, true, false));
    assert_eq!(
        story.edit(json!({"minReplicas": 0})).ways(),
        (Some(Redirect::Opening(0)), true, false)
    );
    assert_eq!(
        story.pass().ways(),
        (Some(Redirect::Opening(0)), true, false)
    );
    story.live.second = 3;
    let through = story.pass();
    assert_eq!(through.ways(), (Some(Redirect::Active), false, true));
    assert_eq!(
        through.at(DEPLOYMENT, "/spec/template"),
        direct.at(DEPLOYMENT, "/spec/template")
    );
    assert!(
        !through
            .at(DEPLOYMENT, "/spec/template")
            .to_string()
            .contains("salver.dev")
    );

    story.live.patch(
        &key(Kind::Deployment, "m-predictor"),
        json!({"spec": {"replicas": 0}}),
    );
    story.live.remove(&key(Kind::Pod, "m-predictor"));
    let leaving = story.edit(json!({"minReplicas": 1}));
    assert_eq!(leaving.ways(), (Some(Redirect::Leaving(None)), true, true));
    assert_eq!(
        leaving.at(DEPLOYMENT, "/spec/replicas"),
        1,
        "an HPA would leave it at zero"
    );
    story.live.add(&pod("m-predictor"));
    for second in [100, 109] {
        story.live.second = second;
        assert_eq!(
            story.pass().ways(),
            (Some(Redirect::Leaving(Some(100))), true, true)
        );
    }
    story.live.second = 110;
    assert_eq!(story.pass().ways(), direct.ways());
}

#[test]
fn a_running_service_is_not_moved_behind_a_gateway_that_is_down() {
    let mut story = Story::new("", "");
    story.pass();
    story.live.remove(&key(Kind::EndpointSlice, "kserve/g"));
    story.edit(json!({"minReplicas": 0}));
    story.live.second = 100;
    let objects = story.pass();
    assert_eq!(objects.ways(), (Some(Redirect::Opening(0)), true, false));
    assert!(objects.has("HorizontalPodAutoscaler"));
}

#[test]
fn an_adopted_service_is_reached_only_on_request() {
    let mut story = Story::new("", "minReplicas: 0");
    story.live.patch(
        &story.key,
        json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
    );
    for objects in [story.pass(), story.pass()] {
        assert_eq!(
            (objects.route(), objects.ways()),
            (None, (None, true, false))
        );
    }
    story.live.patch(
        &story.key,
        json!({"metadata": {"annotations": {"salver.dev/gateway": "true"}}}),
    );
    assert!(
        story.pass().route().unwrap().components[0]
            .hosts
            .contains_key("m-default.example.com")
    );
    let mut service = story.live.get(&story.key);
    service["metadata"]["annotations"] = json!({});
    story.live.add(&service.to_string());
    assert_eq!(story.pass().route(), None);
}

#[test]
fn a_cluster_local_service_is_private_at_once_even_if_its_plan_fails() {
    let mut story = Story::new("", "");
    assert!(!story.pass().route().unwrap().is_private);
    let labels = json!({"networking.kserve.io/visibility": "cluster-local"});
    let annotations = json!({"serving.kserve.io/autoscalerClass": "unknown"});
    story.live.patch(
        &story.key,
        json!({"metadata": {"labels": labels, "annotations": annotations}}),
    );
    let plan = story.live.pass(&story.key);
    assert!(
        plan.failure.is_some()
            && Objects(Vec::new(), story.status())
                .route()
                .unwrap()
                .is_private
    );
}

#[test]
fn a_claim_keeps_its_date_and_a_listener_port_that_two_chose_goes_to_one() {
    let mut story = Story::new("", "minReplicas: 0");
    story.live.second = 7;
    let first = story.pass();
    story.live.second = 99;
    assert_eq!(story.pass().route(), first.route());
    assert_eq!(
        first.route().unwrap().components[0].hosts["m-default.example.com"],
        7
    );

    story
        .live
        .add(&service("name: a", &format!("predictor: {{{MODEL}}}")));
    story.live.patch(
        &key(Kind::InferenceService, "a"),
        json!({"status": first.1}),
    );
    assert_ne!(
        story.pass().at(SLICE, "/ports/0/port"),
        first.at(SLICE, "/ports/0/port")
    );
}

#[test]
fn a_new_revision_gets_its_percent_until_it_is_rolled_back_or_promoted() {
    let mut story = Story::new("", "");
    story.pass();
    story.roll_out("m-predictor", true);
    story.pass();
    // A pod that restarts must not let the new revision through.
    let unavailable = json!([{"type": "Available", "status": "False"}]);
    story.live.patch(
        &key(Kind::Deployment, "m-predictor"),
        json!({"status": {"conditions": unavailable}}),
    );
    let version = |image: &str, percent: u32| json!({"containers": [{"name": "kserve-container", "image": image}], "canaryTrafficPercent": percent});
    assert_eq!(
        story.edit(version("two", 30)).split(),
        [(70, "one"), (30, "two")]
    );
    assert_eq!(
        story.edit(version("two", 0)).split(),
        [(100, "one"), (0, "two")]
    );
    let versions = story
        .edit(json!({"logger": {"mode": "all"}}))
        .route()
        .unwrap()
        .components
        .remove(0)
        .versions;
    assert_eq!([&versions[0].ports, &versions[1].ports], [&[8080], &[9081]]);
    // The rejected version's pods get nothing, for as long as there are any.
    assert_eq!(
        story.edit(version("three", 10)).split(),
        [(100, "one"), (0, "three")]
    );
    let pods = |updated| json!({"status": {"replicas": 1, "updatedReplicas": updated}});
    story
        .live
        .patch(&key(Kind::Deployment, "m-predictor-next"), pods(0));
    assert_eq!(story.pass().split(), [(100, "one"), (0, "three")]);
    story
        .live
        .patch(&key(Kind::Deployment, "m-predictor-next"), pods(1));
    assert_eq!(story.pass().split(), [(90, "one"), (10, "three")]);

    // The logger has changed the port, and the stable pods are now of both kinds.
    assert_eq!(
        story.edit(version("three", 100)).split(),
        [(0, "three"), (100, "three")]
    );
    story.roll_out("m-predictor", false);
    assert_eq!(story.pass().split(), [(0, "three"), (100, "three")]);
    story.roll_out("m-predictor", true);
    assert_eq!(story.pass().split(), [(100, "three")]);
}

#[test]
fn a_promoted_candidate_keeps_its_share_until_the_stable_pods_are_replaced() {
    let mut story = Story::new("", "");
    story.pass();
    story.roll_out("m-predictor", true);
    story.edit(json!({"containers": [{"name": "kserve-container", "image": "two"}], "canaryTrafficPercent": 10}));
    assert_eq!(
        story.edit(json!({"canaryTrafficPercent": 100})).split(),
        [(90, "two"), (10, "two")]
    );
    story.roll_out("m-predictor", false);
    assert_eq!(story.pass().split(), [(90, "two"), (10, "two")]);
}

#[test]
fn callers_keep_the_stable_port_when_the_first_canary_has_another() {
    let mut story = Story::new("", "");
    story.pass();
    story.roll_out("m-predictor", true);
    let container = json!({"name": "kserve-container", "ports": [{"containerPort": 9000}]});
    let objects = story.edit(json!({"containers": [container], "canaryTrafficPercent": 10}));
    assert_eq!(objects.ways(), (Some(Redirect::Opening(0)), true, false));
    assert_eq!(
        objects.at("Service/m-predictor", "/spec/ports/0/targetPort"),
        8080
    );
    assert_eq!(
        objects.route().unwrap().components[0].versions[1].ports,
        [9000]
    );
}

#[test]
fn a_named_canary_gets_no_share_while_it_has_pods_of_an_earlier_version() {
    let canary = "canary: [{trafficPercent: 25, predictor: {name: new, model: {modelFormat: \
                  {name: sklearn}, storageUri: 's3://m/3'}}}]";
    let own = runtime(
        "own",
        "supportedModelFormats: [{name: sklearn, autoSelect: true}], containers: [{name: \
         kserve-container, image: i}]",
    );
    let live = Live::new(
        &(service("name: m", &format!("predictor: {{{MODEL}}}, {canary}")) + GATEWAY + &own),
    );
    let mut story = Story {
        live,
        key: key(Kind::InferenceService, "m"),
    };
    story.pass();
    for (updated, shares) in [(1, [100, 0]), (2, [75, 25])] {
        let status = json!({"status": {"replicas": 2, "updatedReplicas": updated}});
        story
            .live
            .patch(&key(Kind::Deployment, "m-new-predictor"), status);
        assert_eq!(
            Vec::from_iter(story.pass().split().into_iter().map(|(percent, _)| percent)),
            shares
        );
    }
}

#[test]
fn the_route_has_a_pods_whole_concurrency() {
    let mut story = Story::new("", "minReplicas: 0, containerConcurrency: 9");
    story.live.add(&GATEWAY.replace("false", "true"));
    assert_eq!(
        story.pass().route().unwrap().components[0].concurrency,
        Some(9)
    );
}

#[test]
fn a_renamed_predictor_takes_over_once_it_is_ready_and_the_old_one_outlasts_that() {
    let mut story = Story::new("", "");
    story.pass();
    story
        .live
        .patch(&story.key, json!({"spec": {"predictor": {"name": "new"}}}));
    let mut at = |second, has_pod| {
        story.live.second = second;
        story.live.add(&pod(if has_pod {
            "m-new-predictor"
        } else {
            "m-predictor"
        }));
        if second == 60 {
            story.roll_out("m-new-predictor", true);
        }
        let plan = story.live.pass(&story.key);
        let is_kept = [Kind::Service, Kind::Deployment]
            .iter()
            .all(|kind| plan.kept.contains(&key(*kind, "m-predictor")));
        (
            Objects(Vec::new(), story.status())
                .route()
                .unwrap()
                .components[0]
                .versions[0]
                .pods
                .clone(),
            is_kept,
        )
    };
    let (old, new) = (
        "isvc.m-predictor".to_owned(),
        "isvc.m-new-predictor".to_owned(),
    );
    assert_eq!(
        [at(0, false), at(50, false)],
        [(old.clone(), true), (old, true)]
    );
    assert_eq!(at(55, true), (new.clone(), true));
    assert_eq!(
        [at(60, true), at(69, true), at(70, true)],
        [(new.clone(), true), (new.clone(), true), (new, false)]
    );
}

#[test]
fn a_language_model_and_a_graph_sleep_too() {
    let llm = |spec: &str| {
        let metadata = "name: m, annotations: {salver.dev/scale-to-zero: 'true'}";
        let model =
            "uri: 'hf://a/b', name: big, lora: {adapters: [{name: tuned, uri: 'hf://a/c'}]}";
        format!(
            "{{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, metadata: \
             {{{metadata}}}, spec: {{model: {{{model}}}, {spec}}}}}"
        )
    };
    let objects = render(&llm("router: {scheduler: {}}"));
    assert_eq!(
        Vec::from_iter(objects.route().unwrap().models.into_keys()),
        ["big", "tuned"]
    );
    assert!(objects.has("EndpointSlice") && !objects.has("InferencePool"));
    assert!(objects.at("Deployment/m-kserve", "/metadata/annotations")[SCALING].is_string());
    let scaling = "scaling: {maxReplicas: 2, wva: {hpa: {}}}";
    assert_fails(&llm(scaling), "this one has spec.scaling");

    let spec =
        "minReplicas: 0, nodes: {root: {routerType: Sequence, steps: [{serviceUrl: 'http://a'}]}}";
    let objects = render(&live::alpha("InferenceGraph", "name: g", spec));
    let router = objects.route().unwrap().components.remove(0);
    assert_eq!(
        Vec::from_iter(router.hosts.into_keys()),
        ["g-default.example.com"]
    );
    assert!(
        router.is_scaled && objects.has("EndpointSlice") && !objects.has("HorizontalPodAutoscaler")
    );
}

#[test]
fn a_malformed_annotation_is_named() {
    for (name, value) in [
        ("idle-seconds", "0"),
        ("wait-seconds", "1m"),
        ("gateway", "yes"),
    ] {
        let metadata = format!("name: m, annotations: {{salver.dev/{name}: '{value}'}}");
        assert_fails(
            &service(&metadata, &format!("predictor: {{{MODEL}}}")),
            name,
        );
    }
}
