"""Takes one controller through the graph cases. The services have a suite of their own, and are not compared here."""

from __future__ import annotations

import json
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ..api import Api, until
from ..driver import Job, Run, drive
from ..mirror import BARRIERS, Mirror
from ..objects import KINDS, dig, key, new
from .suite import GRAPH


@dataclass
class _GraphRun(Run):
    owners: ClassVar[dict[str, int]] = {"InferenceService": 1, "InferenceGraph": 2}
    _submitted: int = 0

    def play(self) -> bool:
        """The graph comes once its services are ready. KServe does not watch them, and would retry at its own pace."""
        if super().play():
            return True
        if self._submitted > len(self.seen):
            return False
        self._submitted += 1
        self.submit(2)
        return True

    def observe(self) -> None:
        super().observe()
        graphs = {
            obj["metadata"]["name"] for step in self.case.steps for obj in step.objects if obj["kind"] == GRAPH[1]
        }
        self.seen[-1] = {k: v for k, v in self.seen[-1].items() if k == "refused" or k.partition("/")[2] in graphs}


class _GraphMirror(Mirror):
    def __init__(self, api: Api) -> None:
        super().__init__(api, [*KINDS.values(), GRAPH])

    def _barrier(self) -> None:
        """KServe has a queue for each kind."""
        super()._barrier()
        graph = new(*GRAPH, f"g{next(self._serial)}", BARRIERS, spec={"nodes": {"root": {"routerType": "Ensemble"}}})
        graph["metadata"]["annotations"] = {"serving.kserve.io/stop": "true"}
        self._api.create(graph)
        until("the controller to write a status", lambda: dig(self.objects(BARRIERS).get(key(graph)), "status"))
        self._api.delete(graph)


if __name__ == "__main__":
    json.dump(drive(Job(**pickle.load(sys.stdin.buffer)), Path(sys.argv[1]), _GraphRun, _GraphMirror), sys.stdout)
