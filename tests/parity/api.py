"""A small client of the API server that $KUBECONFIG names."""

from __future__ import annotations

import base64
import json
import os
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from http.client import HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any

from .objects import CLUSTER_SCOPED, Object, plural, read

# Only a run that fails waits this long.
PATIENCE = 300
APPLY = {"Content-Type": "application/apply-patch+yaml"}


class Refused(Exception):
    """The API server, or a webhook behind it, said no."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def until(what: str, holds: Callable[[], object]) -> None:
    deadline, last = time.monotonic() + PATIENCE, ""
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except (Refused, OSError) as error:
            last = f": {error}"
        time.sleep(0.03)
    raise TimeoutError(f"gave up waiting for {what}{last}")


def collection(api_version: str, kind: str, namespace: str | None = None) -> str:
    scope = f"/namespaces/{namespace}" if namespace and kind not in CLUSTER_SCOPED else ""
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}{scope}/{plural(kind)}"


def address(obj: Object) -> str:
    metadata = obj["metadata"]
    return f"{collection(obj['apiVersion'], obj['kind'], metadata.get('namespace'))}/{metadata['name']}"


class Api:
    def __init__(self) -> None:
        [config] = read(Path(os.environ["KUBECONFIG"]))
        cluster = config["clusters"][0]["cluster"]
        self._host = cluster["server"].removeprefix("https://")
        self._tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        self._headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}", "User-Agent": "parity"}
        self._thread = threading.local()

    def send(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> HTTPResponse:
        """A `body` of bytes goes as it is. The caller reads the answer."""
        if not hasattr(self._thread, "connection"):
            self._thread.connection = HTTPSConnection(self._host, context=self._tls)
        connection: HTTPSConnection = self._thread.connection
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {**self._headers, "Content-Type": media, **(headers or {})}
        try:
            connection.request(method, path, payload, headers)
            return connection.getresponse()
        except (ConnectionError, ssl.SSLEOFError, HTTPException):
            # The server closes a connection that has been idle.
            connection.close()
            connection.request(method, path, payload, headers)
            return connection.getresponse()

    def call(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Object:
        response = self.send(method, path, body, headers)
        text = response.read().decode()
        if response.status >= 400:
            raise Refused(response.status, json.loads(text)["message"] if text.startswith("{") else text.strip())
        answer: Object = json.loads(text)
        return answer

    def create(self, obj: Object) -> Object:
        """As kubectl does, asks that unknown fields be refused."""
        return self.call("POST", f"{address(obj).rpartition('/')[0]}?fieldValidation=Strict", obj)

    def patch(self, obj: Object, patch: Object, subresource: str = "") -> Object:
        return self.call("PATCH", f"{address(obj)}{subresource}?fieldValidation=Strict", patch)

    def put(self, obj: Object) -> Object:
        """Creates `obj`, or merges it into the one that exists."""
        try:
            return self.create(obj)
        except Refused as refusal:
            if refusal.code != 409:
                raise
            return self.patch(obj, obj)

    def apply(self, obj: Object) -> Object:
        return self.call("PATCH", f"{address(obj)}?fieldManager=user&force=true", obj, APPLY)

    def delete(self, obj: Object) -> None:
        self.call("DELETE", address(obj))

    def watch(self, api_version: str, kind: str) -> Iterator[Object]:
        """Events in all namespaces, without end. It takes over the calling thread's connection."""
        version = "0"
        while True:
            response = self.send("GET", f"{collection(api_version, kind)}?watch=1&resourceVersion={version}")
            if response.status == 429:
                # The server is still filling its cache of a new kind.
                response.read()
                time.sleep(0.3)
            for event in map(json.loads, response):
                if response.status != 200 or event["type"] == "ERROR":
                    raise Refused(response.status, f"watching {kind}: {event}")
                version = event["object"]["metadata"]["resourceVersion"]
                yield event
