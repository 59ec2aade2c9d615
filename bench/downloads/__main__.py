"""Downloads the same models from MinIO with Salver, s5cmd and kserve-storage, and prints a table.

It needs Linux, with minio, s5cmd, curl and GNU time on PATH. See docs/reference/performance.md.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from . import throttle
from .store import PASSWORD, USER, Model, check, minio

MIB, GIB = 1 << 20, 1 << 30
UNCHECKED, DEFAULT, S5CMD, KSERVE = TOOLS = "Salver, no checksums", "Salver", "s5cmd", "kserve-storage"


@dataclass(frozen=True)
class Work:
    title: str
    model: Model
    is_distant: bool = False
    # It is too large for a machine's memory, so it goes to a disk, whose speed is not of interest.
    is_for_memory: bool = False


SHARDS = Model("shards", 4, 512 * MIB)
WORKS = {
    "shards": Work("4 × 512 MiB", SHARDS),
    "single": Work("1 × 4 GiB", Model("single", 1, 4 * GIB)),
    "tiny": Work("1 × 1 KiB", Model("tiny", 1, 1024)),
    "many": Work("5,000 × 16 KiB", Model("many", 5000, 16 << 10)),
    "distant": Work("4 × 512 MiB, 50 MB/s a connection, 30 ms", SHARDS, is_distant=True),
    "md5": Work("4 × 512 MiB, with only an MD5", Model("md5", 4, 512 * MIB, has_crc=False)),
    "huge": Work("5 × 4 GiB, to disk", Model("huge", 5, 4 * GIB), is_for_memory=True),
}


def command(tool: str, uri: str, folder: Path, endpoint: str, options: argparse.Namespace) -> list[str]:
    if tool == S5CMD:
        return ["s5cmd", "--endpoint-url", endpoint, "--log", "error", "cp", f"{uri}/*", f"{folder}/"]
    if tool == KSERVE:
        script = "import sys; from kserve_storage import Storage; Storage.download(*sys.argv[1:])"
        return [options.python, "-c", script, uri, str(folder)]
    return [options.salver, "pull", uri, str(folder)]


def run_once(tool: str, work: Work, port: int, options: argparse.Namespace) -> tuple[float, float]:
    """Returns the seconds from start to exit, and the peak memory of the tool's largest process in MiB."""
    endpoint = f"http://127.0.0.1:{port}"
    variables = {
        "PATH": os.environ["PATH"],
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "SALVER_PULL_VERIFY": "false" if tool == UNCHECKED else "true",
    }
    with tempfile.TemporaryDirectory(dir=options.data if work.is_for_memory else options.target) as scratch:
        folder, report = Path(scratch, "model"), Path(scratch, "memory")
        measured = command(tool, f"s3://models/{work.model.name}", folder, endpoint, options)
        start = time.perf_counter()
        result = subprocess.run(["time", "-f", "%M", "-o", report, *measured], env=variables, capture_output=True)
        seconds = time.perf_counter() - start
        if result.returncode:
            raise SystemExit(f"{tool} failed: {result.stderr.decode()}")
        check(work.model, folder)
        return seconds, int(report.read_text()) / 1024


def measure(work: Work, port: int, options: argparse.Namespace) -> list[str]:
    """Returns a cell for each tool. They take turns, so that a slow spell of the machine hits all alike."""
    if work.is_for_memory:
        return [f"{run_once(tool, work, port, options)[1]:.0f} MiB" if tool == DEFAULT else "" for tool in TOOLS]
    # This fills MinIO's page cache.
    run_once(S5CMD, work, port, options)
    runs: dict[str, list[tuple[float, float]]] = {tool: [] for tool in TOOLS if tool not in options.without}
    for _ in range(options.runs):
        for tool, results in runs.items():
            results.append(run_once(tool, work, port, options))
    cells = dict.fromkeys(TOOLS, "")
    for tool, results in runs.items():
        times, peaks = zip(*results)
        print(f"{work.title}, {tool}:", *(f"{seconds:.3f}" for seconds in times), file=sys.stderr)
        cells[tool] = f"{statistics.median(times):#.3g} s, {max(peaks):.0f} MiB"
    return list(cells.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.downloads", description=__doc__)
    parser.add_argument("--salver", default="target/release/salver")
    parser.add_argument("--python", default=os.getenv("SALVER_TEST_STORAGE_PYTHON"), help="one with kserve-storage")
    parser.add_argument("--data", type=Path, default="target/bench", help="MinIO's folder, kept for the next run")
    parser.add_argument("--target", default="/dev/shm", help="where downloads go")
    parser.add_argument("--runs", type=int, default=5, help="with 0, the models are only uploaded")
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--without", nargs="+", choices=TOOLS, default=[])
    options = parser.parse_args()
    for program in "minio", "s5cmd", "curl", "time", options.salver, options.python or "--python":
        if not shutil.which(program):
            parser.error(f"cannot find {program}")

    options.data.mkdir(parents=True, exist_ok=True)
    works = [WORKS[name] for name in options.only]
    with minio(options.data / "minio") as store:
        for work in works:
            store.upload(work.model)
        os.sync()
        distant = throttle.start(store.port)
        print("| Work |", " | ".join(TOOLS), "|\n" + "|---" * (1 + len(TOOLS)) + "|")
        for work in works if options.runs else []:
            cells = measure(work, distant if work.is_distant else store.port, options)
            print(f"| {work.title} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
