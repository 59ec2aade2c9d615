"""Istio's injector and proxies, and Knative Serving behind Istio's gateway, as KServe installs them by default.

Programs: pilot-discovery, pilot-agent, envoy, net-istio-{controller,webhook}, and Serving's from `knative`. Sources:
istio, net-istio, serving. A plain Envoy lacks Istio's own filters, for telemetry, so those are turned off.
"""

import shutil
from functools import partial

from tests.parity.api import Api
from tests.parity.objects import new

from ..pods.traffic import rig as traffic
from ..pods.traffic.rig import SLEEPY, address, ask, container, get, kubectl, pods, predict, settle, until
from ..takeover import services
from . import knative, rig

STANDARD = {"serving.kserve.io/deploymentMode": "Standard"}


def install_istio():
    rig.pack("localhost/pilot:test", {"/usr/local/bin/pilot-discovery": "pilot-discovery"})
    proxy = {f"/usr/local/bin/{name}": name for name in ["pilot-agent", "envoy"]}
    proxy |= {"/usr/sbin/nft": shutil.which("nft"), "/etc/protocols": "/etc/protocols"}
    proxy["/var/lib/istio/envoy/envoy_bootstrap_tmpl.json"] = (
        rig.SOURCES / "istio/tools/packaging/common/envoy_bootstrap.json"
    )
    rig.pack("localhost/proxyv2:test", proxy)
    small = {"resources": {"requests": {"cpu": "10m", "memory": "32Mi"}}}
    common = {
        "hub": "localhost",
        "tag": "test",
        "imagePullPolicy": "IfNotPresent",
        "nativeNftables": True,
        "proxy": small,
    }
    istiod = {
        "global": common,
        "env": {f"PILOT_ENABLE_{name}": "false" for name in ["METADATA_EXCHANGE", "ALPN_FILTER"]},
        "telemetry": {"enabled": False},
        "meshConfig": {"defaultConfig": {"terminationDrainDuration": "1s"}},
    }
    charts = "istio/manifests/charts"
    rig.install(
        [new("v1", "Namespace", "istio-system")]
        + rig.chart(f"{charts}/base", "base", "istio-system")
        + rig.chart(f"{charts}/istio-control/istio-discovery", "istiod", "istio-system", **istiod)
    )
    rig.install(rig.chart(f"{charts}/gateway", "istio-ingressgateway", "istio-system", service={"type": "ClusterIP"}))


def install_knative():
    for name in ["controller", "webhook"]:
        rig.pack(f"localhost/net-istio/{name}:test", {"/program": f"net-istio-{name}"})
    knative.install_serving("istio", rig.read("net-istio/config"))


def install_salver():
    """Into a namespace whose pods Istio would inject."""
    rig.apply(new("v1", "Namespace", "kserve"))
    kubectl("label", "namespaces", "kserve", "default", "istio-injection=enabled")
    rig.install_salver()
    assert "istio-proxy" not in kubectl("get", "pods", "-nkserve", "-ojsonpath={..name}")
    rig.configure(
        deploy={"defaultDeploymentMode": "Knative"}, ingress={"pathTemplate": "/serving/{{ .Namespace }}/{{ .Name }}"}
    )
    services.start_servers(rig.FOLDER)
    services.grant_access(Api())
    traffic.apply("caller", {"predictor": {"containers": [container("caller")]}}, annotations=STANDARD)


def from_the_mesh(host):
    """The response that a pod with Istio's proxy gets."""
    settle("caller")
    status, body = ask(address("caller-predictor"), {"url": f"http://{host}/v1/models/m:predict"})
    assert status == 200, body
    return body["mark"]


def the_initializer_has_a_network():
    """Istio starts a native sidecar before it, and takes the network for any other only after it."""
    logger = {"mode": "all", "url": "http://caller-predictor.default"}
    for is_native, order in (
        ("true", ["istio-init", "istio-proxy", "storage-initializer"]),
        ("false", ["storage-initializer", "istio-init"]),
    ):
        name, annotations = f"native-{is_native}", STANDARD | {"sidecar.istio.io/nativeSidecar": is_native}
        traffic.apply(name, knative.predictor(name, logger=logger), annotations=annotations)
        settle(name)
        [pod] = [it["spec"] for it in rig.items("pods", f"-lserving.kserve.io/inferenceservice={name}")]
        assert [it["name"] for it in pod["initContainers"]] == order, pod
        [agent] = [it for it in pod["containers"] if it["name"] == "agent"]
        assert agent["readinessProbe"]["httpGet"]["path"].startswith("/app-health/agent/"), agent
        assert until("a call", rig.succeeds(partial(from_the_mesh, f"{name}-predictor"))) == name
        kubectl("delete", "isvc", name)


def the_virtual_service_routes_hosts_and_paths():
    ingress = address("istio-ingressgateway", "istio-system")
    traffic.apply("model", knative.predictor("routed"))
    settle("model")
    assert get("isvc", "model")["status"]["url"] == "http://example.com/serving/default/model"
    for url, host in (
        (ingress, "model.default.example.com"),
        (f"{ingress}/serving/default/model", "example.com"),
        (address("knative-local-gateway", "istio-system"), "model.default.svc.cluster.local"),
    ):
        until(f"{host} at {url}", rig.succeeds(lambda url=url, host=host: predict(url, Host=host)))
    assert from_the_mesh("model.default.svc.cluster.local") == "routed"

    kubectl("label", "isvc/model", "networking.knative.dev/visibility=cluster-local")
    for url, host in (ingress, "model.default.example.com"), (f"{ingress}/serving/default/model", "example.com"):
        until(f"{host} to be private", lambda url=url, host=host: ask(f"{url}/v1/models/m", Host=host)[0] == 404)
    assert from_the_mesh("model.default.svc.cluster.local") == "routed"
    kubectl("delete", "isvc/model")


def a_model_in_the_mesh_sleeps_and_wakes():
    traffic.apply("sleepy", knative.predictor("sleepy", minReplicas=0), annotations=STANDARD | SLEEPY)
    settle("sleepy")
    until("sleep", lambda: not pods("serving.kserve.io/inferenceservice=sleepy"))
    assert from_the_mesh("sleepy-predictor") == "sleepy"


def strict_mutual_tls_keeps_the_direct_path():
    spec = {"selector": {"matchLabels": {"serving.kserve.io/inferenceservice": "sleepy"}}, "mtls": {"mode": "STRICT"}}
    rig.apply(new("security.istio.io/v1", "PeerAuthentication", "strict", "default", spec=spec))
    until("the cause", lambda: rig.condition(get("isvc", "sleepy"), "DirectPathOnly").get("reason") == "MeshPolicy")
    until("its Service", lambda: "selector" in get("service", "sleepy-predictor")["spec"])
    until("a call from the mesh", rig.succeeds(lambda: from_the_mesh("sleepy-predictor")))
    for url in address("sleepy-predictor"), f"{address('salver-gateway-internal', 'kserve')}/default/sleepy":
        assert not rig.succeeds(lambda url=url: predict(url))(), f"{url} serves a caller outside the mesh"


if __name__ == "__main__":
    rig.main(
        install_istio,
        install_knative,
        install_salver,
        the_initializer_has_a_network,
        the_virtual_service_routes_hosts_and_paths,
        a_model_in_the_mesh_sleeps_and_wakes,
        strict_mutual_tls_keeps_the_direct_path,
    )
