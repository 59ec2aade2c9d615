"""What the benchmarks of the request path share: pinned processes, nginx, wrk, and the means to watch a process."""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# What is measured has a core to itself. The load and the backends share the other.
OTHER_CORE, OWN_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

_NGINX = """
user root; daemon off; master_process off; pid nginx.pid; worker_rlimit_nofile 32768;
events { worker_connections 16384; }
http {
  access_log off; default_type application/json; keepalive_requests 1000000000; client_max_body_size 0;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  %s
}
"""


def require(parser: argparse.ArgumentParser, *programs: str) -> None:
    for program in "nginx", "wrk", "taskset", "unshare", "ip", *programs:
        if not shutil.which(program):
            parser.error(f"cannot find {program}")
    if OWN_CORE == OTHER_CORE:
        parser.error("it needs two cores")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def leave_the_network(module: str) -> None:
    """KServe's programs listen on every interface, so the benchmark moves to a network that has only loopback."""
    if "SALVER_OWN_NETWORK" not in os.environ:
        command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", module, *sys.argv[1:]]
        os.execvpe(command[0], command, {**os.environ, "SALVER_OWN_NETWORK": "yes"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@contextmanager
def running(command: Sequence[str], port: int, core: int, **env: str) -> Iterator[int]:
    """Yields its ID once it listens. Its log goes nowhere, which is cheaper than a pod's pipe."""
    pinned, env = ["taskset", "-c", str(core), *command], {"PATH": os.environ["PATH"], **env}
    with subprocess.Popen(pinned, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while not _listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"this did not start: {' '.join(command)}")
                time.sleep(0.02)
            yield process.pid
        finally:
            process.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(folder: Path, http: str, port: int, core: int = OTHER_CORE) -> Iterator[int]:
    """`http` is the inside of that block."""
    config = folder / f"nginx-{port}.conf"
    config.write_text(_NGINX % http)
    with running(["nginx", "-p", f"{folder}/", "-c", str(config), "-e", "stderr"], port, core) as pid:
        yield pid


@dataclass(frozen=True)
class Load:
    requests: int
    p99_microseconds: int


def wrk(url: str, body: str, connections: int, seconds: int, folder: Path, pause: str = "", lua: str = "") -> Load:
    """POSTs, all of which must succeed. `pause` is Lua for the milliseconds between an answer and the next request."""
    script = folder / "load.lua"
    script.write_text(
        f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [==[{body}]==]\n'
        'function done(all, latency) print(all.requests .. " requests, p99 " .. latency:percentile(99)) end\n'
        + (f"function delay() return {pause} end\n" if pause else "")
        + lua
    )
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", str(script)]
    report = subprocess.check_output(["taskset", "-c", str(OTHER_CORE), "wrk", *flags, url], text=True)
    found = re.search(r"([1-9]\d*) requests, p99 (\d+)", report)
    if not found or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"requests failed:\n{report}")
    return Load(int(found[1]), int(found[2]))


def cpu_seconds(pid: int) -> float:
    """User and system time, of all its threads."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    """The most that was resident, pages of the program included."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    print("|---" * len(titles) + "|")
