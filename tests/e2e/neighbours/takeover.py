"""A takeover and a handback in Knative mode, of a KServe that has Argo CD and cert-manager beside it.

Programs: kserve-{manager,agent,router}, cert-manager-{controller,cainjector,webhook}, argocd, and those of `knative`,
with redis-server on PATH. Sources: kserve, cert-manager, argo-cd, and those of `knative`.
"""

import subprocess
import time

from tests.parity.api import Api
from tests.parity.objects import new

from ..pods.traffic.rig import Load, address, container, get, kubectl, until
from ..takeover import services
from . import argo, knative, rig

KSERVE = "kserve-controller-manager"


def install_cert_manager():
    values = {"crds": {"enabled": True}, "startupapicheck": {"enabled": False}}
    objects = rig.chart("cert-manager/deploy/charts/cert-manager", "cert-manager", "kube-system", **values)
    for it in (it for it in objects if it["kind"] == "Deployment"):
        [program] = it["spec"]["template"]["spec"]["containers"]
        rig.pack(program["image"], {"/program": program["name"]})
    rig.install(objects)


def argo_installs_kserve():
    for image, name in ("kserve-controller", "manager"), ("agent", "agent"), ("router", "router"):
        rig.pack(f"docker.io/kserve/{image}:test", {"/manager": f"kserve-{name}"}, User="1000")
    # These two are stand-ins: one only guards metrics, and the other is called as KServe's initializer is.
    rig.pack("docker.io/kserve/rbac-proxy:test", {}, Entrypoint=["sh", "-c", "trap exit TERM; sleep 86400 & wait"])
    roots = "/etc/ssl/certs/ca-certificates.crt"
    rig.pack("docker.io/kserve/storage-initializer:test", {"/salver": rig.SALVER, roots: roots}, User="1000")
    small = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    controller = {"imagePullPolicy": "IfNotPresent", "resources": small, "gateway": {"disableIstioVirtualHost": True}}
    controller |= {"rbacProxyImage": "kserve/rbac-proxy:test", "rbacProxy": {"resources": small}}
    rig.install(rig.chart("kserve/charts/kserve-crd", "kserve-crd", "kserve"))
    values = {"kserve": {"version": "test", "controller": controller}}
    argo.deploy("kserve", rig.chart("kserve/charts/kserve-resources", "kserve", "kserve", **values), "kserve")
    argo.await_state("kserve")


def models(mark, **fields):
    logger = {"mode": "all", "url": f"http://{services.HOST}:8088"}
    nodes = {"root": {"routerType": "Sequence", "steps": [{"serviceName": "model"}]}}
    graph = {"nodes": nodes, "resources": container("")["resources"], "minReplicas": 1}
    return [
        services.service("model", **knative.predictor(mark, **fields)),
        services.service(
            "both", **knative.predictor("logged", logger=logger), transformer={"containers": [container("t")]}
        ),
        new(services.V1ALPHA1, "InferenceGraph", "chain", "default", spec=graph),
    ]


def shares():
    return [it["percent"] for it in get("ksvc", "model-predictor")["status"].get("traffic", [])]


def kserve_runs_a_canary():
    services.start_servers(rig.FOLDER)
    services.grant_access(Api())
    argo.deploy("models", models("first"))
    argo.await_state("models")
    argo.deploy("models", models("second", canaryTrafficPercent=30))
    until("the canary", lambda: shares() == [30, 70])
    kubectl("wait", "isvc,ig", "--all", "--for=condition=Ready", "--timeout=240s")
    until("pods to settle", lambda: len(rig.items("pods")) == 5 and "Terminating" not in kubectl("get", "pods"))


def running():
    return {
        "pods": {
            it["metadata"]["uid"]: [c["restartCount"] for c in it["status"]["containerStatuses"]]
            for it in rig.items("pods")
        },
        "specs": {it["metadata"]["uid"]: it["spec"] for it in rig.items("ksvc,revisions")},
        "urls": {it["metadata"]["name"]: it["status"].get("url") for it in rig.items("isvc,ig")},
        "synced": argo.last_sync("models"),
    }


def the_takeover_waits_for_argo_to_be_suspended():
    done = subprocess.run([rig.SALVER, "takeover"], capture_output=True, text=True)
    assert done.returncode and "Argo CD application kserve would start KServe again" in done.stderr, done
    kubectl(
        "patch", "application/kserve", "-nargocd", "--type=merge", "-p", '{"spec": {"syncPolicy": {"automated": null}}}'
    )


def generations():
    """Of what cert-manager writes its authority into."""
    kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,crds"
    return kubectl("get", kinds, "-ocustom-columns=:metadata.name,:metadata.generation")


def there_and_back_under_load():
    before, ingress = running(), address("kourier", "kourier-system")
    loads = [Load(ingress, pause=0.2, Host=knative.host(*it)) for it in [("model",), ("both",), ("chain", "ig")]]
    with loads[0], loads[1], loads[2]:
        rig.run(rig.SALVER, "takeover")
        time.sleep(10)
        quiet = generations()
        rig.say("cert-manager issues KServe's certificate again")
        kubectl("delete", "secret/kserve-webhook-server-cert", "-nkserve")
        until("the new one", rig.succeeds(lambda: get("secret", "kserve-webhook-server-cert", "kserve")))
        time.sleep(15)
        assert generations() == quiet and get("deployment", KSERVE, "kserve")["spec"]["replicas"] == 0
        argo.await_state("models")
        assert running() == before
        said = subprocess.getoutput(f"{rig.SALVER} diff")
        assert "0 would change, 0 would restart" in said and "lastModifier" not in said, said

        rig.run(rig.SALVER, "handback")
        argo.await_state("kserve")
        time.sleep(20)
        assert running() == before
    rig.say(f"{sum(sum(it.marks.values()) for it in loads)} requests")


def salver_goes_on_with_the_canary():
    rig.run(rig.SALVER, "takeover")
    argo.deploy("models", models("second", canaryTrafficPercent=0))
    until("the rollback", lambda: shares() == [0, 100])
    until("the first version", lambda: {knative.predict("model")["mark"] for _ in range(30)} == {"first"})
    argo.deploy("models", models("third"))
    argo.await_state("models")
    until("the third version", lambda: knative.predict("model")["mark"] == "third")


if __name__ == "__main__":
    rig.main(
        install_cert_manager,
        knative.install_knative,
        argo.start_argo,
        argo_installs_kserve,
        kserve_runs_a_canary,
        the_takeover_waits_for_argo_to_be_suspended,
        there_and_back_under_load,
        salver_goes_on_with_the_canary,
    )
