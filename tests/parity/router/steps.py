"""The service that every step calls. The path says how it answers, and it notes each call.

/echo/NAME      the body as it came
/wrap/NAME      {"predictions": [NAME, BODY]}
/say            what the query gives: `status`, `body`, `type`, `location`, and `after` a path that must be called first
/hang-up        no answer
/never          none for as long as the caller waits
"""

from __future__ import annotations

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ..objects import Object

# Each HTTP client has its own. The rest are compared.
_OF_THE_CLIENT = ("host", "user-agent", "accept-encoding", "referer")


def parsed(body: bytes) -> Any:
    """Equal for two spellings of the same JSON."""
    try:
        return {"json": json.loads(body)}
    except ValueError:
        return {"text": body.decode("latin-1")}


class Steps(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls: list[Object] = []
        self.answered: set[str] = set()
        self.changed = threading.Condition()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def take_calls(self) -> list[Object]:
        with self.changed:
            calls, self.calls, self.answered = self.calls, [], set()
        return calls


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Steps

    def do_POST(self) -> None:
        body, url = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path)
        names = {name.lower() for name in self.headers} - {*_OF_THE_CLIENT, "content-length"}
        headers = {name: self.headers.get_all(name) for name in names}
        with self.server.changed:
            self.server.calls.append({"call": f"{self.command} {self.path}", "headers": headers, **parsed(body)})
        way, _, name = url.path[1:].partition("/")
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        if way in ("hang-up", "never"):
            self.rfile.read(int(way == "never"))
            self.close_connection = True
            return
        if way == "wrap":
            body = json.dumps({"predictions": [name, parsed(body)]}).encode()
        with self.server.changed:
            self.server.changed.wait_for(lambda: "after" not in query or query["after"] in self.server.answered)
            self._answer(query, query.get("body", "{}").encode() if way == "say" else body)
            self.server.answered.add(url.path)
            self.server.changed.notify_all()

    do_GET = do_POST

    def _answer(self, query: dict[str, str], body: bytes) -> None:
        self.send_response(int(query.get("status", 200)))
        self.send_header("Content-Type", query.get("type", "application/json"))
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-From-Step", "yes")
        if "location" in query:
            self.send_header("Location", query["location"])
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
