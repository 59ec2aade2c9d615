"""Plays the controllers that a bare API server lacks, for one namespace."""

from __future__ import annotations

import copy
import json
from dataclasses import dataclass, field

from . import statuses
from .api import Api, Refused, address
from .objects import Object, dig, merged, new
from .suite import Step


@dataclass
class _Workload:
    uid: str
    template: Object | None = None
    revision: int = 0
    # The newest pod as admitted, or else why it was not.
    pod: Object | None = None
    refusal: str | None = None
    fate: str = "absent"
    ready_revision: int = 0
    old_pods: list[Object] = field(default_factory=list)


class Players:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self._namespace = namespace
        self.workloads: dict[str, _Workload] = {}

    def play(self, objects: dict[str, Object], step: Step) -> bool:
        """Makes one move, and says whether there was any to make.

        Pods move before their workloads do, and never in the same turn, so that neither controller sees a workload
        that is ahead of its pods.
        """
        workloads = {o["metadata"]["name"]: o for k, o in objects.items() if k.startswith(("Deployment/", "Knative"))}
        for name, state in list(self.workloads.items()):
            if dig(workloads.get(name), "metadata", "uid") != state.uid:
                for pod in filter(None, [*state.old_pods, self.workloads.pop(name).pod]):
                    self._api.delete(pod)
        if step.pods == "absent":
            return False
        if any([self._run_pod(workload, step.pods) for workload in workloads.values()]):
            return True
        wanted = [(workload, self._status(workload)) for workload in workloads.values()]
        if step.routes != "silent":
            routes = [obj for obj in objects.values() if obj["kind"] == "HTTPRoute"]
            wanted += [(route, statuses.http_route(route, step.routes == "accepted")) for route in routes]
        return any([self._write(obj, status) for obj, status in wanted])

    def _write(self, obj: Object, status: Object) -> bool:
        if merged(obj.get("status"), status) == obj.get("status"):
            return False
        written = self._api.call("PATCH", f"{address(obj)}/status", {"status": status})
        return bool(written["metadata"]["resourceVersion"] != obj["metadata"]["resourceVersion"])

    def _status(self, workload: Object) -> Object:
        name = workload["metadata"]["name"]
        state = self.workloads[name]
        if workload["kind"] == "Deployment":
            return statuses.deployment(workload, state.fate, state.ready_revision > 0)
        ready = _revision(name, state.ready_revision) if state.ready_revision else None
        return statuses.knative_service(workload, state.fate, _revision(name, state.revision), ready)

    def _run_pod(self, workload: Object, fate: str) -> bool:
        state = self.workloads.setdefault(workload["metadata"]["name"], _Workload(workload["metadata"]["uid"]))
        is_new: bool = state.template != workload["spec"]["template"]
        if is_new:
            state.old_pods += filter(None, [state.pod])
            state.template, state.revision = workload["spec"]["template"], state.revision + 1
            try:
                state.pod, state.refusal, state.fate = self._create_pod(workload, state.revision), None, "absent"
            except Refused as refusal:
                state.pod, state.refusal, state.fate = None, str(refusal), "refused"
        # A pod that has become ready stays so.
        if not state.pod or state.fate in (fate, "ready"):
            return is_new
        self._api.patch(state.pod, {"status": statuses.pod(state.pod["spec"], fate)}, "/status")
        state.fate = fate
        if fate == "ready":
            state.ready_revision = state.revision
            while state.old_pods:
                self._api.delete(state.old_pods.pop())
        return True

    def _create_pod(self, workload: Object, revision: int) -> Object:
        name, template = workload["metadata"]["name"], copy.deepcopy(workload["spec"]["template"])
        # Creation times count whole seconds, and KServe breaks a tie by name, so a newer pod's name sorts first.
        pod = merged(template, new("v1", "Pod", f"{name}-{100 - revision}", self._namespace))
        if workload["kind"] != "Deployment":
            _as_knative_would(pod, name, _revision(name, revision))
        account = pod["spec"].get("serviceAccountName", "default")
        self._api.put(new("v1", "ServiceAccount", account, self._namespace))
        return self._api.create(pod)


def _revision(service: str, number: int) -> str:
    return f"{service}-{number:05}"


def _as_knative_would(pod: Object, service: str, revision: str) -> None:
    names = {"service": service, "configuration": service, "revision": revision}
    pod["metadata"]["labels"].update({f"serving.knative.dev/{name}": value for name, value in names.items()})
    spec = pod["spec"]
    spec["containers"][0]["name"] = spec["containers"][0].get("name") or "user-container"
    for own in ("containerConcurrency", "timeoutSeconds", "responseStartTimeoutSeconds"):
        spec.pop(own, None)
    port = next((c["ports"][0]["containerPort"] for c in spec["containers"] if c.get("ports")), 8080)
    probes = [c.get(f"{kind}Probe", {}) for c in spec["containers"] for kind in ("liveness", "readiness", "startup")]
    for action in (probe[way] for probe in probes for way in ("httpGet", "tcpSocket") if way in probe):
        action["port"] = action.get("port") or port
    env = {"USER_PORT": str(port), "SERVING_READINESS_PROBE": json.dumps({"tcpSocket": {"port": port}})}
    proxy = {"name": "queue-proxy", "image": "parity/queue:1", "ports": [{"name": "queue-port", "containerPort": 8012}]}
    spec["containers"].append({**proxy, "env": [{"name": name, "value": value} for name, value in env.items()]})
