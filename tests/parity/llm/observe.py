"""Reduces the objects of an LLM case to what is compared."""

from __future__ import annotations

import base64
import re

from ..objects import Object, dig
from ..observe import reduce
from . import certificate

_SWITCHES = {
    *("router", "route", "http", "gateway", "ingress", "scheduler", "pool", "tokenizer"),
    *("template", "worker", "prefill", "tracing", "wva", "hpa", "keda", "emptyDir"),
}
_EXPIRATION = "certificates.kserve.io/expiration"


def observe(objects: dict[str, Object]) -> Object:
    # The API server picks a Service's address.
    owners = {obj["spec"].get("clusterIP"): name for name, obj in objects.items() if obj["kind"] == "Service"}
    return {name: _one(obj, owners) for name, obj in objects.items() if name != "ServiceAccount/default"}


def certified(secret: Object) -> list[str] | None:
    """The names in a Secret's certificate, if it has one."""
    encoded = dig(secret, "data", "tls.crt")
    return sorted(certificate.names(base64.b64decode(encoded).decode())) if encoded else None


def _one(obj: Object, owners: dict[str, str]) -> Object:
    result = reduce(obj, _SWITCHES)
    metadata = result["metadata"]
    if "deletionTimestamp" in obj["metadata"]:
        metadata["deleting"] = True
    if "labels" in metadata:
        metadata["labels"] = {k: v for k, v in metadata["labels"].items() if not k.startswith("salver.dev/")}
    if generation := dig(result, "status", "observedGeneration"):
        # A controller that writes a service back whole can raise its generation, so the number itself says little.
        result["status"]["observedGeneration"] = "current" if generation == obj["metadata"]["generation"] else "stale"
    if obj["kind"] == "Secret" and (names := certified(obj)) is not None:
        labels = {
            file: re.findall("-BEGIN (.*?)-", base64.b64decode(data).decode()) for file, data in obj["data"].items()
        }
        result["data"] = {**labels, "tls.crt": sorted({_stable(name, owners) for name in names} - {""})}
        if _EXPIRATION in metadata.get("annotations", {}):
            metadata["annotations"][_EXPIRATION] = "a date"
    return result


def _stable(name: str, owners: dict[str, str]) -> str:
    """Empty for the address of a Service that has gone: whether that lingers depends on the order of two passes."""
    return owners.get(name, "") if name.startswith("10.96.") else name
