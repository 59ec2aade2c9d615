"""A copy of the cluster's objects, and a way to tell when the controller has nothing left to do."""

from __future__ import annotations

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterable

from .api import PATIENCE, Api, until
from .objects import KINDS, Kind, Object, dig, key, new

BARRIERS = "barriers"
QUIET_SECONDS = 0.15


class Mirror:
    def __init__(self, api: Api, kinds: Iterable[Kind] = KINDS.values()) -> None:
        self._api = api
        self._lock = threading.Lock()
        self._objects: dict[str, dict[str, Object]] = defaultdict(dict)
        self._last_change = (0, "")
        self._serial = itertools.count()
        api.create(new("v1", "Namespace", BARRIERS))
        self._watches = [threading.Thread(target=self._follow, args=kind, daemon=True) for kind in kinds]
        for watch in self._watches:
            watch.start()

    def _follow(self, api_version: str, kind: str) -> None:
        for event in self._api.watch(api_version, kind):
            obj = event["object"]
            namespace = self._home(obj)
            with self._lock:
                is_news = self._is_news(event, self._objects[namespace].get(key(obj)))
                self._objects[namespace][key(obj)] = obj
                if event["type"] == "DELETED":
                    del self._objects[namespace][key(obj)]
                if is_news and namespace != BARRIERS:
                    self._last_change = (self._last_change[0] + 1, f"{key(obj)} in {namespace}")

    def _home(self, obj: Object) -> str:
        """The namespace under which `obj` is filed."""
        namespace: str = obj["metadata"]["namespace"]
        return namespace

    def _is_news(self, event: Object, before: Object | None) -> bool:
        """Whether `event` shows that the controller has yet to settle."""
        return True

    def objects(self, namespace: str) -> dict[str, Object]:
        with self._lock:
            return dict(self._objects[namespace])

    def settle(self) -> None:
        """Returns once nothing has changed while the controller went through its whole queue."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            if not all(watch.is_alive() for watch in self._watches):
                raise ConnectionError("a watch has ended")
            before = self._last_change
            self._barrier()
            time.sleep(QUIET_SECONDS)
            if self._last_change == before:
                # A pass that was under way beside the first barrier has had time to end by the second.
                self._barrier()
                if self._last_change == before:
                    return
        raise TimeoutError(f"the controller never settled; it last changed {self._last_change[1]}")

    def _barrier(self) -> None:
        """A new service joins the back of the queue, so its status shows that the rest had their turn."""
        predictor = {"containers": [{"name": "kserve-container", "image": "none"}]}
        service = new(*KINDS["InferenceService"], f"b{next(self._serial)}", BARRIERS, spec={"predictor": predictor})
        service["metadata"]["annotations"] = {"serving.kserve.io/stop": "true"}
        # A private service needs no host name, whatever the domainTemplate.
        service["metadata"]["labels"] = {"networking.kserve.io/visibility": "cluster-local"}
        self._api.create(service)
        until("the controller to write a status", lambda: dig(self.objects(BARRIERS).get(key(service)), "status"))
        self._api.delete(service)
