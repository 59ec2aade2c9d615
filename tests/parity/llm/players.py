"""Plays the controllers that a bare API server lacks, for one LLM case."""

from __future__ import annotations

import zlib

from .. import statuses as core
from ..api import Api, Refused, address, until
from ..objects import Object, dig, key, merged, new
from . import statuses
from .kinds import ADD_ONS, SERVICE
from .suite import LlmStep

_ALPHA_GROUP = ADD_ONS["AlphaInferencePool"][0].partition("/")[0]


class Players:
    def __init__(self, api: Api, knows_alpha_pools: bool) -> None:
        self._api = api
        self._knows_alpha_pools = knows_alpha_pools
        # By workload, its one pod.
        self._pods: dict[str, Object] = {}

    def play(self, objects: dict[str, Object], step: LlmStep) -> bool:
        """Makes one move, and says whether there was any to make."""
        if self._collect_garbage(objects) or self._run_pods(objects, step.pods):
            return True
        routes = [obj for obj in objects.values() if obj["kind"] == "HTTPRoute"]
        wanted = [(obj, self._status(obj, routes, step)) for obj in objects.values()]
        if any(dig(obj, "spec", "router", "route", "group") for obj in objects.values()):
            # In KServe a member whose route awaits a verdict leaves the group, which edits the routes again, and so on
            # for ever. A verdict that names no generation is never out of date.
            for status in (status for obj, status in wanted if status and obj["kind"] == "HTTPRoute"):
                for condition in (condition for parent in status["parents"] for condition in parent["conditions"]):
                    condition.pop("observedGeneration", None)
        return any([self._write(obj, status) for obj, status in wanted if status])

    def remove_pods(self) -> None:
        self._run_pods({}, "absent")

    def _collect_garbage(self, objects: dict[str, Object]) -> bool:
        def is_orphan(obj: Object) -> bool:
            owners = obj["metadata"].get("ownerReferences", [])
            return any(owner["kind"] == SERVICE and f"{SERVICE}/{owner['name']}" not in objects for owner in owners)

        orphans = list(filter(is_orphan, objects.values()))
        for orphan in orphans:
            self._api.delete(orphan)
        orphaning = [obj for obj in objects.values() if obj["metadata"].get("finalizers") == ["orphan"]]
        for obj in orphaning:
            self._finish_orphaning(obj)
        return bool(orphans or orphaning)

    def _finish_orphaning(self, obj: Object) -> None:
        """Only a Deployment that is about to be made anew is deleted in this way."""
        self._api.patch(obj, {"metadata": {"finalizers": None}})
        until("its successor", lambda: self._api.call("GET", address(obj))["metadata"]["uid"] != obj["metadata"]["uid"])

    def _run_pods(self, objects: dict[str, Object], fate: str) -> bool:
        """Only a certificate depends on pods, and each new one costs KServe a key, so most cases have none."""
        has_pods = fate in ("running", "pending")
        workloads = {name: obj for name, obj in objects.items() if has_pods and obj["kind"] == "Deployment"}
        before = dict(self._pods)
        for name in before.keys() - workloads.keys():
            self._api.delete(self._pods.pop(name))
        for name, workload in workloads.items():
            if name not in self._pods:
                place = new("v1", "Pod", workload["metadata"]["name"], workload["metadata"]["namespace"])
                self._pods[name] = self._api.create(merged(workload["spec"]["template"], place))
            if fate == "running" and not dig(self._pods[name], "status", "podIP"):
                ip = f"10.244.0.{zlib.crc32(name.encode()) % 250 + 2}"
                status = {**core.pod(self._pods[name]["spec"], "ready"), "podIP": ip, "podIPs": [{"ip": ip}]}
                self._pods[name] = self._api.patch(self._pods[name], {"status": status}, "/status")
        return self._pods != before

    def _status(self, obj: Object, routes: list[Object], step: LlmStep) -> Object | None:
        kind, is_up = obj["kind"], step.pods in ("counted", "running")
        if kind == "Deployment" and step.pods != "absent":
            return core.deployment(obj, "ready" if is_up else "loading", has_old_pods=False)
        if kind == "LeaderWorkerSet" and step.pods != "absent":
            return statuses.leader_worker_set(obj, is_up)
        if kind == "Gateway":
            return statuses.gateway(obj, step.gateways == "programmed")
        if kind == "HTTPRoute" and step.routes != "silent" and obj["spec"].get("parentRefs"):
            knows_alpha = self._knows_alpha_pools and step.routes != "v1-only"
            if not knows_alpha and any(group == _ALPHA_GROUP for group, _ in _backends(obj)):
                return statuses.unresolved_route(obj)
            return core.http_route(obj, step.routes != "rejected")
        if kind == "InferencePool" and step.pools != "silent" and (gateways := _gateways_of(obj, routes)):
            is_known = step.routes != "v1-only" or not key(obj).startswith("Alpha")
            return statuses.pool(obj, gateways, step.pools == "accepted") if is_known else None
        if kind == "HorizontalPodAutoscaler" and step.scalers != "silent":
            return statuses.autoscaler(step.scalers == "active")
        if kind == "ScaledObject" and step.scalers != "silent":
            return statuses.scaled_object(step.scalers == "active")
        return None

    def _write(self, obj: Object, status: Object) -> bool:
        if merged(obj.get("status"), status) == obj.get("status"):
            return False
        try:
            written = self._api.patch(obj, {"status": status}, "/status")
        except Refused as refusal:
            if refusal.code != 404:
                raise
            # The controller has just deleted it.
            return True
        return bool(written["metadata"]["resourceVersion"] != obj["metadata"]["resourceVersion"])


def _backends(route: Object) -> set[tuple[str, str]]:
    rules = route["spec"].get("rules", [])
    return {(backend.get("group", ""), backend["name"]) for rule in rules for backend in rule.get("backendRefs", [])}


def _gateways_of(pool: Object, routes: list[Object]) -> list[tuple[str, str]]:
    """A gateway reports on a pool only if one of its routes leads there."""
    backend = pool["apiVersion"].partition("/")[0], pool["metadata"]["name"]
    parents = [parent for r in routes if backend in _backends(r) for parent in r["spec"].get("parentRefs", [])]
    return sorted({(parent.get("namespace", pool["metadata"]["namespace"]), parent["name"]) for parent in parents})
