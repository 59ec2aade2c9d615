"""Gives Salver's agent the arguments and requests that KServe's got, and compares all that comes out.

With KSERVE_AGENT set to KServe's binary, it runs that first, and renews the recording. That agent listens on every
interface, so it is run only in a network namespace that has nothing but loopback:

    unshare --net sh -c 'ip link set lo up && KSERVE_AGENT=... SALVER=... python -m unittest compared'
"""

import csv
import io
import json
import os
import re
import socket
from pathlib import Path

from rig import NEVER, PREDICT, Case, call, echo, eventually, free_port, listens, read_parquet

RECORDING = Path(__file__).with_name("kserve.json")
NAMES = ["--source-uri", "pod", "--inference-service", "m", "--namespace", "ns", "--endpoint", "", "--component", "c"]
EXTRAS = ["--metadata-headers", "X-User,X-Absent", "--metadata-annotations", "team=a b,tier=1"]
STORE = ["--log-url", "s3://logs/top", "--log-store-path", "path", *NAMES]
ROWS = PREDICT, {"instances": [[1, 2.5], {"a": "é"}]}, {"X-User": "ann"}
NAMED = *ROWS[:2], {"Ce-Id": "order-1"}
KUBELET = {"User-Agent": "kube-probe/1.34", "K-Network-Probe": "queue"}
PROBES = [("/", None, KUBELET), ("/", None, {"K-Network-Probe": "probe", "K-Network-Hash": "abc"})]
# Flags, requests, and how many calls the sink then gets. SINK stands for its URL.
CASES = {
    "events": (["--log-url", "SINK/in", *NAMES, *EXTRAS], [ROWS, NAMED, ("/v1/models/m", None, {})], 6),
    "bare events": (["--log-url", "SINK", "--source-uri", "", "--log-mode", "response"], [ROWS], 1),
    "failed request": (["--log-url", "SINK", "--log-mode", "all"], [("/fails", b"\x00\x01", {})], 1),
    "probes": ([], PROBES, 0),
    "batch": (["--enable-batcher", "--max-batchsize", "2", "--max-latency", str(NEVER)], [ROWS], 0),
    "late batch": (["--enable-batcher", "--max-latency", "1"], [(PREDICT + "?a", {"instances": [1], "b": 2}, {})], 0),
    "json": ([*STORE, *EXTRAS], [NAMED], 2),
    "json batch": ([*STORE, "--log-batch-size", "2"], [ROWS], 1),
    "csv": ([*STORE, *EXTRAS, "--log-store-format", "csv", "--log-batch-size", "2"], [ROWS], 1),
    "bare csv": ([*STORE, "--log-store-format", "csv", "--log-mode", "request"], [NAMED], 1),
    "parquet": ([*STORE, *EXTRAS, "--log-store-format", "parquet", "--log-batch-size", "2"], [ROWS], 1),
    "marshaller": ([*STORE, *EXTRAS, "--log-marshaller-url", "SINK/marshal", "--log-mode", "request"], [NAMED], 2),
}


def content(path, body):
    if path.endswith(".parquet"):
        return read_parquet(body)
    if path.endswith(".csv"):
        return list(csv.reader(io.StringIO(body.decode())))
    return json.loads(body) if body[:1] in (b"{", b"[") else body.decode()


def as_salver_differs(recorded: dict) -> dict:
    """Changes KServe's side in each way that docs/reference/compatibility.md lists."""
    for name, case in recorded.items():
        for delivery in case["sink"]:
            # A caller's ID may repeat, so its file has a suffix.
            delivery["call"] = delivery["call"].replace("/order-1-", "/order-1-SUFFIX-")
            headers = delivery["headers"]
            kind = headers.get("ce-type", "").rpartition(".")[2]
            # No two events share a source and an ID.
            if headers.get("ce-id") == "order-1":
                headers["ce-source"] += f"#{kind}-SUFFIX"
            elif kind == "response":
                headers["ce-source"] += "#response"
            # KServe labels a response with its request's content type, and a GET has none.
            if name == "events" and kind == "response":
                headers.setdefault("content-type", "application/json")
        case["sink"].sort(key=lambda call: json.dumps(call, sort_keys=True))
    # A batch has its callers' headers, query and other fields.
    recorded["batch"]["server"][0][2] = "ann"
    recorded["late batch"]["server"][0][1] += "?a"
    recorded["late batch"]["server"][0][3]["b"] = 2
    return recorded


def steady(value, port):
    """With a name in place of each time, fresh ID and port."""
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UUID", json.dumps(value))
    text = re.sub(r"(order-1|#request|#response)-[0-9a-f]{12}", r"\1-SUFFIX", text)
    return json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME", text).replace(f"localhost:{port}", "localhost:PORT"))


class Compared(Case):
    def observe(self, start, flags, requests, deliveries):
        model = self.serve(lambda message: (500, {}) if message.path == "/fails" else echo(message))
        sink = self.serve(lambda _: (200, b"made", {"X-Log-Marshal-Extension": "own"}))
        env = {"AWS_ENDPOINT_URL": sink.url, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "TZ": "UTC"}
        env |= {"AWS_DEFAULT_REGION": "us-east-1", "S3_USER_VIRTUAL_BUCKET": "false"}
        env |= {"SERVING_READINESS_PROBE": json.dumps({"tcpSocket": {"port": model.port}, "periodSeconds": 10})}
        port = start(model.port, [flag.replace("SINK", sink.url) for flag in flags], env)
        responses = [call(port, *request) for request in requests]
        delivered = [
            {
                "call": f"{method} {path.split('?')[0]}",
                "headers": {
                    name.lower(): value
                    for name, value in headers.items()
                    if name.lower().startswith("ce-") or (name.lower(), method) == ("content-type", "POST")
                },
                "body": content(path.split("?")[0], body),
            }
            for method, path, headers, body in sink.wait(deliveries)
        ]
        return {
            "answers": steady([[a.status, a.headers["K-Network-Hash"], content("", a.body)] for a in responses], port),
            "server": [[m.method, m.path, m.headers["X-User"], content("", m.body)] for m in model.seen],
            "sink": sorted(steady(delivered, port), key=lambda call: json.dumps(call, sort_keys=True)),
        }

    def salver(self, server_port, flags, env):
        return self.agent(server_port, *flags, env=env).port

    def kserve(self, server_port, flags, env):
        self.assertEqual([name for _, name in socket.if_nameindex()], ["lo"], "run it in a network of its own")
        port, marshaller = free_port(), free_port()
        ports = ["--port", port, "--component-port", server_port, "--log-marshaller-port", marshaller]
        ports += ["--log-marshaller-url", f"http://localhost:{marshaller}/marshal"]
        # It also takes a Unix socket of a fixed name, so only one can run.
        self.stop_last()
        self.last, _ = self.start([os.environ["KSERVE_AGENT"], *ports, *flags], env)
        eventually("KServe's agent", lambda: listens(port))
        return port

    last = None

    def stop_last(self):
        if self.last:
            self.last.kill()
            self.last.wait()

    def test_salver_writes_what_kserve_does(self):
        if "KSERVE_AGENT" in os.environ:
            recorded = {name: self.observe(self.kserve, *case) for name, case in CASES.items()}
            lines = [f"{json.dumps(name)}: {json.dumps(seen, sort_keys=True)}" for name, seen in recorded.items()]
            RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        recorded = as_salver_differs(json.loads(RECORDING.read_text()))
        for name, case in CASES.items():
            with self.subTest(name):
                self.assertEqual(self.observe(self.salver, *case), recorded[name])
