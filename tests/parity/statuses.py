"""The statuses that the kubelet, the Deployment controller, Knative and a gateway would write."""

from __future__ import annotations

from .objects import Object, dig, merged
from .profiles import KNATIVE_DOMAIN

_THEN = "2026-01-01T00:00:00Z"
FAILING = ("pull-fails", "crashes", "refused")


def condition(kind: str, holds: bool | None, reason: str = "", message: str = "") -> Object:
    status = "Unknown" if holds is None else str(holds)
    details = {"reason": reason, "message": message} if reason else {}
    return {"type": kind, "status": status, "lastTransitionTime": _THEN, **details}


def pod(spec: Object, fate: str) -> Object:
    running: Object = {"state": {"running": {"startedAt": _THEN}}}
    done: Object = {"state": {"terminated": {"exitCode": 0, "reason": "Completed"}}, "ready": True}
    waiting: Object = {"state": {"waiting": {"reason": "PodInitializing"}}}
    crashed: Object = {
        "state": {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 10s"}},
        "lastState": {"terminated": {"exitCode": 3, "reason": "Error", "message": "no such model"}},
        "restartCount": 2,
    }
    initial, main = {
        "ready": (done, {**running, "ready": True}),
        "loading": (running, waiting),
        "pull-fails": (crashed, waiting),
        "crashes": (done, crashed),
    }[fate]

    def each(containers: list[Object], state: Object) -> list[Object]:
        common = {"imageID": "", "ready": False, "restartCount": 0}
        return [{"name": c["name"], "image": c["image"], **common, **state} for c in containers]

    return {
        "phase": "Running" if initial is done else "Pending",
        "conditions": [condition("PodScheduled", True), condition("Ready", fate == "ready")],
        "initContainerStatuses": each(spec.get("initContainers", []), initial),
        "containerStatuses": each(spec["containers"], main),
    }


def deployment(obj: Object, fate: str, has_old_pods: bool) -> Object:
    wanted, is_ready = obj["spec"]["replicas"], fate == "ready"
    available = wanted if is_ready or has_old_pods else 0
    updated = wanted if is_ready else int(fate != "refused")
    total = wanted if is_ready else available + updated
    progress = ("NewReplicaSetAvailable", "Rolled out.") if is_ready else ("ReplicaSetUpdated", "Rolling out.")
    is_up = is_ready or has_old_pods
    minimum = ("MinimumReplicasAvailable", "Enough pods.") if is_up else ("MinimumReplicasUnavailable", "Too few pods.")
    conditions = [condition("Available", is_up, *minimum), condition("Progressing", True, *progress)]
    if fate == "refused":
        conditions.append(condition("ReplicaFailure", True, "FailedCreate", "The pod was refused."))
    counts = {"replicas": total, "updatedReplicas": updated, "readyReplicas": available, "availableReplicas": available}
    counts["unavailableReplicas"] = total - available
    return {
        "observedGeneration": obj["metadata"]["generation"],
        "conditions": conditions,
        **{name: count or None for name, count in counts.items()},
    }


def knative_service(obj: Object, fate: str, created: str, ready: str | None) -> Object:
    metadata = obj["metadata"]
    local = f"{metadata['name']}.{metadata['namespace']}.svc.cluster.local"
    is_private = dig(metadata, "labels", "networking.knative.dev/visibility") == "cluster-local"
    host = local if is_private else f"{metadata['name']}.{metadata['namespace']}.{KNATIVE_DOMAIN}"
    built: tuple[bool | None, str, str] = (True, "", "")
    if fate != "ready":
        built = (False, "RevisionFailed", "It failed.") if fate in FAILING else (None, "RevisionMissing", "Not yet.")
    routed = (True, "", "") if ready else built
    traffic = [
        {"revisionName": ready, **target, **({"url": f"http://{target['tag']}-{host}"} if "tag" in target else {})}
        for target in obj["spec"].get("traffic", [{"latestRevision": True, "percent": 100}])
    ]
    conditions = {"ConfigurationsReady": built, "Ready": built, "RoutesReady": routed}
    return {
        "observedGeneration": metadata["generation"],
        "conditions": [
            merged(condition(kind, *state), {"lastTransitionTime": None}) for kind, state in conditions.items()
        ],
        "latestCreatedRevisionName": created,
        "url": f"http://{host}",
        **(
            {"latestReadyRevisionName": ready, "traffic": traffic, "address": {"url": f"http://{local}"}}
            if ready
            else {}
        ),
    }


def http_route(obj: Object, is_accepted: bool) -> Object:
    verdict = ("Accepted", "Accepted.") if is_accepted else ("NotAllowedByListeners", "No listener takes it.")
    conditions = [
        condition("Accepted", is_accepted, *verdict),
        condition("ResolvedRefs", True, "ResolvedRefs", "Yes."),
    ]
    common = {
        "controllerName": "salver.dev/parity",
        "conditions": [{**c, "observedGeneration": obj["metadata"]["generation"]} for c in conditions],
    }
    return {"parents": [{"parentRef": parent, **common} for parent in obj["spec"]["parentRefs"]]}
