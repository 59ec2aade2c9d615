"""Puts the same load on Salver's graph router and KServe's, and prints a table of their CPU time and memory.

It needs Linux with two cores, and nginx, wrk, taskset, unshare and ip on PATH. See docs/performance.md.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from . import rig

# The most that Salver may take of what KServe does.
TARGET = 1 / 3
ROWS = {"small": 2, "large": 3000}


def document(field: str, size: str) -> bytes:
    return json.dumps({field: [[6.8, 2.8, 4.8, row / 8] for row in range(ROWS[size])], "source": "client"}).encode()


def step(size: str = "small", **fields: Any) -> dict[str, Any]:
    return {"serviceUrl": f"{rig.STEPS}/{size}", **fields}


@dataclass(frozen=True)
class Work:
    title: str
    router_type: str
    steps: list[dict[str, Any]]
    size: str = "small"


CHAINED = {"data": "$response", "mapPredictionsToInstances": True}
SOURCES = [step(condition=f"[@this].#(source=={source})") for source in ("batch", "client")]
WORKS = {
    "splitter": Work("Splitter", "Splitter", [step(weight=20), step(weight=80)]),
    "switch": Work("Switch, second of 2", "Switch", SOURCES),
    "sequence": Work("Sequence of 2", "Sequence", [step(), step("small", **CHAINED)]),
    "ensemble": Work("Ensemble of 3", "Ensemble", [step()] * 3),
    "large": Work("Sequence of 2, 70 KiB", "Sequence", [step("large"), step("large", **CHAINED)], "large"),
}


def compare(work: Work, connections: int, folder: Path, options: argparse.Namespace) -> tuple[rig.Result, rig.Result]:
    """The medians of Salver and of KServe. They take turns, so that a slow spell of the machine hits both alike."""
    graph = json.dumps({"nodes": {"root": {"routerType": work.router_type, "steps": work.steps}}})
    body, (own_core, other_core) = document("instances", work.size), options.cores
    runs: dict[str, list[rig.Result]] = {options.salver: [], options.kserve: []}
    for _ in range(options.runs):
        answers = []
        for binary, results in runs.items():
            with rig.running([binary, "--graph-json", graph], own_core, f"{rig.ROUTER}/readyz") as pid:
                answers.append(rig.ask(body))
                results.append(rig.measure(pid, body, folder, other_core, connections, options.seconds))
            print(f"{work.title}, {connections} connections, {binary}: {results[-1]}", file=sys.stderr)
        if answers[0] != answers[1]:
            raise SystemExit(f"{work.title}: the two routers give different answers")
    ours, theirs = (rig.Result(*map(statistics.median, zip(*map(astuple, results)))) for results in runs.values())
    return ours, theirs


def leave_the_network() -> None:
    """KServe's router listens on every interface, so all of this moves to a network that has only loopback."""
    if not os.environ.get("SALVER_OWN_NETWORK"):
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "-", sys.executable, "-m", "bench.router"]
        command = ["unshare", "--map-root-user", "--net", *inside, *sys.argv[1:]]
        os.execvpe(command[0], command, {**os.environ, "SALVER_OWN_NETWORK": "yes"})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.router", description=__doc__)
    parser.add_argument("--salver", default="target/release/salver")
    parser.add_argument("--kserve", required=True, metavar="BINARY", help="KServe's router")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=4, help="of each run, after one to warm up")
    parser.add_argument("--connections", type=int, nargs="+", default=[2, 32], help="that wrk keeps open")
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    options = parser.parse_args()
    for program in "nginx", "wrk", "taskset", "unshare", "ip", options.salver, options.kserve:
        if not shutil.which(program):
            parser.error(f"cannot find {program}")
    options.cores = sorted(os.sched_getaffinity(0))[:2]
    if len(options.cores) < 2 or min(options.runs, options.seconds, *options.connections) < 1:
        parser.error("it needs two cores, and at least one run, second and connection")
    leave_the_network()

    titles = ["Work", "Clients", "CPU a request, µs", "Peak memory, MiB", "Requests a second", "New connections"]
    print("Each cell is Salver / KServe. New connections are to steps, for each 1,000 calls.\n")
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    worst_cpu = worst_memory = 0.0
    answers = {size: document("predictions", size) for size in ROWS}
    with tempfile.TemporaryDirectory() as scratch, rig.steps(Path(scratch), answers, options.cores[1]):
        for work, connections in ((WORKS[name], count) for name in options.only for count in options.connections):
            ours, theirs = compare(work, connections, Path(scratch), options)
            cpu, memory = ours.cpu_microseconds / theirs.cpu_microseconds, ours.peak_mib / theirs.peak_mib
            worst_cpu, worst_memory = max(worst_cpu, cpu), max(worst_memory, memory)
            cells = [
                f"{ours.cpu_microseconds:.0f} / {theirs.cpu_microseconds:.0f} = {cpu:.2f}",
                f"{ours.peak_mib:.1f} / {theirs.peak_mib:.1f} = {memory:.2f}",
                f"{ours.per_second:,.0f} / {theirs.per_second:,.0f}",
                f"{ours.connections:.0f} / {theirs.connections:.0f}",
            ]
            print(f"| {work.title} | {connections} |", " | ".join(cells), "|", flush=True)
    for name, worst in ("CPU", worst_cpu), ("Memory", worst_memory):
        verdict = "met" if worst <= TARGET else "missed"
        print(f"\n{name}: at most {worst:.2f} of KServe's. The target of a third is {verdict}.")


if __name__ == "__main__":
    main()
