"""KEDA scales a model on a real Prometheus, and a HorizontalPodAutoscaler on metrics-server.

Programs: keda, keda-adapter, keda-webhooks, metrics-server, prometheus. Sources: keda, metrics-server.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..pods.traffic import rig as traffic
from ..pods.traffic.rig import container, get, kubectl, settle, until
from ..takeover.services import HOST
from . import rig

KEDA = {"serving.kserve.io/autoscalerClass": "keda"}
backlog = 0


class Exporter(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(f"backlog {backlog}\n".encode())


def kustomized(folder):
    objects = rig.parse(kubectl("kustomize", "--load-restrictor=LoadRestrictionsNone", rig.SOURCES / folder))
    pods = [it["spec"]["template"]["spec"] for it in objects if it["kind"] == "Deployment"]
    return objects, [pod["containers"][0] for pod in pods]


def install_metrics_server():
    objects, [server] = kustomized("metrics-server/manifests/base")
    rig.pack(server["image"], {"/metrics-server": "metrics-server"})
    server["args"].append("--kubelet-insecure-tls")
    rig.install(objects)


def install_keda():
    objects, containers = kustomized("keda/config/default")
    programs = {"/keda": "keda", "/keda-adapter": "keda-adapter", "/keda-admission-webhooks": "keda-webhooks"}
    for it in containers:
        rig.pack(it["image"], {it["command"][0]: programs[it["command"][0]]})
    # By default its webhook is skipped whenever it fails.
    for webhook in (webhook for it in objects for webhook in it.get("webhooks", [])):
        webhook["failurePolicy"] = "Fail"
    rig.install(objects)


def start_prometheus():
    exporter = ThreadingHTTPServer((HOST, 0), Exporter)
    threading.Thread(target=exporter.serve_forever, daemon=True).start()
    job = {
        "job_name": "own",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"{HOST}:{exporter.server_port}"]}],
    }
    config = rig.FOLDER / "prometheus.yaml"
    config.write_text(json.dumps({"scrape_configs": [job]}))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={rig.FOLDER}/tsdb", f"--web.listen-address={HOST}:9090"]
    rig.start("prometheus", rig.PROGRAMS / "prometheus", *flags)


def await_pods(name, count):
    def has_them():
        deployment = get("deployment", f"{name}-predictor")
        assert deployment["spec"]["replicas"] == deployment["status"].get("readyReplicas", 0) == count

    until(f"{count} pods of {name}", rig.succeeds(has_them))


def keda_follows_a_metric():
    global backlog
    metric = {"backend": "prometheus", "serverAddress": f"http://{HOST}:9090", "query": "backlog"}
    scaling = {
        "metrics": [{"type": "External", "external": {"metric": metric, "target": {"type": "Value", "value": "10"}}}]
    }
    scaling["behavior"] = {"scaleDown": {"stabilizationWindowSeconds": 0}}
    predictor = {"containers": [container("a")], "minReplicas": 0, "maxReplicas": 3, "autoScaling": scaling}
    traffic.apply("queue", {"predictor": predictor}, annotations=KEDA)
    await_pods("queue", 0)
    backlog = 30
    await_pods("queue", 3)
    settle("queue")
    # An edit must not undo KEDA's count.
    traffic.apply("queue", {"predictor": {**predictor, "containers": [container("b")]}}, annotations=KEDA)
    settle("queue")
    assert get("deployment", "queue-predictor")["spec"]["replicas"] == 3
    backlog = 10
    await_pods("queue", 1)


def keda_accepts_a_long_name_and_cpu_alone():
    name = "n" * 45
    traffic.apply(name, {"predictor": {"containers": [container("a")], "minReplicas": 0}}, annotations=KEDA)
    settle(name)
    kubectl("wait", "scaledobject", f"{name}-predictor", "--for=condition=Ready", "--timeout=60s")


def an_autoscaler_follows_cpu():
    busy = container("a")
    spin = "import threading; threading.Thread(target=lambda: all(iter(lambda: 1, 0)), daemon=True).start()"
    busy["command"][2] = f"{spin}\n{busy['command'][2]}"
    busy["resources"]["limits"] = {"cpu": "100m"}
    traffic.apply("busy", {"predictor": {"containers": [busy], "maxReplicas": 2}})
    await_pods("busy", 2)


if __name__ == "__main__":
    rig.main(
        install_metrics_server,
        install_keda,
        start_prometheus,
        rig.install_salver,
        keda_follows_a_metric,
        keda_accepts_a_long_name_and_cpu_alone,
        an_autoscaler_follows_cpu,
    )
