"""The parts of the benchmark. Each yields, for one seed, the row and the column of a cell with its figures."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from . import engines, pick, routers
from .cells import Bench
from .cluster import KEYS
from .workloads import WORKLOADS, Fleet, Request, Workload, arrivals, question, text

Cells = Iterator[tuple[str, str, dict[str, Any]]]
QUIET, FLOODING = KEYS


def table(bench: Bench, seed: int) -> Cells:
    for workload in bench.options.workloads:
        for router in bench.options.routers:
            yield workload, router, bench.run(WORKLOADS[workload], routers.ROUTERS[router].start, seed).figures()


def replicas(bench: Bench, seed: int) -> Cells:
    for workload in "shared", "chats":
        for count in 1, 2, 4:
            outcome = bench.run(WORKLOADS[workload], partial(routers.salver, count=count), seed)
            yield workload, str(count), outcome.figures()


def _two_keys(dice: Random, end: float, flood: float) -> Iterator[Request]:
    """Both have the same priority, and send 1,000 new tokens and a question. The pods can answer about 55 a second."""
    for key, rate in (QUIET, 6), (FLOODING, flood):
        for at in arrivals(dice, rate, end):
            yield replace(question(dice, at, text(dice, 1000)), key=key)


def flood(bench: Bench, seed: int) -> Cells:
    router = partial(routers.salver, flags=["--require-auth"])
    yield "quiet", "alone", bench.run(Workload("", partial(_two_keys, flood=0)), router, seed).figures(QUIET)
    outcome = bench.run(Workload("", partial(_two_keys, flood=80)), router, seed)
    yield "quiet", "flooded", outcome.figures(QUIET)
    yield "flooding", "flooded", outcome.figures(FLOODING)


def kill(bench: Bench, seed: int) -> Cells:
    yield "shared", "salver", bench.run(WORKLOADS["shared"], routers.salver, seed, kill_at=10).figures()


def picks(bench: Bench, seed: int) -> Cells:
    for pods in 1, 100:
        yield "long", str(pods), pick.cost(bench, pods, seed)


def _few_prompts(dice: Random, end: float) -> Iterator[Request]:
    """Eight system prompts of 500 tokens, of which an engine's cache holds five."""
    prompts = [text(dice, 500) for _ in range(8)]
    for at in arrivals(dice, 0.6, end):
        yield Request(at, (dice.choice(prompts), text(dice, 20)), 4)


def real(bench: Bench, seed: int) -> Cells:
    workload = Workload("", _few_prompts, Fleet(pods=2, blocks=96, block_tokens=32), 30, 120, timeout=60)
    for router in "salver", "round-robin":
        yield "shared", router, bench.run(workload, routers.ROUTERS[router].start, seed, engines.vllm).figures()


PARTS = {"table": table, "replicas": replicas, "flood": flood, "kill": kill, "pick": picks, "real": real}
