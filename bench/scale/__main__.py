"""Creates fleets of services on a real API server, under Salver and under KServe's controllers.

It needs root on Linux and `eval "$(tests/tools)"`, and runs in $SALVER_TEST_KSERVE_PYTHON.
See docs/reference/performance.md.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .. import rig
from . import audit, plot, report, runs
from .fleet import KINDS

WORKS = ["burst", "floor", "kserve", "restart", "unrelated", "idle", "large"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    parser.add_argument("--salver", type=Path, default="target/release/salver")
    parser.add_argument("--kserve", type=Path, metavar="BINARY", help="KServe's manager")
    parser.add_argument("--kserve-llm", type=Path, metavar="BINARY", help="KServe's LLM controller")
    parser.add_argument("--kserve-crds", type=Path, metavar="DIR")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--only", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--count", type=rig.positive, default=1000, help="the large fleet is ten times this")
    parser.add_argument(
        "--rate",
        type=rig.positive,
        metavar="N",
        help="create N services a second, to compare the webhooks under one load; by default there is no limit",
    )
    parser.add_argument("--idle", type=rig.positive, default=600, metavar="SECONDS")
    parser.add_argument("--limit", type=rig.positive, default=7200, metavar="SECONDS", help="for KServe's fleet")
    parser.add_argument("--plot", type=Path, metavar="SVG", help="draws Salver's burst beside KServe's")
    parser.add_argument("--inside", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    peers = [options.kserve_crds, *({"isvc": options.kserve, "llm": options.kserve_llm}[k] for k in options.kinds)]
    if "kserve" in options.only and not all(peers):
        parser.error("give KServe's binaries and CRDs, or leave kserve out with --only")
    if options.rate and "floor" in options.only:
        parser.error("the floor has no fixed rate; with --rate, leave it out with --only")
    if options.plot and not {"burst", "kserve"} <= set(options.only):
        parser.error("--plot needs burst and kserve")
    return options


def on_cluster(run: str, kind: str, scratch: Path) -> dict[str, Any]:
    """Runs this program again, on the network of a new API server."""
    cluster = scratch / "cluster"
    env = {**os.environ, "GOGC": "400", "GOMEMLIMIT": "12GiB", "TESTCLUSTER_API_FLAGS": audit.flags(scratch)}
    subprocess.run(["tests/testcluster", "up", cluster, "--bare", "--owner", str(os.getpid())], check=True, env=env)
    try:
        again = [sys.executable, "-m", "bench.scale", *sys.argv[1:], "--inside", run, kind, str(cluster), str(scratch)]
        figures: dict[str, Any] = json.loads(
            subprocess.check_output(["tests/testcluster", "exec", str(cluster), *again])
        )
        print(kind, run, json.dumps(figures), file=sys.stderr)
        return figures
    finally:
        subprocess.run(["tests/testcluster", "down", cluster], check=True)


def main() -> None:
    options = parse()
    if options.inside:
        run, kind, cluster, scratch = options.inside
        print(json.dumps(getattr(runs, run)(options, KINDS[kind], Path(cluster), Path(scratch))), flush=True)
        # The watches have no end.
        os._exit(0)
    wanted = [run for run in ("floor", "kserve", "large") if run in options.only]
    if set(options.only) - {"kserve", "large"}:
        wanted.insert(0, "salver")
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        by_kind = {kind: {run: on_cluster(run, kind, Path(scratch)) for run in wanted} for kind in options.kinds}
    report.table(by_kind)
    if options.plot:
        options.plot.write_text(plot.svg(by_kind))


if __name__ == "__main__":
    main()
