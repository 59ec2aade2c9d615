"""Stands between the operators and the real API server, and makes some of their requests fail."""

import collections
import contextlib
import json
import socket
import ssl
import threading
from http.client import HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def status(code):
    reason = {409: "Conflict", 410: "Expired", 429: "TooManyRequests"}.get(code, "InternalError")
    return {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": f"injected {code}"}


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, host, ca_file, token):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host, self.tls, self.token = host, ssl.create_default_context(cafile=ca_file), token
        self.dice, self.rate, self.injected, self.watches = None, 0, collections.Counter(), {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def disturb(self, dice, rate):
        self.dice, self.rate, self.injected = dice, rate, collections.Counter()

    def calm(self):
        self.rate = 0
        return self.injected

    def expire_watches(self):
        for handler, upstream in list(self.watches.items()):
            handler.is_expired = True
            with contextlib.suppress(OSError):
                socket.socket.shutdown(upstream, socket.SHUT_RDWR)

    def fault(self, method):
        """A status code, and whether the request takes effect all the same, as when its response is lost."""
        if not self.rate or self.dice.random() >= self.rate:
            return None, True
        code = self.dice.choice([429, 500] if method == "GET" else [409, 429, 500, 500])
        self.injected[code] += 1
        return code, code == 500 and method != "GET" and self.dice.random() < 0.5

    def handle_error(self, *_):
        """An operator that is killed breaks its connections."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    upstream, is_expired = None, False

    def log_message(self, *_):
        pass

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        code, is_passed_on = self.server.fault(self.command)
        if is_passed_on:
            self.upstream = self.upstream or HTTPSConnection(self.server.host, context=self.server.tls)
            headers = {name: self.headers[name] for name in ("Content-Type", "Accept") if name in self.headers}
            self.upstream.request(self.command, self.path, body, {**headers, "Authorization": self.server.token})
            response = self.upstream.getresponse()
            if "watch=true" in self.path and response.status == 200:
                return self.stream(response)
            body = response.read()
        if code:
            body = json.dumps(status(code)).encode()
        self.send_response(code or response.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def stream(self, response):
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        self.server.watches[self] = self.upstream.sock
        with contextlib.suppress(OSError, HTTPException):
            for line in response:
                if self.is_expired or not line.endswith(b"\n"):
                    break
                self.wfile.write(line)
        del self.server.watches[self]
        self.upstream.close()
        if self.is_expired:
            self.server.injected[410] += 1
            self.wfile.write(json.dumps({"type": "ERROR", "object": status(410)}).encode() + b"\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay
