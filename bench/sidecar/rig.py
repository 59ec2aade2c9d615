"""The server and the sink, which are one nginx, and the means to watch a process."""

import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

# The benchmark has a network to itself, so these are free.
AGENT, SERVER, SINK = 9081, 8080, 8090
BATCH = 32
ONE, MANY = "/v1/models/one:predict", "/v1/models/many:predict"

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_temp_path .;
    proxy_temp_path .;
    fastcgi_temp_path .;
    uwsgi_temp_path .;
    scgi_temp_path .;
    default_type application/json;
    keepalive_requests 1000000000;
    log_format byte "";
    server {{
        listen 127.0.0.1:{server} backlog=4096;
        access_log {folder}/server byte buffer=64k flush=100ms;
        location = {one} {{ return 200 '{{"predictions":[0]}}'; }}
        location = {many} {{ return 200 '{predictions}'; }}
    }}
    server {{
        listen 127.0.0.1:{sink} backlog=4096;
        access_log {folder}/sink byte buffer=64k flush=100ms;
        return 202;
    }}
}}
"""


@contextmanager
def running(command: Sequence[str], port: int, core: int, env: Mapping[str, str]) -> Iterator[int]:
    """Yields its ID once it listens. Its own log goes nowhere, which is cheaper than a pod's pipe."""
    pinned = ["taskset", "-c", str(core), *command]
    env = {"PATH": os.environ["PATH"], **env}
    with subprocess.Popen(pinned, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 30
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
def nginx(folder: Path, core: int) -> Iterator[int]:
    """Each call that it gets adds a byte to the file `server` or `sink`."""
    predictions = json.dumps({"predictions": list(range(BATCH))})
    config = _NGINX.format(server=SERVER, sink=SINK, one=ONE, many=MANY, predictions=predictions, folder=folder)
    (folder / "nginx.conf").write_text(config)
    with running(["nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"], SINK, core, {}) as pid:
        yield pid


def calls(folder: Path) -> tuple[int, int]:
    """How many calls the server and the sink have had, once no more are coming."""
    last = (-1, -1)
    while True:
        time.sleep(0.3)
        now = (folder / "server").stat().st_size, (folder / "sink").stat().st_size
        if now == last:
            return now
        last = now


def predict(path: str, body: str) -> list[int]:
    with closing(http.client.HTTPConnection("127.0.0.1", AGENT, timeout=30)) as connection:
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        return list(json.load(connection.getresponse())["predictions"])


def cpu_seconds(pid: int) -> float:
    """User and system time, of all its threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    """The most that was resident, pages of the program included."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024
