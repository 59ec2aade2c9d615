"""The processes of a run: nginx as every step, a router on a core of its own, and wrk."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlopen

# KServe's router has no flag for its port.
ROUTER, STEPS = "http://127.0.0.1:8080", "http://127.0.0.1:9000"

_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 4096; }
http {
  access_log off; default_type application/json; client_max_body_size 0; client_body_temp_path body;
  proxy_temp_path body; fastcgi_temp_path body; uwsgi_temp_path body; scgi_temp_path body;
  keepalive_requests 1000000000; open_file_cache max=8;
  server {
    listen 127.0.0.1:9000 backlog=4096; root .;
    location = /status { stub_status; }
    # nginx serves files to a GET alone.
    error_page 405 =200 $uri;
  }
}
"""


@dataclass(frozen=True)
class Result:
    per_second: float
    cpu_microseconds: float
    peak_mib: float
    # Connections that the router opened, for each 1,000 calls of a step.
    connections: float


@contextmanager
def running(command: list[str], core: int, ready: str) -> Iterator[int]:
    """Gives the process's id once `ready` answers. Its logs are written, and thrown away."""
    pinned = ["taskset", "--cpu-list", str(core), *command]
    with subprocess.Popen(pinned, stderr=subprocess.DEVNULL, env={"PATH": os.environ["PATH"]}) as process:
        try:
            for _ in range(1000):
                try:
                    urlopen(ready).close()
                    break
                except OSError:
                    time.sleep(0.02)
                if process.poll() is not None:
                    raise SystemExit(f"{command[0]} exited with {process.returncode}")
            yield process.pid
        finally:
            process.kill()


@contextmanager
def steps(folder: Path, answers: dict[str, bytes], core: int) -> Iterator[None]:
    """Answers a POST to /NAME with that entry of `answers`."""
    for name, body in {**answers, "nginx.conf": _NGINX.encode()}.items():
        (folder / name).write_bytes(body)
    with running(["nginx", "-e", "stderr", "-p", f"{folder}/", "-c", "nginx.conf"], core, f"{STEPS}/status"):
        yield


def ask(body: bytes) -> Any:
    with urlopen(ROUTER, body) as response:
        return json.load(response)


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _step_counts() -> tuple[int, int]:
    with urlopen(f"{STEPS}/status") as response:
        connections, _, requests = response.read().splitlines()[2].split()
    return int(connections), int(requests)


def _load(script: Path, core: int, connections: int, seconds: int) -> int:
    """Gives the number of requests, all of which succeeded."""
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", str(script)]
    report = subprocess.check_output(["taskset", "--cpu-list", str(core), "wrk", *flags, ROUTER], text=True)
    count = re.search(r"(\d+) requests in", report)
    if not count or not int(count[1]) or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"requests failed:\n{report}")
    return int(count[1])


def measure(pid: int, body: bytes, folder: Path, core: int, connections: int, seconds: int) -> Result:
    script = folder / "post.lua"
    script.write_text(
        f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [==[{body.decode()}]==]\n'
    )
    _load(script, core, connections, 1)
    cpu, (opened, called) = _cpu_seconds(pid), _step_counts()
    requests = _load(script, core, connections, seconds)
    cpu, (all_opened, all_called) = _cpu_seconds(pid) - cpu, _step_counts()
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    # One connection was for the counts themselves.
    churn = 1000 * (all_opened - opened - 1) / (all_called - called)
    return Result(requests / seconds, 1e6 * cpu / requests, int(peak) / 1024, churn)
