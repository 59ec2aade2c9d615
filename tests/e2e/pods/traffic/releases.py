"""What becomes of good and bad edits. Arguments: salver, an address that pods can reach, and an empty folder."""

import collections
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import joblib
import numpy
from rig import SLEEPY, address, apply, claim_folder, connect, container, get, kubectl, pods, settle, until
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

SALVER, HOST, FOLDER = sys.argv[1:]
GATEWAY = address("salver-gateway", "kserve")
IMAGE = "docker.io/seldonio/mlserver:1.7.1"
QUICK = {"steps": [30, 50], "stepSeconds": 2, "warmUpSeconds": 2, "maxErrorIncrease": 0.02}
RARE = 3


def rows(random, count):
    """Two measures that tell the label, and a category, which is RARE in one row of twenty."""
    labels = random.integers(0, 2, count)
    measures = random.normal(size=(count, 2)) + numpy.outer(labels, [8, -8]) + [0, 8]
    category = numpy.where(random.random(count) < 0.05, RARE, random.integers(0, RARE, count))
    return numpy.column_stack([measures, category]), labels


def train(name, seed, trees=60, columns=(0, 1, 2), knows_rare=True):
    x, y = rows(numpy.random.default_rng(seed), 2000)
    kept = knows_rare | (x[:, 2] != RARE)
    encoder = make_column_transformer((OneHotEncoder(), [2]), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestClassifier(trees, random_state=seed))
    Path(FOLDER, name).mkdir()
    joblib.dump(model.fit(x[kept][:, columns], y[kept]), Path(FOLDER, name, "model.joblib"))


def policy(name, **spec):
    manifest = {"apiVersion": "salver.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": name}, "spec": spec}
    kubectl("apply", "-f-", text=json.dumps(manifest))


def rollout(*words, code=0):
    done = subprocess.run([SALVER, "rollout", *words], capture_output=True, text=True, timeout=600)
    assert done.returncode == code, done
    return done.stdout + done.stderr


def status(name):
    return json.loads(rollout("status", name, "-ojson"))


def await_step(name, step):
    def is_there():
        release = status(name)["release"] or {}
        return (release.get("phase"), release.get("step")) == ("Testing", step)

    until(f"step {step} of {name}", is_there)


class Callers:
    """One request after another. It counts the responses by their version and whether they were right."""

    def __init__(self, path, make, pause=0):
        self.path, self.make, self.pause = path, make, pause
        self.counts, self.is_over = collections.Counter(), False

    def run(self):
        connection = connect(GATEWAY)
        while not self.is_over:
            body, is_right = self.make()
            connection.request("POST", self.path, json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read()
            outcome = response.status if response.status != 200 else "right" if is_right(text) else "wrong"
            version = response.headers["x-salver-version"] or text
            self.counts["new" if "-next-" in str(version) else "stable", outcome] += 1
            time.sleep(self.pause)

    def __enter__(self):
        self.task = ThreadPoolExecutor(1).submit(self.run)
        return self.counts

    def __exit__(self, *_):
        self.is_over = True
        self.task.result()


def predictions():
    random = numpy.random.default_rng(0)

    def make():
        x, y = rows(random, 1)
        tensor = {"name": "x", "datatype": "FP64", "shape": [1, 3], "data": x[0].tolist()}
        return {"inputs": [tensor]}, lambda text: json.loads(text)["outputs"][0]["data"] == y.tolist()

    return Callers("/default/risk/v2/models/risk/infer", make)


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    versions = collections.Counter()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.versions[json.loads(self.headers["ce-annotations"])["salver.dev/version"]] += 1
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def models_are_judged():
    sink = ThreadingHTTPServer((HOST, 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()

    def deploy(model, policy):
        spec = {"modelFormat": {"name": "sklearn"}, "protocolVersion": "v2", "storageUri": f"pvc://models/{model}"}
        spec["resources"] = {"requests": {"cpu": "10m", "memory": "64Mi"}}
        logger = {"mode": "request", "url": f"http://{HOST}:{sink.server_port}"}
        apply("risk", {"predictor": {"model": spec, "logger": logger}}, annotations={"salver.dev/rollout": policy})

    def release(model, policy, code, meanwhile=lambda: None):
        began = time.monotonic()
        with predictions() as counts:
            deploy(model, policy)
            meanwhile()
            page = rollout("status", "risk", "--watch", code=code)
        print(f"{model}, in {time.monotonic() - began:.0f} s: {dict(counts)}\n{page}", flush=True)
        assert {outcome for version, outcome in counts if version == "stable"} == {"right"}, counts
        assert get("isvc", "risk")["spec"]["predictor"]["model"]["storageUri"].endswith(model)
        return counts, status("risk")["release"]["cause"]

    def stable_pods():
        all = json.loads(kubectl("get", "pods", "-lapp=isvc.risk-predictor", "-ojson"))["items"]
        return [
            (pod["metadata"]["uid"], [it["restartCount"] for it in pod["status"]["containerStatuses"]]) for pod in all
        ]

    deploy("first", "copies")
    settle("risk")
    before = stable_pods()
    assert "has no release under way" in rollout("abort", "risk", code=1)

    counts, cause = release("swapped", "copies", 1)
    assert cause.startswith("agreement: ") and set(counts) == {("stable", "right")}, (cause, counts)
    [replica_set] = kubectl("get", "replicasets", "-lapp=isvc.risk-predictor", "-oname").split()
    logged = {replica_set.split("/")[1]: counts.total()}
    until("each request to be logged once, and no copy", lambda: Sink.versions == logged)
    events = kubectl("get", "events", "--field-selector=reason=ReleaseRejected", "-ojsonpath={.items[*].message}")
    assert cause in events, events

    counts, cause = release("failing", "steps", 1)
    assert cause.startswith("errors: ") and counts["new", 500], (cause, counts)
    counts, cause = release("slow", "steps", 1)
    assert cause.startswith("latency: ") and {outcome for _, outcome in counts} == {"right"}, (cause, counts)
    assert stable_pods() == before

    def restart_the_operator():
        await_step("risk", 30)
        kubectl("delete", "pods", "-nkserve", "-lapp.kubernetes.io/name=salver-operator", "--wait=false")
        await_step("risk", 50)
        assert stable_pods() == before

    counts, cause = release("retrained", "copies", 0, restart_the_operator)
    assert cause == "it has passed every step" and set(counts) == {("stable", "right"), ("new", "right")}, counts
    until("the second Deployment to go", lambda: not pods("app=isvc.risk-predictor-next"))
    [version] = status("risk")["components"][0]["versions"]
    assert (version["model"], version["percent"]) == ("pvc://models/retrained", 100)


def a_sleeping_llm_waits_for_traffic_and_can_be_steered():
    def deploy(mark):
        main = {**container(mark), "name": "main", "image": IMAGE, "livenessProbe": None}
        main["startupProbe"] = main["readinessProbe"] = {
            "httpGet": {"path": "/health", "port": 8000},
            "periodSeconds": 1,
        }
        spec = {"model": {"uri": "hf://none/none"}, "storageInitializer": {"enabled": False}}
        annotations = {**SLEEPY, "salver.dev/scale-to-zero": "true", "salver.dev/expose": "true"}
        annotations["salver.dev/rollout"] = "text"
        apply("chat", {**spec, "template": {"containers": [main]}}, kind="LLMInferenceService", annotations=annotations)

    def chats(mark):
        body = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}], "stream": True, "pause": 0.005}
        return Callers("/v1/chat/completions", lambda: (body, lambda text: mark.encode() in text))

    deploy("Good day to you, ")
    settle("chat", kind="llmisvc")
    deploy("Some other words entirely, ")
    await_step("chat", 0)
    until("both versions to sleep", lambda: not pods("app.kubernetes.io/name=chat"))
    assert "gets copies of requests, and waits for" in status("chat")["message"]
    with chats("Good day") as counts:
        page = rollout("status", "llmisvc/chat", "--watch", code=1)
    assert "against 100% for two runs of one version" in page and set(counts) == {("stable", "right")}, (page, counts)

    deploy("A good day to you, ")
    with chats("ood day") as counts:
        page = rollout("status", "chat", "--watch")
    assert "it has passed every step" in page and set(counts) == {("stable", "right"), ("new", "right")}, (page, counts)

    deploy("Hello, ")
    await_step("chat", 0)
    assert "is releasing revision" in rollout("promote", "chat", "--revision=another", code=1)
    rollout("abort", "chat")
    assert "salver.dev/abort names it" in rollout("status", "chat", "--watch", code=1)
    rollout("promote", "chat")
    rollout("status", "chat", "--watch")
    with chats("Hello, ") as counts:
        until("the new greeting", lambda: counts["stable", "right"])
    assert "has already promoted" in rollout("abort", "chat", code=1)


def a_canary_that_a_person_runs_is_counted():
    def deploy(mark):
        server = {**container(mark), "image": IMAGE}
        apply("manual", {"predictor": {"containers": [server], "canaryTrafficPercent": 25}})
        settle("manual")

    def counted():
        versions = status("manual")["components"][0]["versions"]
        return [(it["percent"], it["requests"] > 0, it["errors"], "p99Seconds" in it, it["model"]) for it in versions]

    deploy("one")
    deploy("two")
    with Callers("/default/manual/v1/models/m:predict", lambda: ({"instances": [1]}, bool), pause=0.05):
        until("its figures", lambda: counted() == [(75, True, 0, True, IMAGE), (25, True, 0, True, IMAGE)])
    print(rollout("status", "manual"))
    assert "steered by its share" in rollout("promote", "manual", code=1)


train("first", 1)
train("retrained", 2)
train("swapped", 3, columns=(1, 0, 2))
train("failing", 4, knows_rare=False)
train("slow", 5, trees=400)
claim_folder("models", FOLDER)
policy("copies", copies={}, **QUICK)
policy("steps", **QUICK)
policy("text", copies={}, **{**QUICK, "steps": [50], "maxSlowdown": 10})

with ThreadPoolExecutor() as threads:
    for task in map(
        threads.submit, [a_sleeping_llm_waits_for_traffic_and_can_be_steered, a_canary_that_a_person_runs_is_counted]
    ):
        task.result()
models_are_judged()
