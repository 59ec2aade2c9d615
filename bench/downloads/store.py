"""A MinIO on loopback, and the models in it."""

import base64
import http.client
import json
import os
import random
import socket
import subprocess
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

USER, PASSWORD = "benchmark", "benchmark"
# Its length is odd, so that a part in the wrong place shows.
BLOCK = random.Random(0).randbytes((1 << 20) + 1)


@dataclass(frozen=True)
class Model:
    name: str
    files: int
    size: int
    # Whether it is uploaded with a CRC32, as the AWS SDKs do. Without one, only the MD5 in its ETag can be checked.
    has_crc: bool = True

    def names(self) -> list[str]:
        return [f"{number:04}.bin" for number in range(self.files)]


def content(size: int) -> Iterator[bytes]:
    for offset in range(0, size, len(BLOCK)):
        yield BLOCK[: size - offset]


@cache
def crc(size: int) -> int:
    value = 0
    for block in content(size):
        value = zlib.crc32(block, value)
    return value


def check(model: Model, folder: Path) -> None:
    """Fails unless the folder holds exactly the model."""
    if sorted(path.name for path in folder.iterdir()) != model.names():
        raise SystemExit(f"{folder} does not hold the files of {model.name}")
    for path in folder.iterdir():
        with path.open("rb") as file:
            if any(file.read(len(block)) != block for block in content(model.size)) or file.read(1):
                raise SystemExit(f"{path} is not what was uploaded")


class Store:
    def __init__(self, port: int) -> None:
        self.port = port

    def status(self, method: str, path: str, size: int = 0, headers: tuple[tuple[str, str], ...] = ()) -> int:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, content(size), {"content-length": str(size), **dict(headers)})
            return connection.getresponse().status

    def open_bucket(self) -> None:
        """Lets anyone upload, which spares this script a signer. The tools that are measured do sign."""
        statement = {"Effect": "Allow", "Principal": "*", "Action": ["s3:*"], "Resource": ["arn:aws:s3:::models/*"]}
        put = ["curl", "--silent", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{USER}:{PASSWORD}"]
        put += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--noproxy", "*", "--output", os.devnull]
        bucket = f"http://127.0.0.1:{self.port}/models"
        subprocess.run([*put, bucket], check=True)
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        subprocess.run([*put, "--fail", "--data", policy, f"{bucket}?policy="], check=True)

    def upload(self, model: Model) -> None:
        """Does nothing if an earlier run has uploaded it."""
        done = f"/models/uploaded/{model.name}"
        if self.status("HEAD", done) == 200:
            return
        checksum = ("x-amz-checksum-crc32", base64.b64encode(crc(model.size).to_bytes(4, "big")).decode())

        def put(name: str) -> int:
            return self.status("PUT", f"/models/{model.name}/{name}", model.size, (checksum,) if model.has_crc else ())

        with ThreadPoolExecutor(4) as pool:
            if set(pool.map(put, model.names())) != {200} or self.status("PUT", done) != 200:
                raise SystemExit(f"MinIO refused {model.name}; is its disk full?")

    def is_ready(self) -> bool:
        try:
            return self.status("GET", "/minio/health/cluster") == 200
        except OSError:
            return False


@contextmanager
def minio(data: Path) -> Iterator[Store]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        store = Store(free.getsockname()[1])
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    # Its scanner would take processor time from whichever tool happens to be running.
    settings["MINIO_SCANNER_SPEED"] = "slowest"
    command = ["minio", "server", str(data), "--quiet", "--address", f"127.0.0.1:{store.port}"]
    with subprocess.Popen(command, env={**os.environ, **settings}, stdout=subprocess.DEVNULL) as process:
        try:
            while not store.is_ready():
                if process.poll() is not None:
                    raise SystemExit("MinIO did not start")
                time.sleep(0.1)
            store.open_bucket()
            yield store
        finally:
            process.kill()
