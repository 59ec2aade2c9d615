"""What a POST costs each proxy, and how long it delays one."""

import argparse
import json
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from .. import rig
from .proxies import BACKEND, PORT, PREDICT, Proxies

CONNECTIONS, PACED_CONNECTIONS = 64, 256
URL, DIRECT = f"http://127.0.0.1:{PORT}{PREDICT}", f"http://127.0.0.1:{BACKEND}/v1/models/model:predict"

# Like a model server, it reads the whole request before it answers. `mirror` makes nginx do that.
NGINX = f"""
open_file_cache max=8; client_body_buffer_size 2m;
server {{
  listen 127.0.0.1:{BACKEND} backlog=4096; root .;
  location = /v1/models/model:predict {{ mirror /nothing; error_page 404 405 =200 /answer; log_not_found off; }}
  location = /nothing {{ return 204; }}
  location = /answer {{ return 200 '{{"predictions":[1]}}'; }}
}}
"""


def body(size: int) -> str:
    return json.dumps({"instances": ["x" * (size - 19)]})


@contextmanager
def backend(proxies: Proxies) -> Iterator[None]:
    with rig.nginx(proxies.folder, NGINX, BACKEND):
        yield


def flat_out(proxies: Proxies, name: str, size: int, seconds: int) -> tuple[float, float]:
    """Requests for each second of the proxy's CPU, and of the clock."""
    with proxies.start(name) as pid:
        rig.wrk(URL, body(size), CONNECTIONS, 1, proxies.folder)
        before = rig.cpu_seconds(pid)
        requests = rig.wrk(URL, body(size), CONNECTIONS, seconds, proxies.folder).requests
        return requests / (rig.cpu_seconds(pid) - before), requests / seconds


def cost(proxies: Proxies, options: argparse.Namespace) -> None:
    with backend(proxies):
        for title, size in ("1 KiB", 1 << 10), ("1 MiB", 1 << 20):
            # They take turns, so that a slow spell of the machine hits all alike.
            runs = [
                [flat_out(proxies, name, size, options.seconds) for name in options.names] for _ in range(options.runs)
            ]
            print(title, [[tuple(map(round, result)) for result in run] for run in runs], file=sys.stderr)
            medians = [statistics.median(per_cpu for per_cpu, _ in results) for results in zip(*runs)]
            rig.row(f"{title} POSTs, requests per CPU second", *(f"{median:,.0f}" for median in medians))


def latency(proxies: Proxies, options: argparse.Namespace) -> None:
    def paced(name: str) -> rig.Load:
        with proxies.start(name) if name else nullcontext():
            url = URL if name else DIRECT
            rig.wrk(url, body(1024), PACED_CONNECTIONS, 1, proxies.folder, pause)
            return rig.wrk(url, body(1024), PACED_CONNECTIONS, options.seconds, proxies.folder, pause)

    with backend(proxies):
        rate = statistics.median(flat_out(proxies, "nginx", 1024, options.seconds)[1] for _ in range(3)) / 2
        # wrk adds about a millisecond to each pause.
        pause = f"math.random() * {2 * (1000 * PACED_CONNECTIONS / rate - 1)}"
        runs = [[paced(name) for name in ["", *options.names]] for _ in range(options.runs)]
    print(f"Half of nginx's top rate is {rate:,.0f} a second.", runs, file=sys.stderr)
    direct, *p99s = (statistics.median(load.p99_microseconds for load in loads) for loads in zip(*runs))
    _, *rates = (statistics.median(load.requests for load in loads) / options.seconds for loads in zip(*runs))
    cells = (f"{(p99 - direct) / 1000:.2f} ms at {reached:,.0f}/s" for p99, reached in zip(p99s, rates))
    rig.row(f"Added to a p99 of {direct / 1000:.2f} ms, at half of nginx's top rate", *cells)
