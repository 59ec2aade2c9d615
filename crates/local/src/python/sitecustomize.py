"""Loaded by each Python that `salver serve` starts: a server that asks for every address gets 127.0.0.1.

If it asks for a port that it would have in its container, it also gets the free port that stands in for that one.
And uvicorn, which MLServer and the LLM engines use, takes no requests from web pages on that port.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

LOOPBACK = "127.0.0.1"
PORTS: dict[str, int] = json.loads(os.environ.get("SALVER_PORTS", "{}"))


def confine_sockets() -> None:
    bind = socket.socket.bind

    def bind_to_loopback(self: socket.socket, address: Any) -> None:
        # Port 0 is left alone: clients bind it before they connect elsewhere.
        if isinstance(address, tuple) and len(address) > 1 and address[0] in ("", "0.0.0.0", "::") and address[1]:
            port = PORTS.get(str(address[1]), address[1])
            if self.family == socket.AF_INET:
                address = (LOOPBACK, port)
            elif self.family == socket.AF_INET6:
                only_v6 = self.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
                address = ("::1" if only_v6 else f"::ffff:{LOOPBACK}", port)
        bind(self, address)

    socket.socket.bind = bind_to_loopback  # type: ignore[assignment, method-assign]


def confine_grpc_server(server: Any) -> None:
    add_port = server.add_insecure_port

    def add_loopback_port(self: Any, address: str) -> Any:
        host, _, port = address.rpartition(":")
        return add_port(self, f"{LOOPBACK}:{PORTS.get(port, port)}" if host in ("[::]", "0.0.0.0") else address)

    server.add_insecure_port = add_loopback_port


def is_from_web_page(scope: Any) -> bool:
    """Salver checks the requests that it forwards, and their `Host` has Salver's port. A page cannot choose that."""
    headers = dict(scope["headers"])
    host, _, port = headers.get(b"host", b"").decode("latin-1").rpartition(":")
    is_direct = port == str((scope.get("server") or (None, None))[1])
    return is_direct and (b"origin" in headers or host not in (LOOPBACK, "localhost"))


def guard_uvicorn(config: Any) -> None:
    load = config.load

    def load_guarded(self: Any) -> None:
        load(self)
        app = self.loaded_app

        async def guarded(scope: Any, receive: Any, send: Any) -> None:
            if scope["type"] == "lifespan" or not is_from_web_page(scope):
                await app(scope, receive, send)
            elif scope["type"] == "websocket":
                await send({"type": "websocket.close"})
            else:
                await send({"type": "http.response.start", "status": 403})
                await send({"type": "http.response.body"})

        self.loaded_app = guarded

    config.load = load_guarded


class PatchingFinder:
    """Changes a class of each of these modules, if and when that is imported. gRPC is here since it binds in C."""

    PATCHES: dict[str, tuple[str, Callable[[Any], None]]] = {
        "grpc._server": ("_Server", confine_grpc_server),
        "grpc.aio._server": ("Server", confine_grpc_server),
        "uvicorn.config": ("Config", guard_uvicorn),
    }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in self.PATCHES else None
        if spec is not None:
            execute, (class_name, patch) = spec.loader.exec_module, self.PATCHES[name]

            def execute_and_patch(module: Any) -> None:
                execute(module)
                if hasattr(module, class_name):
                    patch(getattr(module, class_name))

            spec.loader.exec_module = execute_and_patch
        return spec


def run_shadowed_sitecustomize() -> None:
    """Some Pythons, such as Homebrew's, rely on a module of this name."""
    elsewhere = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, elsewhere)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


confine_sockets()
sys.meta_path.insert(0, PatchingFinder())
run_shadowed_sitecustomize()
