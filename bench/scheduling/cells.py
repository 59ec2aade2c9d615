"""One cell: a workload through a router, on new engines."""

import argparse
import math
import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from .. import rig
from . import engines
from .cluster import Cluster
from .load import Answer, Load
from .routers import Router, Setting
from .workloads import Workload


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def _ticks() -> tuple[float, int, int]:
    """The time of the cluster's processes, which are all that /proc shows here, the machine's idle time, and all."""
    ours = 0.0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            ours += rig.cpu_seconds(int(process.name)) * os.sysconf("SC_CLK_TCK")
    ticks = [int(it) for it in Path("/proc/stat").read_text().split()[1:9]]
    return ours, ticks[3] + ticks[4], sum(ticks)


@dataclass(frozen=True)
class Outcome:
    workload: Workload
    # Those after the warm-up.
    answers: list[Answer]
    # Shares of the machine's CPU: all that was used, and what the benchmark used.
    busy: float
    busy_with_this: float

    def figures(self, key: str = "") -> dict[str, Any]:
        """A request that failed counts as one that took until the timeout."""
        answers = [it for it in self.answers if it.request.key == key]
        waits = [self.workload.timeout if it.first_token is None else it.first_token for it in answers]
        return {
            "requests": len(answers),
            "p50": percentile(waits, 0.5),
            "p90": percentile(waits, 0.9),
            "p99": percentile(waits, 0.99),
            "failures": sum(bool(it.error) for it in answers),
            "failures_before_first_byte": sum(bool(it.error) and not it.has_begun for it in answers),
            "errors": Counter(it.error for it in answers if it.error),
            "hit_rate": sum(it.cached_tokens for it in answers) / max(1, sum(it.prompt_tokens for it in answers)),
            "busy": self.busy,
            "busy_with_this": self.busy_with_this,
            "p90_lateness": percentile([it.lateness for it in answers], 0.9),
        }


@dataclass(frozen=True)
class Bench:
    cluster: Cluster
    options: argparse.Namespace

    def run(
        self,
        workload: Workload,
        router: Router,
        seed: int,
        engine: engines.Engine = engines.simulator,
        kill_at: Optional[float] = None,
    ) -> Outcome:
        """At the second `kill_at` the last pod dies, and the API still lists it as ready."""
        requests = workload.requests(seed)
        with engines.started(self.cluster, self.options, workload.fleet, engine) as pods:
            addresses = [pod.host.address for pod in pods]
            features = bool(workload.fleet.adapters), bool(requests[0].session)
            with router(Setting(self.cluster, self.options, addresses, *features)) as doors:
                load, ticks = Load(requests, doors, workload.timeout, self.cluster.folder), []
                events: dict[float, Callable[[], None]] = {} if kill_at is None else {kill_at: pods[-1].kill}
                events |= {at: lambda: ticks.append(_ticks()) for at in (workload.warm_up, requests[-1].at)}
                answers = load.send(events)
        ours, idle, total = (after - before for before, after in zip(*ticks))
        if idle < total / 4:
            print(f"the machine was {1 - idle / total:.0%} busy, so the next figures measure it too", file=sys.stderr)
        counted = [it for it in answers if it.request.at >= workload.warm_up]
        return Outcome(workload, counted, 1 - idle / total, ours / total)
