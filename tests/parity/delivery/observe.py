"""What is compared: each object by `Kind/name`, without what differs from run to run."""

from __future__ import annotations

import json

from ..api import Api, collection
from ..objects import Object, dig

ALPHA = "serving.kserve.io/v1alpha1"
KINDS = {
    **dict.fromkeys(["LocalModelCache", "LocalModelNamespaceCache", "LocalModelNode", "TrainedModel"], ALPHA),
    **dict.fromkeys(["PersistentVolume", "PersistentVolumeClaim", "ConfigMap"], "v1"),
    "InferenceService": "serving.kserve.io/v1beta1",
    "Deployment": "apps/v1",
    "Job": "batch/v1",
    "Node": "v1",
}
# The kinds whose spec a controller writes.
_MADE = ("LocalModelNode", "PersistentVolume", "PersistentVolumeClaim")


def live(api: Api) -> list[Object]:
    """A bare API server has no garbage collector and lifts no finalizer, so what those would remove is left out."""
    found = [
        {**item, "apiVersion": version, "kind": kind}
        for kind, version in KINDS.items()
        for item in api.call("GET", collection(version, kind))["items"]
    ]
    uids = {obj["metadata"]["uid"] for obj in found}
    return [
        obj
        for obj in found
        if not (obj["kind"].startswith("Persistent") and obj["metadata"].get("deletionTimestamp"))
        and all(owner["uid"] in uids for owner in obj["metadata"].get("ownerReferences", []))
    ]


def snapshot(api: Api, objects: list[Object]) -> Object:
    seen: Object = {}
    for obj in objects:
        kind, metadata = obj["kind"], obj["metadata"]
        name, view = metadata["name"], {"metadata": _metadata(metadata)}
        if kind == "Node" or (kind == "ConfigMap" and not name.startswith("modelconfig-")):
            continue
        if kind == "ConfigMap":
            models = json.loads(obj["data"]["models.json"])
            view = {"models": {model["modelName"]: model["modelSpec"] for model in models}}
        elif kind == "Deployment":
            kind, view = "Pod", _pod(api, obj)
        elif kind == "Job":
            name = f"{metadata['labels']['model']}-{metadata['labels']['node']}"
            view |= {"ttl": obj["spec"]["ttlSecondsAfterFinished"], "pod": obj["spec"]["template"]["spec"]}
        elif kind in _MADE:
            view["spec"] = obj["spec"]
        if kind.startswith(("LocalModel", "TrainedModel")):
            view["status"] = _status(obj.get("status", {}))
        if kind == "LocalModelNode":
            view["spec"] = {model["modelName"]: model for model in obj["spec"].get("localModels") or []}
        seen[f"{kind}/{metadata['namespace']}/{name}" if "namespace" in metadata else f"{kind}/{name}"] = view
    return seen


def _metadata(metadata: Object) -> Object:
    annotations = metadata.get("annotations", {})
    return {
        "labels": metadata.get("labels", {}),
        "annotations": {key: value for key, value in annotations.items() if key != "salver.dev/applied"},
        "finalizers": metadata.get("finalizers", []),
        "owners": [f"{owner['kind']}/{owner['name']}" for owner in metadata.get("ownerReferences", [])],
    }


def _status(status: Object) -> Object:
    if "conditions" in status:
        status["conditions"] = {c["type"]: {**c, "lastTransitionTime": None} for c in status["conditions"]}
    if "inferenceServices" in status:
        status["inferenceServices"].sort(key=lambda service: service["name"])
    return status


def _pod(api: Api, deployment: Object) -> Object:
    """How the model reaches a pod, once the pod webhook has seen it."""
    template = deployment["spec"]["template"]
    pod = {"metadata": {**template["metadata"], "name": "pod"}, "spec": template["spec"]}
    pod["spec"]["automountServiceAccountToken"] = False
    spec = api.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod)["spec"]
    containers = [*spec.get("initContainers", []), *spec["containers"]]
    return {
        "volumes": spec.get("volumes"),
        "containers": {c["name"]: {field: dig(c, field) for field in ("args", "volumeMounts")} for c in containers},
    }
