"""Puts the same loads through Salver's gateway, nginx and Traefik, and times waking on a real node.

It needs root on Linux, two cores, nginx and wrk, and `eval "$(tests/tools)"`. See docs/reference/performance.md.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from .. import rig
from . import chat, copies, keys, posts, proxies, wake

WORKS = {
    "posts": posts.cost,
    "latency": posts.latency,
    "streams": chat.streams,
    "keys": keys.cost,
    "copies": copies.delay,
}


def on_cluster(flavour: str, works: list[str], salver: str) -> None:
    """Runs this program again, on the network of a new cluster."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        subprocess.run(["tests/testcluster", "up", folder, flavour, "--owner", str(os.getpid())], check=True)
        try:
            if flavour == "--node":
                wake.load_images(folder, salver)
            again = [sys.executable, "-m", "bench.gateway", *sys.argv[1:], "--inside", "--only", *works]
            subprocess.run(["tests/testcluster", "exec", folder, *again], check=True)
        finally:
            subprocess.run(["tests/testcluster", "down", folder], check=True)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench.gateway", description=__doc__)
    parser.add_argument("--salver", default="target/release/salver")
    parser.add_argument("--runs", type=rig.positive, default=5)
    parser.add_argument("--seconds", type=rig.positive, default=3, help="of each run, after one to warm up")
    parser.add_argument("--only", nargs="+", choices=[*WORKS, "wake"], default=[*WORKS, "wake"])
    parser.add_argument("--peers", nargs="*", choices=proxies.PEERS, default=proxies.PEERS)
    parser.add_argument("--litellm", metavar="PATH", help="its program, as a peer for the rows with keys")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    rig.require(parser, options.salver, "traefik", "kubectl")
    options.names = ["Salver", *options.peers]
    return options


def main() -> None:
    options = parse()
    loads = [name for name in options.only if name in WORKS]
    if not options.inside:
        rig.heading("Work", *options.names)
        if loads:
            on_cluster("--bare", loads, options.salver)
        if "wake" in options.only:
            on_cluster("--node", ["wake"], options.salver)
    elif loads:
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        os.sched_setaffinity(0, {rig.OTHER_CORE})
        with tempfile.TemporaryDirectory() as scratch:
            peers = proxies.Proxies(options.salver, Path(scratch))
            for name in loads:
                WORKS[name](peers, options)
    else:
        wake.measure(options)


if __name__ == "__main__":
    main()
