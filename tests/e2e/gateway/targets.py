"""Manifests, the two ways to run them, and HTTP."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
ON_CLUSTER = os.environ.get("TARGET") == "cluster"
# Where this process, and a server that it starts, can be reached.
ADDRESS = os.environ.get("ADDRESS", "127.0.0.1")
SLEEPY = {"salver.dev/idle-seconds": "2"}
EXPOSED = {"salver.dev/expose": "true"}


def container(mark, script=HERE / "server.py", **env):
    return {
        "name": "kserve-container",
        "image": "localhost/kserve-python:test",
        "command": ["python" if ON_CLUSTER else sys.executable, "-c", script.read_text()],
        "env": [{"name": name, "value": value} for name, value in {"MARK": mark, **env}.items()],
        "ports": [{"containerPort": 8000}],
        "readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1},
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    }


def kserve_server():
    """KServe's own, over REST and gRPC."""
    server = container("", HERE.parent / "pods/traffic/kserve_model.py")
    server["ports"] = [{"name": "http", "containerPort": 8080}, {"name": "grpc", "containerPort": 8081}]
    server["readinessProbe"]["tcpSocket"]["port"] = 8081
    return server


def manifest(kind, version, name, spec, namespace="default", annotations=None):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations or {}}
    return {"apiVersion": f"serving.kserve.io/{version}", "kind": kind, "metadata": metadata, "spec": spec}


def service(name, annotations=None, **predictor):
    spec = {"predictor": {"containers": [container(name)], **predictor}}
    return manifest("InferenceService", "v1beta1", name, spec, annotations=annotations)


def llm(name, model, namespace="default", annotations=EXPOSED, **spec):
    main = {**container(name, MODEL=model), "name": "main", "livenessProbe": None}
    main["startupProbe"] = main["readinessProbe"] = {"httpGet": {"path": "/health", "port": 8000}, "periodSeconds": 1}
    spec = {"model": {"uri": "hf://none/none", "name": model}, "storageInitializer": {"enabled": False}, **spec}
    spec["template"] = {"containers": [main]}
    return manifest("LLMInferenceService", "v1alpha2", name, spec, namespace, annotations)


def until(what, holds):
    deadline = time.monotonic() + 240
    while not (result := holds()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def each(work, items):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(work, items))


def call(address, path, body=None, method=None, headers=None):
    """The status, and the response's JSON if it is that."""
    connection = http.client.HTTPConnection(address, timeout=200)
    text = body if body is None or isinstance(body, (str, bytes)) else json.dumps(body)
    connection.request(method or ("GET" if body is None else "POST"), path, text, headers or {})
    response = connection.getresponse()
    text = response.read()
    connection.close()
    return response.status, json.loads(text) if text.startswith(b"{") else text


def kubectl(*words, text=None):
    done = subprocess.run(["kubectl", *words], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Serve:
    storage = "."

    def __init__(self, manifests, *options, cache=None, **process):
        self.folder = tempfile.TemporaryDirectory()
        file, self.log = (Path(self.folder.name, "in", name) for name in ["all.json", "../log"])
        file.parent.mkdir()
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
        command = [
            os.environ["SALVER"],
            "serve",
            file,
            *options,
            f"--listen={ADDRESS}:0",
            f"--cache-dir={cache or Path(self.folder.name, 'cache')}",
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **process)
        self.address = self.await_log("Listening on").rsplit("/", 1)[1]

    def await_log(self, text):
        def find():
            assert self.process.poll() is None, self.log.read_text()
            return next((line for line in self.log.read_text().splitlines() if text in line), None)

        return until(text, find)

    def await_ready(self, manifest):
        self.await_log(f"{manifest['metadata']['name']} is ready at")

    def await_sleep(self, name):
        self.await_log(f"{name}-predictor is asleep")

    def host(self, name):
        return f"{name}.localhost"

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.folder.cleanup()


class Cluster:
    storage = "pvc://empty"

    def __init__(self, manifests):
        modes, size = {"accessModes": ["ReadOnlyMany"]}, {"storage": "1Mi"}
        others = [
            ("PersistentVolume", "empty", {**modes, "capacity": size, "hostPath": {"path": os.environ["VOLUME"]}}),
            ("PersistentVolumeClaim", "empty", {**modes, "resources": {"requests": size}}),
            *[("Namespace", name, {}) for name in {it["metadata"]["namespace"] for it in manifests} - {"default"}],
        ]
        others = [
            {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec} for kind, name, spec in others
        ]
        kubectl("apply", "-f-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": others + manifests}))
        self.manifests, self.address = manifests, self.service("salver-gateway", "kserve")

    def service(self, name, namespace="default"):
        return kubectl("get", "service", name, "-n", namespace, "-ojsonpath={.spec.clusterIP}") + ":80"

    def await_ready(self, manifest):
        name, namespace = manifest["metadata"]["name"], manifest["metadata"]["namespace"]
        kubectl("wait", manifest["kind"], name, "-n", namespace, "--for=condition=Ready", "--timeout=240s")

    def await_sleep(self, name):
        until("sleep", lambda: not kubectl("get", "pods", f"-lserving.kserve.io/inferenceservice={name}", "-oname"))

    def host(self, name):
        return f"{name}-default.example.com"

    def close(self):
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": self.manifests})
        kubectl("delete", "--wait=false", "-f-", text=items)


Target = Cluster if ON_CLUSTER else Serve
