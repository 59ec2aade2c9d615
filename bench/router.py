"""Puts the same load on Salver's graph router and KServe's, and prints a table of their CPU time and memory.

It needs Linux with two cores, and nginx, wrk, taskset, unshare and ip on PATH. See docs/reference/performance.md.
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from . import rig

# KServe's router has no flag for its port.
ROUTER, STEPS = "http://127.0.0.1:8080", "http://127.0.0.1:9000"
# nginx serves files to a GET alone.
NGINX = """
open_file_cache max=8;
server { listen 127.0.0.1:9000 backlog=4096; root .; error_page 405 =200 $uri; location = /status { stub_status; } }
"""
ROWS = {"small": 2, "large": 3000}


def document(field: str, size: str) -> bytes:
    return json.dumps({field: [[6.8, 2.8, 4.8, row / 8] for row in range(ROWS[size])], "source": "client"}).encode()


def step(size: str = "small", **fields: Any) -> dict[str, Any]:
    return {"serviceUrl": f"{STEPS}/{size}", **fields}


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


@dataclass(frozen=True)
class Result:
    per_second: float
    cpu_microseconds: float
    peak_mib: float
    # Connections that the router opened, for each 1,000 calls of a step.
    connections: float


def step_counts() -> tuple[int, int]:
    with urlopen(f"{STEPS}/status") as response:
        connections, _, requests = response.read().splitlines()[2].split()
    return int(connections), int(requests)


def measure(pid: int, body: str, folder: Path, connections: int, seconds: int) -> Result:
    rig.wrk(ROUTER, body, connections, 1, folder)
    cpu, (opened, called) = rig.cpu_seconds(pid), step_counts()
    requests = rig.wrk(ROUTER, body, connections, seconds, folder).requests
    cpu, (all_opened, all_called) = rig.cpu_seconds(pid) - cpu, step_counts()
    # One connection was for the counts themselves.
    churn = 1000 * (all_opened - opened - 1) / (all_called - called)
    return Result(requests / seconds, 1e6 * cpu / requests, rig.peak_mib(pid), churn)


def compare(work: Work, connections: int, folder: Path, options: argparse.Namespace) -> tuple[Result, Result]:
    """The medians of Salver and of KServe. They take turns, so that a slow spell of the machine hits both alike."""
    graph = json.dumps({"nodes": {"root": {"routerType": work.router_type, "steps": work.steps}}})
    body = document("instances", work.size)
    runs: dict[str, list[Result]] = {options.salver: [], options.kserve: []}
    for _ in range(options.runs):
        answers = []
        for binary, results in runs.items():
            with rig.running([binary, "--graph-json", graph], 8080, rig.OWN_CORE) as pid:
                with urlopen(ROUTER, body) as response:
                    answers.append(json.load(response))
                results.append(measure(pid, body.decode(), folder, connections, options.seconds))
            print(f"{work.title}, {connections} connections, {binary}: {results[-1]}", file=sys.stderr)
        if answers[0] != answers[1]:
            raise SystemExit(f"{work.title}: the two routers give different answers")
    ours, theirs = (Result(*map(statistics.median, zip(*map(astuple, results)))) for results in runs.values())
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.router", description=__doc__)
    parser.add_argument("--salver", default="target/release/salver")
    parser.add_argument("--kserve", required=True, metavar="BINARY", help="KServe's router")
    parser.add_argument("--runs", type=rig.positive, default=3)
    parser.add_argument("--seconds", type=rig.positive, default=3, help="of each run, after one to warm up")
    parser.add_argument("--connections", type=rig.positive, default=32, help="that wrk keeps open")
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    options = parser.parse_args()
    rig.require(parser, options.salver, options.kserve)
    rig.leave_the_network("bench.router")

    print("Each cell is Salver / KServe. New connections are to steps, for each 1,000 calls.\n")
    rig.heading("Work", "CPU a request, µs", "Peak memory, MiB", "Requests a second", "New connections")
    with tempfile.TemporaryDirectory() as scratch, rig.nginx(folder := Path(scratch), NGINX, 9000):
        for size in ROWS:
            (folder / size).write_bytes(document("predictions", size))
        for work in map(WORKS.__getitem__, options.only):
            ours, theirs = compare(work, options.connections, folder, options)
            cpu, memory = ours.cpu_microseconds / theirs.cpu_microseconds, ours.peak_mib / theirs.peak_mib
            rig.row(
                work.title,
                f"{ours.cpu_microseconds:.0f} / {theirs.cpu_microseconds:.0f} = {cpu:.2f}",
                f"{ours.peak_mib:.1f} / {theirs.peak_mib:.1f} = {memory:.2f}",
                f"{ours.per_second:,.0f} / {theirs.per_second:,.0f}",
                f"{ours.connections:.0f} / {theirs.connections:.0f}",
            )


if __name__ == "__main__":
    main()
