"""Argo CD installs Salver's chart. Then it and Flux judge each kind, with the checks in deploy/gitops.

Programs: argocd, kustomize-controller, with redis-server on PATH. Sources: argo-cd, flux (kustomize-controller's).
This file plays Flux's source-controller.
"""

import hashlib
import io
import json
import tarfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.parity.api import Api
from tests.parity.objects import merged, new

from ..pods.traffic.rig import SLEEPY, container, get, kubectl, until
from ..takeover import services
from . import argo, rig

SOURCE, ALPHA = "source.toolkit.fluxcd.io", services.V1ALPHA1
STOPPED = {"metadata": {"annotations": {"serving.kserve.io/stop": "true"}}}
# What Flux's condition Ready says where Argo CD has each verdict.
FLUX_SAYS = {
    "Healthy": "Applied revision",
    "Suspended": "Applied revision",
    "Degraded": "'Failed'",
    "Progressing": "timeout waiting",
}


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def argo_installs_the_chart_and_leaves_it_alone():
    kubectl("patch", "configmap/argocd-cm", "-nargocd", "--patch-file=deploy/gitops/argocd-health.yaml")
    argo.deploy("salver", "deploy/chart", "kserve")
    argo.await_state("salver")
    before = argo.last_sync("salver")
    kubectl("rollout", "restart", "-nkserve", "deployment/salver-operator")
    kubectl("rollout", "status", "-nkserve", "deployment/salver-operator")
    time.sleep(10)
    argo.await_state("salver")
    assert argo.last_sync("salver") == before
    services.start_servers(rig.FOLDER)
    services.grant_access(Api())
    rig.configure(localModel={"enabled": True, "jobNamespace": "default", "reconcilationFrequencyInSecs": 2})
    rig.apply(services.caches()[1])
    rig.run("install", "-d", "-m777", "/var/lib/kubelet/models")


def start_flux():
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    crds = rig.parse(rig.read("flux/config/crd/bases"))
    for kind, plural in (
        ("GitRepository", "gitrepositories"),
        ("OCIRepository", "ocirepositories"),
        ("Bucket", "buckets"),
    ):
        spec = {"group": SOURCE, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        crds.append(new("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{SOURCE}", spec=spec))
    rig.install(crds)
    files = ThreadingHTTPServer(("127.0.0.1", 8070), partial(Files, directory=rig.FOLDER / "log"))
    threading.Thread(target=files.serve_forever, daemon=True).start()
    rig.start(
        "flux",
        rig.PROGRAMS / "kustomize-controller",
        "--metrics-addr=0",
        "--health-addr=0",
        "--concurrent=20",
        RUNTIME_NAMESPACE="default",
    )


def watch_with_flux(name, it):
    """Flux applies nothing but a ConfigMap, and checks the health of what Argo CD has applied."""
    manifest, archive = (
        json.dumps(new("v1", "ConfigMap", f"flux-{name}", "default")).encode(),
        rig.FOLDER / f"log/{name}.tgz",
    )
    with tarfile.open(archive, "w:gz") as tar:
        member = tarfile.TarInfo("all.yaml")
        member.size = len(manifest)
        tar.addfile(member, io.BytesIO(manifest))
    digest = "sha256:" + hashlib.sha256(archive.read_bytes()).hexdigest()
    artifact = {"url": f"http://127.0.0.1:8070/{archive.name}", "digest": digest, "revision": digest}
    checked = {key: it[key] for key in ["apiVersion", "kind"]} | {
        key: it["metadata"].get(key, "") for key in ["name", "namespace"]
    }
    spec = {
        "interval": "5s",
        "timeout": "5s",
        "prune": False,
        "sourceRef": {"kind": "GitRepository", "name": name},
        "healthChecks": [checked],
    }
    [checks] = rig.parse(open("deploy/gitops/flux-health.yaml").read())
    rig.apply(
        new(f"{SOURCE}/v1", "GitRepository", name, "default", status={"artifact": artifact}),
        new("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "default", spec=spec | checks["spec"]),
    )


def judge(**cases):
    """Each case is an object, and Argo CD's verdict on it."""
    for name, (it, _) in cases.items():
        argo.deploy(name, [it], is_server_side=name in ("good", "chat"))
        watch_with_flux(name, it)
    for name, (_, verdict) in cases.items():
        argo.await_state(name, verdict)
        until(
            f"Flux to find {name} {verdict}",
            lambda name=name, verdict=verdict: (
                FLUX_SAYS[verdict] in rig.condition(get("kustomization", name), "Ready").get("message", "")
            ),
        )


def service(name, server, **fields):
    return services.service(name, predictor={"containers": [server], **fields})


def llm(name, mark, **pod):
    engine = {
        **container(mark),
        "name": "main",
        "readinessProbe": {"periodSeconds": 1},
        "startupProbe": {"periodSeconds": 1},
    }
    spec = {"model": {"uri": services.MODEL}, "template": {"containers": [engine], **pod}}
    return new("serving.kserve.io/v1alpha2", "LLMInferenceService", name, "default", spec=spec)


def graph(name, step):
    nodes = {"root": {"routerType": "Sequence", "steps": [{"serviceName": step}]}}
    return new(ALPHA, "InferenceGraph", name, "default", spec={"nodes": nodes, "resources": container("")["resources"]})


def cache(kind, name, uri, namespace=None):
    spec = {"sourceModelUri": uri, "modelSize": "1Mi", "nodeGroups": ["all"], "serviceAccountName": "default"}
    return new(ALPHA, kind, name, namespace, spec=spec)


def each_kind_is_judged():
    nowhere = {"nodeSelector": {"absent": "label"}}
    trained = {"inferenceService": "good", "model": {"storageUri": services.MODEL, "framework": "own", "memory": "1Mi"}}
    judge(
        good=(service("good", container("good")), "Healthy"),
        asleep=(
            merged(service("asleep", container("a"), minReplicas=0), {"metadata": {"annotations": SLEEPY}}),
            "Healthy",
        ),
        waiting=(service("waiting", container("a"), **nowhere), "Progressing"),
        lost=(service("lost", services.server("a", STORAGE_URI="s3://models/none")), "Degraded"),
        stopped=(merged(service("stopped", container("a")), STOPPED), "Suspended"),
        chat=(llm("chat", "a"), "Healthy"),
        queued=(llm("queued", "a", **nowhere), "Progressing"),
        muted=(merged(llm("muted", "a"), STOPPED), "Suspended"),
        chain=(graph("chain", "good"), "Healthy"),
        dangling=(graph("dangling", "absent"), "Progressing"),
        trained=(new(ALPHA, "TrainedModel", "trained", "default", spec=trained), "Degraded"),
        cached=(cache("LocalModelCache", "cached", "s3://models/m/weights"), "Healthy"),
        uncached=(cache("LocalModelNamespaceCache", "uncached", "s3://models/nothing", "default"), "Degraded"),
    )


def a_bad_edit_shows_while_the_old_pods_serve():
    broken = {"command": ["false"]}
    chat = llm("chat", "a")
    chat["spec"]["template"]["containers"][0] |= broken
    judge(good=(service("good", container("good") | broken), "Degraded"), chat=(chat, "Degraded"))
    assert rig.condition(get("isvc", "good"), "Ready")["status"] == "True"


if __name__ == "__main__":
    rig.main(
        argo.start_argo,
        start_flux,
        argo_installs_the_chart_and_leaves_it_alone,
        each_kind_is_judged,
        a_bad_edit_shows_while_the_old_pods_serve,
    )
