"""The sidecar as a proxy, with the logger and the batcher on."""

import http.client
import json
import os
import queue
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import websockets.sync.client
import websockets.sync.server
from rig import PATIENCE, Case, call, echo, eventually, free_port, listens

PROBE = {"K-Network-Probe": "queue", "User-Agent": "kube-probe/1.34"}


class Proxying(Case):
    def full(self, port, *flags, **options):
        self.sink = self.serve()
        return self.agent(port, "--enable-batcher", "--max-latency=1", "--log-url", self.sink.url, *flags, **options)

    def logged(self, count):
        return sorted((event.headers["Ce-Type"].split(".")[-1], event.body) for event in self.sink.wait(count))

    def send(self, agent, data):
        caller = socket.create_connection(("127.0.0.1", agent.port), PATIENCE)
        self.addCleanup(caller.close)
        caller.sendall(data)
        return http.client.HTTPResponse(caller)

    def test_http1_and_http2_keep_their_path_and_headers(self):
        model = self.serve(lambda _: (201, b"made", {"X-Model": "m"}))
        agent = self.full(model.port)
        for version in "--http1.1", "--http2-prior-knowledge":
            curl = ["curl", "-qs", "--noproxy", "*", version, "-d", "rows", "-H", "Host: m.example"]
            curl += ["-H", "X-Forwarded-For: 192.0.2.1", "-i", f"http://127.0.0.1:{agent.port}/a%2Fb?c=d"]
            self.assertRegex(subprocess.check_output(curl, text=True), r"(?s) 201 .*x-model: m\n.*made$")
            _, path, headers, body = model.seen.pop()
            self.assertEqual((path, headers["Host"], body), ("/a%2Fb?c=d", "m.example", b"rows"))
            self.assertEqual(headers["X-Forwarded-For"], "192.0.2.1, 127.0.0.1")

    def test_an_event_stream_is_not_buffered_and_outlives_the_signal(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            agent = self.full(listener.getsockname()[1])
            response = self.send(agent, b"GET /stream HTTP/1.1\r\n\r\n")
            with listener.accept()[0] as model:
                model.recv(4096)
                model.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
                response.begin()
                self.assertEqual(response.read(9), b"data: 1\n\n")
                agent.process.terminate()
                eventually("the port to close", lambda: not listens(agent.port))
                model.sendall(b"data: 2\n\n")
        self.assertEqual(response.read(), b"data: 2\n\n")
        self.assertEqual(agent.process.wait(PATIENCE), 0)
        self.assertEqual(self.logged(2), [("request", b""), ("response", b"data: 1\n\ndata: 2\n\n")])

    def test_grpc_streams_both_ways_with_trailers(self):
        def shout(messages, context):
            yield from (message.upper() for message in messages)
            context.set_trailing_metadata([("verdict", "loud")])

        health = {b"\x0a\x02up": b"\x08\x01", b"\x0a\x04down": b"\x08\x02"}
        methods = {
            "Shout": grpc.stream_stream_rpc_method_handler(shout),
            "Fail": grpc.unary_unary_rpc_method_handler(lambda _, c: c.abort(grpc.StatusCode.NOT_FOUND, "no model")),
            "Check": grpc.unary_unary_rpc_method_handler(lambda request, _: health[request]),
        }
        handlers = [grpc.method_handlers_generic_handler(name, methods) for name in ("m", "grpc.health.v1.Health")]
        server = grpc.server(ThreadPoolExecutor(4), handlers)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self.addCleanup(server.stop, None)
        for service, status in ("down", 503), ("up", 200):
            agent = self.full(
                port,
                env={
                    "SERVING_READINESS_PROBE": json.dumps(
                        {"grpc": {"port": port, "service": service}, "timeoutSeconds": PATIENCE}
                    )
                },
            )
            self.assertEqual(call(agent.port, "/", headers=PROBE).status, status)

        with grpc.insecure_channel(f"127.0.0.1:{agent.port}", [("grpc.enable_http_proxy", 0)]) as channel:
            outgoing = queue.Queue()
            stream = channel.stream_stream("/m/Shout")(iter(outgoing.get, None), timeout=PATIENCE)
            for word in b"a", b"b":
                outgoing.put(word)
                self.assertEqual(next(stream), word.upper())
            outgoing.put(None)
            self.assertEqual((list(stream), dict(stream.trailing_metadata())), ([], {"verdict": "loud"}))
            framed = b"\0\0\0\0\1a\0\0\0\0\1b"
            self.assertEqual(self.logged(2), [("request", framed), ("response", framed.upper())])
            with self.assertRaisesRegex(grpc.RpcError, r"(?s)NOT_FOUND.*no model"):
                channel.unary_unary("/m/Fail")(b"", timeout=PATIENCE)
            server.stop(None).wait()
            with self.assertRaisesRegex(grpc.RpcError, r"(?s)UNAVAILABLE.*did not respond"):
                channel.unary_unary("/m/Fail")(b"", timeout=PATIENCE)

    def test_a_websocket_goes_both_ways(self):
        with websockets.sync.server.serve(lambda peer: peer.send(peer.recv() * 2), "127.0.0.1", 0) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            agent = self.full(server.socket.getsockname()[1])
            with websockets.sync.client.connect(f"ws://127.0.0.1:{agent.port}/chat", proxy=None) as client:
                client.send("ha")
                self.assertEqual(client.recv(PATIENCE), "haha")

    def test_oversized_slow_and_unanswerable_requests_are_told_why(self):
        agent = self.full(free_port())
        for data, status, cause in [
            (b"GET / HTTP/1.1\r\nX: %b\r\n\r\n" % (b"x" * 100_000), 431, ""),
            (b"POST / HTTP/1.1\r\nContent-Length: 2000000000\r\n\r\n", 413, "over the limit of 1024 MiB"),
            (b"POST /m:predict HTTP/1.1\r\nContent-Length: 200000000\r\n\r\n", 413, "over the limit of 128 MiB"),
            (b"POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\nlost", 502, "did not respond: Connection refused"),
            (b"GET / HTTP/1.1\r\nX-Slow:", 408, "did not arrive within 10 seconds"),
        ]:
            response = self.send(agent, data)
            response.begin()
            self.assertEqual(response.status, status)
            self.assertIn(cause, response.read().decode())
        self.assertEqual((self.logged(1), agent.count("server_failures_total")), ([("request", b"lost")], 1))

    def test_readiness_is_the_servers_until_the_signal_and_requests_outlast_it(self):
        status = 500
        model = self.serve(lambda message: (status if message.headers["X-Key"] == "k" else 404, b""))
        get = {"path": "/up", "port": model.port, "httpHeaders": [{"name": "X-Key", "value": "k"}]}
        probes = [{"httpGet": get, "timeoutSeconds": PATIENCE}, {"tcpSocket": {"port": "named"}}]
        agent = self.full(model.port, "--drain-period", "1h", env={"SERVING_READINESS_PROBE": json.dumps(probes)})
        result = call(agent.port, "/", headers=PROBE)
        self.assertEqual((result.status, model.seen[0].path), (503, "/up"))
        self.assertIn(b"its probe got 500", result.body)
        status = 200
        self.assertEqual(call(agent.port, "/", headers=PROBE).status, 200)
        agent.process.terminate()
        eventually("it to be unready", lambda: call(agent.port, "/", headers=PROBE).status == 503)
        self.assertEqual(call(agent.port, "/", headers={"X-Key": "k"}).status, 200)

    def test_the_port_opens_once_the_puller_has_loaded_its_models(self):
        gate, folder = self.gate(), Path(self.folder())
        model = self.serve(lambda message: (not message.path.endswith("/load") or gate.wait()) and echo(message))
        spec = {"storageUri": self.serve(lambda _: (200, b"weights")).url + "/model.bin"}
        (folder / "models.json").write_text(json.dumps([{"modelName": "m", "modelSpec": spec}]))
        flags = "--enable-puller", "--config-dir", folder, "--model-dir", folder / "models"
        os.mkdir(folder / "models")
        agent = self.full(model.port, *flags, wait=False)
        eventually("the load", lambda: any(seen.path == "/v2/repository/models/m/load" for seen in model.seen))
        self.assertEqual((folder / "models/m/model.bin").read_bytes(), b"weights")
        self.assertFalse(listens(agent.port))
        gate.set()
        eventually("the port", lambda: listens(agent.port))
        result = call(agent.port, body={"instances": [1]})
        self.assertEqual(list(json.loads(result.body).values())[::2], ["", [1]])
        self.assertEqual(self.logged(2), [("request", b'{"instances": [1]}'), ("response", result.body)])

    def test_a_bad_setting_is_named(self):
        for flags, cause in [
            (["--log-url", "kafka://me:SECRET@127.0.0.1"], "--log-url must start with http://"),
            (["--log-url", "s3://logs", "--log-store-path", "../up"], "--log-store-path"),
            (["--max-batchsize", "0"], "--max-batchsize"),
            (["--readiness-probe", '{"httpGet": "SECRET"}'], "is not a Kubernetes probe"),
        ]:
            agent = self.agent(free_port(), *flags, wait=False)
            self.assertNotEqual(agent.process.wait(PATIENCE), 0)
            self.assertIn(cause, agent.log())
            self.assertNotIn("SECRET", agent.log())
