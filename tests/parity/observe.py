"""Reduces objects to what is compared: all but what the API server generates, and empty values."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from .objects import HOLD, Object

_METADATA = ("name", "labels", "annotations", "ownerReferences", "finalizers")


def reduce(obj: Object, switches: Collection[str] = ("emptyDir",)) -> Object:
    """`switches` are the fields in which `{}` means something."""
    result: Object = _compact({**obj, "metadata": {part: obj["metadata"].get(part) for part in _METADATA}}, switches)
    metadata = result["metadata"]
    for owner in metadata.get("ownerReferences", []):
        del owner["uid"]
    if metadata.get("finalizers") == [HOLD]:
        del metadata["finalizers"]
    if "InferenceService" not in obj["kind"] and obj["kind"] != "InferenceGraph":
        result.pop("status", None)
    elif conditions := result.get("status", {}).get("conditions"):
        timeless = [{name: value for name, value in c.items() if name != "lastTransitionTime"} for c in conditions]
        result["status"]["conditions"] = {condition.pop("type"): condition for condition in timeless}
    if obj["kind"] == "Service" and result["spec"].get("clusterIP", "None") != "None":
        del result["spec"]["clusterIP"], result["spec"]["clusterIPs"]
    return result


def _compact(value: Any, switches: Collection[str], name: str = "") -> Any:
    if isinstance(value, list):
        return [_compact(item, switches) for item in value]
    if isinstance(value, dict) and name not in ("labels", "annotations"):
        entries = {key: _compact(inner, switches, key) for key, inner in value.items()}
        return {k: v for k, v in entries.items() if v not in (None, "", [], {}) or (k in switches and v == {})}
    # The token's volume has a random name.
    if name == "name" and isinstance(value, str) and value.startswith("kube-api-access-"):
        return "kube-api-access"
    return value
