"""Puts the same load through Salver's sidecar and KServe's, and prints the CPU and memory that each took.

It needs Linux with two cores, and nginx, wrk, taskset, unshare and ip on PATH. See docs/reference/performance.md.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path
from urllib.request import Request, urlopen

from . import rig

AGENT, SERVER, SINK = 9081, 8080, 8090
BATCH = 32
ONE, MANY = "/v1/models/one:predict", "/v1/models/many:predict"
# The server and the sink. Each call that one gets adds a byte to the file of its name.
NGINX = f"""
log_format byte "";
server {{
  listen 127.0.0.1:{SERVER} backlog=4096; access_log server byte buffer=64k flush=100ms;
  location = {ONE} {{ return 200 '{{"predictions":[0]}}'; }}
  location = {MANY} {{ return 200 '{json.dumps({"predictions": list(range(BATCH))})}'; }}
}}
server {{ listen 127.0.0.1:{SINK} backlog=4096; access_log sink byte buffer=64k flush=100ms; return 202; }}
"""
CONNECTIONS = 2 * BATCH
# One instance of 100 numbers: about 800 bytes.
BODY = json.dumps({"instances": [[round(number / 7, 4) for number in range(100)]]})
LOGGER = ["--log-url", f"http://127.0.0.1:{SINK}/", "--log-mode", "all", "--source-uri", "pod"]
LOGGER += ["--inference-service", "m", "--namespace", "default", "--endpoint", "", "--component", "predictor"]
BATCHER = ["--enable-batcher", "--max-batchsize", str(BATCH), "--max-latency", "5000"]


@dataclass(frozen=True)
class Work:
    title: str
    is_batched: bool
    # Milliseconds that a connection waits between an answer and its next request.
    pause: str = ""


WORKS = {
    "log": Work("Logging, paced", False, pause="64"),
    "log-full": Work("Logging, flat out", False),
    "batch": Work("Batching, paced", True, pause="64"),
    "batch-full": Work("Batching, flat out", True),
}


@dataclass(frozen=True)
class Result:
    rate: float
    microseconds: float
    mib: float
    # The share of two events a request that reached the sink.
    delivered: float


def calls(folder: Path) -> tuple[int, int]:
    """How many calls the server and the sink have had, once no more are coming."""
    last = (-1, -1)
    while True:
        time.sleep(0.3)
        now = (folder / "server").stat().st_size, (folder / "sink").stat().st_size
        if now == last:
            return now
        last = now


def predict(url: str) -> list[int]:
    with urlopen(Request(url, BODY.encode(), {"Content-Type": "application/json"}), timeout=30) as response:
        return list(json.load(response)["predictions"])


def run_once(program: list[str], work: Work, seconds: int) -> Result:
    command = [*program, *(BATCHER if work.is_batched else LOGGER), "--component-port", str(SERVER)]
    probe = json.dumps({"tcpSocket": {"port": SERVER}})
    path, size = (MANY, BATCH) if work.is_batched else (ONE, 1)
    url = f"http://127.0.0.1:{AGENT}{path}"
    with tempfile.TemporaryDirectory() as scratch, rig.nginx(folder := Path(scratch), NGINX, SINK):
        with rig.running(command, AGENT, rig.OWN_CORE, SERVING_READINESS_PROBE=probe) as pid:
            # KServe's batcher fails with a 200, which wrk would count.
            with ThreadPoolExecutor(size) as pool:
                answers = sorted(pool.map(predict, [url] * size))
            if answers != [[number] for number in range(size)]:
                raise SystemExit(f"{program[0]} gave wrong answers: {answers}")
            (served_before, logged_before), cpu_before = calls(folder), rig.cpu_seconds(pid)
            requests = rig.wrk(url, BODY, CONNECTIONS, seconds, folder, work.pause).requests
            # Events that are still queued are paid for too.
            served, logged = calls(folder)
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
    ours, theirs = (Result(*map(statistics.median, zip(*map(astuple, results)))) for results in runs.values())
    rig.row(
        work.title,
        f"{ours.microseconds:.0f} / {theirs.microseconds:.0f} = {ours.microseconds / theirs.microseconds:.2f}",
        f"{ours.mib:.1f} / {theirs.mib:.1f} = {ours.mib / theirs.mib:.2f}",
        f"{ours.rate:,.0f} / {theirs.rate:,.0f}",
        "" if work.is_batched else f"{ours.delivered:.0%} / {theirs.delivered:.0%}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.sidecar", description=__doc__)
    parser.add_argument("--salver", default="target/release/salver")
    parser.add_argument("--kserve", required=True, metavar="BINARY", help="KServe's agent")
    parser.add_argument("--runs", type=rig.positive, default=3)
    parser.add_argument("--seconds", type=rig.positive, default=5)
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    options = parser.parse_args()
    rig.require(parser, options.salver, options.kserve)
    rig.leave_the_network("bench.sidecar")

    print("Each cell is Salver / KServe.\n")
    rig.heading("Work", "CPU a request, µs", "Peak memory, MiB", "Requests a second", "Events delivered")
    for name in options.only:
        measure(WORKS[name], {"Salver": [options.salver, "agent"], "KServe": [options.kserve]}, options)


if __name__ == "__main__":
    main()
