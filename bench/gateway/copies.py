"""What the copies of a release add to the p99 of the stable version's callers."""

import argparse
import json
import statistics
import sys
from contextlib import AbstractContextManager

from .. import rig
from . import model, posts
from .kube import kubectl
from .proxies import BACKEND, Proxies

CANDIDATE, CONNECTIONS, ROUTE = BACKEND + 1, 8, "salver.dev/route"


def set_route(route: str) -> None:
    """No operator runs, so this writes what it would."""
    patch = json.dumps({"status": {"annotations": {ROUTE: route}}})
    kubectl("patch", "inferenceservice/model", "--subresource=status", "--type=merge", "-p", patch)


def with_copies(plain: str) -> str:
    route = json.loads(plain)
    [predictor] = route["components"]
    predictor["versions"].append({"pods": "isvc.model-predictor-next", "percent": 0, "ports": [CANDIDATE]})
    predictor["trial"] = {"id": "1", "isCopying": True, "policy": {"copies": {}}}
    return json.dumps(route)


def server(port: int, milliseconds: int) -> AbstractContextManager[int]:
    return rig.running([sys.executable, model.__file__, str(port), str(milliseconds)], port, rig.OTHER_CORE)


def delay(proxies: Proxies, options: argparse.Namespace) -> None:
    plain = json.loads(kubectl("get", "inferenceservice/model", "-ojson"))["status"]["annotations"][ROUTE]

    def paced(route: str, size: int) -> rig.Load:
        set_route(route)
        with proxies.start("Salver"):
            loads = (
                rig.wrk(posts.URL, posts.body(size), CONNECTIONS, seconds, proxies.folder, "math.random() * 40")
                for seconds in (1, options.seconds)
            )
            return list(loads)[-1]

    for milliseconds, size in (5, 1 << 10), (5, 100 << 10), (0, 1 << 10):
        with server(BACKEND, milliseconds), server(CANDIDATE, milliseconds) as candidate:
            idle = rig.cpu_seconds(candidate)
            runs = [[paced(route, size) for route in (plain, with_copies(plain))] for _ in range(options.runs)]
            if rig.cpu_seconds(candidate) - idle < 0.005 * options.runs * options.seconds:
                raise SystemExit("the new version got next to no copies")
        print(runs, file=sys.stderr)
        without, copying = (statistics.median(load.p99_microseconds for load in loads) / 1000 for loads in zip(*runs))
        rate = statistics.median(run[1].requests for run in runs) / options.seconds
        title = f"p99 with copies and without: {size >> 10} KiB at {rate:.0f}/s, a model of {milliseconds} ms"
        rig.row(title, f"{copying:.2f} ms and {without:.2f} ms: {copying / without:.2f}")
    set_route(plain)
