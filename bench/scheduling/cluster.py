"""What a gateway reads from the API: the service, its pods and the other gateways. The pods stand for hosts."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .. import rig
from ..gateway.keys import create_keys
from ..gateway.kube import create, kubectl
from . import hosts
from .workloads import ADAPTERS, MODEL, Fleet

MOST_GATEWAYS = 4
KEYS = ["sk-0", "sk-1"]

_LABELS = {
    "default": {
        "app.kubernetes.io/part-of": "llminferenceservice",
        "app.kubernetes.io/name": MODEL,
        "kserve.io/component": "workload",
    },
    "kserve": {"app.kubernetes.io/name": "salver-gateway"},
}


def pod_name(address: str) -> str:
    return "at-" + address.replace(".", "-")


class Cluster:
    def __init__(self, salver: str, folder: Path) -> None:
        self.folder = folder
        self.engines = [hosts.add(11 + number) for number in range(Fleet().pods)]
        self.gateways = [hosts.add(101 + number) for number in range(MOST_GATEWAYS)]
        self._pods: dict[str, list[str]] = {namespace: [] for namespace in _LABELS}

        subprocess.run([salver, "install", "--no-operator"], check=True, stderr=subprocess.DEVNULL)
        for namespace in _LABELS:
            create("v1", "ServiceAccount", {"name": "default", "namespace": namespace})
        operator = [salver, "operator", "--gateway", "--webhook-url=https://127.0.0.1:9443"]
        with rig.running(operator, 9443, rig.OWN_CORE, KUBECONFIG=os.environ["KUBECONFIG"]):
            kubectl("wait", "--for=create", "-nkserve", "llminferenceserviceconfig/kserve-config-llm-template")
            lora = {"adapters": [{"name": name, "uri": f"hf://none/{name}"} for name in ADAPTERS]}
            spec = {"model": {"uri": "hf://none/none", "name": MODEL, "lora": lora}}
            metadata = {"name": MODEL, "annotations": {"salver.dev/expose": "true"}}
            create("serving.kserve.io/v1alpha2", "LLMInferenceService", metadata, spec=spec)
            kubectl("wait", r"--for=jsonpath={.status.annotations.salver\.dev/route}", f"llminferenceservice/{MODEL}")
        # No operator runs from here on, so its webhooks must go.
        kubectl("delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--all")
        create_keys(range(len(KEYS)))

    def list_engines(self, addresses: Sequence[str]) -> None:
        self._list("default", list(addresses))

    def list_gateways(self, addresses: Sequence[str]) -> None:
        self._list("kserve", list(addresses))

    def _list(self, namespace: str, addresses: list[str]) -> None:
        if addresses == self._pods[namespace]:
            return
        self._pods[namespace] = addresses
        kubectl("delete", "pods", "--all", "--wait=false", f"-n{namespace}")
        pods = [
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": pod_name(address), "namespace": namespace, "labels": _LABELS[namespace]},
                "spec": {"containers": [{"name": "main", "image": "none"}]},
                "status": {"podIP": address, "conditions": [{"type": "Ready", "status": "True"}]},
            }
            for address in addresses
        ]
        everything = json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})
        kubectl("create", "-f-", text=everything)
        kubectl("replace", "--subresource=status", "-f-", text=everything)
