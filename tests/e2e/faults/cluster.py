"""Two operators behind one webhook address, Kubernetes' garbage collector, and the faults that take a process."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import threading
import time
from http.client import HTTPException

from tests.parity import statuses
from tests.parity.api import Api, Refused, collection, until
from tests.parity.objects import dig, new, read

from .proxy import Proxy

LEASE = new("coordination.k8s.io/v1", "Lease", "salver-operator", "kserve")
SLICE = "discovery.k8s.io/v1", "EndpointSlice"
FOREIGN = "faults.salver.dev/foreign"


def insist(attempt):
    """Outlasts an API server that is away, and a webhook that is."""
    deadline = time.monotonic() + 240
    while True:
        try:
            return attempt()
        except (Refused, OSError, HTTPException) as error:
            # A server that has just started does not know its CRDs or its roles yet.
            if getattr(error, "code", 0) in (400, 422) or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def forever(work):
    def run():
        while True:
            with contextlib.suppress(Refused, OSError, HTTPException):
                work()

    threading.Thread(target=run, daemon=True).start()


class Cluster:
    def __init__(self, salver, folder, has_gateway):
        self.salver, self.folder, self.api, self.has_gateway = salver, folder, Api(), has_gateway
        [config] = read(folder / "kubeconfig")
        host, token = config["clusters"][0]["cluster"]["server"].removeprefix("https://"), config["users"][0]["user"]
        self.proxy = Proxy(host, folder / "ca.crt", f"Bearer {token['token']}")
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.proxy.server_port}"}
        (folder / "proxied").write_text(json.dumps(config))

        subprocess.run([salver, "install", "--no-operator"], check=True)
        self.gateways, self.replacements, self.slices_checked = [], 0, 0
        if has_gateway:
            self.replace_gateways()
        self.start_collector()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.ports, self.operators, self.started = {}, {}, 0
        forever(lambda: threading.Thread(target=self.balance, args=self.listener.accept()[:1], daemon=True).start())
        forever(self.make_available)
        for _ in range(2):
            self.start_operator()
        until(
            "the catalogue",
            lambda: self.api.call("GET", "/api/v1/namespaces/kserve/configmaps/inferenceservice-config"),
        )

    def start(self, name, command, **env):
        with (self.folder / "log" / name).open("ab") as log:
            return subprocess.Popen(command, stdout=log, stderr=log, env={**os.environ, **env})

    def start_collector(self):
        flags = [f"--kubeconfig={self.folder}/kubeconfig", "--controllers=garbagecollector", "--leader-elect=false"]
        self.collector = self.start("collector", ["kube-controller-manager", *flags, "--secure-port=0"])

    def start_operator(self):
        """It exits if the API server is away as it starts, and the kubelet would start it again."""
        name, self.started = f"operator-{self.started}", self.started + 1
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.ports[name] = free.getsockname()[1]
        url, listen = f"https://127.0.0.1:{self.listener.getsockname()[1]}", f"127.0.0.1:{self.ports[name]}"
        command = [self.salver, "operator", f"--webhook-url={url}", f"--webhook-listen={listen}"]
        command += ["--gateway"] if self.has_gateway else []

        def supervise():
            while name in self.ports:
                self.operators[name] = self.start(name, command, HOSTNAME=name, KUBECONFIG=str(self.folder / "proxied"))
                self.operators[name].wait()
                time.sleep(0.5)

        threading.Thread(target=supervise, daemon=True).start()

    def balance(self, client):
        """The oldest operator is the one that is sure to be ready."""
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", [*self.ports.values()][0])) as server,
        ):
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if source is client else client).sendall(data)

    def make_available(self):
        """Plays the Deployment controller."""
        time.sleep(0.2)
        for it in self.api.call("GET", f"{collection('apps/v1', 'Deployment')}?labelSelector=!{FOREIGN}")["items"]:
            if dig(it, "status", "observedGeneration") != it["metadata"]["generation"]:
                it |= {"apiVersion": "apps/v1", "kind": "Deployment"}
                self.api.patch(it, {"status": statuses.deployment(it, "ready", False)}, "/status")

    def replace_gateways(self):
        """Plays the EndpointSlice controller for the gateway's Service.

        The addresses are unused ones of the cluster's own network. No gateway reports its load there, so the operator
        scales nothing to zero, and the result does not depend on the time that a seed takes.
        """
        network = (self.folder / "address").read_text().rpartition(".")[0]
        self.replacements += 1
        self.gateways = [f"{network}.{100 + self.replacements % 50 * 2 + pod}" for pod in range(2)]
        endpoints = [{"addresses": [address], "conditions": {"ready": True}} for address in self.gateways]
        pods = new(*SLICE, "salver-gateway-pods", "kserve", addressType="IPv4", endpoints=endpoints)
        pods["metadata"]["labels"] = {"kubernetes.io/service-name": "salver-gateway"}
        insist(lambda: self.api.apply(pods))

    def kill_leader(self, waits_out_lease):
        def leader():
            lease = self.api.call("GET", "/apis/coordination.k8s.io/v1/namespaces/kserve/leases/salver-operator")
            return next((name for name in self.ports if lease["spec"]["holderIdentity"].startswith(f"{name}_")), None)

        while not (name := insist(leader)):
            time.sleep(0.2)
        del self.ports[name]
        self.operators[name].kill()
        self.start_operator()
        if not waits_out_lease:
            insist(lambda: self.api.patch(LEASE, {"spec": {"holderIdentity": ""}}))

    def restart_api_server(self):
        """The garbage collector goes with it. One that stayed could miss a deletion, and leave orphans for good."""
        self.collector.kill()
        self.collector.wait()
        (self.folder / "restart").touch()
        os.kill(int((self.folder / "apiserver.pid").read_text()), signal.SIGKILL)
        until("the API server to go", lambda: not (self.folder / "restart").exists())
        insist(lambda: self.api.call("GET", "/api/v1/namespaces/default"))
        while insist(lambda: self.api.send("GET", "/readyz").read()) != b"ok":
            time.sleep(0.2)
        self.start_collector()
