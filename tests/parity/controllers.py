"""Starts either controller beside the API server."""

from __future__ import annotations

import base64
import os
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.request import urlopen

from .api import Api, address, until
from .objects import HOLD, SERVICE_LABEL, Object, dig, new, read


class Controller(Protocol):
    def install(self, api: Api) -> None: ...

    def start(self, api: Api, cluster: Path) -> subprocess.Popen[bytes]: ...


def install_crds(api: Api, crds: list[Object]) -> None:
    def is_established(crd: Object) -> bool:
        conditions = dig(api.call("GET", address(crd)), "status", "conditions") or []
        return any(c["type"] == "Established" and c["status"] == "True" for c in conditions)

    for crd in crds:
        api.create(crd)
    until("the CRDs", lambda: all(map(is_established, crds)))


def _free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


def launch(command: list[str], cluster: Path, health_port: int) -> subprocess.Popen[bytes]:
    log = cluster / "log/controller"
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env={**os.environ, "TMPDIR": str(cluster)})

    def is_ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} exited:\n{log.read_text()[-2000:]}")
        with urlopen(f"http://127.0.0.1:{health_port}/readyz"):
            return True

    until(command[0], is_ready)
    return process


@dataclass
class Salver:
    binary: Path
    flags: tuple[str, ...] = ("--no-catalog",)

    def install(self, api: Api) -> None:
        done = subprocess.run([self.binary, "install", "--no-operator"], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)

    def start(self, api: Api, cluster: Path) -> subprocess.Popen[bytes]:
        webhook, health = _free_ports(2)
        url = f"https://{(cluster / 'address').read_text().strip()}:{webhook}"
        flags = [f"--webhook-url={url}", *self.flags, f"--metrics-listen=127.0.0.1:{health}"]
        return launch([str(self.binary), "operator", *flags], cluster, health)


@dataclass
class KServe:
    binary: Path
    crds: Path

    def install(self, api: Api) -> None:
        crds = [crd for file in sorted(self.crds.glob("*.yaml")) if "llm" not in file.name for crd in read(file)]
        _hold_workers(api)
        install_crds(api, crds)

    def start(self, api: Api, cluster: Path) -> subprocess.Popen[bytes]:
        process, url, ca_bundle = launch_manager(self.binary, cluster)
        _register(api, url, ca_bundle)
        return process


def launch_manager(binary: Path, cluster: Path) -> tuple[subprocess.Popen[bytes], str, str]:
    """Starts one of KServe's managers. Gives the process, and the URL and CA bundle of its webhooks."""
    if (cluster / "address").read_text().strip() == "127.0.0.1":
        raise RuntimeError("KServe's manager listens on every interface; run as root, for a private network")
    # The API server's own certificate is valid for this address too.
    certificates = cluster / "k8s-webhook-server/serving-certs"
    certificates.mkdir(parents=True)
    for name in ("tls.crt", "tls.key"):
        (certificates / name).symlink_to(cluster / name)
    webhook, health = _free_ports(2)
    flags = [f"--webhook-port={webhook}", f"--health-probe-addr=127.0.0.1:{health}", "--metrics-addr=0"]
    process = launch([str(binary), *flags], cluster, health)
    return process, f"https://127.0.0.1:{webhook}", base64.b64encode((cluster / "ca.crt").read_bytes()).decode()


def _hold_workers(api: Api) -> None:
    """KServe deletes and remakes a multi-node service's extra objects without end. A finalizer holds them still."""
    rule = {"apiGroups": ["", "apps"], "apiVersions": ["v1"], "resources": ["services", "deployments"]}
    patch = f'[JSONPatch{{op: "add", path: "/metadata/finalizers", value: ["{HOLD}"]}}]'
    policy = {
        "matchConstraints": {"resourceRules": [{**rule, "operations": ["CREATE"]}]},
        "matchConditions": [
            {"name": "extra", "expression": 'object.metadata.name.matches("-(worker|(head|workers)-[0-9]+)$")'}
        ],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        "reinvocationPolicy": "Never",
    }
    version = "admissionregistration.k8s.io/v1beta1"
    api.create(new(version, "MutatingAdmissionPolicy", "hold", spec=policy))
    api.create(new(version, "MutatingAdmissionPolicyBinding", "hold", spec={"policyName": "hold"}))


def _register(api: Api, url: str, ca_bundle: str) -> None:
    def hook(path: str, group: str, version: str, kind: str, operations: list[str]) -> Object:
        return {
            "name": f"{kind}.parity.salver.dev",
            "clientConfig": {"url": url + path, "caBundle": ca_bundle},
            "rules": [
                {"apiGroups": [group], "apiVersions": [version], "resources": [f"{kind}s"], "operations": operations}
            ],
            "admissionReviewVersions": ["v1beta1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }

    def own(verb: str, version: str, kind: str) -> Object:
        path = f"/{verb}-serving-kserve-io-{version}-{kind}"
        return hook(path, "serving.kserve.io", version, kind, ["CREATE", "UPDATE"])

    pods = hook("/mutate-pods", "", "v1", "pod", ["CREATE"])
    pods["reinvocationPolicy"] = "IfNeeded"
    pods["objectSelector"] = {"matchExpressions": [{"key": SERVICE_LABEL, "operator": "Exists"}]}
    others = ("servingruntime", "clusterservingruntime", "inferencegraph")
    for stage, hooks in {
        "Mutating": [own("mutate", "v1beta1", "inferenceservice"), pods],
        "Validating": [
            own("validate", "v1beta1", "inferenceservice"),
            *(own("validate", "v1alpha1", k) for k in others),
        ],
    }.items():
        api.create(new("admissionregistration.k8s.io/v1", f"{stage}WebhookConfiguration", "kserve", webhooks=hooks))
