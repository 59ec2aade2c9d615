//! LLMs whose pods the gateway picks, and whose replicas follow its load.

use salver_api::convert::metadata_of;
use salver_api::gateway::{BEHIND, SCALING, Scaling, pod_group};
use salver_api::{Kind, keys};
use salver_plan::gateway::Scaled;
use salver_plan::rollout::Record;
use salver_plan::{BYPASS_CONDITION, Key, handover};

use super::exposure::{chat, condition, policy, status, stock_cluster};
use super::gateway::GATEWAY;
use super::live::{Live, key};
use super::*;

const SCHEDULED: &str = "router: {route: {}, scheduler: {tokenizer: {}}}";
const SPLIT: &str = "router: {scheduler: {}}, prefill: {}";
const GROUP: &str = "worker: {}, parallelism: {data: 4, dataLocal: 2}";
const SCHEDULER: &str = "chat-kserve-router-scheduler";

const SIDECAR: &str = "llm-d-routing-sidecar";
const PROXY: &str = "salver-proxy";

fn init_container<'a>(template: &'a Value, name: &str) -> Option<&'a Value> {
    let mut all = template["spec"]["initContainers"].as_array()?.iter();
    all.find(|it| it["name"] == name)
}

/// Whether it has llm-d's sidecar, which must then have its check.
fn checks_pool(template: &Value) -> bool {
    let sidecar = init_container(template, SIDECAR);
    assert!(sidecar.is_none_or(|it| {
        it["command"]
            .to_string()
            .contains("--enable-ssrf-protection")
    }));
    sidecar.is_some()
}

fn with_sidecar_args(args: &str) -> String {
    format!("{SPLIT}, template: {{initContainers: [{{name: {SIDECAR}, args: [{args}]}}]}}")
}

/// The service `chat`.
struct Story {
    live: Live,
    key: Key,
}

impl Story {
    /// On a cluster with no Gateway API and no InferencePool.
    fn new(annotations: &str, spec: &str) -> Story {
        let mut live = stock_cluster();
        let metadata = format!("generation: 1, annotations: {{{annotations}}}");
        live.add(&(chat(&metadata, spec) + GATEWAY));
        let key = key(Kind::LlmService, "chat");
        Story { live, key }
    }

    fn with_pools(mut self) -> Story {
        self.live.absent.retain(|kind| *kind != Kind::InferencePool);
        self
    }

    /// The plan once its Service has had time to move.
    fn settle(&mut self) -> Objects {
        status(&mut self.live, &self.key);
        self.live.second += 30;
        status(&mut self.live, &self.key)
    }

    fn annotate(&mut self, name: &str, value: impl Into<Value>) -> Objects {
        let annotations = json!({format!("salver.dev/{name}"): value.into()});
        self.live
            .patch(&self.key, json!({"metadata": {"annotations": annotations}}));
        self.settle()
    }

    fn decode_template(&self) -> Value {
        self.live.get(&key(Kind::Deployment, "chat-kserve"))["spec"]["template"].take()
    }

    /// A pod of `template`, as the operator's cache keeps it.
    fn add_pod(&mut self, name: &str, template: &Value, status: Value) {
        let mut labels = template["metadata"]["labels"].clone();
        labels["leaderworkerset.sigs.k8s.io/name"] = json!("chat-kserve-mn");
        let metadata = json!({"name": name, "namespace": "default", "labels": labels});
        let pod = json!({"metadata": metadata, "status": status});
        self.live.put(Kind::Pod, pod);
    }
}

impl Objects {
    fn kinds(&self) -> Vec<&str> {
        let mut kinds = Vec::from_iter(self.0.iter().filter_map(|it| it["kind"].as_str()));
        kinds.sort_unstable();
        kinds
    }

    fn has_scheduler(&self) -> bool {
        self.0.iter().any(|it| it["metadata"]["name"] == SCHEDULER)
    }

    fn is_behind_gateway(&self) -> bool {
        self.at("Service/chat-kserve-workload-svc", "/spec/selector")[BEHIND].is_string()
    }

    fn components(&self) -> Vec<String> {
        let all = self.route().unwrap().components.into_iter();
        all.map(|it| it.name).collect()
    }

    fn scaling(&self, workload: &str) -> Option<Scaling> {
        let text = self.at(workload, "/metadata/annotations")[SCALING].as_str()?;
        assert_eq!(self.at(workload, "/spec/replicas"), &Value::Null);
        Some(serde_json::from_str(text).unwrap())
    }
}

#[test]
fn with_no_pools_or_on_request_nothing_of_llm_ds_scheduler_is_made() {
    for mut story in [
        Story::new("", SCHEDULED),
        Story::new("salver.dev/scheduler: gateway", SCHEDULED).with_pools(),
    ] {
        let objects = story.settle();
        assert_eq!(
            objects.kinds(),
            ["Deployment", "EndpointSlice", "Secret", "Service"]
        );
        assert!(objects.is_behind_gateway());
        assert_eq!(condition(&objects, "RouterReady")["status"], "True");
    }
    let objects = Story::new("", SCHEDULED).with_pools().settle();
    assert!(objects.has_scheduler() && !objects.is_behind_gateway());
}

#[test]
fn an_http_route_leads_to_the_service_and_so_to_the_gateway() {
    let objects = render(&chat(
        "annotations: {salver.dev/scheduler: gateway}",
        SCHEDULED,
    ));
    let rules = objects.at("HTTPRoute/chat-kserve-route", "/spec/rules");
    let mut backends = each(rules, "/backendRefs/0/name");
    backends.dedup();
    assert_eq!(backends, ["chat-kserve-workload-svc"]);
    assert!(objects.is_behind_gateway());
}

#[test]
fn a_service_that_the_gateway_cannot_stand_in_for_still_needs_pools() {
    let ports = "router: {scheduler: {pool: {spec: {selector: {matchLabels: {a: b}}, targetPorts: [{number: 8000}, {number: 8001}]}}}}";
    let mut with_tls = Story::new("", SCHEDULED);
    with_tls
        .live
        .configure("ingress", json!({"enableLLMInferenceServiceTLS": true}));
    let mut restricted = Story::new("", SPLIT);
    restricted.live.add(&policy(
        "podSelector: {matchLabels: {llm-d.ai/role: prefill}}",
    ));
    for mut story in [
        Story::new("salver.dev/scheduler: llm-d", SPLIT),
        Story::new("salver.dev/gateway: 'false'", SPLIT),
        Story::new("", ports),
        with_tls,
        restricted,
    ] {
        let objects = story.settle();
        assert_eq!(
            condition(&objects, "InferencePoolReady")["reason"],
            "AddOnMissing"
        );
        assert!(!objects.is_behind_gateway());
    }
}

#[test]
fn the_pools_kind_may_come_or_go_and_only_the_owner_changes_the_scheduler() {
    let mut story = Story::new("", SPLIT);
    story.settle();
    let template = story.decode_template();
    let mut story = story.with_pools();
    // As after a restore.
    let mut service = story.live.get(&story.key);
    service.as_object_mut().unwrap().remove("status");
    story.live.put(Kind::LlmService, service);
    assert!(!story.settle().has_scheduler());
    assert_eq!(story.decode_template(), template);

    assert!(story.annotate("scheduler", "llm-d").has_scheduler());
    assert!(checks_pool(&story.decode_template()));
    assert!(story.annotate("scheduler", Value::Null).has_scheduler());
    story.live.absent.push(Kind::InferencePool);
    story.settle();
    let plan = story.live.plan(&story.key).unwrap();
    assert!(
        plan.failure.is_some() && !plan.prune,
        "the running scheduler stays"
    );
    assert!(checks_pool(&story.decode_template()));
}

#[test]
fn the_gateway_takes_over_a_plain_or_multi_node_service_with_no_new_pod() {
    for (spec, workload) in [
        ("", "Deployment/chat-kserve"),
        (GROUP, "LeaderWorkerSet/chat-kserve-mn"),
    ] {
        let mut story = Story::new("", &format!("{SCHEDULED}, {spec}")).with_pools();
        let before = story.settle();
        let after = story.annotate("scheduler", "gateway");
        assert!(before.has_scheduler() && !after.has_scheduler() && after.is_behind_gateway());
        assert_eq!(after.at(workload, "/spec"), before.at(workload, "/spec"));
    }
}

#[test]
fn requests_go_to_a_groups_leader_and_prefill_pods_are_a_group_of_their_own() {
    let spec = format!("router: {{scheduler: {{}}}}, {GROUP}, prefill: {{{GROUP}}}");
    let objects = Story::new("", &spec).settle();
    let [decode, prefill] = &objects.route().unwrap().components[..] else {
        panic!("{objects:?}");
    };
    assert!(prefill.hosts.is_empty() && prefill.ports[0].listener_port.is_none());
    assert_ne!(decode.versions[0].pods, prefill.versions[0].pods);
    for (component, set) in [
        (decode, "chat-kserve-mn"),
        (prefill, "chat-kserve-mn-prefill"),
    ] {
        let group = |member: &str| {
            let pointer = format!("/spec/leaderWorkerTemplate/{member}Template/metadata/labels");
            let labels = objects.at(&format!("LeaderWorkerSet/{set}"), &pointer);
            pod_group(&serde_json::from_value(labels.clone()).unwrap())
        };
        assert_eq!(
            [group("leader"), group("worker")],
            [Some(component.versions[0].pods.clone()), None]
        );
        assert_eq!(component.versions[0].ports, [8000]);
    }
}

#[test]
fn where_the_gateway_schedules_a_plain_proxy_stands_in_for_the_routing_sidecar() {
    for (annotations, spec, engine_port) in [
        ("", SPLIT.to_owned(), 8001),
        ("", "prefill: {}".to_owned(), 8001),
        ("salver.dev/auth: required", SPLIT.to_owned(), 8001),
        ("", with_sidecar_args("--model-server-port, '8200'"), 8200),
    ] {
        let mut story = Story::new(annotations, &spec);
        let objects = story.settle();
        let template = story.decode_template();
        assert_eq!(init_container(&template, SIDECAR), None);
        let proxy = init_container(&template, PROXY).unwrap();
        assert_eq!(proxy["image"], story.live.installation.image);
        let engine = format!("--component-port={engine_port}");
        assert_eq!(
            proxy["args"],
            json!(["agent", "--port=8000", engine, "--drain-period=0s"])
        );
        assert!(objects.is_behind_gateway() && !objects.kinds().contains(&"Role"));
        assert_eq!(objects.components(), ["engine", "prefill"]);
        assert_eq!(
            objects.kinds().contains(&"NetworkPolicy"),
            !annotations.is_empty()
        );
        assert_eq!(condition(&objects, BYPASS_CONDITION), &Value::Null);
    }
}

#[test]
fn old_and_new_pods_have_one_port_whichever_way_the_scheduler_changes() {
    let mut story = Story::new("", SPLIT).with_pools();
    assert_eq!(story.settle().components(), ["engine"]);
    let ports = |story: &Story, objects: &Objects, name: &str| {
        let route = objects.route().unwrap();
        json!([
            init_container(&story.decode_template(), name).unwrap()["ports"][0]["containerPort"],
            objects.at(
                "Service/chat-kserve-workload-svc",
                "/spec/ports/0/targetPort"
            ),
            route.components[0].versions[0].ports[0],
        ])
    };
    let started = |name| json!({"initContainerStatuses": [{"name": name}]});
    story.add_pod("old", &story.decode_template(), started(SIDECAR));
    let objects = story.annotate("scheduler", "gateway");
    assert_eq!(ports(&story, &objects, PROXY), json!([8000, 8000, 8000]));
    assert_eq!(objects.components(), ["engine", "prefill"]);
    assert!(objects.kinds().contains(&"Role"), "the old pod may restart");

    story.add_pod("new", &story.decode_template(), started(PROXY));
    story.live.remove(&key(Kind::Pod, "old"));
    assert!(!story.settle().kinds().contains(&"Role"));

    let objects = story.annotate("scheduler", "llm-d");
    assert!(checks_pool(&story.decode_template()) && objects.has_scheduler());
    assert_eq!(ports(&story, &objects, SIDECAR), json!([8000, 8000, 8000]));
    assert!(objects.kinds().contains(&"Role") && !objects.kinds().contains(&"NetworkPolicy"));
}

#[test]
fn with_another_connector_the_decode_pods_read_the_prompts_and_the_status_says_why() {
    for (args, flag) in [
        ("--kv-connector=sglang", Some("--kv-connector=sglang")),
        ("--connector, mooncake", Some("--connector=mooncake")),
        ("--moriio-write-mode", Some("--moriio-write-mode")),
        ("--configuration-file=/a", Some("--configuration-file")),
        ("--moriio-write-mode=false, --kv-connector, nixlv2", None),
    ] {
        let mut story = Story::new("", &with_sidecar_args(args));
        let warnings = |story: &Story| {
            let events = story.live.plan(&story.key).unwrap().events;
            events
                .iter()
                .filter(|it| it.message.contains("only nixlv2"))
                .count()
        };
        assert_eq!(warnings(&story), usize::from(flag.is_some()), "{args}");
        story.settle();
        let available = json!([{"type": "Available", "status": "True"}]);
        story.live.patch(
            &key(Kind::Deployment, "chat-kserve-prefill"),
            json!({"status": {"replicas": 1, "availableReplicas": 1, "conditions": available}}),
        );
        let objects = story.settle();
        assert_eq!(warnings(&story), 0);
        assert_eq!(init_container(&story.decode_template(), SIDECAR), None);
        let prefill = objects.route().unwrap().components.remove(1);
        assert_eq!(prefill.versions.is_empty(), flag.is_some());
        let ready = condition(&objects, "PrefillWorkloadReady");
        assert_eq!(ready["status"], "True", "{ready}");
        assert_eq!(ready["reason"] == "UnsupportedConnector", flag.is_some());
        assert!(flag.is_none_or(|flag| ready["message"].to_string().contains(flag)));
    }
}

#[test]
fn an_upgrade_keeps_the_template_of_a_sidecar_that_checks_its_pool() {
    let mut story = Story::new("salver.dev/scheduler: llm-d", SPLIT);
    story.settle();
    let (template, decode) = (
        story.decode_template(),
        key(Kind::Deployment, "chat-kserve"),
    );
    let mut record = json!(Record::of(&metadata_of(&story.live.get(&decode))));
    record["planner"] = json!("earlier");
    story.live.patch(
        &decode,
        json!({"metadata": {"annotations": {keys::TEMPLATE: record.to_string()}}}),
    );
    let objects = story.annotate("scheduler", Value::Null);
    assert!(objects.is_behind_gateway() && objects.kinds().contains(&"Role"));
    assert_eq!(story.decode_template(), template);
    assert_eq!(objects.components(), ["engine", "prefill"]);
}

#[test]
fn an_adopted_service_keeps_its_scheduler_until_its_owner_opts_in_and_asks() {
    let mut story = Story::new("", SPLIT).with_pools();
    story.live.installation.has_gateway = false;
    story.settle();
    story.live.installation.has_gateway = true;
    let plan = story.live.plan(&story.key).unwrap();
    let mark = (story.live).with_view(&story.key, |owner, view| handover::mark(owner, &plan, view));
    story.live.patch(
        &story.key,
        json!({"status": {"annotations": {keys::ADOPTED: mark}}}),
    );
    story.annotate("scheduler", "gateway");
    let plan = story.live.plan(&story.key).unwrap();
    assert!(
        plan.kept.contains(&key(Kind::Deployment, SCHEDULER)) && plan.deferred.pruned.is_empty()
    );

    let template = story.decode_template();
    let objects = story.annotate("gateway", "true");
    assert!(!objects.has_scheduler() && objects.is_behind_gateway());
    assert_eq!(story.decode_template(), template);
    assert_eq!(objects.components(), ["engine", "prefill"]);
}

#[test]
fn each_workload_scales_between_its_own_replicas_and_the_maximum() {
    let spec = format!("replicas: 2, {GROUP}, prefill: {{replicas: 3}}");
    let workloads = [
        "LeaderWorkerSet/chat-kserve-mn",
        "Deployment/chat-kserve-prefill",
    ];
    for (annotations, bounds) in [
        ("", [None, None]),
        ("salver.dev/max-replicas: '5'", [Some((2, 5)), Some((3, 5))]),
        ("salver.dev/max-replicas: '2'", [Some((2, 2)), Some((3, 3))]),
        (
            "salver.dev/scale-to-zero: 'true'",
            [Some((0, 2)), Some((0, 3))],
        ),
    ] {
        let objects = Story::new(annotations, &spec).settle();
        let found = workloads.map(|it| objects.scaling(it).map(|it| (it.min, it.max)));
        assert_eq!(found, bounds, "{annotations}");
    }

    let mut story = Story::new("salver.dev/max-replicas: '5'", &spec);
    let objects = story.settle();
    assert!(
        objects
            .route()
            .unwrap()
            .components
            .iter()
            .all(|it| it.is_scaled)
    );
    let [decode, prefill] = workloads.map(|it| objects.scaling(it).unwrap());
    assert_eq!(
        (decode.of.as_str(), prefill.of.as_str()),
        ("chat/engine", "chat/engine")
    );
    assert_eq!(
        (decode.sized_by, prefill.sized_by.as_deref()),
        (None, Some("chat/prefill"))
    );
    assert!(decode.follows_pressure && prefill.follows_pressure);
    let objects = story.annotate("target-concurrency", "8");
    assert!(!objects.scaling(workloads[0]).unwrap().follows_pressure);
}

#[test]
fn a_maximum_takes_neither_a_scheduler_nor_an_autoscaler_away_nor_starts_a_parked_service() {
    for spec in [
        SCHEDULED,
        "scaling: {maxReplicas: 2, wva: {hpa: {}}}",
        "replicas: 0",
    ] {
        let objects = Story::new("salver.dev/max-replicas: '5'", spec)
            .with_pools()
            .settle();
        assert_eq!(objects.has_scheduler(), spec == SCHEDULED);
        assert!(
            objects.scaling("Deployment/chat-kserve").is_none() && !objects.is_behind_gateway()
        );
    }
}

#[test]
fn a_group_is_ready_while_it_wakes_and_says_why_it_cannot() {
    let mut story = Story::new("salver.dev/scale-to-zero: 'true'", GROUP);
    let set = key(Kind::LeaderWorkerSet, "chat-kserve-mn");
    story.settle();
    let report = |story: &mut Story, replicas: i32, available: &str| {
        let conditions = json!([{"type": "Available", "status": available}]);
        let mut whole = story.live.get(&set);
        whole["spec"]["replicas"] = json!(replicas);
        whole["status"] = json!({"readyReplicas": 0, "conditions": conditions});
        story.live.put(set.kind, whole);
        let objects = status(&mut story.live, &story.key);
        let fault = objects.route().unwrap().components.remove(0).fault;
        (condition(&objects, "Ready")["status"] == "True", fault)
    };
    assert_eq!(
        report(&mut story, 1, "False"),
        (false, None),
        "its first start"
    );
    assert_eq!(report(&mut story, 0, "True"), (true, None));
    assert_eq!(report(&mut story, 1, "False"), (true, None));

    let templates = story.live.get(&set)["spec"]["leaderWorkerTemplate"].take();
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    story.add_pod("worker", &templates["workerTemplate"], ready);
    story.add_pod("leader", &templates["leaderTemplate"], json!({}));
    let scaled = story.live.with_view(&set, Scaled::of).unwrap();
    assert!(scaled.is_loading && !scaled.has_ready_pod);

    let waiting = json!({"name": "main", "state": {"waiting": {"reason": "ErrImagePull"}}});
    story.add_pod(
        "leader",
        &templates["leaderTemplate"],
        json!({"containerStatuses": [waiting]}),
    );
    assert_eq!(
        report(&mut story, 1, "False"),
        (false, Some("ImagePullFailed".to_owned()))
    );
}

#[test]
fn a_sleeping_group_wakes_when_it_may_sleep_no_more() {
    let mut story = Story::new("salver.dev/scale-to-zero: 'true'", GROUP);
    story.settle();
    story.live.patch(
        &key(Kind::LeaderWorkerSet, "chat-kserve-mn"),
        json!({"spec": {"replicas": 0}}),
    );
    let change = json!({"metadata": {"annotations": {"salver.dev/scale-to-zero": "false"}}});
    story.live.patch(&story.key, change);
    let objects = status(&mut story.live, &story.key);
    assert_eq!(
        objects.at("LeaderWorkerSet/chat-kserve-mn", "/spec/replicas"),
        1
    );
}

#[test]
fn admission_says_which_annotation_would_have_no_effect() {
    let with = |annotations: &str, spec| chat(&format!("annotations: {{{annotations}}}"), spec);
    assert_fails(
        &with("salver.dev/scheduler: epp", ""),
        "must be gateway or llm-d",
    );
    let both = "salver.dev/scheduler: gateway, salver.dev/max-replicas: '3'";
    assert_eq!(findings(&with(both, SCHEDULED), false), "");
    for (annotations, spec, warning) in [
        (
            "salver.dev/max-replicas: '3'",
            SCHEDULED,
            "add salver.dev/scheduler: gateway",
        ),
        (
            "salver.dev/fallback: small",
            SCHEDULED,
            "add salver.dev/scheduler: gateway",
        ),
        (
            "salver.dev/max-replicas: '3'",
            "replicas: 4",
            "below spec.replicas",
        ),
        (
            "salver.dev/max-replicas: '3'",
            "scaling: {maxReplicas: 2, wva: {hpa: {}}}",
            "with spec.scaling",
        ),
        (
            "salver.dev/scheduler: llm-d, salver.dev/auth: required",
            SCHEDULED,
            "sleeps or is protected",
        ),
        (
            "salver.dev/scheduler: gateway, salver.dev/gateway: 'false'",
            SCHEDULED,
            "cannot lead to",
        ),
        (
            both,
            "router: {scheduler: {pool: {ref: {name: mine}}}}",
            "leaves the pool",
        ),
    ] {
        let warnings = findings(&with(annotations, spec), false);
        assert!(warnings.contains(warning), "{warning}: {warnings}");
    }
}

#[test]
fn a_handback_warns_of_a_sleeping_group_and_of_the_sidecars_check() {
    let mut story = Story::new(
        "salver.dev/scale-to-zero: 'true'",
        &format!("{SPLIT}, {GROUP}"),
    );
    story.settle();
    story.live.patch(
        &key(Kind::LeaderWorkerSet, "chat-kserve-mn"),
        json!({"spec": {"replicas": 0}}),
    );
    let risks = format!("{:?}", story.live.with_view(&story.key, handover::forecast));
    assert!(
        risks.contains("asleep") && risks.contains("InferencePool"),
        "{risks}"
    );
}
