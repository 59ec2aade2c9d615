"""kubectl, on the cluster of $KUBECONFIG."""

import json
import subprocess
from typing import Any


def kubectl(*words: str, text: str = "") -> str:
    return subprocess.check_output(["kubectl", *words], input=text, text=True)


def create(version: str, kind: str, metadata: dict[str, Any], **fields: Any) -> None:
    kubectl("create", "-f-", text=json.dumps({"apiVersion": version, "kind": kind, "metadata": metadata, **fields}))


def predictor(name: str, spec: dict[str, Any], **annotations: str) -> None:
    metadata = {"name": name, "annotations": annotations}
    create("serving.kserve.io/v1beta1", "InferenceService", metadata, spec={"predictor": spec})
