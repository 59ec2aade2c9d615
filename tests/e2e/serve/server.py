"""A custom container for the tests: `server.py ROLE`, on $PORT.

The roles v1 and v2 sum each row, in that protocol alone. A transformer doubles the rows before it calls the predictor,
and an explainer calls it as it is.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

parser = argparse.ArgumentParser()
parser.add_argument("role", choices=["v1", "v2", "transformer", "explainer"])
parser.add_argument("--http_port", type=int, default=os.environ["PORT"])
parser.add_argument("--model_name", default=os.environ.get("INFERENCE_SERVICE_NAME"))
parser.add_argument("--predictor_host")
options, _ = parser.parse_known_args()
V1, V2 = f"/v1/models/{options.model_name}", f"/v2/models/{options.model_name}"
released = threading.Event()


def predict(rows: list[list[int]]) -> Any:
    body = json.dumps({"instances": rows}).encode()
    request = urllib.request.Request(f"http://{options.predictor_host}{V1}:predict", body)
    return json.load(urllib.request.urlopen(request))["predictions"]


class Handler(BaseHTTPRequestHandler):
    def respond(self, value: Any, status: int = 200) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self) -> None:
        if self.path == (f"{V2}/ready" if options.role == "v2" else V1):
            self.respond({"ready": True})
        elif self.path == "/self":
            env = {name: value for name, value in os.environ.items() if name.startswith(("MY_", "STORAGE_URI"))}
            address = self.server.socket.getsockname()
            self.respond({"pid": os.getpid(), "args": sys.argv[2:], "env": env, "cwd": os.getcwd(), "address": address})
        elif self.path == "/stream":
            self.respond("first")
            released.wait()
            self.wfile.write(b"last")
        elif self.path == "/release":
            released.set()
            self.respond(None)
        else:
            self.respond({"error": "no such route"}, 404)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = (options.role, self.path)
        if route == ("v1", f"{V1}:predict"):
            mark = {"mark": os.environ["MY_MARK"]} if "MY_MARK" in os.environ else {}
            self.respond({"predictions": [sum(row) for row in body["instances"]], **mark})
        elif route == ("v2", f"{V2}/infer"):
            (count, width), data = body["inputs"][0]["shape"], body["inputs"][0]["data"]
            sums = [sum(data[row * width : (row + 1) * width]) for row in range(count)]
            self.respond({"outputs": [{"name": "sum", "datatype": "INT64", "shape": [count], "data": sums}]})
        elif route == ("transformer", f"{V1}:predict"):
            self.respond({"predictions": predict([[2 * value for value in row] for row in body["instances"]])})
        elif route == ("explainer", f"{V1}:explain"):
            self.respond({"explanations": [f"it sums to {total}" for total in predict(body["instances"])]})
        else:
            self.respond({"error": "no such route"}, 404)


print(f"starting as {options.role}")
# Every address, as servers in containers ask for. Salver must turn that into loopback.
ThreadingHTTPServer(("", options.http_port), Handler).serve_forever()
