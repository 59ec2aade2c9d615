"""TLS on the port of `salver serve`, with certificates from openssl and the clients that users have."""

import asyncio
import http.client
import json
import os
import socket
import ssl
import subprocess
import tempfile
import unittest
from pathlib import Path

import httpx
import kserve
import numpy
import openai
from targets import Serve, call, kserve_server, llm, service, until


def issue(folder, name, host, algorithm="ec -pkeyopt ec_paramgen_curve:P-256"):
    chain, key = Path(folder, f"{name}.crt"), Path(folder, f"{name}.key")
    command = f"openssl req -x509 -newkey {algorithm} -nodes -subj /CN={name} -addext subjectAltName=DNS:{host}"
    subprocess.run([*command.split(), "-out", chain, "-keyout", key], check=True, capture_output=True)
    return chain, key


def flags(*pairs):
    return [flag for chain, key in pairs for flag in (f"--tls-cert={chain}", f"--tls-key={key}")]


class Tls(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = folder.name
        cls.first = issue(cls.folder, "first", "localhost", "rsa:2048")
        cls.second = issue(cls.folder, "second", "*.models.localhost")
        manifests = [service("plain"), service("real", containers=[kserve_server()]), llm("chat", "qwen")]
        cls.serve = Serve(manifests, *flags(cls.first, cls.second))
        cls.addClassCleanup(cls.serve.close)
        for manifest in manifests:
            cls.serve.await_ready(manifest)
        cls.port = int(cls.serve.address.split(":")[1])
        cls.origin, cls.trust = f"https://localhost:{cls.port}", ssl.create_default_context(cafile=cls.first[0])

    def presented(self, name):
        anyone = ssl._create_unverified_context()
        with anyone.wrap_socket(socket.create_connection(("127.0.0.1", self.port)), server_hostname=name) as tls:
            return ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True))

    def test_curl_chooses_its_version_and_the_model_learns_the_scheme(self):
        self.assertIn("https://", self.serve.await_log("plain is ready at"))
        for version in "1.1", "2":
            curl = ["curl", "-sS", "--noproxy", "*", "--cacert", self.first[0], f"--http{version}"]
            curl += ["-HX-Forwarded-Proto: http", "-w", "\n%{http_version}", f"{self.origin}/default/plain/x"]
            body, spoken = subprocess.check_output(curl, text=True).split("\n")
            self.assertEqual((json.loads(body)["scheme"], spoken), ("https", version))

    def test_openais_client_sends_and_gets_megabytes(self):
        client = openai.OpenAI(base_url=f"{self.origin}/v1", api_key="-", http_client=httpx.Client(verify=self.trust))
        prompt = "word " * 2_000_000
        self.assertEqual(json.loads(client.completions.create(model="qwen", prompt=prompt).body)["prompt"], prompt)

    def test_kserves_clients_get_predictions(self):
        tensor = kserve.InferInput("x", [1, 2], "INT32")
        tensor.set_data_from_numpy(numpy.array([[3, 4]], dtype=numpy.int32), binary_data=False)

        async def infer():
            grpc = kserve.InferenceGRPCClient(f"localhost:{self.port}", use_ssl=True, root_certificates=self.first[0])
            rest = kserve.InferenceRESTClient(kserve.RESTConfig(verify=self.trust))
            over_grpc = await grpc.infer(kserve.InferRequest("real", [tensor]))
            return over_grpc, await rest.infer(self.origin, {"instances": [21]}, "plain")

        over_grpc, over_rest = asyncio.run(infer())
        self.assertEqual((over_grpc.outputs[0].as_numpy().tolist(), over_rest["predictions"]), ([[6, 8]], [42]))

    def test_the_name_chooses_the_certificate(self):
        for name, (chain, _) in ("a.models.localhost", self.second), ("other.test", self.first), (None, self.first):
            self.assertEqual(self.presented(name), chain.read_text(), name)

    def test_a_renewal_drops_no_connection_and_a_broken_one_changes_nothing(self):
        streaming, other = (http.client.HTTPSConnection("localhost", self.port, context=self.trust) for _ in range(2))
        for connection in streaming, other:
            self.addCleanup(connection.close)
        streaming.request("GET", "/default/plain/stream")
        stream, name = streaming.getresponse(), "a.models.localhost"
        self.assertEqual(stream.read(1), b"(")

        earlier, (chain, key) = self.presented(name), issue(self.folder, "renewed", name)
        renewed = chain.read_text()
        chain.replace(self.second[0])
        self.assertIn("second.key: it is not the key", self.serve.await_log("Keeping the earlier certificate"))
        self.assertEqual(self.presented(name), earlier)
        key.replace(self.second[1])
        until("the new certificate", lambda: self.presented(name) == renewed)

        other.request("GET", "/default/plain/release")
        self.assertEqual(stream.read(), b")")

    def test_plain_http_is_told_so(self):
        self.assertEqual(call(self.serve.address, "/"), (400, {"error": "this port speaks TLS; use https://"}))

    def test_a_handshake_that_stalls_is_closed(self):
        with socket.create_connection(("127.0.0.1", self.port), timeout=200) as client:
            client.sendall(b"\x16\x03\x01")
            self.assertEqual(client.recv(100), b"")

    def test_files_that_cannot_serve_are_named(self):
        (chain, key), (_, other_key) = self.first, issue(self.folder, "other", "localhost")
        for options, cause in [
            (flags((key, chain)), "first.key: it holds no PEM certificate"),
            (flags((chain, chain)), "first.crt: it holds no unencrypted PEM private key"),
            (flags((chain, other_key)), "other.key: it is not the key of the first certificate"),
            (flags((chain, "absent")), "absent: No such file"),
            (flags(self.first, self.first)[:3], "2 of --tls-cert and 1 of --tls-key"),
        ]:
            command = [os.environ["SALVER"], "serve", "-", "--listen=0", *options]
            ended = subprocess.run(command, input=json.dumps(service("plain")), capture_output=True, text=True)
            self.assertEqual(ended.returncode, 1)
            self.assertIn(cause, " ".join(ended.stderr.replace("\u2502", "").split()))
            self.assertNotIn(key.read_text().splitlines()[1], ended.stderr)
