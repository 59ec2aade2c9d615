"""The memory and the descriptors of one process, under loads that its limits allow."""

import json
import os
import resource
import select
import socket
import subprocess
import threading
import unittest
from pathlib import Path

from targets import Serve, call, container, llm, service, until

KIB, MIB = 1 << 10, 1 << 20
resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))


class Resources(unittest.TestCase):
    def start(self, *manifests, **process):
        self.serve = Serve(list(manifests), **process)
        self.addCleanup(self.serve.close)
        self.process, self.address = self.serve.process, self.serve.address

    def memory(self, field):
        """In MiB. VmRSS is what it has, and VmHWM the most that it has had."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) // KIB

    def open(self, text):
        host, port = self.address.split(":")
        connection = socket.create_connection((host, int(port)), timeout=200)
        self.addCleanup(connection.close)
        connection.sendall(text)
        return connection

    def fill_and_empty(self, waiting_paths, reading_path, least_admitted):
        """Leaves small bodies waiting and four large ones unfinished, and then drops them all."""

        def post(path, length, sent):
            return self.open(f"POST {path} HTTP/1.1\r\ncontent-length: {length}\r\n\r\n".encode() + b" " * sent)

        connections = [post(reading_path, 50 * MIB, 50 * MIB - 1) for _ in range(4)]
        connections += [post(waiting_paths[index % len(waiting_paths)], 250 * KIB, 250 * KIB) for index in range(1900)]
        until("the bodies to be read", lambda: self.memory("VmRSS") > 500)
        responded = select.poll()
        for connection in connections:
            responded.register(connection, select.POLLIN)
        self.assertLess(len(responded.poll(1000)), 1900 - least_admitted, "too few are within the budgets")
        self.assertLess(self.memory("VmHWM"), 900)
        for connection in connections:
            connection.close()
        until("the memory to be given back", lambda: self.memory("VmRSS") < 250)

    def test_full_budgets_fit_in_a_gateways_pod_and_are_given_back(self):
        stuck = [container("stuck", LOADS_FOR="3600")]
        self.start(*[service(f"s{index}", minReplicas=0, containers=stuck) for index in range(5)], llm("chat", "chat"))
        self.fill_and_empty([f"/default/s{index}/x" for index in range(5)], "/v1/chat/completions", least_admitted=1500)

    def test_so_does_a_routers(self):
        silent = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.addCleanup(silent.close)
        steps = [{"serviceUrl": f"http://127.0.0.1:{silent.getsockname()[1]}/"}]
        graph = json.dumps({"nodes": {"root": {"routerType": "Sequence", "steps": steps}}})
        command = [os.environ["SALVER"], "router", "--listen=127.0.0.1:0", "--graph-json", graph, "--log=info"]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as self.process:
            try:
                self.address = json.loads(self.process.stderr.readline())["address"]
                threading.Thread(target=self.process.stderr.read, daemon=True).start()
                self.fill_and_empty(["/"], "/", least_admitted=1300)
            finally:
                self.process.kill()

    def test_the_largest_request_is_translated_in_a_few_times_its_size(self):
        table = service("table", containers=[container("table", PROTOCOL="v2")])
        self.start(table)
        self.serve.await_ready(table)
        row = json.dumps([1.5] * 20, separators=(",", ":"))
        body = '{"instances":[' + ",".join([row] * (63 * MIB // (len(row) + 1))) + "]}"
        status, response = call(self.serve.address, "/v1/models/table:predict", body)
        self.assertEqual(status, 200, response)
        self.assertGreater(response["predictions"][0], 60 * MIB)
        self.assertLess(self.memory("VmHWM"), 400)

    def test_800_streams_are_served_under_the_usual_soft_limit(self):
        plain = service("plain")
        self.start(plain, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 8192)))
        self.serve.await_ready(plain)
        streams = [self.open(b"GET /stream HTTP/1.1\r\nconnection: close\r\n\r\n") for _ in range(800)]
        self.assertEqual({stream.recv(12) for stream in streams}, {b"HTTP/1.1 200"})
        call(self.serve.address, "/release")
        self.assertTrue(all(stream.makefile("rb").read().endswith(b"()") for stream in streams))
