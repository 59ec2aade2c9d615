"""Kubernetes objects as plain data."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

Object = dict[str, Any]
# An apiVersion and a kind.
Kind = tuple[str, str]

SERVICE_LABEL = "serving.kserve.io/inferenceservice"
# A finalizer that the comparison itself adds.
HOLD = "parity.salver.dev/hold"
CLUSTER_SCOPED = {
    "ClusterServingRuntime",
    "ClusterStorageContainer",
    "CustomResourceDefinition",
    "LocalModelCache",
    "LocalModelNode",
    "LocalModelNodeGroup",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "ValidatingWebhookConfiguration",
}
# What is watched and compared. Knative's Service has a name of its own here, to keep it apart from the core one.
KINDS = {
    "InferenceService": ("serving.kserve.io/v1beta1", "InferenceService"),
    "ConfigMap": ("v1", "ConfigMap"),
    "Service": ("v1", "Service"),
    "Deployment": ("apps/v1", "Deployment"),
    "HorizontalPodAutoscaler": ("autoscaling/v2", "HorizontalPodAutoscaler"),
    "Ingress": ("networking.k8s.io/v1", "Ingress"),
    "HTTPRoute": ("gateway.networking.k8s.io/v1", "HTTPRoute"),
    "KnativeService": ("serving.knative.dev/v1", "Service"),
    "VirtualService": ("networking.istio.io/v1beta1", "VirtualService"),
    "ScaledObject": ("keda.sh/v1alpha1", "ScaledObject"),
    "OpenTelemetryCollector": ("opentelemetry.io/v1beta1", "OpenTelemetryCollector"),
}
# By group, what goes before a kind that another group has too.
_NAMESAKES = {"serving.knative.dev": "Knative", "inference.networking.x-k8s.io": "Alpha"}


def plural(kind: str) -> str:
    singular = kind.lower()
    return f"{singular[:-1]}ies" if singular.endswith("cy") else singular + ("es" if singular.endswith("s") else "s")


def key(obj: Object) -> str:
    """`Kind/name`, which is unique within a case."""
    group = obj["apiVersion"].partition("/")[0]
    return f"{_NAMESAKES.get(group, '')}{obj['kind']}/{obj['metadata']['name']}"


def new(api_version: str, kind: str, name: str, namespace: str | None = None, **fields: Any) -> Object:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def dig(value: Any, *path: str) -> Any:
    """The value at `path`, or None."""
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def merged(base: Any, patch: Any) -> Any:
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    entries = {**base, **{name: merged(base.get(name), value) for name, value in patch.items()}}
    return {name: value for name, value in entries.items() if value is not None}


def read(path: Path) -> list[Object]:
    """The documents in a file, with Lists opened."""
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    documents = [document for document in yaml.load_all(path.read_bytes(), loader) if document]
    return [item for document in documents for item in document.get("items", [document])]
