"""The proxies, each in front of the same backends, and started anew for each run."""

import http.client
import json
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from .. import rig
from .kube import create, kubectl, predictor

PEERS = ["nginx", "nginx-tuned", "Traefik"]
PORT, BACKEND, ENGINE = 8080, 9000, 8000
ENGINES = [f"127.0.1.{host}" for host in range(1, 9)]
PREDICT, CHAT = "/default/model/v1/models/model:predict", "/v1/chat/completions"

# Like the gateway, it streams both ways, strips the prefix and names the caller.
NGINX = f"""
proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off;
proxy_set_header Connection ""; proxy_set_header Host $http_host;
proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
upstream model {{ server 127.0.0.1:{BACKEND}; keepalive 1024; keepalive_requests 1000000000; }}
upstream engines {{ least_conn; {" ".join(f"server {host}:{ENGINE};" for host in ENGINES)} keepalive 1024; }}
server {{
  listen 127.0.0.1:{PORT} backlog=4096;
  location /default/model/ {{ proxy_pass http://model/; }}
  location /v1/ {{ proxy_pass http://engines; }}
}}
"""

# The default is 16 KiB.
TUNING = "client_body_buffer_size 256k;"

TRAEFIK = {
    "routers": {
        "model": {"rule": "PathPrefix(`/default/model/`)", "service": "model", "middlewares": ["strip"]},
        "engines": {"rule": "PathPrefix(`/v1/`)", "service": "engines"},
    },
    "middlewares": {"strip": {"stripPrefix": {"prefixes": ["/default/model"]}}},
    "services": {
        "model": {"loadBalancer": {"servers": [{"url": f"http://127.0.0.1:{BACKEND}"}]}},
        "engines": {"loadBalancer": {"servers": [{"url": f"http://{host}:{ENGINE}"} for host in ENGINES]}},
    },
}


def add_pod(name: str, address: str, labels: dict[str, str]) -> None:
    """The cluster has no node. Its pods stand for servers on loopback."""
    create("v1", "Pod", {"name": name, "labels": labels}, spec={"containers": [{"name": "none", "image": "none"}]})
    status = {"podIP": address, "conditions": [{"type": "Ready", "status": "True"}]}
    kubectl("patch", "pod", name, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))


def _await_routes(port: int) -> None:
    """A proxy may listen before it has read its routes. No backend need be there."""
    for _ in range(200):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("POST", PREDICT, "{}")
            if connection.getresponse().status != 404:
                return
        time.sleep(0.05)
    raise SystemExit("a proxy never learnt its routes")


class Proxies:
    def __init__(self, salver: str, folder: Path) -> None:
        self.salver, self.folder, self.env = salver, folder, {"KUBECONFIG": os.environ["KUBECONFIG"]}
        create("v1", "ServiceAccount", {"name": "default"})
        for name in "model-predictor", "model-predictor-next":
            add_pod(name, "127.0.0.1", {"serving.kserve.io/inferenceservice": "model", "app": f"isvc.{name}"})
        engine = {"app.kubernetes.io/part-of": "llminferenceservice", "app.kubernetes.io/name": "chat"}
        for index, host in enumerate(ENGINES):
            add_pod(f"chat-{index}", host, {**engine, "kserve.io/component": "workload"})

        subprocess.run([salver, "install", "--no-operator"], check=True, stderr=subprocess.DEVNULL)
        operator = [salver, "operator", "--gateway", "--webhook-url=https://127.0.0.1:9443"]
        with rig.running(operator, 9443, rig.OWN_CORE, **self.env):
            kubectl("wait", "--for=create", "-nkserve", "llminferenceserviceconfig/kserve-config-llm-template")
            server = {"name": "kserve-container", "image": "none", "ports": [{"containerPort": BACKEND}]}
            predictor("model", {"containers": [server]})
            spec = {"model": {"uri": "hf://none/none", "name": "chat"}}
            metadata = {"name": "chat", "annotations": {"salver.dev/expose": "true"}}
            create("serving.kserve.io/v1alpha2", "LLMInferenceService", metadata, spec=spec)
            routed = r"--for=jsonpath={.status.annotations.salver\.dev/route}"
            kubectl("wait", routed, "inferenceservice/model", "llminferenceservice/chat")

    @contextmanager
    def start(self, name: str, port: int = PORT, options: Sequence[str] = ()) -> Iterator[int]:
        if name.startswith("nginx"):
            process = rig.nginx(self.folder, NGINX + (TUNING if "tuned" in name else ""), port, rig.OWN_CORE)
        elif name == "Traefik":
            (self.folder / "traefik.yaml").write_text(json.dumps({"http": TRAEFIK}))
            flags = [f"--entrypoints.web.address=127.0.0.1:{port}", "--global.checknewversion=false"]
            flags += [f"--providers.file.filename={self.folder}/traefik.yaml"]
            process = rig.running(
                ["traefik", *flags, "--serverstransport.maxidleconnsperhost=1024"], port, rig.OWN_CORE
            )
        else:
            flags = [f"--listen=127.0.0.1:{port}", "--internal-listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
            flags += ["--peer-listen=127.0.0.1:0", *options]
            process = rig.running([self.salver, "gateway", *flags], port, rig.OWN_CORE, **self.env)
        with process as pid:
            _await_routes(port)
            yield pid
