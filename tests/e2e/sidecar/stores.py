"""The logger, with MinIO, Azurite and an emulator of GCS. Their makers' clients read the files back."""

import base64
import csv
import io
import json
import sys
from pathlib import Path
from urllib.parse import quote

import boto3
from azure.storage.blob import BlobServiceClient
from rig import Case, call, echo, eventually, free_port, listens, read_parquet

NAMES = "--namespace=ns", "--inference-service=m", "--component=predictor"
KEY = "U0VDUkVU"


class Stores(Case):
    def logger(self, url, env, *flags):
        return self.agent(self.serve(echo).port, "--log-url", url, *NAMES, *flags, env=env)

    def one_record(self, url, env):
        agent = self.logger(url, env, "--log-mode=request", "--log-store-path=a b")
        call(agent.port, "/", b"\xff rows", {"Ce-Id": "../up?é".encode()})
        eventually("the upload", lambda: agent.count("log_sent_total") + agent.dropped("sink_failed"))
        self.assertEqual(agent.count("log_sent_total"), 1, agent.log())

    def check_key(self, key: str) -> None:
        self.assertRegex(key, r"^top/ns/m/predictor/a b/\.\.%2Fup%3F%C3%A9-[0-9a-f]{12}-request\.json$")

    def check_record(self, content):
        record = json.loads(content)
        self.assertEqual((record["id"], base64.b64decode(record["bytes"])), ("../up?é", b"\xff rows"))

    def test_s3(self):
        port, folder = free_port(), self.folder()
        env = {"MINIO_ROOT_USER": "salver", "MINIO_ROOT_PASSWORD": KEY, "MINIO_SITE_REGION": "eu-north-1"}
        env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": folder}
        self.start(["minio", "server", f"{folder}/data", "--address", f"127.0.0.1:{port}"], env)
        eventually("MinIO", lambda: listens(port) and call(port, "/minio/health/cluster").status == 200)
        url = f"http://127.0.0.1:{port}"
        s3 = boto3.client("s3", "eu-north-1", endpoint_url=url, aws_access_key_id="salver", aws_secret_access_key=KEY)
        self.addCleanup(s3.close)
        s3.create_bucket(Bucket="logs")
        env = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "salver", "AWS_SECRET_ACCESS_KEY": KEY}

        def files(prefix):
            keys = [item["Key"] for item in s3.list_objects_v2(Bucket="logs", Prefix=prefix).get("Contents", [])]
            return {key: s3.get_object(Bucket="logs", Key=key)["Body"].read() for key in keys}

        self.one_record("s3://logs/top", env)
        ((key, content),) = files("top").items()
        self.check_key(key)
        self.check_record(content)

        agent = self.logger("s3://logs/twice", env, "--log-mode=request", "--log-store-format=csv")
        for body in b"\xf8one", b"\xf8two":
            call(agent.port, "/", body, {"Ce-Id": "=cmd()", "Content-Type": "@a"})
        self.assertEqual(agent.stop(), 0)
        rows = [row for content in files("twice").values() for row in csv.DictReader(io.StringIO(content.decode()))]
        cells = sorted((base64.b64decode(row["bytes"], validate=True), row["id"], row["contentType"]) for row in rows)
        self.assertEqual(cells, [(b"\xf8one", "'=cmd()", "'@a"), (b"\xf8two", "'=cmd()", "'@a")])

        readers = {
            "json": json.loads,
            "csv": lambda content: list(csv.DictReader(io.StringIO(content.decode(), newline=""))),
            "parquet": lambda content: read_parquet(content)[1],
        }
        for name, read in readers.items():
            flags = "--log-store-format", name, "--log-batch-size=3", "--log-mode=request", "--log-batch-interval=1h"
            agent = self.logger(f"s3://logs/{name}", env, *flags)
            for number in range(5):
                call(agent.port, "/", b"%d" % number, {"Ce-Id": 'the "same", again'})
            eventually("a full file", lambda name=name: files(name))
            # The rest is written on the way out.
            self.assertEqual(agent.stop(), 0)
            self.assertTrue(all(key.endswith(f"-request.{name}") for key in files(name)))
            batches = [read(content) for content in files(name).values()]
            bodies = sorted([base64.b64decode(row["bytes"]) for row in rows] for rows in batches)
            self.assertEqual(bodies, [[b"0", b"1", b"2"], [b"3", b"4"]])
            self.assertEqual({row["id"] for rows in batches for row in rows}, {'the "same", again'})

        marshaller = self.serve(lambda m: (200, b"%d" % len(json.loads(m.body)), {"X-Log-Marshal-Extension": "../n"}))
        flags = "--log-marshaller-url", marshaller.url, "--log-batch-size=9", "--log-batch-interval=10ms"
        call(self.logger("s3://logs/own", env, "--log-mode=request", *flags).port, "/", b"")
        ((key, content),) = eventually("a file that is not full", lambda: files("own")).items()
        self.assertEqual((key[-15:], content), ("-request...%2Fn", b"1"))

        agent = self.logger("s3://logs", env | {"AWS_SECRET_ACCESS_KEY": "wrong-SECRET"})
        self.assertEqual(call(agent.port, body={"instances": [1]}).status, 200)
        eventually("the losses", lambda: agent.dropped("sink_failed") == 2 and "access denied" in agent.log())
        self.assertNotIn("SECRET", agent.log())

    def test_azure(self):
        port = free_port()
        azurite = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port]
        azurite += ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck"]
        self.start(azurite, {"AZURITE_ACCOUNTS": f"account:{KEY}"}, cwd=self.folder())
        eventually("Azurite", lambda: listens(port))
        env = {"AZURE_SERVICE_URL": f"http://127.0.0.1:{port}/account", "AZURE_STORAGE_ACCESS_KEY": KEY}
        with BlobServiceClient(env["AZURE_SERVICE_URL"], credential=KEY) as service:
            container = service.create_container("logs")
            self.one_record("abfs://logs@account.dfs.core.windows.net/top", env)
            (key,) = container.list_blob_names()
            self.check_key(key)
            self.check_record(container.download_blob(key).readall())

    def test_azure_takes_a_ready_token(self):
        store = self.serve(lambda _: (201, b""))
        self.one_record("abfs://logs/top", {"AZURE_SERVICE_URL": store.url, "AZURE_ACCESS_TOKEN": "token"})
        self.assertEqual(store.seen[0].headers["Authorization"], "Bearer token")

    def test_azure_is_written_to_in_the_cloud_that_is_named(self) -> None:
        for cloud in "usgovcloudapi.net", "chinacloudapi.cn", "windows.net":
            proxy = self.serve(lambda _: (403, b""))
            env = {"HTTPS_PROXY": proxy.url, "AZURE_STORAGE_ACCESS_KEY": KEY}
            call(self.logger(f"abfs://logs@account.dfs.core.{cloud}/top", env).port, "/", b"")
            self.assertEqual(proxy.wait(1)[0][:2], ("CONNECT", f"account.blob.core.{cloud}:443"))

    def test_a_file_waits_for_a_store_that_is_down(self) -> None:
        statuses = iter([503] * 6 + [200])
        store = self.serve(lambda _: (next(statuses), b""))
        self.one_record("gs://logs/top", {"STORAGE_EMULATOR_HOST": store.url})
        self.assertEqual(len({message.path for message in store.seen}), 1)

    def test_gcs(self):
        port = free_port()
        emulator = [Path(sys.executable).with_name("gcp-storage-emulator"), "start", "--in-memory"]
        self.start([*emulator, "--default-bucket", "logs", "--host", "127.0.0.1", "--port", port], cwd=self.folder())
        eventually("the emulator", lambda: listens(port))
        self.one_record("gs://logs/top", {"STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port}"})
        (key,) = (item["name"] for item in json.loads(call(port, "/storage/v1/b/logs/o").body)["items"])
        self.check_key(key)
        self.check_record(call(port, f"/download/storage/v1/b/logs/o/{quote(key, safe='')}?alt=media").body)
