"""Creates and edits services, and plays the Deployment controller and the kubelet for them."""

import itertools
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from tests.parity import statuses
from tests.parity.api import Api, Refused
from tests.parity.objects import Object, dig, merged, new

NAMESPACES = [f"team-{number}" for number in range(10)]
CLIENTS = 4
EDITED = 50
EDIT = "bench.salver.dev/edit"


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    spec: Object
    # Where in the spec the annotations of its pods are.
    component: tuple[str, ...]

    def service(self, name: str, number: int) -> Object:
        return new(self.api_version, self.name, name, NAMESPACES[number % len(NAMESPACES)], spec=self.spec)

    def edit(self, value: str) -> Object:
        patch: Object = {"annotations": {EDIT: value}}
        for field in reversed(("spec", *self.component)):
            patch = {field: patch}
        return patch


_MODEL = {"modelFormat": {"name": "sklearn"}, "storageUri": "s3://models/iris"}
KINDS = {
    "isvc": Kind("serving.kserve.io/v1beta1", "InferenceService", {"predictor": {"model": _MODEL}}, ("predictor",)),
    "llm": Kind("serving.kserve.io/v1alpha2", "LLMInferenceService", {"model": {"uri": "hf://team/model"}}, ()),
}


def in_background(work: Callable[[], Any]) -> None:
    """A figure from a run that lost one of its parts would mean nothing."""

    def run() -> None:
        try:
            work()
        except Exception:
            traceback.print_exc()
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()


def together(work: Callable[[Any], Any], items: Iterable[Any], clients: int = CLIENTS) -> None:
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(work, items))


class Fleet:
    def __init__(self, api: Api, kind: Kind, rate: int | None = None) -> None:
        """It creates at most `rate` services a second."""
        self._api, self._kind, self._rate = api, kind, rate
        self.ready: set[str] = set()
        # Whether a new Deployment gets a pod.
        self.plays = True
        # By the value that an edit sets: when it was sent, and how long it took to reach the Deployment.
        self._sent: dict[str, float] = {}
        self._took: dict[str, float] = {}
        self._deployments: SimpleQueue[Object] = SimpleQueue()
        for work in self._follow_services, self._follow_deployments, *[self._run_pods] * 2 * CLIENTS:
            in_background(work)

    def create(self, prefix: str, count: int, limit: float, edits: bool = False) -> dict[str, float]:
        """Waits until all are ready, or for `limit` seconds. Meanwhile it `edits` those that were made with `e`."""
        before, start, is_over = len(self.ready), time.monotonic(), threading.Event()
        created: list[float] = []

        def create_one(number: int) -> None:
            if self._rate:
                time.sleep(max(0.0, start + number / self._rate - time.monotonic()))
            self._insist(self._kind.service(f"{prefix}{number:05}", number))
            created.append(time.monotonic())

        in_background(lambda: together(create_one, range(count)))
        if edits:
            in_background(lambda: self._edit(is_over))
        while len(self.ready) - before < count and time.monotonic() - start < limit:
            time.sleep(0.05)
        is_over.set()
        rate = len(created) / (max(created) - start) if created else 0.0
        return {"seconds": time.monotonic() - start, "ready": len(self.ready) - before, "count": count, "rate": rate}

    def edit_latency(self) -> dict[str, float]:
        """An edit that is still waiting counts with the time that it has waited."""
        times = sorted(self._took.get(value, time.monotonic() - sent) for value, sent in list(self._sent.items()))
        return {"p99": times[-(-99 * len(times) // 100) - 1], "median": times[len(times) // 2], "edits": len(times)}

    def _edit(self, is_over: threading.Event) -> None:
        last: dict[int, str] = {}
        for turn in itertools.takewhile(lambda _: not is_over.wait(0.2), itertools.count()):
            number, value = turn % EDITED, str(turn)
            if number not in last or last[number] in self._took:
                last[number], self._sent[value] = value, time.monotonic()
                self._api.patch(self._kind.service(f"e{number:05}", number), self._kind.edit(value))

    def _follow_services(self) -> None:
        for event in self._api.watch(self._kind.api_version, self._kind.name):
            conditions = dig(event["object"], "status", "conditions") or []
            if any(it["type"] == "Ready" and it["status"] == "True" for it in conditions):
                self.ready.add(event["object"]["metadata"]["name"])

    def _follow_deployments(self) -> None:
        for event in self._api.watch("apps/v1", "Deployment"):
            deployment = event["object"]
            value = dig(deployment, "spec", "template", "metadata", "annotations", EDIT)
            if value in self._sent:
                self._took.setdefault(value, time.monotonic() - self._sent[value])
            if self.plays and event["type"] == "ADDED" and "ownerReferences" in deployment["metadata"]:
                self._deployments.put(deployment)

    def _run_pods(self) -> None:
        while True:
            deployment = self._deployments.get()
            metadata = deployment["metadata"]
            pod = merged(deployment["spec"]["template"], new("v1", "Pod", metadata["name"], metadata["namespace"]))
            pod = self._insist(pod)
            self._api.patch(pod, {"status": statuses.pod(pod["spec"], "ready")}, "/status")
            self._api.patch(deployment, {"status": statuses.deployment(deployment, "ready", False)}, "/status")

    def _insist(self, obj: Object) -> Object:
        """A webhook that times out is counted by the API server, and its caller would try again."""
        for _ in range(5):
            try:
                return self._api.create(obj)
            except Refused as error:
                if error.code < 500:
                    raise
        return self._api.create(obj)
