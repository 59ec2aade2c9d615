//! LLMs that Salver's gateway schedules, on a cluster with no InferencePool. The gateway is real, and
//! the tests play the controllers of the workloads and the kubelet.

use std::thread;
use std::time::Instant;

use super::*;
use crate::operator::commands::as_account;
use crate::support::{program, repo};

const SERVICE: &str = "service/chat-kserve-workload-svc";
const DECODE: &str = "leaderworkerset/chat-kserve-mn";
const PREFILL: &str = "deployment/chat-kserve-prefill";
const SPLIT: &str =
    "worker: {}, parallelism: {pipeline: 2}, prefill: {}, router: {route: {}, scheduler: {}}";

/// Responds to every request with the address that it came to, after that of its prefill pod.
const ENGINE: &str = "
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Engine(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers['content-length'])))
        params, body = asked.get('kv_transfer_params', {}), self.connection.getsockname()[0]
        if params.get('do_remote_decode'):
            body = json.dumps({'kv_transfer_params': {'remote_host': body}})
        elif params:
            body = params['remote_host'] + ' ' + body
        body = body.encode()
        self.send_response(200)
        self.send_header('content-length', len(body))
        self.end_headers()
        self.wfile.write(body)
server = ThreadingHTTPServer(('', 8000), Engine)
print('listening', flush=True)
server.serve_forever()
";

fn cluster_without_pools() -> Option<Cluster> {
    let cluster = Cluster::bare()?;
    cluster.install_crds("leaderworkerset")?;
    cluster.kubectl(&["create", "serviceaccount", "default"]);
    Some(cluster)
}

/// On the cluster's own network, and so with its usual ports.
fn start_gateway(cluster: &Cluster) -> Background {
    let mut command = cluster.command(SALVER);
    command.args(["gateway", "--linger=0"]);
    let mut gateway = Background::start("gateway", &mut command);
    gateway.wait_for_log("\"ready\"");
    cluster.apply(&format!(
        "{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{{addresses: [{}]}}],
          metadata: {{name: gateway, namespace: kserve, labels: {{kubernetes.io/service-name: salver-gateway}}}}}}",
        cluster.address()
    ));
    gateway
}

fn start_engine(cluster: &Cluster) -> Background {
    let mut engine = Background::start("engine", cluster.command("python3").args(["-c", ENGINE]));
    engine.wait_for_log("listening");
    engine
}

fn annotated(name: &str, annotations: &str, spec: &str) -> String {
    llm(name, spec).replace(
        &format!("{{name: {name}}}"),
        &format!("{{name: {name}, annotations: {{{annotations}}}}}"),
    )
}

/// Gives a workload one ready pod that gets requests, named as the workload is.
fn start_pod(cluster: &Cluster, workload: &str, address: &str) {
    let (kind, name) = workload.split_once('/').unwrap();
    let live = eventually(workload, || cluster.try_get(kind, name));
    let mut pod = (live.pointer("/spec/leaderWorkerTemplate/leaderTemplate"))
        .unwrap_or(&live["spec"]["template"])
        .clone();
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["metadata"]["name"] = json!(name);
    let mut status =
        json!({"replicas": 1, "readyReplicas": 1, "conditions": [condition("Available", "True")]});
    if kind == "deployment" {
        status["availableReplicas"] = json!(1);
        status["observedGeneration"] = live["metadata"]["generation"].clone();
    } else {
        pod["metadata"]["labels"]["leaderworkerset.sigs.k8s.io/name"] = json!(name);
    }
    cluster.apply(&pod.to_string());
    let started = Vec::from_iter(pod["spec"]["initContainers"].as_array().into_iter().flatten().map(|it| {
        json!({"name": it["name"], "image": it["image"], "imageID": "", "ready": true, "restartCount": 0})
    }));
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    let ready =
        json!({"podIP": address, "conditions": conditions, "initContainerStatuses": started});
    report(cluster, "default", &format!("pod/{name}"), ready);
    report(cluster, "default", workload, status);
}

/// The address of the pod that responds.
fn complete(cluster: &Cluster, service: &str) -> Result<String, String> {
    complete_with(cluster, service, "a")
}

fn complete_with(cluster: &Cluster, service: &str, prompt: &str) -> Result<String, String> {
    let url = format!("http://127.0.0.1:8081/default/{service}/v1/completions");
    let response =
        Request::post(url, json!({"model": service, "prompt": prompt})).send_in(cluster)?;
    ensure(response.status == 200, &response.body).map(|()| response.body)
}

fn await_components(cluster: &Cluster, has_prefill: bool) {
    await_mention(
        cluster,
        "llmisvc/chat",
        "/status/annotations/salver.dev~1route",
        "llm/chat/prefill",
        has_prefill,
    );
}

#[test]
fn a_service_with_a_scheduler_is_ready_with_none_and_stays_so_when_pools_come() {
    let Some(cluster) = cluster_without_pools() else {
        return;
    };
    let operator = Operator::install(&cluster, &["--gateway"]);
    let (_gateway, _engine) = (start_gateway(&cluster), start_engine(&cluster));
    cluster.apply(&llm("chat", SPLIT));
    start_pod(&cluster, DECODE, "127.0.0.2");
    start_pod(&cluster, PREFILL, "127.0.0.3");
    await_condition(&cluster, "llmisvc/chat", "Ready", "True", "");
    await_field(
        &cluster,
        SERVICE,
        "/spec/selector",
        json!({"salver.dev/behind": "salver-gateway"}),
    );
    await_components(&cluster, true);
    assert_eq!(
        eventually("a response", || complete(&cluster, "chat")),
        "127.0.0.2"
    );
    let await_split = || {
        eventually("a prompt that a prefill pod has read", || {
            let unseen = format!("{:?} ", Instant::now()).repeat(200);
            let pods = complete_with(&cluster, "chat", &unseen)?;
            ensure(pods == "127.0.0.3 127.0.0.2", &pods)
        })
    };
    await_split();
    let made = || {
        let kinds =
            "deployments,leaderworkersets,roles,rolebindings,clusterrolebindings,networkpolicies";
        let all = cluster.kubectl(&["get", kinds, "-oname", "-lapp.kubernetes.io/name=chat"]);
        let generation =
            cluster.get("leaderworkerset", "chat-kserve-mn")["metadata"]["generation"].take();
        (
            Vec::from_iter(
                all.lines()
                    .map(|it| it.rsplit('/').next().unwrap().to_owned()),
            ),
            generation,
        )
    };
    let before = made();
    assert_eq!(before.0, ["chat-kserve-prefill", "chat-kserve-mn"]);

    let Some(()) = cluster.install_crds("inference-pool") else {
        return;
    };
    cluster.apply(&llm("later", "router: {scheduler: {}}"));
    eventually("llm-d's scheduler", || {
        cluster.try_get("deployment", "later-kserve-router-scheduler")
    });
    operator.settle();
    assert_eq!(made(), before);

    // There and back: the pod that is made meanwhile has llm-d's sidecar, and keeps its Role.
    let choose = |scheduler: &str| {
        let annotations = json!({"salver.dev/scheduler": scheduler});
        patch(
            &cluster,
            "llmisvc/chat",
            json!({"metadata": {"annotations": annotations}}),
        );
    };
    choose("llm-d");
    await_mention(&cluster, DECODE, "/spec", "--enable-ssrf-protection", true);
    await_components(&cluster, false);
    assert_eq!(complete(&cluster, "chat").as_deref(), Ok("127.0.0.2"));
    cluster.kubectl(&["delete", "pod/chat-kserve-mn"]);
    start_pod(&cluster, DECODE, "127.0.0.2");
    choose("gateway");
    await_gone(&cluster, "deployment/chat-kserve-router-scheduler");
    await_mention(&cluster, DECODE, "/spec", "llm-d-routing-sidecar", false);
    await_split();
    operator.settle();
    cluster.kubectl(&["get", "role/chat-kserve-mn-role"]);
    cluster.kubectl(&["delete", "pod/chat-kserve-mn"]);
    await_gone(&cluster, "role/chat-kserve-mn-role");
}

#[test]
fn decode_groups_and_prefill_pods_sleep_and_one_request_wakes_both() {
    let Some(cluster) = cluster_without_pools() else {
        return;
    };
    let operator = Operator::install(&cluster, &["--gateway"]);
    let (_gateway, _engine) = (start_gateway(&cluster), start_engine(&cluster));
    let annotations = "salver.dev/scale-to-zero: 'true', salver.dev/idle-seconds: '3'";
    cluster.apply(&annotated("chat", annotations, SPLIT));
    let await_replicas = |count: i32| {
        for workload in [DECODE, PREFILL] {
            await_field(&cluster, workload, "/spec/replicas", count);
        }
    };
    let start_pods = || {
        start_pod(&cluster, PREFILL, "127.0.0.3");
        start_pod(&cluster, DECODE, "127.0.0.2");
    };
    start_pods();
    await_condition(&cluster, "llmisvc/chat", "Ready", "True", "");
    await_replicas(0);
    cluster.kubectl(&["delete", "pods", "--all"]);
    report(
        &cluster,
        "default",
        DECODE,
        json!({"replicas": 0, "readyReplicas": 0}),
    );

    thread::scope(|scope| {
        let request = scope.spawn(|| complete(&cluster, "chat"));
        await_replicas(1);
        report(
            &cluster,
            "default",
            DECODE,
            json!({"conditions": [condition("Available", "False")]}),
        );
        operator.settle();
        await_condition(&cluster, "llmisvc/chat", "Ready", "True", "");
        start_pods();
        assert_eq!(request.join().unwrap().as_deref(), Ok("127.0.0.2"));
    });
    await_replicas(0);

    cluster.kubectl(&["annotate", "llmisvc/chat", "salver.dev/scale-to-zero-"]);
    await_replicas(1);
}

#[test]
fn a_group_that_does_not_sleep_scales_between_its_replicas_and_its_maximum() {
    let Some(cluster) = cluster_without_pools() else {
        return;
    };
    let _operator = Operator::install(&cluster, &["--gateway"]);
    let (_gateway, _engine) = (start_gateway(&cluster), start_engine(&cluster));
    let annotations = "salver.dev/max-replicas: '3', salver.dev/target-concurrency: '1'";
    cluster.apply(&annotated(
        "chat",
        annotations,
        "replicas: 2, worker: {}, parallelism: {pipeline: 2}",
    ));
    await_field(&cluster, DECODE, "/spec/replicas", 2);
    thread::scope(|scope| {
        let requests = [(); 6]
            .map(|()| scope.spawn(|| eventually("a response", || complete(&cluster, "chat"))));
        await_field(&cluster, DECODE, "/spec/replicas", 3);
        start_pod(&cluster, DECODE, "127.0.0.2");
        for request in requests {
            assert_eq!(request.join().unwrap(), "127.0.0.2");
        }
    });
}

#[test]
fn the_charts_uninstall_hook_wakes_a_group_and_opens_its_pods() {
    let (Some(cluster), Some(helm)) = (cluster_without_pools(), program("helm")) else {
        return;
    };
    let mut operator = Operator::install(&cluster, &["--gateway"]);
    cluster.apply(&annotated(
        "chat",
        "salver.dev/scale-to-zero: 'true', salver.dev/auth: required",
        SPLIT,
    ));
    let policy = "networkpolicy/chat-llminferenceservice-auth";
    for object in [DECODE, policy] {
        eventually(object, || cluster.try_kubectl(&["get", object]));
    }
    patch(&cluster, DECODE, json!({"spec": {"replicas": 0}}));
    operator.settle();
    operator.process.stop(Signal::TERM);

    let mut render = cluster.command(helm);
    render.args([
        "template",
        "-nkserve",
        "--show-only=templates/uninstall.yaml",
        "salver",
    ]);
    cluster.apply(&render.arg(repo("deploy/chart")).run());
    let mut hook = cluster.command(SALVER);
    hook.args([
        "uninstall",
        "--before-helm",
        // Only a protected service has a policy, and it is opened only by force.
        "--force",
        "-nkserve",
        &as_account(&cluster, "salver-uninstall"),
    ]);
    let mut hook = Background::start("hook", &mut hook);
    await_field(&cluster, DECODE, "/spec/replicas", 1);
    start_pod(&cluster, PREFILL, "127.0.0.3");
    start_pod(&cluster, DECODE, "127.0.0.2");
    assert!(hook.wait().success(), "{}", hook.log());
    await_gone(&cluster, policy);
    await_mention(
        &cluster,
        SERVICE,
        "/spec/selector",
        "salver.dev/behind",
        false,
    );
}
