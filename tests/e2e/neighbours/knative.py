"""Knative Serving behind Kourier, with real pods.

Programs: knative-{controller,webhook,activator,autoscaler,queue}, kourier, envoy. Sources: serving, kourier.
"""

import collections
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.parity.api import Api
from tests.parity.objects import new

from ..pods.traffic import rig as traffic
from ..pods.traffic.rig import address, ask, container, get, kubectl, pods, settle, until
from ..takeover import services
from . import rig

TRANSFORMER = """
import argparse, kserve
class Plus(kserve.Model):
    async def preprocess(self, payload, headers=None):
        return {"instances": [number + 1 for number in payload["instances"]]}
model = Plus(argparse.ArgumentParser(parents=[kserve.model_server.parser]).parse_known_args()[0].model_name)
model.ready = True
kserve.ModelServer().start([model])
"""


def install_knative():
    rig.pack("localhost/net-kourier/kourier:test", {"/program": "kourier"})
    rig.pack("localhost/envoy:test", {"/usr/local/bin/envoy": "envoy"})
    install_serving("kourier", re.sub(r"docker.io/envoyproxy/\S+", "localhost/envoy:test", rig.read("kourier/config")))


def install_serving(network, manifests):
    for name in ["controller", "webhook", "activator", "autoscaler", "queue"]:
        rig.pack(f"localhost/serving/{name}:test", {"/program": f"knative-{name}"})
    text = rig.read("serving/config/core") + "\n---\n" + manifests
    objects = rig.parse(re.sub(r"ko://knative.dev/(\S+)/cmd/(\w+)", r"localhost/\1/\2:test", text))
    settings = {
        "config-network": {"ingress-class": f"{network}.ingress.networking.knative.dev"},
        "config-domain": {"example.com": ""},
        "config-deployment": {"registries-skipping-tag-resolving": "localhost,index.docker.io,gcr.io"},
        "config-autoscaler": {"stable-window": "6s", "scale-to-zero-grace-period": "6s"},
    }
    for it in objects:
        if it["kind"] == "ConfigMap":
            it["data"] = it.get("data", {}) | settings.get(it["metadata"]["name"], {})
    rig.install(objects)


def install_salver():
    rig.install_salver()
    rig.configure(deploy={"defaultDeploymentMode": "Knative"}, ingress={"disableIstioVirtualHost": True})
    services.start_servers(rig.FOLDER)
    services.grant_access(Api())


def host(name, kind="isvc"):
    return urlsplit(get(kind, name)["status"]["url"]).netloc


def predict(name, kind="isvc", path="/v1/models/{}:predict"):
    url = address("kourier", "kourier-system") + path.format(name)
    status, body = ask(url, {"instances": [2]}, Host=host(name, kind), **{"Content-Type": "application/json"})
    assert status == 200, (status, body)
    return body


def predictor(mark, **fields):
    return {"predictor": {"containers": [services.server(mark, STORAGE_URI=services.MODEL)], **fields}}


def a_model_sleeps_and_wakes():
    traffic.apply("model", predictor("first", minReplicas=0))
    settle("model")
    assert predict("model")["predictions"] == [4]
    until("sleep", lambda: not pods("serving.kserve.io/inferenceservice=model"))
    assert rig.condition(get("isvc", "model"), "Ready")["status"] == "True"
    assert predict("model")["predictions"] == [4]


def a_canary_gets_its_share():
    def await_shares(*wanted):
        settle("model")
        shares = lambda: get("isvc", "model")["status"]["components"]["predictor"]["traffic"]  # noqa: E731
        until(f"the shares {wanted}", lambda: tuple(it["percent"] for it in shares()) == wanted)

    def marks():
        return collections.Counter(predict("model")["mark"] for _ in range(100))

    traffic.apply("model", predictor("second", canaryTrafficPercent=20))
    await_shares(20, 80)
    until("a fifth for the canary", lambda: 8 <= marks()["second"] <= 32)
    traffic.apply("model", predictor("second", canaryTrafficPercent=0))
    await_shares(0, 100)
    until("the rollback", lambda: set(marks()) == {"first"})
    traffic.apply("model", predictor("second"))
    await_shares(100)
    until("the promotion", lambda: set(marks()) == {"second"})


def a_transformer_and_the_logger_see_each_request():
    events = []

    class Sink(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            events.append((self.headers["Ce-Type"], json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(200)
            self.end_headers()

    sink = ThreadingHTTPServer((services.HOST, 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    transformer = {key: container("")[key] for key in ["name", "image", "resources"]}
    transformer["command"] = ["python", "-c", TRANSFORMER]
    logger = {"mode": "all", "url": f"http://{services.HOST}:{sink.server_port}"}
    traffic.apply("both", {**predictor("logged", logger=logger), "transformer": {"containers": [transformer]}})
    settle("both")
    assert predict("both")["predictions"] == [6]
    until("two events", lambda: len(events) == 2)
    logged = {kind.rsplit(".", 1)[1]: body for kind, body in events}
    assert (logged["request"]["instances"], logged["response"]["predictions"]) == ([3], [6]), events


def a_graph_calls_both():
    steps = [{"name": name, "serviceName": name} for name in ["model", "both"]]
    spec = {"nodes": {"root": {"routerType": "Ensemble", "steps": steps}}, "resources": container("")["resources"]}
    rig.apply(new(services.V1ALPHA1, "InferenceGraph", "pair", "default", spec=spec))
    kubectl("wait", "ig/pair", "--for=condition=Ready", "--timeout=240s")
    body = predict("pair", "ig", "/")
    assert {name: it["predictions"] for name, it in body.items()} == {"model": [4], "both": [6]}, body


def a_missing_model_is_explained():
    traffic.apply("lost", {"predictor": {"containers": [services.server("lost", STORAGE_URI="s3://models/none")]}})
    until("the cause", lambda: "ModelLoadFailed" in subprocess.getoutput(f"{rig.SALVER} status lost"))


if __name__ == "__main__":
    rig.main(
        install_knative,
        install_salver,
        a_model_sleeps_and_wakes,
        a_canary_gets_its_share,
        a_transformer_and_the_logger_see_each_request,
        a_graph_calls_both,
        a_missing_model_is_explained,
    )
