"""Puts the same load through Salver's sidecar and KServe's, and prints the CPU and memory that each took.

It needs root on Linux, two cores, and nginx, wrk and ip on PATH. KServe's agent listens on every interface, so all of
it runs in a network namespace of its own. See docs/performance.md.
"""

import argparse
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import rig

CONNECTIONS = 2 * rig.BATCH
# One instance of 100 numbers: about 800 bytes.
BODY = json.dumps({"instances": [[round(number / 7, 4) for number in range(100)]]})
LOGGER = ["--log-url", f"http://127.0.0.1:{rig.SINK}/", "--log-mode", "all", "--source-uri", "pod"]
LOGGER += ["--inference-service", "m", "--namespace", "default", "--endpoint", "", "--component", "predictor"]
BATCHER = ["--enable-batcher", "--max-batchsize", str(rig.BATCH), "--max-latency", "5000"]


@dataclass(frozen=True)
class Work:
    title: str
    is_batched: bool
    # Milliseconds that a connection waits between an answer and its next request.
    pause: int = 0


WORKS = {
    "log": Work("Logging, paced", False, pause=64),
    "log-full": Work("Logging, flat out", False),
    "batch": Work("Batching, paced", True, pause=64),
    "batch-full": Work("Batching, flat out", True),
}


@dataclass(frozen=True)
class Result:
    rate: float
    microseconds: float
    mib: float
    # The share of two events a request that reached the sink.
    delivered: float


def load(work: Work, path: str, folder: Path, core: int, seconds: int) -> int:
    """Returns how many requests were answered."""
    script = f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [=[{BODY}]=]\n'
    (folder / "load.lua").write_text(script + (f"function delay() return {work.pause} end\n" if work.pause else ""))
    wrk = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s", "-s", str(folder / "load.lua")]
    report = subprocess.check_output(
        ["taskset", "-c", str(core), *wrk, f"http://127.0.0.1:{rig.AGENT}{path}"], text=True
    )
    answered = re.search(r"(\d+) requests in", report)
    if not answered or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"some requests failed:\n{report}")
    return int(answered[1])


def run_once(program: list[str], work: Work, seconds: int) -> Result:
    other_core, own_core = sorted(os.sched_getaffinity(0))[-2:]
    command = [*program, *(BATCHER if work.is_batched else LOGGER), "--component-port", str(rig.SERVER)]
    env = {"SERVING_READINESS_PROBE": json.dumps({"tcpSocket": {"port": rig.SERVER}})}
    path, size = (rig.MANY, rig.BATCH) if work.is_batched else (rig.ONE, 1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with rig.nginx(folder, other_core), rig.running(command, rig.AGENT, own_core, env) as pid:
            # KServe's batcher fails with a 200, which wrk would count.
            with ThreadPoolExecutor(size) as pool:
                answers = sorted(pool.map(rig.predict, [path] * size, [BODY] * size))
            if answers != [[number] for number in range(size)]:
                raise SystemExit(f"{program[0]} gave wrong answers: {answers}")
            (served_before, logged_before), cpu_before = rig.calls(folder), rig.cpu_seconds(pid)
            requests = load(work, path, folder, other_core, seconds)
            # Events that are still queued are paid for too.
            served, logged = rig.calls(folder)
            cpu, mib = rig.cpu_seconds(pid) - cpu_before, rig.peak_mib(pid)
    passed_on = (served - served_before) * size
    if not requests <= passed_on <= requests + 2 * CONNECTIONS:
        raise SystemExit(f"{program[0]} answered {requests} requests, but the server saw {passed_on}")
    return Result(requests / seconds, cpu / requests * 1e6, mib, min(1, (logged - logged_before) / (2 * requests)))


def measure(work: Work, programs: dict[str, list[str]], options: argparse.Namespace) -> None:
    """The two take turns, so that a slow spell of the machine hits both alike."""
    runs: dict[str, list[Result]] = {name: [] for name in programs}
    for _ in range(options.runs):
        for name, results in runs.items():
            results.append(run_once(programs[name], work, options.seconds))
            print(f"{work.title}, {name}: {results[-1]}", file=sys.stderr)
    costs = []
    for name, results in runs.items():
        rate = statistics.median(result.rate for result in results)
        cpu = statistics.median(result.microseconds for result in results)
        mib = statistics.median(result.mib for result in results)
        events = "" if work.is_batched else f"{min(result.delivered for result in results):.1%}"
        print(f"| {work.title} | {name} | {rate:,.0f} | {cpu:.1f} µs | {mib:.1f} MiB | {events} |")
        costs.append((cpu, mib))
    cpu_share, memory_share = (ours / theirs for ours, theirs in zip(*costs))
    print(f"| | Salver's share | | {cpu_share:.2f} | {memory_share:.2f} | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.sidecar", description=__doc__)
    parser.add_argument("--salver", default="target/release/salver")
    parser.add_argument("--kserve", required=True, help="the binary of KServe's agent")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    options = parser.parse_args()
    for program in "nginx", "wrk", "ip", "taskset", "unshare", options.salver, options.kserve:
        if not shutil.which(program):
            parser.error(f"cannot find {program}")
    if len(os.sched_getaffinity(0)) < 2 or min(options.runs, options.seconds) < 1:
        parser.error("it needs two cores, a run and a second")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        if "SALVER_BENCH_UNSHARED" in os.environ:
            parser.error("a new network namespace here has more than loopback")
        os.environ["SALVER_BENCH_UNSHARED"] = "1"
        os.execvp("unshare", ["unshare", "--net", sys.executable, "-m", "bench.sidecar", *sys.argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    print(
        "| Work | Sidecar | Requests a second | CPU a request | Peak memory | Events delivered |\n" + "|---" * 6 + "|"
    )
    for name in options.only:
        measure(WORKS[name], {"Salver": [options.salver, "agent"], "KServe": [options.kserve]}, options)


if __name__ == "__main__":
    main()
