"""Puts the same LLM requests through Salver's gateway and other routers, and times the first tokens.

It needs root on Linux, nginx and wrk, `eval "$(tests/tools)"`, a Python with inference-perf, and the paths of ready
programs. All of them run in the network of a test cluster, from which no route leads out.
"""

import argparse
import importlib.util
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .. import rig
from . import plot, report
from .cells import Bench
from .cluster import Cluster
from .parts import PARTS
from .results import Results
from .routers import ROUTERS
from .workloads import WORKLOADS

_PROGRAMS = {
    "simulator": "llm-d-inference-sim",
    "vllm-router": "vllm-router",
    "sglang-router": "sglang-router",
    "endpoint-picker": "llm-d-router's epp",
    "envoy": "Envoy, to ask the endpoint picker",
    "vllm": "vLLM for CPUs, for the part `real`",
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench.scheduling", description=__doc__)
    parser.add_argument("results", type=Path, help="a JSON file; cells that are measured again replace those in it")
    parser.add_argument("--only", nargs="*", choices=PARTS, default=["table"], help="with none, it only reports")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="of the table")
    usual = [name for name, it in ROUTERS.items() if it.is_default]
    parser.add_argument("--routers", nargs="+", choices=ROUTERS, default=usual, help="of the table")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="a run for each; medians are reported")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="where to write the table as SVG")
    parser.add_argument("--logs", type=Path, metavar="FOLDER", help="where to keep the last cell's logs and settings")
    parser.add_argument("--salver", metavar="PATH", default="target/release/salver")
    for name, what in _PROGRAMS.items():
        parser.add_argument(f"--{name}", metavar="PATH", help=what)
    parser.add_argument("--model", metavar="FOLDER", help="SmolLM2-135M-Instruct, for the part `real`")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        check(parser, options)
    elif not options.results.exists():
        parser.error(f"cannot find {options.results}")
    return options


def check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    parts = set(options.only)
    needs = ["simulator"] if parts - {"pick", "real"} else []
    needs += [need for name in options.routers for need in ROUTERS[name].needs] if "table" in parts else []
    needs += ["vllm", "model"] if "real" in parts else []
    for need in needs:
        if not getattr(options, need):
            parser.error(f"this run needs --{need.replace('_', '-')}")
    rig.require(parser, options.salver, "kubectl", "nsenter", *(getattr(options, it) for it in needs if it != "model"))
    if parts - {"pick"} and not importlib.util.find_spec("inference_perf"):
        parser.error("this Python does not have inference-perf")
    if os.geteuid():
        parser.error("it needs root, to give the cluster a network of its own")


def on_cluster() -> None:
    """Runs this program again, on the network of a new cluster."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        subprocess.run(["tests/testcluster", "up", folder, "--bare", "--owner", str(os.getpid())], check=True)
        try:
            again = [sys.executable, "-m", "bench.scheduling", *sys.argv[1:], "--inside", os.getcwd()]
            if status := subprocess.call(["tests/testcluster", "exec", folder, *again]):
                raise SystemExit(status)
        finally:
            subprocess.run(["tests/testcluster", "down", folder], check=True)


def measure(options: argparse.Namespace) -> None:
    # Entering the cluster keeps the working folder but loses its name, which the simulator asks for.
    os.chdir(options.inside)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    os.environ.update(HF_HUB_OFFLINE="1", TRANSFORMERS_VERBOSITY="error", TOKENIZERS_PARALLELISM="false")
    results = Results(options.results)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            bench = Bench(Cluster(options.salver, Path(scratch)), options)
            for seed in options.seeds:
                for part in options.only:
                    for row, column, figures in PARTS[part](bench, seed):
                        results.put({"part": part, "row": row, "column": column, "seed": seed, **figures})
                        brief = (f"{name} {it:.3g}" for name, it in figures.items() if not isinstance(it, dict))
                        print(f"{part}, {row}, {column}:", ", ".join(brief), file=sys.stderr)
        finally:
            if options.logs:
                shutil.copytree(scratch, options.logs, dirs_exist_ok=True)


def main() -> None:
    options = parse()
    if options.inside:
        return measure(options)
    if options.only:
        on_cluster()
    results = Results(options.results)
    report.show(results)
    if options.plot:
        options.plot.write_text(plot.svg(results.grid("table")))


if __name__ == "__main__":
    main()
