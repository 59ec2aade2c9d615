"""A model server that tells what it was sent. It doubles numbers, and stands in for an LLM engine."""

import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MARK, NAME, STARTED = os.environ["MARK"], os.environ.get("INFERENCE_SERVICE_NAME"), time.time()
lock, released = threading.Lock(), threading.Event()
working = most_working = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def respond(self, status=200, **fields):
        seen = {"path": self.path, "callers": self.headers["X-Forwarded-For"]}
        seen["scheme"] = self.headers["X-Forwarded-Proto"]
        body = json.dumps({"id": f"resp_{MARK}", "mark": MARK, "started": STARTED, **seen, **fields}).encode()
        head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)

    def do_GET(self):
        if self.path == "/v1/models":
            self.respond(data=[{"id": os.environ.get("MODEL"), "max_model_len": 4096}])
        elif self.path == "/stream":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n(")
            released.wait()
            self.wfile.write(b")")
        elif self.path == "/release":
            released.set()
            self.respond()
        else:
            is_known = self.path == f"/v1/models/{NAME}" or not self.path.startswith(("/v1/models/", "/v2/"))
            self.respond(200 if is_known else 404)

    def do_POST(self):
        global working, most_working
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path.endswith("/infer"):
            return self.respond(outputs=[{"name": "y", "datatype": "INT64", "shape": [1], "data": [len(text)]}])
        if not self.path.endswith(":predict"):
            return self.respond(body=text)
        with lock:
            working += 1
            most_working = max(most_working, working)
        time.sleep(0.02)
        with lock:
            working -= 1
        instances = json.loads(text)["instances"]
        batch = len(instances) if "TELLS_BATCH" in os.environ else None
        self.respond(predictions=[batch or 2 * number for number in instances], most=most_working)


time.sleep(float(os.environ.get("LOADS_FOR", 0)))
ThreadingHTTPServer.request_queue_size = 1024
ThreadingHTTPServer(("", int(os.environ.get("PORT", 8000))), Handler).serve_forever()
