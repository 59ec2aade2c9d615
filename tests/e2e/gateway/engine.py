"""An engine that speaks OpenAI's and Anthropic's APIs, counts its own tokens, and says who called it."""

import json
import os
import ssl
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROMPT_TOKENS = 7
lock, counted = threading.Lock(), {"input": 0, "output": 0}
# With this many slots, it queues requests and has metrics, as vLLM does.
SLOTS = int(os.environ.get("SLOTS", 0))
slots, under_way = threading.Semaphore(SLOTS or 1_000_000), set()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self, value, kind="application/json"):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        if body := json.dumps(value).encode() if value else b"":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def event(self, value):
        name = f"event: {value['type']}\n" if "type" in value else ""
        self.wfile.write(f"{name}data: {json.dumps(value)}\n\n".encode())

    def do_GET(self):
        if self.path != "/metrics" or not SLOTS:
            return self.respond(counted)
        running, waiting = min(len(under_way), SLOTS), max(len(under_way) - SLOTS, 0)
        self.respond(None, "text/plain")
        self.wfile.write(f"vllm:num_requests_running {running}\nvllm:num_requests_waiting {waiting}\n".encode())

    def finish(self):
        under_way.discard(self)
        super().finish()

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        caller = self.headers["X-Salver-Caller"]
        if "messages" in asked:
            under_way.add(self)
            with slots:
                return self.chat(asked, caller)
        secrets = self.headers["Authorization"] or self.headers["X-Api-Key"]
        seen = {"predictions": [caller], "secrets": secrets, "groups": self.headers["X-Salver-Groups"]}
        if "call" in asked:
            try:
                seen["called"] = json.load(urllib.request.urlopen(asked["call"], b"{}", 20))["predictions"]
            except urllib.error.HTTPError as error:
                seen["called"] = error.code
        self.respond(seen)

    def chat(self, asked, caller):
        count, is_anthropic = asked["max_tokens"], self.path == "/v1/messages"
        self.respond(None, "text/event-stream")
        with lock:
            counted["input"] += PROMPT_TOKENS
        if is_anthropic:
            usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": 0}
            self.event({"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}})
            self.event({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}})
        for _ in range(count):
            with lock:
                counted["output"] += 1
            time.sleep(asked.get("pause", 0))
            if is_anthropic:
                delta = {"type": "text_delta", "text": f"{caller} "}
                self.event({"type": "content_block_delta", "index": 0, "delta": delta})
            else:
                self.event({"choices": [{"index": 0, "delta": {"content": f"{caller} "}}]})
        if is_anthropic:
            self.event({"type": "message_delta", "delta": {}, "usage": {"output_tokens": count}})
        elif asked.get("stream_options", {}).get("include_usage"):
            self.event({"choices": [], "usage": {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": count}})


ThreadingHTTPServer.request_queue_size = 1024
server = ThreadingHTTPServer(("", int(os.environ.get("PORT", 8000))), Handler)
if folder := os.environ.get("CERTIFICATES"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{folder}/tls.crt", f"{folder}/tls.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
