"""A model server for the commands that call models: `server.py HOST PORT`.

`sum` adds up a row, `echo` returns its text, and `chatty` streams the messages that it got. The file
`/slow.joblib` takes over a minute to download.
"""

import json
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGES = {
    "/health": {},
    "/v1/models": {"models": ["sum", "echo"], "data": [{"id": "chatty"}, {"id": "adapter", "parent": "chatty"}]},
    "/v1/models/sum": {"ready": True},
    "/v1/models/echo": {"ready": True},
    "/v1/models/named": {"ready": True},
    "/v2/models/named": {"name": "named", "inputs": [{"name": "top_speed"}, {"name": "age"}]},
    # As the gateway responds for a sleeping server of V2.
    "/v1/models/tensor": {"ready": True},
    "/v2/models/tensor": {"name": "tensor", "inputs": []},
}
# A row that begins with one of these gets that status once.
PASSING = {429, 503}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        if self.path == "/slow.joblib":
            return self.trickle()
        if self.path == "/v2/models/spent":
            self.send_response(429)
            self.send_header("Retry-After", "3600")
            return self.end_headers()
        self.respond(200 if self.path in PAGES else 404, PAGES.get(self.path, {"error": "no such path"}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/v1/chat/completions":
            return self.chat(request)
        if self.path == "/v1/completions":
            return self.respond(200, request)
        if self.path == "/v2/models/tensor/infer":
            return self.respond(200, {"outputs": request["inputs"]})
        rows = request.get("instances")
        if self.path in ("/v1/models/echo:predict", "/v1/models/named:predict"):
            return self.respond(200, {"predictions": rows})
        if self.path != "/v1/models/sum:predict":
            return self.respond(404, {"error": "no such model"})
        if rows[0][0] in PASSING:
            PASSING.remove(rows[0][0])
            return self.respond(rows[0][0], {"error": "busy"})
        # Later requests overtake some.
        time.sleep(0.02 if rows[0][0] in range(0, 10000, 3) else 0)
        try:
            self.respond(200, {"predictions": [sum(row) for row in rows]})
        except TypeError:
            self.respond(400, {"error": "a value is no number\x1b[2J"})

    def trickle(self):
        self.send_response(200)
        self.send_header("Content-Length", str(100 << 20))
        self.end_headers()
        with suppress(OSError):
            for _ in range(800):
                self.wfile.write(bytes(128 << 10))
                time.sleep(0.1)

    def chat(self, request):
        said = [message["content"] for message in request["messages"]]
        if said[-1] == "refuse":
            return self.respond(400, {"error": {"message": "the prompt is too long"}})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.event({"reasoning": "Hm."})
        self.event({"content": f"{request['model']} heard: "})
        if said[-1] == "break":
            return None
        if said[-1] == "stall":
            time.sleep(600)
        self.event({"content": "\x1b]0;title\x07\x9b2J\rgone é" if said[-1] == "escape" else " | ".join(said)})
        self.event({}, "length" if "max_tokens" in request else "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def event(self, delta, finish_reason=None):
        event = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
        # A byte at a time, so that lines and characters arrive in pieces.
        for byte in f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n".encode():
            self.wfile.write(bytes([byte]))


server = ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler)
print("listening", flush=True)
server.serve_forever()
