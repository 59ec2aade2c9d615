"""How much longer a request to a sleeping model takes than its pod does, from creation to ready."""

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


def is_ready(event: Any) -> bool:
    return any(
        it["type"] == "Ready" and it["status"] == "True" for it in event["object"]["status"].get("conditions", [])
    )


def measure(options: argparse.Namespace) -> None:
    subprocess.run([options.salver, "install", "--image", IMAGE], check=True)
    server = {
        "name": "kserve-container",
        "image": "localhost/kserve-python:test",
        "command": ["busybox", "httpd", "-f", "-p", "8080", "-h", "/etc"],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    }
    with pod_events() as events:
        spec = {"minReplicas": 0, "terminationGracePeriodSeconds": 1, "containers": [server]}
        predictor("sleeper", spec, **{"salver.dev/idle-seconds": "1"})
        kubectl("wait", "--for=condition=Ready", "inferenceservice/sleeper", "--timeout=120s")
        address = kubectl("get", "service", "sleeper-predictor", "-ojsonpath={.spec.clusterIP}")
        extras = []
        for _ in range(CYCLES):
            while events.get(timeout=120)[1]["type"] != "DELETED":
                pass
            time.sleep(1)
            sent = time.monotonic()
            urlopen(f"http://{address}/hosts", timeout=120).close()
            answered = time.monotonic()
            created = next(at for at, event in iter(events.get, None) if event["type"] == "ADDED")
            ready = next(at for at, event in iter(events.get, None) if is_ready(event))
            extras.append(1000 * ((answered - sent) - (ready - created)))
            before, after = 1000 * (created - sent), 1000 * (answered - ready)
            print(f"{before:.0f} ms, then the pod's {ready - created:.2f} s, then {after:.0f} ms", file=sys.stderr)
    cell = f"{statistics.median(extras):.0f} ms, at most {max(extras):.0f} ms"
    rig.row(f"Wake, beyond the pod's own time, of {CYCLES}", cell, *[""] * len(options.peers))
