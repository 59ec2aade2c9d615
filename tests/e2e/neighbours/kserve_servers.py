"""The images and the models that KServe's tests name, made on this machine."""

import base64
import io
import json
import os
import ssl
import tarfile
import tempfile
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.parity.objects import new

from ..pods.traffic.rig import until
from ..takeover.services import HOST, KEYS, V1ALPHA1
from . import rig

PYTHON = (rig.PROGRAMS / "pytest").resolve().with_name("python")
NAMESPACE, GCS, S3 = "kserve-ci-e2e-test", f"http://{HOST}:4443", f"http://{HOST}:9000"

# The tests expect labels of iris, which any model that has learnt it gives.
TRAIN = """
import joblib, lightgbm, xgboost
from sklearn import datasets, svm
X, y = datasets.load_iris(return_X_y=True, as_frame=True)
joblib.dump(svm.SVC().fit(X.values, y), "model.joblib")
xgboost.train({"objective": "multi:softmax", "num_class": 3}, xgboost.DMatrix(X.values, y)).save_model("xgboost.ubj")
lightgbm.train({"objective": "multiclass", "num_class": 3}, lightgbm.Dataset(X, y)).save_model("lightgbm.bst")
"""

# In place of Knative Eventing's event_display, whose log the tests search for events' types.
DISPLAY = """
import http.server
class Display(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
http.server.ThreadingHTTPServer(("", 8080), Display).serve_forever()
"""


def load_images():
    servers = ["sklearnserver", "xgbserver", "lgbserver", "predictiveserver"]
    commands = {f"docker.io/kserve/{name}:v0.20.0": ["-m", name] for name in servers}
    commands["gcr.io/knative-releases/knative.dev/eventing-contrib/cmd/event_display:latest"] = ["-c", DISPLAY]
    for name in "success_200_isvc", "error_404_isvc":
        script = rig.SOURCES / "kserve/python/test_resources/graph" / name / "model.py"
        commands[f"docker.io/kserve/{name.replace('_', '-')}:test"] = ["-c", script.read_text()]
    env = {**os.environ, "SALVER_TEST_CACHE": str(rig.FOLDER), "SALVER_TEST_KSERVE_PYTHON": str(PYTHON)}
    env["SALVER_TEST_MLSERVER_PYTHON"] = str((rig.PROGRAMS / "mlserver").resolve().with_name("python"))
    modules = [f"{name}.model" for name in servers] + ["kserve_storage", "sklearn.svm"]
    kserve = rig.run("tests/runtime-image", "kserve", *modules, env=env).strip()
    mlserver = rig.run("tests/runtime-image", "mlserver", "mlserver_xgboost", "sklearn.svm", env=env).strip()
    with tarfile.open(kserve) as base:
        config = json.load(base.extractfile("config.json"))
    # A later member of an archive replaces an earlier one, so these images share its layer.
    files = {"manifest.json": []}
    for index, (image, arguments) in enumerate(commands.items()):
        own = config["config"] | {"Entrypoint": ["python", *arguments], "Cmd": []}
        files[f"{index}.json"] = config | {"config": own}
        files["manifest.json"].append({"Config": f"{index}.json", "RepoTags": [image], "Layers": ["layer.tar"]})
    with tarfile.open(kserve, "a") as archive:
        for name, value in files.items():
            member, content = tarfile.TarInfo(name), json.dumps(value).encode()
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    for archive in kserve, mlserver:
        rig.run("ctr", "-n", "k8s.io", "images", "import", archive)
        os.remove(archive)


class NeverPull(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = json.dumps([{"op": "add", "path": "/spec/containers/0/imagePullPolicy", "value": "IfNotPresent"}])
        response = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        review["response"] = response | {"uid": review.pop("request")["uid"]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


def use_loaded_images():
    """The kubelet would pull an image whose tag is `latest`, so a webhook tells it not to."""
    server, tls = ThreadingHTTPServer((HOST, 0), NeverPull), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(rig.FOLDER / "tls.crt", rig.FOLDER / "tls.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    authority = base64.b64encode((rig.FOLDER / "ca.crt").read_bytes()).decode()
    webhook = {
        "name": "never-pull.example.com",
        "clientConfig": {"url": f"https://{HOST}:{server.server_port}", "caBundle": authority},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    rig.apply(new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "never-pull", webhooks=[webhook]))


def serve_models():
    emulator = Path(os.environ["SALVER_TEST_STORAGE_PYTHON"]).with_name("gcp-storage-emulator")
    options = ["--in-memory", "--default-bucket=kfserving-examples", f"--host={HOST}", "--port=4443"]
    rig.start("gcs", emulator, "start", *options)
    folder = Path(tempfile.mkdtemp(dir=rig.FOLDER))
    rig.run(PYTHON, "-c", TRAIN, cwd=folder)
    examples = rig.SOURCES / "kserve/python/sklearnserver/sklearnserver/example_models"
    models = {
        "sklearn/1.0/model/model.joblib": folder / "model.joblib",
        "sklearn/1.3/mixedtype/model.joblib": examples / "mixedtype/model/model.joblib",
        "xgboost/1.5/model/model.bst": folder / "xgboost.ubj",
        "xgboost/iris/model.bst": folder / "xgboost.ubj",
        "lightgbm/iris/model.bst": folder / "lightgbm.bst",
    }
    until("the store", rig.succeeds(lambda: urllib.request.urlopen(GCS)))
    for name, file in models.items():
        url = f"{GCS}/upload/storage/v1/b/kfserving-examples/o?uploadType=media&name=models/{name}"
        urllib.request.urlopen(
            urllib.request.Request(url, file.read_bytes(), {"Content-Type": "application/octet-stream"})
        )
    signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", ":".join(KEYS.values())]
    put = ["curl", "-sf", "-XPUT", "-Hx-amz-content-sha256:UNSIGNED-PAYLOAD", *signed]
    for bucket in "example-models", "logger-output":
        rig.run(*put, f"{S3}/{bucket}")
    rig.run(*put, f"{S3}/example-models/sklearn/model.joblib", "-T", folder / "model.joblib")


def grant_access():
    initializer = {"name": "storage-initializer", "env": [{"name": "STORAGE_EMULATOR_HOST", "value": GCS}]}
    gcs = {"container": initializer, "supportedUriFormats": [{"prefix": "gs://"}]}
    store = json.dumps(
        {"type": "s3", "endpoint_url": S3, **dict(zip(["access_key_id", "secret_access_key"], KEYS.values()))}
    )
    keys = new("v1", "Secret", "seaweedfs-s3-creds", NAMESPACE, stringData=KEYS)
    keys["metadata"]["annotations"] = {"serving.kserve.io/s3-endpoint": S3, "serving.kserve.io/s3-usehttps": "0"}
    rig.apply(
        new("v1", "Namespace", NAMESPACE),
        new(V1ALPHA1, "ClusterStorageContainer", "gcs", spec=gcs),
        new("v1", "Secret", "storage-config", NAMESPACE, stringData={"localS3": store, "loggerS3": store}),
        keys,
        new("v1", "ServiceAccount", "default", NAMESPACE, secrets=[{"name": keys["metadata"]["name"]}]),
    )
