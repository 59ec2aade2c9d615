"""The services that KServe runs, what they need, and a steady making of pods."""

import itertools
import os
import subprocess
import threading
import time
from pathlib import Path

from tests.parity.api import Api, Refused
from tests.parity.objects import dig, merged, new

from ..pods.traffic.rig import as_host, container, get, until

HOST = as_host(Path(os.environ["KUBECONFIG"]).with_name("address").read_text().strip())
KEYS = {"AWS_ACCESS_KEY_ID": "test-access-key", "AWS_SECRET_ACCESS_KEY": "test-secret-key"}
INGRESS, MODEL = f"http://{HOST}:8088", "s3://models/m"
V1BETA1, V1ALPHA1 = "serving.kserve.io/v1beta1", "serving.kserve.io/v1alpha1"


def start_servers(folder):
    def start(line, **env):
        subprocess.Popen(line.split(), env={**os.environ, **env}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    user, password = KEYS.values()
    minio = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    start(f"minio server --address {HOST}:9000 --certs-dir {folder}/certs {folder}/minio", **minio)
    quiet = "--global.checknewversion=false --global.sendanonymoususage=false"
    start(f"traefik {quiet} --entrypoints.web.address={HOST}:8088 --providers.kubernetesingress")
    signed = f"-Hx-amz-content-sha256:UNSIGNED-PAYLOAD --aws-sigv4 aws:amz:us-east-1:s3 --user {user}:{password}"
    put = f"curl -sf -XPUT {signed} http://{HOST}:9000/models"
    for line in put, f"{put}/m/weights --data whole":
        until("MinIO", lambda line=line: subprocess.run(line.split()).returncode == 0)


def grant_access(api):
    secret = new("v1", "Secret", "minio", "default", stringData=KEYS)
    secret["metadata"]["annotations"] = {
        "serving.kserve.io/s3-endpoint": f"{HOST}:9000",
        "serving.kserve.io/s3-usehttps": "0",
    }
    api.create(secret)
    api.put(new("v1", "ServiceAccount", "default", "default", secrets=[{"name": "minio"}]))


def server(mark, **env):
    """It starts only if its model is there."""
    it = container(mark, **env)
    it["command"][2] = f"assert open('/mnt/models/weights').read() == 'whole'\n{it['command'][2]}"
    return it


def service(name, **spec):
    return new(V1BETA1, "InferenceService", name, "default", spec=spec)


def manifests():
    runtime = {"supportedModelFormats": [{"name": "own"}], "containers": [server("own")], "hostIPC": True}
    model = {"modelFormat": {"name": "own"}, "runtime": "own", "storageUri": MODEL}
    logged = {
        "containers": [server("logged", STORAGE_URI=MODEL, EXTRA="1")],
        "logger": {"url": f"http://{HOST}:8088", "mode": "all"},
    }
    mounted = {"containers": [server("mounted")], "storageUris": [{"uri": MODEL, "mountPath": "/mnt/models"}]}
    probe = {
        "httpGet": {"path": "/health", "port": 8000, "scheme": "HTTP"},
        "initialDelaySeconds": 1,
        "periodSeconds": 2,
    }
    engine = {
        **server("llm"),
        "name": "main",
        **{f"{kind}Probe": probe for kind in ("readiness", "liveness", "startup")},
    }
    steps = [{"serviceName": "shared"}]
    graph = {"nodes": {"root": {"routerType": "Sequence", "steps": steps}}, "resources": engine["resources"]}
    llm = {"model": {"uri": MODEL}, "template": {"containers": [engine]}}
    return [
        new(V1ALPHA1, "ServingRuntime", "own", "default", spec=runtime),
        # KServe ignores the runtime's hostIPC, so Salver's template would differ.
        service("shared", predictor={"model": model}),
        merged(service("logged", predictor=logged), {"metadata": {"labels": {"extra": "1"}}}),
        service("flowers", predictor=mounted, transformer={"containers": [container("transformer")]}),
        new(V1ALPHA1, "InferenceGraph", "chain", "default", spec=graph),
        new(V1ALPHA1, "LLMInferenceService", "chat", "default", spec=llm),
    ]


def caches():
    """A cache as KServe's controller makes it. Its node agent does not run, so nothing is downloaded."""
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node"]}]}
    volume = {**modes, "capacity": size, "hostPath": {"path": "/var/lib/kubelet/models"}}
    volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    claim = {**modes, "resources": {"requests": size}}
    group = {"storageLimit": "1Gi", "persistentVolumeSpec": volume, "persistentVolumeClaimSpec": claim}
    cache = {"sourceModelUri": "s3://models/cached", "modelSize": "1Mi", "nodeGroups": ["all"]}
    return [
        new("v1", "Namespace", "kserve-localmodel-jobs"),
        new(V1ALPHA1, "LocalModelNodeGroup", "all", spec=group),
        new(V1ALPHA1, "LocalModelCache", "cached", spec=cache),
    ]


class Churn:
    """Has a pod admitted several times a second, by dry runs, and runs one after another to readiness."""

    def __init__(self):
        template = get("deployment", "logged-predictor")["spec"]["template"]
        self.pod = merged(template, {"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"app": "churn"}}})
        self.pod["spec"]["terminationGracePeriodSeconds"] = 0
        self.images, self.admitted, self.ran, self.failures, self.is_over = set(), 0, 0, [], False
        self.threads = [threading.Thread(target=self.repeat, args=[work]) for work in (self.admit, self.run)]

    def repeat(self, work):
        api = Api()
        for number in itertools.takewhile(lambda _: not self.is_over, itertools.count()):
            try:
                work(api, merged(self.pod, {"metadata": {"name": f"{work.__name__}-{number}"}}))
            except (Refused, AssertionError) as error:
                self.failures.append(f"{time.strftime('%X')} {error!r}")
            time.sleep(0.2)

    def admit(self, api, pod):
        spec = api.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod)["spec"]
        containers = spec.get("initContainers", []) + spec["containers"]
        assert [it["name"] for it in containers] == ["storage-initializer", "kserve-container", "agent"], spec
        self.images |= {it["image"] for it in containers}
        # Only conversion can give this version.
        assert (
            api.call("GET", f"/apis/{V1ALPHA1}/namespaces/default/llminferenceservices/chat")["apiVersion"] == V1ALPHA1
        )
        self.admitted += 1

    def run(self, api, pod):
        def is_ready():
            conditions = dig(api.call("GET", path), "status", "conditions") or []
            return any(it["type"] == "Ready" and it["status"] == "True" for it in conditions)

        path = f"/api/v1/namespaces/default/pods/{api.create(pod)['metadata']['name']}"
        until(f"{path} to be ready", is_ready)
        api.call("DELETE", path)
        self.ran += 1

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.is_over = True
        for thread in self.threads:
            thread.join()
        assert self.ran and not self.failures, self.failures
