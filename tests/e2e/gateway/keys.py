"""Keys and tokens over TLS, with the clients that users have: alike under `salver serve` and on a cluster."""

import asyncio
import json
import subprocess
import time
import unittest

import anthropic
import grpc
import httpx
import kserve
import numpy
import openai
from cryptography.hazmat.primitives.asymmetric import rsa
from published import chat, published
from targets import until

PREDICT = "/default/{0}/v1/models/{0}:predict"


class Keys(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.it = published()
        cls.secret = cls.it.create_key("all")
        for name in "staged", "real", "unsaid", "open", "flow":
            until(name, lambda name=name: cls.it.post(PREDICT.format(name), cls.secret).status_code not in (404, 503))

    def client(self, kind, secret, base=""):
        # Each SDK names the HTTP library that it is built on.
        http = {openai.OpenAI: openai, anthropic.Anthropic: anthropic}[kind].DefaultHttpxClient(verify=self.it.trust)
        return kind(base_url=self.it.origin + base, api_key=secret, http_client=http, max_retries=0)

    def test_openais_client_is_metered_and_stops_at_its_budget(self):
        client = self.client(openai.OpenAI, self.it.create_key("sdk", "--service=chat", "--budget=20/month"), "/v1")
        self.assertEqual([model.id for model in client.models.list()], ["chat"])
        chunks = client.chat.completions.create(**chat(30), stream=True)
        self.assertEqual([chunk.choices[0].delta.content for chunk in chunks], ["key:default/sdk "] * 30)
        until("the usage", lambda: self.it.usage("sdk") == [1, 7, 30])
        with self.assertRaisesRegex(openai.RateLimitError, "budget of 20 tokens a month"):
            client.chat.completions.create(**chat(1), stream=True)
        with self.assertRaises(openai.AuthenticationError):
            self.client(openai.OpenAI, "wrong", "/v1").models.list()

    def test_anthropics_client_is_metered_and_told_of_its_errors(self):
        client = self.client(anthropic.Anthropic, self.it.create_key("messages"))
        with client.messages.stream(**chat(2)) as stream:
            self.assertEqual(list(stream.text_stream), ["key:default/messages "] * 2)
        until("the usage", lambda: self.it.usage("messages") == [1, 7, 2])
        with self.assertRaises(anthropic.PermissionDeniedError) as raised:
            self.client(anthropic.Anthropic, self.it.create_key("narrow", "--service=real")).messages.create(**chat(1))
        self.assertEqual(raised.exception.body["error"]["type"], "permission_error")

    def test_kserves_clients_get_predictions_only_with_a_key(self):
        tensor = kserve.InferInput("x", [1, 2], "INT32")
        tensor.set_data_from_numpy(numpy.array([[3, 4]], dtype=numpy.int32), binary_data=False)
        # On a cluster, gRPC names its service by its host.
        host = self.it.target.host("real")
        named = [] if host.endswith("localhost") else [("grpc.default_authority", host)]

        async def over_grpc(secret):
            options = {"use_ssl": True, "root_certificates": self.it.authority, "channel_args": named}
            async with kserve.InferenceGRPCClient(self.it.address, **options) as client:
                response = await client.infer(kserve.InferRequest("real", [tensor]), headers=[("x-api-key", secret)])
            return response.outputs[0].as_numpy().tolist()

        async def over_rest(secret):
            client, url = kserve.InferenceRESTClient(kserve.RESTConfig(verify=self.it.trust)), self.it.origin
            return await client.infer(f"{url}/default/unsaid", {}, "unsaid", {"Authorization": f"Bearer {secret}"})

        self.assertEqual(asyncio.run(over_grpc(self.secret)), [[6, 8]])
        self.assertEqual(asyncio.run(over_rest(self.secret))["predictions"], ["key:default/all"])
        with self.assertRaises(grpc.RpcError) as raised:
            asyncio.run(over_grpc("wrong"))
        self.assertEqual(raised.exception.code(), grpc.StatusCode.UNAUTHENTICATED)
        with self.assertRaisesRegex(httpx.HTTPStatusError, "not valid"):
            asyncio.run(over_rest("wrong"))

    def test_curl_needs_a_key_unless_the_owner_says_none(self):
        def curl(name, *options):
            command = ["curl", "-sS", "--noproxy", "*", "--cacert", self.it.authority, "-d{}", "-w%{http_code}"]
            return subprocess.check_output([*command, *options, self.it.origin + PREDICT.format(name)], text=True)

        for name in "staged", "unsaid", "flow", "absent":
            self.assertEqual(curl(name)[-3:], "401", name)
        # Its denial must not race with a body that is still on its way.
        large = self.it.folder / "large"
        large.write_text(" " * 200_000)
        self.assertEqual({curl("staged", "--http2", f"-d@{large}")[-3:] for _ in range(20)}, {"401"})
        seen = {"predictions": ["key:default/all"], "secrets": None, "groups": None}
        for name in "staged", "unsaid", "open":
            self.assertEqual(curl(name, f"-Hx-api-key: {self.secret}"), f"{json.dumps(seen)}200")
        self.assertIn('"predictions": [null]', curl("open", "-HX-Salver-Caller: key:default/all"))

    def test_a_graph_reaches_its_protected_step(self):
        response = self.it.post(PREDICT.format("flow"), self.it.create_key("flow", "--service=flow"))
        self.assertEqual((response.status_code, response.json()["secrets"]), (200, None))

    def test_a_rate_says_when_to_come_back(self):
        secret = self.it.create_key("slow", "--requests-per-minute=1")
        responses = [self.it.post(PREDICT.format("unsaid"), secret) for _ in range(5)]
        self.assertEqual((responses[0].status_code, responses[-1].status_code), (200, 429))
        self.assertIn(int(responses[-1].headers["Retry-After"]), range(1, 121))

    def test_a_revoked_key_stops(self):
        secret = self.it.create_key("brief")
        self.it.revoke_key("brief")
        until("the key to stop", lambda: self.it.knows(secret) == {False})

    def test_a_providers_token_needs_its_signature_its_audience_and_a_group(self):
        issuer = self.it.issuer
        seen = self.it.post(PREDICT.format("staged"), issuer.token(groups=["x", "ml"])).json()
        self.assertEqual(seen, {"predictions": ["oidc:u-1"], "secrets": None, "groups": "x,ml"})
        for wanted, name, token in [
            (403, "staged", issuer.token(groups=["sales"])),
            (403, "unsaid", issuer.token()),
            (401, "staged", issuer.token(aud="mail")),
            (401, "staged", issuer.token(aud=None)),
            (401, "staged", issuer.token(exp=int(time.time()) - 100)),
            (401, "staged", issuer.token(exp=None)),
            (401, "staged", issuer.token(nbf=int(time.time()) + 1000)),
            (401, "staged", issuer.token(iss="https://other.test")),
            (401, "staged", issuer.token(key=rsa.generate_private_key(65537, 2048))),
            (401, "staged", issuer.token("HS256", b"k" * 32)),
            (401, "staged", issuer.token("none")),
        ]:
            self.assertEqual(self.it.post(PREDICT.format(name), token).status_code, wanted, token)
        issuer.add_key()
        until("the new key", lambda: self.it.post(PREDICT.format("staged"), issuer.token("ES256")).status_code == 200)

    def test_the_log_and_the_trace_name_the_caller_and_hold_no_secret(self):
        trace = "c" * 32
        self.it.post("/v1/chat/completions", self.secret, chat(3, stream=True), traceparent=f"00-{trace}-{'d' * 16}-01")
        line = json.loads(until("the line", lambda: next((it for it in self.it.log().splitlines() if trace in it), "")))
        self.assertEqual((line["caller"], line["model"], line["output_tokens"]), ("key:default/all", "chat", 3))
        until("the span", lambda: (trace, "chat chat") in [(it["traceId"], it["name"]) for it in self.it.spans])
        for text in self.it.log(), json.dumps(self.it.spans):
            self.assertFalse([word for word in ("private", "slv_", "eyJ", "forbidden") if word in text])
