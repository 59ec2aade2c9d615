"""Protected services behind TLS, under `salver serve` or on a cluster that was installed with --expose."""

import atexit
import base64
import functools
import json
import os
import socket
import ssl
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from issuer import Issuer, certificate
from targets import (
    ADDRESS,
    HERE,
    ON_CLUSTER,
    Cluster,
    Serve,
    Target,
    container,
    kserve_server,
    kubectl,
    llm,
    manifest,
    service,
    until,
)

REQUIRED = {"salver.dev/auth": "required", "salver.dev/expose": "true"}


def salver(*words):
    done = subprocess.run([os.environ["SALVER"], *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def engine(**env):
    return container("", HERE / "engine.py", **env)


def language_model(name, annotations=REQUIRED, **env):
    model = llm(name, name, annotations=annotations)
    model["spec"]["template"]["containers"][0] |= {key: engine(**env)[key] for key in ["command", "env"]}
    return model


def graph(name, step, namespace="default", annotations=REQUIRED):
    spec = {"nodes": {"root": {"routerType": "Sequence", "steps": [step]}}}
    spec["resources"] = {"requests": {"cpu": "10m", "memory": "16Mi"}}
    return manifest("InferenceGraph", "v1alpha1", name, spec, namespace, annotations)


def manifests():
    stored = engine(STORAGE_URI=Target.storage)
    staged = service("staged", REQUIRED | {"salver.dev/allowed-groups": "ops, ml"}, containers=[stored])
    staged["spec"]["transformer"] = {"containers": [engine()]}
    staged["spec"]["canary"] = [{"trafficPercent": 50, "predictor": {"name": "next", "containers": [stored]}}]
    return [
        staged,
        service("real", REQUIRED, containers=[kserve_server()]),
        service("unsaid", containers=[engine()]),
        service("open", {"salver.dev/auth": "none"}, containers=[engine()]),
        language_model("chat"),
        graph("flow", {"serviceName": "staged"}),
    ]


class Published:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(dir=os.environ["VOLUME"]))
        self.issuer, self.spans, self.manifests = Issuer(self.folder, ADDRESS), [], manifests()
        settings = {"auth": {"issuers": [self.issuer.settings]}, "accessLog": True}
        self.settings = {"salver": json.dumps(settings | {"tracing": {"endpoint": self.start_collector()}})}
        self.start_cluster() if ON_CLUSTER else self.start_serve()
        for it in self.manifests:
            self.target.await_ready(it)

    def start_collector(self):
        spans = self.spans

        class Collector(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_POST(self):
                [export] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["resourceSpans"]
                spans.extend(export["scopeSpans"][0]["spans"] if self.path == "/v1/traces" else [])
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

        server = ThreadingHTTPServer((ADDRESS, 0), Collector)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://{ADDRESS}:{server.server_port}"

    def start_serve(self):
        self.authority, key = certificate(self.folder, "serve", f"IP:{ADDRESS}")
        metadata = {"name": "inferenceservice-config"}
        config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": self.settings}
        self.keys = self.folder / "keys"
        self.keys.mkdir()
        (self.keys / "config.json").write_text(json.dumps(config))
        options = [self.keys, "--require-auth", f"--tls-cert={self.authority}", f"--tls-key={key}"]
        self.target = Serve(self.manifests, *options, cache=self.folder / "cache")
        atexit.register(self.target.close)
        self.connect(self.target.address)

    def start_cluster(self):
        kubectl("patch", "configmap/inferenceservice-config", "-nkserve", "-p", json.dumps({"data": self.settings}))
        self.target = Cluster(self.manifests)
        # This plays a cloud's controller, with an address that kube-proxy serves.
        address = self.target.service("salver-gateway-external", "kserve").removesuffix(":80")
        status = json.dumps({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}})
        kubectl("patch", "service/salver-gateway-external", "-nkserve", "--subresource=status", "-p", status)
        self.authority = self.folder / "salver-ca.crt"
        encoded = kubectl("get", "secret/salver-gateway-tls", "-nkserve", r"-ojsonpath={.data.ca\.crt}")
        self.authority.write_bytes(base64.b64decode(encoded))
        self.connect(f"{address}:443")

        def has_its_address():
            try:
                self.trust.wrap_socket(socket.create_connection((address, 443)), server_hostname=address).close()
            except ssl.SSLCertVerificationError:
                return False
            return True

        until("a certificate for the address", lambda: all(has_its_address() for _ in range(10)))

    def connect(self, address):
        self.address, self.origin = address, f"https://{address}"
        self.trust = ssl.create_default_context(cafile=self.authority)
        self.trust.verify_flags |= ssl.VERIFY_X509_STRICT

    def post(self, path, secret="", body=None, **headers):
        """On a connection of its own, so that it may reach either gateway."""
        headers |= {"Authorization": f"Bearer {secret}"} if secret else {}
        url = path if "://" in path else self.origin + path
        return httpx.post(url, json=body or {}, headers=headers, verify=self.trust, trust_env=False, timeout=200)

    def knows(self, secret):
        """Whether every gateway does. The path is for no service, so nothing is counted."""
        return {self.post("/none/none/x", secret).status_code != 401 for _ in range(10)}

    def create_key(self, name, *options):
        if ON_CLUSTER:
            secret = salver("key", "create", name, *options).stdout.strip()
        else:
            printed = salver("key", "create", name, *options, "--print")
            secret = printed.stderr.split()[-1]
            (self.keys / f"{name}.yaml").write_text(printed.stdout)
        until(f"the key {name}", lambda: self.knows(secret) == {True})
        return secret

    def revoke_key(self, name):
        salver("key", "revoke", name) if ON_CLUSTER else (self.keys / f"{name}.yaml").unlink()

    def usage(self, key):
        place = [] if ON_CLUSTER else [self.keys, f"--cache-dir={self.folder}/cache"]
        rows = json.loads(salver("usage", "-ojson", "--month=all", *place).stdout)
        fields = ["requests", "inputTokens", "outputTokens"]
        return [sum(row[field] for row in rows if row["key"] == key) for field in fields]

    def log(self):
        if ON_CLUSTER:
            return kubectl("logs", "-nkserve", "-lapp.kubernetes.io/name", "--tail=-1")
        return self.target.log.read_text()


@functools.cache
def published():
    return Published()


def chat(count, **more):
    return {"model": "chat", "messages": [{"role": "user", "content": "private"}], "max_tokens": count, **more}
