"""What the tests of the sidecar share. Everything listens on loopback."""

import http.client
import http.server
import itertools
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from collections import namedtuple

# Only a failing test waits this long.
PATIENCE = 60
PREDICT = "/v1/models/m:predict"
NEVER = 3_600_000
Message = namedtuple("Message", "method path headers body")
Response = namedtuple("Response", "status headers body")
_taken = itertools.count(os.getpid() % 50 * 50)


def free_port():
    """It is below those that the kernel hands out, so no connection takes it first."""
    while True:
        port = 30_000 + next(_taken) % 2500
        if not listens(port):
            return port


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(what, attempt):
    deadline = time.monotonic() + PATIENCE
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def call(port, path=PREDICT, body=None, headers=None):
    """A GET, or a POST of bytes, of an iterator of chunks, or of a dictionary as JSON."""
    headers = dict(headers or {})
    if isinstance(body, dict):
        body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()


def read_parquet(content):
    """Its columns with their types, and its rows, as Arrow's C++ reader sees them."""
    script = """import json, sys, pyarrow.parquet as pq
table = pq.ParquetFile(sys.argv[1]).read()
print(json.dumps([[[field.name, str(field.type), field.nullable] for field in table.schema], table.to_pylist()]))"""
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        return json.loads(subprocess.check_output([os.environ["SALVER_TEST_PARQUET_PYTHON"], "-c", script, file.name]))


def echo(message):
    """A model whose prediction for each instance is the instance."""
    is_prediction = message.path.partition("?")[0].endswith(":predict")
    return 200, {"predictions": json.loads(message.body)["instances"]} if is_prediction else {}


class Recorder(http.server.ThreadingHTTPServer):
    """Keeps each request, and responds with the status, body and any headers that `respond` returns."""

    request_queue_size = 512

    def __init__(self, respond, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.seen, self.port = respond, [], self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def wait(self, count):
        eventually(f"{count} requests", lambda: len(self.seen) >= count)
        return self.seen

    def handle_error(self, request, address):
        """Several tests hang up on it."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:-2]
            if not size:
                break
        message = Message(self.command, self.path, self.headers, body)
        self.server.seen.append(message)
        status, body, *headers = self.server.respond(message)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_CONNECT = do_GET

    def log_message(self, *arguments):
        pass


class Agent:
    def __init__(self, process, log, port, metrics_port):
        self.process, self._log, self.port, self._metrics_port = process, log, port, metrics_port

    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def count(self, name):
        lines = call(self._metrics_port, "/metrics").body.decode().splitlines()
        return next(int(line.split()[-1]) for line in lines if line.startswith(f"salver_agent_{name} "))

    def dropped(self, reason):
        return self.count(f'log_dropped_total{{reason="{reason}"}}')

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)


class Case(unittest.TestCase):
    maxDiff = None

    def serve(self, respond=lambda _: (200, b""), tls=None):
        server = Recorder(respond, tls)
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return server

    def gate(self):
        """Something for a server to wait on, which opens when the test ends."""
        gate = threading.Event()
        self.addCleanup(gate.set)
        return gate

    def folder(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return folder.name

    def start(self, command, env=None, **options):
        """It gets none of this process's variables, so no credential or proxy of the user's."""
        log = tempfile.TemporaryFile()
        env = {"PATH": os.environ["PATH"], **(env or {})}
        process = subprocess.Popen(list(map(str, command)), env=env, stdout=log, stderr=log, **options)
        for cleanup in log.close, process.wait, process.kill:
            self.addCleanup(cleanup)
        return process, log

    def agent(self, server_port, *flags, env=None, wait=True):
        """Salver, called with bare flags as KServe calls its agent."""
        port, metrics_port = free_port(), free_port()
        own = ["--port", port, "--metrics-port", metrics_port, "--address=127.0.0.1", "--component-port", server_port]
        own += [] if "--drain-period" in flags else ["--drain-period=0"]
        agent = Agent(*self.start([os.environ["SALVER"], *flags, *own], env), port, metrics_port)
        if wait:
            eventually("the agent", lambda: listens(port) or agent.process.poll() is not None)
            self.assertIsNone(agent.process.poll(), agent.log())
        return agent
