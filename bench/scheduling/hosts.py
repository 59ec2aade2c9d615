"""Hosts on the cluster's bridge. The simulator listens on every address, and gateways know each other by theirs."""

import http.client
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

# See tests/testcluster.
BRIDGE, SUBNET = "node0", "10.200.0"


@dataclass(frozen=True)
class Host:
    address: str
    enter: tuple[str, ...] = ()


HERE = Host("127.0.0.1")


def ip(words: str, host: Host = HERE) -> None:
    subprocess.run([*host.enter, "ip", *words.split()], check=True)


def add(number: int) -> Host:
    """It lasts until the cluster goes down, which ends the process that holds its network."""
    hold = ["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"]
    holder = subprocess.Popen(hold, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert holder.stdout
    holder.stdout.readline()
    host = Host(f"{SUBNET}.{number}", ("nsenter", f"--target={holder.pid}", "--net"))
    ip(f"link add host{number} type veth peer eth0 netns {holder.pid}")
    ip(f"link set host{number} master {BRIDGE} up")
    for words in "link set lo up", "link set eth0 up", f"address add {host.address}/24 dev eth0":
        ip(words, host)
    ip(f"route add default via {SUBNET}.1", host)
    return host


@dataclass(frozen=True)
class Process:
    popen: "subprocess.Popen[bytes]"
    host: Host
    log: Path

    def kill(self) -> None:
        """With its children: a real engine has some."""
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)

    def await_ok(self, port: int, path: str, body: str = "", key: str = "", seconds: float = 60) -> None:
        deadline = time.monotonic() + seconds
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
        while self.popen.poll() is None and time.monotonic() < deadline:
            connection = http.client.HTTPConnection(self.host.address, port, timeout=30)
            with suppress(OSError, http.client.HTTPException), closing(connection):
                connection.request("POST" if body else "GET", path, body or None, headers)
                response = connection.getresponse()
                response.read()
                if response.status == 200:
                    return
            time.sleep(0.05)
        raise SystemExit(f"{self.log.stem} never answered {path}:\n{self.log.read_text()[-3000:]}")


@contextmanager
def running(command: Sequence[str], host: Host, log: Path, **env: str) -> Iterator[Process]:
    """No core is its own: each program here is idle most of the time, and should wake wherever there is room."""
    words, env = [*host.enter, *command], {"PATH": os.environ["PATH"], **env}
    with log.open("w") as out, subprocess.Popen(words, env=env, stdout=out, stderr=out, start_new_session=True) as it:
        process = Process(it, host, log)
        try:
            yield process
        finally:
            process.kill()
