"""The statuses that the add-ons of an LLMInferenceService would write."""

from __future__ import annotations

from ..objects import Object
from ..statuses import condition

# Reserved for documentation, and so public to a controller, but nobody's.
_ADDRESS = {"type": "IPAddress", "value": "203.0.113.7"}


def _current(obj: Object, *conditions: Object) -> list[Object]:
    return [{**each, "observedGeneration": obj["metadata"]["generation"]} for each in conditions]


def leader_worker_set(obj: Object, is_ready: bool) -> Object:
    wanted = obj["spec"].get("replicas", 1)
    verdict = ("AllGroupsReady", "All are ready.") if is_ready else ("GroupsProgressing", "Some are starting.")
    return {
        "replicas": wanted,
        "updatedReplicas": wanted,
        "readyReplicas": wanted if is_ready else 0,
        "conditions": [condition("Available", is_ready, *verdict)],
    }


def gateway(obj: Object, is_programmed: bool) -> Object:
    verdict = ("Programmed", "Serving.") if is_programmed else ("Pending", "No proxy yet.")
    accepted = condition("Accepted", True, "Accepted", "Accepted.")
    return {
        "addresses": obj["spec"].get("addresses", [_ADDRESS]) if is_programmed else None,
        "conditions": _current(obj, accepted, condition("Programmed", is_programmed, *verdict)),
    }


def unresolved_route(obj: Object) -> Object:
    """From a gateway that does not know the kind of a backend."""
    conditions = _current(
        obj,
        condition("Accepted", True, "Accepted", "Accepted."),
        condition("ResolvedRefs", False, "InvalidKind", "A backend's kind is unknown."),
    )
    common = {"controllerName": "salver.dev/parity", "conditions": conditions}
    return {"parents": [{"parentRef": parent, **common} for parent in obj["spec"]["parentRefs"]]}


def pool(obj: Object, gateways: list[tuple[str, str]], is_accepted: bool) -> Object:
    verdict = ("Accepted", "Accepted.") if is_accepted else ("NotSupportedByGateway", "It has no picker.")
    conditions = _current(obj, condition("Accepted", is_accepted, *verdict))
    kind = {"group": "gateway.networking.k8s.io", "kind": "Gateway"}
    parents = [
        {"parentRef": {**kind, "namespace": ns, "name": name}, "conditions": conditions} for ns, name in gateways
    ]
    return {"parents" if obj["apiVersion"].endswith("/v1") else "parent": parents}


def autoscaler(is_active: bool) -> Object:
    verdict = ("ValidMetricFound", "Scaling.") if is_active else ("FailedGetExternalMetric", "No such metric.")
    able = condition("AbleToScale", True, "ReadyForNewScale", "Able.")
    return {"desiredReplicas": 1, "conditions": [able, condition("ScalingActive", is_active, *verdict)]}


def scaled_object(is_active: bool) -> Object:
    verdict = ("ScaledObjectReady", "Scaling.") if is_active else ("ScaledObjectCheckFailed", "A trigger is wrong.")
    ready = {"type": "Ready", "status": str(is_active), "reason": verdict[0], "message": verdict[1]}
    return {"conditions": [ready, *({"type": kind, "status": "False"} for kind in ("Active", "Fallback", "Paused"))]}
