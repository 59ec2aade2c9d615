"""How long a request to a sleeping model takes under default settings, and how much of that is Salver's."""

import argparse
import json
import queue
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.request import urlopen

from .. import rig
from .kube import kubectl, predictor

CYCLES = 14
IMAGE = "localhost/salver:bench"
LOAD_SECONDS = 3

# It responds with the moment at which it began to listen. The node has this machine's clock.
SERVER = f"""
import http.server, time
time.sleep({LOAD_SECONDS})
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(listened).encode())
listened = time.monotonic()
http.server.HTTPServer(("", 8080), Handler).serve_forever()
"""


def load_images(cluster: str, salver: str) -> None:
    own = f"{cluster}/salver.tar"
    subprocess.run(["deploy/image.sh", "--binary", salver, "--name", IMAGE, "--output", own], check=True, stdout=2)
    runtime = subprocess.check_output(["tests/runtime-image", "kserve"], text=True).strip()
    subprocess.run(["tests/testcluster", "load", cluster, own, runtime], check=True, stdout=2)


@contextmanager
def pod_events() -> Iterator["queue.Queue[tuple[float, Any]]"]:
    """Each with the moment at which it was seen, since a pod's own times are in whole seconds."""
    events: queue.Queue[tuple[float, Any]] = queue.Queue()
    watch = ["kubectl", "get", "--raw", "/api/v1/namespaces/default/pods?watch=1"]
    with subprocess.Popen(watch, stdout=subprocess.PIPE) as process:

        def read() -> None:
            for line in process.stdout or []:
                events.put((time.monotonic(), json.loads(line)))

        threading.Thread(target=read, daemon=True).start()
        try:
            yield events
        finally:
            process.kill()


def measure(options: argparse.Namespace) -> None:
    subprocess.run([options.salver, "install", "--image", IMAGE], check=True)
    server = {
        "name": "kserve-container",
        "image": "localhost/kserve-python:test",
        "command": ["python", "-c", SERVER],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    }
    with pod_events() as events:
        spec = {"minReplicas": 0, "terminationGracePeriodSeconds": 1, "containers": [server]}
        predictor("sleeper", spec, **{"salver.dev/idle-seconds": "1"})
        kubectl("wait", "--for=condition=Ready", "inferenceservice/sleeper", "--timeout=120s")
        address = kubectl("get", "service", "sleeper-predictor", "-ojsonpath={.spec.clusterIP}")
        totals, extras = [], []
        for _ in range(CYCLES):
            while events.get(timeout=120)[1]["type"] != "DELETED":
                pass
            time.sleep(1)
            sent = time.monotonic()
            with urlopen(f"http://{address}/own", timeout=120) as response:
                listened, responded = float(response.read()), time.monotonic()
            created = next(at for at, event in iter(events.get, None) if event["type"] == "ADDED")
            before, after = 1000 * (created - sent), 1000 * (responded - listened)
            totals.append(responded - sent)
            extras.append(before + after)
            print(f"{before:.0f} ms, then the pod's {listened - created:.2f} s, then {after:.0f} ms", file=sys.stderr)
    blank = [""] * len(options.peers)
    rig.row(
        f"Wake of a model that loads in {LOAD_SECONDS} s, of {CYCLES}", f"{statistics.median(totals):.1f} s", *blank
    )
    cell = f"{statistics.median(extras):.0f} ms, at most {max(extras):.0f} ms"
    rig.row("Of that, before its pod exists and after it listens", cell, *blank)
