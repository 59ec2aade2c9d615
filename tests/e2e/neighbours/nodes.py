"""Two nodes whose network enforces NetworkPolicies. Pass `--cluster --two-nodes`, or `--cluster '--two-nodes --ipv6'`.

Programs: kube-router, with ipset on PATH. Sources: none.
"""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.parity.api import Api
from tests.parity.objects import merged, new

from ..pods.traffic import rig as traffic
from ..pods.traffic.rig import SLEEPY, address, as_host, container, get, kubectl, pods, predict, settle, until
from ..takeover import services
from . import rig

NODES, IS_IPV6 = ["node", "second"], ":" in services.HOST
SERVICE = "serving.kserve.io/inferenceservice"
DISK = "/var/lib/kubelet/models"


def on(node):
    return ["nsenter", "--net", "--mount", "--uts", "-t", (rig.FOLDER / node / "pid").read_text().strip()]


def enforce_policies():
    [services_range] = get("servicecidr", "kubernetes")["spec"]["cidrs"]
    off = ["run-router", "run-service-proxy", "enable-cni", "disable-source-dest-check"]
    flags = [f"--{name}=false" for name in off] + [f"--enable-ipv4={not IS_IPV6}", f"--enable-ipv6={IS_IPV6}"]
    flags += [f"--kubeconfig={rig.FOLDER}/kubeconfig", f"--service-cluster-ip-range={services_range}"]
    for node in NODES:
        rig.start(f"policies-{node}", *on(node), rig.PROGRAMS / "kube-router", *flags, f"--hostname-override={node}")


def install_salver():
    rig.install_salver()
    for part in "operator", "gateway":
        assert sorted(by_node(f"app.kubernetes.io/name=salver-{part}", "kserve")) == NODES
    services.start_servers(rig.FOLDER)
    services.grant_access(Api())


def by_node(selector, namespace="default"):
    return {it["spec"].get("nodeName"): it for it in rig.items("pods", "-l", selector, "-n", namespace)}


def on_each_node(name, server, **fields):
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {SERVICE: name}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    return {"predictor": {"containers": [server], "affinity": affinity, "minReplicas": 2, "maxReplicas": 2, **fields}}


def each_node_gets_its_own_copy_of_a_cache():
    rig.configure(localModel={"enabled": True, "jobNamespace": "default", "reconcilationFrequencyInSecs": 2})
    _, group, cache = services.caches()
    volume = group["spec"]["persistentVolumeSpec"]
    volume["local"] = {**volume.pop("hostPath"), "path": DISK}
    volume["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"] = NODES
    for node in NODES:
        rig.run(*on(node), "mkdir", DISK)
    rig.apply(group)
    rig.apply(merged(cache, {"spec": {"sourceModelUri": services.MODEL, "serviceAccountName": "default"}}))
    done = dict.fromkeys(NODES, "NodeDownloaded")
    until("both downloads", lambda: get("localmodelcache", "cached").get("status", {}).get("nodeStatus") == done)

    runtime = {"supportedModelFormats": [{"name": "own"}], "containers": [services.server("cached")]}
    rig.apply(new(services.V1ALPHA1, "ServingRuntime", "own", "default", spec=runtime))
    spec = on_each_node(
        "cached", None, model={"modelFormat": {"name": "own"}, "runtime": "own", "storageUri": services.MODEL}
    )
    del spec["predictor"]["containers"]
    traffic.apply("cached", spec)
    until("both pods", lambda: kubectl("get", "deployments", "-ojsonpath={..readyReplicas}") == "2")
    placed = by_node(f"{SERVICE}=cached")
    assert sorted(placed) == NODES and not any("initContainers" in it["spec"] for it in placed.values())
    kubectl("delete", "isvc/cached")


def reaches(namespace, url):
    """Whether a pod of that namespace, on the second node, gets a prediction."""
    call = "import sys, urllib.request as it; it.urlopen(sys.argv[1], b'{\"instances\": [1]}', 60)"
    command = ["kubectl", "exec", "-n", namespace, "caller", "--", "python", "-c", call, f"{url}/v1/models/m:predict"]
    return subprocess.run(command, capture_output=True).returncode == 0


def admit(*peers):
    spec = {"podSelector": {"matchLabels": {SERVICE: "private"}}, "ingress": [{"from": list(peers)}]}
    rig.apply(new("networking.k8s.io/v1", "NetworkPolicy", "private", "default", spec=spec))


def a_policy_keeps_other_tenants_out():
    rig.apply(new("v1", "Namespace", "other"))
    for namespace in "default", "other":
        until("its account", lambda namespace=namespace: kubectl("get", "sa", "-n", namespace))
        rig.apply(new("v1", "Pod", "caller", namespace, spec={"containers": [container("")], "nodeName": "second"}))
        kubectl("wait", "pod/caller", "-n", namespace, "--for=condition=Ready", "--timeout=120s")
    predictor = {"containers": [container("private")], "minReplicas": 0, "nodeName": "node"}
    traffic.apply("private", {"predictor": predictor}, annotations=SLEEPY)
    settle("private")
    ways = ["http://private-predictor.default"] + [
        f"http://salver-gateway{it}.kserve/default/private" for it in ("", "-internal")
    ]
    until("sleep", lambda: not pods(f"{SERVICE}=private"))
    assert all(reaches("other", url) for url in ways)

    admit({"podSelector": {}})
    until("the direct path", lambda: "app" in get("service", "private-predictor")["spec"]["selector"])
    until("its own namespace", lambda: reaches("default", ways[0]))
    # kube-router guards a new pod only a moment after it has started.
    [pod] = rig.items("pods", f"-l{SERVICE}=private")
    until("the policy", lambda: not reaches("other", f"http://{as_host(pod['status']['podIP'])}:8000"))
    assert not any(reaches("other", url) for url in ways)


def its_owner_can_admit_the_gateway():
    admit({"namespaceSelector": {}, "podSelector": {"matchLabels": {"app.kubernetes.io/name": "salver-gateway"}}})
    assert not reaches("other", "http://salver-gateway.kserve/default/private")
    kubectl("annotate", "isvc/private", "salver.dev/gateway=true")
    until("sleep", lambda: not pods(f"{SERVICE}=private"))
    assert reaches("default", "http://private-predictor.default")
    kubectl("delete", "isvc/private")


def a_protected_services_pods_are_closed():
    predictor = {"containers": [container("guarded")], "nodeName": "node"}
    traffic.apply("guarded", {"predictor": predictor})
    settle("guarded")
    [pod] = rig.items("pods", f"-l{SERVICE}=guarded")
    direct = f"http://{traffic.as_host(pod['status']['podIP'])}:8000"
    assert reaches("other", direct)
    kubectl("annotate", "isvc/guarded", "salver.dev/auth=required")
    until("the policy", lambda: not reaches("other", direct))
    assert not any(reaches("default", url) for url in [direct, "http://guarded-predictor"])
    secret = rig.run(rig.SALVER, "key", "create", "caller").strip()
    until("the key", rig.succeeds(lambda: traffic.predict(address("guarded-predictor"), **{"x-api-key": secret})))
    kubectl("delete", "isvc/guarded")


def the_second_node_leads():
    def operator(node):
        return by_node("app.kubernetes.io/name=salver-operator", "kserve")[node]["metadata"]["name"]

    def leads(node):
        return operator(node) in get("lease", "salver-operator", "kserve")["spec"].get("holderIdentity", "")

    if leads("node"):
        kubectl("delete", "pod", "-nkserve", operator("node"))
        kubectl("rollout", "status", "-nkserve", "deployment/salver-operator")
    until("the second node to lead", lambda: leads("second"))


def it_is_lost_under_load():
    """With it go the leading operator, one gateway, and one of the model's two pods."""
    traffic.apply("model", on_each_node("model", container("model")))
    predictor = {"containers": [container("sleepy")], "minReplicas": 0, "nodeName": "node"}
    traffic.apply("sleepy", {"predictor": predictor}, annotations=SLEEPY)
    until("sleep", lambda: "asleep" in rig.run(rig.SALVER, "status", "sleepy"))
    survivor = by_node("app.kubernetes.io/name=salver-gateway", "kserve")["node"]["status"]["podIP"]
    survivor = f"http://{as_host(survivor)}:8080/default"

    def both_pods_serve():
        return len({predict(f"{survivor}/model")["pod"] for _ in range(20)}) == 2

    def await_copy(state):
        until(state, lambda: get("localmodelcache", "cached")["status"]["nodeStatus"]["second"] == state)

    def load(_):
        """For each request: whether it succeeded, and the seconds that it took."""
        while not is_over:
            began = time.monotonic()
            is_served = rig.succeeds(partial(predict, f"{survivor}/model", seconds=0.05))()
            outcomes.append((bool(is_served), time.monotonic() - began))

    until("both pods", both_pods_serve)
    outcomes, is_over, callers = [], False, 8
    with ThreadPoolExecutor(callers) as threads:
        threads.map(load, range(callers))
        try:
            time.sleep(3)
            rig.run("ip", "link", "set", "second", "down")
            lost = time.monotonic()
            predict(f"{survivor}/sleepy")
            rig.say(f"a sleeping model responded after {time.monotonic() - lost:.0f} s")
            await_copy("NodeNotReady")
            rig.say(f"Kubernetes noticed after {time.monotonic() - lost:.0f} s")
        finally:
            is_over = True
    failed = [round(seconds) for is_served, seconds in outcomes if not is_served]
    rig.say(f"{len(failed)} of {len(outcomes)} requests failed, after these seconds: {failed}")
    assert len(failed) < callers and max(failed, default=0) < 60, "only those under way may fail, and soon"
    slices = "get", "endpointslices", "-lkubernetes.io/service-name=sleepy-predictor", "-ojsonpath={..nodeName}"
    until("its gateway to leave the slice", lambda: kubectl(*slices) == "node")
    time.sleep(2)
    assert all(predict(address("sleepy-predictor")) for _ in range(20))

    rig.run("ip", "link", "set", "second", "up")
    until("its pod's return", both_pods_serve)
    await_copy("NodeDownloaded")


if __name__ == "__main__":
    rig.main(
        enforce_policies,
        install_salver,
        each_node_gets_its_own_copy_of_a_cache,
        a_policy_keeps_other_tenants_out,
        its_owner_can_admit_the_gateway,
        a_protected_services_pods_are_closed,
        the_second_node_leads,
        it_is_lost_under_load,
    )
