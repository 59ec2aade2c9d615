"""What the gateway does alike under `salver serve` and on a cluster."""

import asyncio
import collections
import json
import queue
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import kserve
import numpy
import openai
from targets import ADDRESS, SLEEPY, Target, call, container, each, kserve_server, llm, service, until

events = queue.Queue()


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        events.put((self.headers["Ce-Type"], json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def manifests(sink):
    split = service("split", containers=[container("stable", STORAGE_URI=Target.storage)])
    canary = {"name": "next", "containers": [container("canary", STORAGE_URI=Target.storage)]}
    split["spec"]["canary"] = [{"trafficPercent": 25, "predictor": canary}]
    sidecar = {"logger": {"mode": "all", "url": sink}, "batcher": {"maxBatchSize": 4, "maxLatency": 200_000}}
    return [
        service("plain", {"salver.dev/expose-control-paths": "true"}),
        service("single", containerConcurrency=1),
        service("sleepy", SLEEPY, minReplicas=0, containers=[{**container("sleepy"), "args": ["--model_name=sleepy"]}]),
        service("covered", SLEEPY | {"salver.dev/fallback": "plain"}, minReplicas=0),
        service("logged", containers=[container("logged", TELLS_BATCH="1")], **sidecar),
        service("real", containers=[kserve_server()]),
        split,
        llm("red", "qwen", "red"),
        llm("blue", "qwen", "blue"),
        *[llm(name, "llama", router={"route": {"group": "g", "weight": weight}}) for name, weight in WEIGHTS.items()],
    ]


WEIGHTS = {"drained": 0, "live": 100}


class Suite(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        sink = ThreadingHTTPServer((ADDRESS, 0), Sink)
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        all_manifests = manifests(f"http://{ADDRESS}:{sink.server_port}/")
        cls.target = Target(all_manifests)
        cls.addClassCleanup(cls.target.close)
        for manifest in all_manifests:
            cls.target.await_ready(manifest)

    def call(self, *arguments, **options):
        return call(self.target.address, *arguments, **options)

    def predict(self, name, number=1):
        status, response = self.call(f"/default/{name}/v1/models/{name}:predict", {"instances": [number]})
        self.assertEqual(status, 200, response)
        return response

    def test_a_service_is_reached_by_its_path_and_by_its_host(self):
        self.assertEqual(self.predict("plain", 21)["predictions"], [42])
        status, response = self.call("/own/path?a=b", headers={"Host": self.target.host("plain")})
        self.assertEqual((status, response["mark"], response["path"]), (200, "plain", "/own/path?a=b"))
        self.assertEqual(self.call("/default/absent/own/path")[0], 404)

    def test_many_headers_pass_and_the_callers_address_cannot_be_removed(self):
        headers = {"Connection": "x-forwarded-for", **{f"X-{number}": "a" for number in range(90)}}
        self.assertTrue(self.call("/default/plain/x", headers=headers)[1]["callers"])

    def test_a_pod_gets_no_more_than_its_container_concurrency(self):
        responses = each(lambda number: self.predict("single", number), range(60))
        self.assertEqual([it["predictions"] for it in responses], [[2 * number] for number in range(60)])
        self.assertEqual({it["most"] for it in responses}, {1})

    def test_a_model_sleeps_through_health_checks_and_wakes_for_a_burst(self):
        self.target.await_sleep("sleepy")
        for path, status in [("/health", 200), ("/v1/models/sleepy", 200), ("/v2/health/ready", 200)]:
            self.assertEqual(self.call(f"/default/sleepy{path}")[0], status, path)
        self.assertNotIn("mark", self.call("/default/sleepy/health")[1], "a pod responded")
        self.assertEqual(self.call("/default/sleepy/v2/models/other/ready")[0], 404)
        responses = each(lambda number: self.predict("sleepy", number), range(50))
        self.assertEqual([it["predictions"] for it in responses], [[2 * number] for number in range(50)])

    def test_a_fallback_responds_while_a_model_wakes(self):
        self.target.await_sleep("covered")
        response = self.predict("covered")
        self.assertEqual((response["mark"], response["path"]), ("plain", "/v1/models/plain:predict"))
        until("the model itself", lambda: self.predict("covered")["mark"] == "covered")

    def test_a_canary_gets_its_share(self):
        until("the canary", lambda: self.predict("split")["mark"] == "canary")
        marks = collections.Counter(self.predict("split")["mark"] for _ in range(200))
        self.assertAlmostEqual(marks["canary"], 50, delta=6)

    @unittest.skipIf(ADDRESS == "127.0.0.1", "every caller is on loopback")
    def test_control_paths_are_closed_unless_their_owner_opens_them(self):
        unload = "/v2/repository/models/m/unload"
        self.assertEqual(self.call(f"/default/single{unload}", {})[0], 403)
        self.assertEqual(self.call("/red/red/v1/load_lora_adapter", {})[0], 403)
        self.assertEqual(self.call(f"/default/plain{unload}", {})[1]["path"], unload)

    def test_the_logger_and_the_batcher_see_each_request(self):
        self.assertEqual(each(lambda number: self.predict("logged", number)["predictions"], range(4)), [[4]] * 4)
        logged = [events.get(timeout=200) for _ in range(8)]
        requests = [body["instances"] for kind, body in logged if kind.endswith("request")]
        responses = [body["predictions"] for kind, body in logged if kind.endswith("response")]
        self.assertEqual((sorted(requests), responses), ([[0], [1], [2], [3]], [[4]] * 4))

    def test_kserves_grpc_client_gets_a_prediction(self):
        tensor = kserve.InferInput("x", [1, 2], "INT32")
        tensor.set_data_from_numpy(numpy.array([[3, 4]], dtype=numpy.int32), binary_data=False)

        async def infer():
            authority = [("grpc.default_authority", self.target.host("real"))]
            client = kserve.InferenceGRPCClient(self.target.address, channel_args=authority, timeout=200)
            self.assertTrue(await client.is_model_ready("real"))
            return await client.infer(kserve.InferRequest("real", [tensor]))

        self.assertEqual(asyncio.run(infer()).outputs[0].as_numpy().tolist(), [[6, 8]])

    def test_a_model_name_that_two_namespaces_have_needs_its_namespace(self):
        status, response = self.call("/v1/chat/completions", {"model": "qwen"})
        self.assertEqual(status, 400)
        self.assertIn("publishers/blue/models/qwen or publishers/red/models/qwen", response["error"]["message"])
        response = self.call("/v1/chat/completions", {"model": "publishers/red/models/qwen"})[1]
        self.assertEqual((response["mark"], json.loads(response["body"])), ("red", {"model": "qwen"}))

    def test_a_group_is_split_by_weight(self):
        marks = {self.call("/v1/completions", {"model": "llama"})[1]["mark"] for _ in range(20)}
        self.assertEqual(marks, {"live"})

    def test_openais_client_reaches_each_api(self):
        client = openai.OpenAI(base_url=f"http://{self.target.address}/v1", api_key="unused", max_retries=0)
        listed = {model.id: model.max_model_len for model in client.models.list()}
        names = ["llama", "publishers/blue/models/qwen", "publishers/red/models/qwen"]
        self.assertEqual(listed, dict.fromkeys(names, 4096))
        transcription = client.audio.transcriptions.create(model=names[1], file=("a.wav", b"RIFF"))
        self.assertEqual(transcription.mark, "blue")
        self.assertIn("\r\n\r\nqwen\r\n", transcription.body)
        self.assertEqual(client.images.generate(model=names[2], prompt="a").mark, "red")
        created = client.responses.create(model=names[2], input="a")
        # On a cluster, each of these may reach either gateway.
        self.assertEqual({self.call(f"/v1/responses/{created.id}")[1]["mark"] for _ in range(10)}, {"red"})
        self.assertEqual(self.call("/v1/chat/completions", method="OPTIONS")[0], 204)
