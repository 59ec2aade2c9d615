"""Manifests, kubectl and HTTP for the stories, which run on the cluster's network."""

import collections
import http.client
import itertools
import json
import subprocess
import threading
import time
import urllib.parse
from pathlib import Path

HERE = Path(__file__).parent
SLEEPY = {"salver.dev/idle-seconds": "2"}


def kubectl(*words, text=None):
    done = subprocess.run(["kubectl", *words], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def get(kind, name, namespace="default"):
    return json.loads(kubectl("get", kind, name, "-n", namespace, "-ojson"))


def until(what, holds):
    deadline = time.monotonic() + 240
    while not (result := holds()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)
    return result


def container(mark, script="model.py", **env):
    port = int(env.get("PORT", 8000))
    return {
        "name": "kserve-container",
        "image": "localhost/kserve-python:test",
        "command": ["python", "-c", (HERE / script).read_text()],
        "env": [{"name": name, "value": value} for name, value in {"MARK": mark, **env}.items()],
        "ports": [{"containerPort": port}],
        "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    }


def apply(name, spec, namespace="default", kind="InferenceService", **metadata):
    version = "v1beta1" if kind == "InferenceService" else "v1alpha2"
    metadata = {"name": name, "namespace": namespace, **metadata}
    manifest = {"apiVersion": f"serving.kserve.io/{version}", "kind": kind, "metadata": metadata, "spec": spec}
    kubectl("apply", "-f-", text=json.dumps(manifest))


def claim_folder(name, folder):
    size = {"accessModes": ["ReadOnlyMany"], "capacity": {"storage": "1Mi"}}
    volume = {**size, "hostPath": {"path": folder}}
    claim = {"accessModes": size["accessModes"], "resources": {"requests": size["capacity"]}}
    for kind, spec in [("PersistentVolume", volume), ("PersistentVolumeClaim", claim)]:
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        kubectl("apply", "-f-", text=json.dumps(manifest))


def settle(name, namespace="default", kind="isvc"):
    def is_settled():
        service = get(kind, name, namespace)
        status = service.get("status", {})
        conditions = {it["type"]: it["status"] for it in status.get("conditions", [])}
        wanted = ["Ready", *conditions.keys() & {"LatestDeploymentReady", "CanaryPredictorReady"}]
        is_current = status.get("observedGeneration") == service["metadata"]["generation"]
        return is_current and all(conditions.get(condition) == "True" for condition in wanted)

    until(f"{name} to be ready", is_settled)


def pods(selector, namespace="default"):
    return kubectl("get", "pods", "-n", namespace, "-l", selector, "-oname").split()


def as_host(ip):
    return f"[{ip}]" if ":" in ip else ip


def address(service, namespace="default"):
    return "http://" + as_host(get("service", service, namespace)["spec"]["clusterIP"])


def connect(url):
    return http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=200)


def ask(url, body=None, connection=None, **headers):
    """The status, and the response's JSON if it is that."""
    own = connection or connect(url)
    own.request("GET" if body is None else "POST", urllib.parse.urlsplit(url).path, body and json.dumps(body), headers)
    response = own.getresponse()
    text = response.read()
    if not connection:
        own.close()
    return response.status, json.loads(text) if text.startswith(b"{") else text


def predict(url, number=1, connection=None, seconds=0, **headers):
    body = {"instances": [number], "seconds": seconds}
    status, result = ask(f"{url}/v1/models/m:predict", body, connection, **headers)
    assert status == 200 and result["predictions"] == [2 * number], (status, result)
    return result


class Load:
    """Steady requests, on kept and on new connections. Leaving the block asserts that none failed."""

    def __init__(self, *urls, may_keep=True, pause=0.03, **headers):
        self.may_keep, self.pause, self.headers = may_keep, pause, headers
        self.marks, self.failures, self.is_over = collections.Counter(), [], False
        self.threads = [threading.Thread(target=self.run, args=pair) for pair in itertools.product(urls, [True, False])]

    def run(self, url, keeps_connection):
        kept = connect(url) if keeps_connection else None
        for number in itertools.takewhile(lambda _: not self.is_over, itertools.count()):
            connection = kept if self.may_keep else None
            try:
                self.marks[predict(url, number, connection, seconds=self.pause, **self.headers)["mark"]] += 1
            except Exception as error:
                self.failures.append(f"{time.strftime('%X')} {url} {keeps_connection=} {error!r}")
                return

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.is_over = True
        for thread in self.threads:
            thread.join()
        assert self.marks and not self.failures, self.failures
