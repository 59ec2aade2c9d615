"""The logger, with a sink of CloudEvents."""

import gzip
import json
import shutil
import socket
import ssl
import subprocess
import zlib
from datetime import datetime

from cloudevents.http import from_http
from rig import PREDICT, Case, call, echo, eventually, free_port

REQUEST, RESPONSE = (f"org.kubeflow.serving.inference.{kind}" for kind in ("request", "response"))
ROWS = {"instances": [[1, 2]]}


def parsed(messages):
    return sorted((from_http(dict(m.headers), m.body) for m in messages), key=lambda event: event["type"])


class Events(Case):
    def test_both_events_parse_with_the_sdk(self):
        sink, note = self.serve(), 'two, "lines"\nof 猫'
        agent = self.agent(
            self.serve(echo).port,
            *("--log-url", sink.url.replace("//", "//me:p%40ss@") + "/in?a=1", "--source-uri", "pod"),
            *("--inference-service", "m", "--namespace", "ns", "--endpoint", "", "--component", "predictor"),
            *("--metadata-headers", "x-user,Absent", "--metadata-annotations", f"note={note},a.io/b=c=d"),
        )
        call(agent.port, body=ROWS, headers={"X-User": 'é"猫'.encode(), "Authorization": "Bearer private"})
        request, response = parsed(sink.wait(2))
        self.assertEqual((request["type"], request.data), (REQUEST, ROWS))
        self.assertEqual((response["type"], response.data), (RESPONSE, {"predictions": [[1, 2]]}))
        for event, source in (request, "pod"), (response, "pod#response"):
            names = "specversion", "id", "source", "inferenceservicename", "namespace", "component"
            self.assertEqual([event[name] for name in names], ["1.0", request["id"], source, "m", "ns", "predictor"])
            self.assertEqual(json.loads(event["metadata"]), {"X-User": ['é"猫']})
            self.assertEqual(json.loads(event["annotations"]), {"note": note, "a.io/b": "c=d"})
            self.assertTrue(event["time"].endswith("Z") and datetime.fromisoformat(event["time"][:19]))
        self.assertEqual({(m.path, m.headers["Authorization"]) for m in sink.seen}, {("/in?a=1", "Basic bWU6cEBzcw==")})

    def test_the_mode_and_the_status_choose_what_is_logged(self):
        model = self.serve(lambda message: (200 if message.path == PREDICT else 500, {}))
        for mode, expected in ("request", [REQUEST] * 2), ("response", [RESPONSE]):
            sink = self.serve()
            agent = self.agent(model.port, "--log-url", sink.url, "--log-mode", mode)
            self.assertEqual([call(agent.port, path, ROWS).status for path in (PREDICT, "/fails")], [200, 500])
            self.assertEqual(call(agent.port, "/", headers={"K-Network-Probe": "queue"}).status, 200)
            self.assertEqual(agent.stop(), 0)
            self.assertEqual([event["type"] for event in parsed(sink.seen)], expected)

    def test_a_stuck_sink_holds_up_no_prediction_and_every_record_is_accounted_for(self):
        gate = self.gate()
        sink = self.serve(lambda _: gate.wait() and (200, b""))
        agent = self.agent(self.serve(echo).port, "--log-url", sink.url, "--log-queue-size=1", "--workers=2")
        for _ in range(100):
            self.assertEqual(call(agent.port, body={"instances": ["x" * 20_000]}).status, 200)
        self.assertEqual((len(sink.wait(2)), agent.count("log_sent_total")), (2, 0))
        self.assertLessEqual(agent.count("log_queue_bytes"), 1 << 20)
        gate.set()
        eventually("an empty queue", lambda: agent.count("log_queue_bytes") == 0)
        self.assertEqual(agent.count("log_sent_total"), len(sink.seen))
        self.assertEqual(len(sink.seen) + agent.dropped("queue_full"), 200)
        self.assertGreater(agent.dropped("queue_full"), 100)

    def test_large_and_broken_bodies_are_logged_whole_or_counted(self):
        sink, model = self.serve(), self.serve(lambda message: (200, b"%d" % len(message.body)))
        agent = self.agent(model.port, "--log-url", sink.url, "--log-mode=request", "--log-queue-size=4")
        for body, size in (b"x" * 2_000_000, 2_000_000), (iter([b"a", b"b"]), 2), (b"x" * 5_000_000, 5_000_000):
            self.assertEqual(call(agent.port, body=body).body, b"%d" % size)
        self.assertEqual(sorted(len(event.body) for event in sink.wait(2)), [2, 2_000_000])
        self.assertEqual(agent.dropped("too_large"), 1)
        with socket.create_connection(("127.0.0.1", agent.port)) as caller:
            caller.sendall(b"POST / HTTP/1.1\r\nContent-Length: 2000000\r\n\r\nhalf")
        eventually("the count", lambda: agent.dropped("incomplete") == 1)

    def test_a_busy_sink_is_asked_again_and_a_dead_one_is_reported_without_its_password(self):
        model, statuses = self.serve(echo), iter([503, 200])
        sink = self.serve(lambda _: (next(statuses), b""))
        agent = self.agent(model.port, "--log-url", sink.url, "--log-mode=request")
        call(agent.port, body=ROWS)
        eventually("the second try", lambda: agent.count("log_sent_total") == 1)
        self.assertEqual(len(sink.seen), 2)

        agent = self.agent(model.port, "--log-url", f"http://me:SECRET@127.0.0.1:{free_port()}/?key=SECRET")
        self.assertEqual(call(agent.port, body=ROWS).status, 200)
        eventually("the warning", lambda: "Connection refused" in agent.log())
        self.assertNotIn("SECRET", agent.log())

    def test_a_sink_is_trusted_by_its_authority_even_one_that_comes_later(self):
        folder, model = self.folder(), self.serve(echo)
        openssl = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=sink -keyout key "
        openssl += "-out crt -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(openssl.split(), cwd=folder, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(f"{folder}/crt", f"{folder}/key")
        sink = self.serve(tls=tls)
        flags = "--log-url", sink.url, "--log-mode=request", "--logger-ca-cert-file", f"{folder}/ca"
        careful, careless = (self.agent(model.port, *flags, "--logger-tls-skip-verify", v) for v in ("false", "true"))
        call(careful.port, "/", b"doubted")
        call(careless.port, "/", b"careless")
        eventually("the refusal", lambda: "invalid peer certificate" in careful.log())
        shutil.copy(f"{folder}/crt", f"{folder}/ca")
        call(careful.port, "/", b"trusted")
        self.assertEqual(sorted(event.body for event in sink.wait(3)), [b"careless", b"doubted", b"trusted"])

    def test_only_a_real_probe_escapes_the_logger(self) -> None:
        sink, model = self.serve(), self.serve(echo)
        probe = json.dumps({"httpGet": {"port": model.port, "path": "/ready"}})
        agent = self.agent(model.port, "--log-url", sink.url, "--log-mode=request", "--readiness-probe", probe)
        for name, path, body in [
            ("probe", "/ready", None),
            ("prediction", PREDICT, ROWS),
            ("query", "/ready?prompt=a", None),
            ("body", "/ready", b"a"),
        ]:
            self.assertEqual(call(agent.port, path, body, {"User-Agent": "kube-probe/1", "Ce-Id": name}).status, 200)
        self.assertEqual(agent.stop(), 0)
        self.assertEqual(sorted(event.headers["Ce-Id"] for event in sink.seen), ["body", "prediction", "query"])

    def test_records_wait_for_a_sink_that_is_down(self) -> None:
        is_up, taken = self.gate(), []
        sink = self.serve(lambda message: (taken.append(message.body) or 200, b"") if is_up.is_set() else (503, b""))
        agent = self.agent(self.serve().port, "--log-url", sink.url, "--log-mode=request")
        bodies = [b"%02d" % number for number in range(20)]
        for body in bodies:
            call(agent.port, "/", body)
        eventually("five tries of each", lambda: len(sink.seen) >= 100 or agent.dropped("sink_failed"))
        is_up.set()
        eventually("an empty queue", lambda: agent.count("log_queue_bytes") == 0)
        self.assertEqual((sorted(taken), agent.dropped("sink_failed")), (bodies, 0))

    def test_a_record_is_given_up_when_it_is_rejected_or_its_room_is_needed(self) -> None:
        sink = self.serve(lambda message: (400 if message.body == b"bad" else 503, b""))
        agent = self.agent(self.serve().port, "--log-url", sink.url, "--log-mode=request", "--log-queue-size=1")
        call(agent.port, "/", b"bad")
        eventually("the rejection", lambda: agent.dropped("sink_failed") == 1)
        self.assertEqual(len(sink.seen), 1)
        eventually(
            "an old record to go", lambda: call(agent.port, "/", b"x" * 600_000) and agent.dropped("sink_failed") > 1
        )

    def test_no_two_events_share_a_source_and_an_id(self) -> None:
        sink = self.serve()
        agent = self.agent(self.serve(lambda _: (202, {})).port, "--log-url", sink.url)
        for headers in {}, {"Ce-Id": "same"}, {"Ce-Id": "same"}:
            call(agent.port, body=ROWS, headers=headers)
        self.assertEqual(agent.stop(), 0)
        events = parsed(sink.seen)
        self.assertEqual(len({(event["source"], event["id"]) for event in events}), 6)
        pairs = [(event["id"], event["source"].partition("-")[2]) for event in events]
        self.assertEqual(sorted(pairs[:3]), sorted(pairs[3:]))

    def test_a_compressed_body_is_logged_as_its_content_or_labelled(self) -> None:
        sink, plain = self.serve(), json.dumps(ROWS).encode()
        model = self.serve(lambda _: (200, zlib.compress(b"[1]"), {"Content-Encoding": "deflate"}))
        agent = self.agent(model.port, "--log-url", sink.url, "--log-queue-size=1")
        bomb, opaque = gzip.compress(bytes(5_000_000)), 'application/octet-stream; encoding="%s"'
        for coding, body, expected in [
            ("gzip", gzip.compress(plain), ("application/json", plain)),
            ("gzip", bomb, (opaque % "gzip", bomb)),
            ("br", b"unknown", (opaque % "br", b"unknown")),
        ]:
            sink.seen.clear()
            result = call(
                agent.port, body=body, headers={"Content-Type": "application/json", "Content-Encoding": coding}
            )
            self.assertEqual((model.seen[-1].body, result.body), (body, zlib.compress(b"[1]")))
            logged = {m.headers["Ce-Type"]: (m.headers["Content-Type"], m.body) for m in sink.wait(2)}
            self.assertEqual(logged, {REQUEST: expected, RESPONSE: ("application/json", b"[1]")})
