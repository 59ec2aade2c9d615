"""A model server that starts in a moment. It doubles numbers, streams tokens, and calls others from inside its pod."""

import json
import os
import signal
import socket
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

lock = threading.Lock()
active = working = most_working = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def log_message(self, *_):
        pass

    def respond(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        self.wfile.flush()

    def do_GET(self):
        self.respond({"data": [{"id": os.environ["MODEL"]}]} if "MODEL" in os.environ else {})

    def do_POST(self):
        global active, working, most_working
        with lock:
            active, working = active + 1, working + 1
            most_working = max(most_working, working)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(request.get("seconds", 0))
        with lock:
            working -= 1
        if "url" in request:
            self.respond(json.load(urllib.request.urlopen(request["url"], b'{"instances": [1]}')))
        elif "messages" in request:
            self.chat(request)
        else:
            doubled = [2 * number for number in request["instances"]]
            about = {"mark": os.environ["MARK"], "pod": socket.gethostname(), "most": most_working}
            self.respond({"predictions": doubled, "trace": self.headers["traceparent"], **about})
        with lock:
            active -= 1

    def chat(self, request):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for token in [os.environ["MARK"], request["model"]]:
            chunk = {"model": request["model"], "choices": [{"index": 0, "delta": {"content": token}}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            self.wfile.flush()
            time.sleep(request.get("pause", 0))
        self.wfile.write(b"data: [DONE]\n\n")
        self.wfile.flush()


def stop(*_):
    # Most servers finish their requests first. One that does not shows whether any was on its way.
    while "ABRUPT" not in os.environ and active:
        time.sleep(0.01)
    os._exit(0)


signal.signal(signal.SIGTERM, stop)
ThreadingHTTPServer.request_queue_size = 1024
ThreadingHTTPServer.address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET
ThreadingHTTPServer(("", int(os.environ.get("PORT", 8000))), Handler).serve_forever()
