"""KServe's own end-to-end tests, unmodified, in Standard mode and in Knative mode behind Istio or Kourier.

Programs: those of `istio` or `knative`, those of `autoscalers`, and two links into Python environments: pytest,
beside KServe's test dependencies and its servers for scikit-learn, XGBoost and LightGBM, and mlserver, beside its
runtimes for the first two. Sources: theirs, and kserve.

In the environment, ONLY is a regular expression that chooses tests, and KOURIER=1 chooses Kourier.
"""

import collections
import os
import re
import subprocess
from xml.etree import ElementTree

from tests.parity.objects import new

from ..pods.traffic.rig import address
from ..takeover import services
from . import autoscalers, istio, knative, rig
from .kserve_servers import PYTHON, S3, grant_access, load_images, serve_models, use_loaded_images

SUITE = rig.SOURCES / "kserve/test/e2e"
LEFT_OUT = {
    "needs the image of vLLM, llm-d or its simulator": r"^llmisvc/(?!\w+(deletion|conversion)\.py)|vllm|huggingface",
    "needs another server's image, and its model": "autogluon|modelscope|paddle|pmml|tensorflow|torchserve|triton|"
    r"^transformer/|^explainer/|test_canary\.py",
    "downloads AlexNet's weights": "^custom/|test_grpc.py::test_custom|multiple_container_port|response_headers",
    "expects the numbers of a model on the internet": "mlflow|lightgbm_v2|sklearn_runtime_kserve",
    "pulls a model from the internet": "multi_model|oci_fetch_inference|oci_modelcar",
    "expects a reqType that KServe's own agent does not write": "test_marshaller",
    "needs minikube's nodes": "^modelcache/",
    "needs an add-on that was not built": "qpext|otel_add_on|dual_protocol",
}
IS_KOURIER = "KOURIER" in os.environ
if IS_KOURIER:
    LEFT_OUT["calls a service by the host that only Istio gives it"] = r"test_logger\.py"
STANDARD = "raw or autoscaling or storage or llminferenceservice or marshaller"
results = collections.defaultdict(list)


def pytest(*words, **env):
    user, password = services.KEYS.values()
    env |= {"GITHUB_SHA": "test", "S3_ENDPOINT": S3, "S3_ACCESS_KEY": user, "S3_SECRET_KEY": password}
    command = [PYTHON, "-B", "-m", "pytest", "-q", "-pno:cacheprovider", *words]
    return subprocess.run(command, cwd=SUITE, env=os.environ | env, capture_output=True, text=True).stdout


def run(marks, ingress, workers=5):
    chosen = []
    for test in filter(lambda line: "::" in line, pytest("--collect-only", "-m", marks).splitlines()):
        if reason := next((reason for reason, pattern in LEFT_OUT.items() if re.search(pattern, test)), None):
            results[f"left out: {reason}"].append(test)
        elif re.search(os.environ.get("ONLY", ""), test):
            chosen.append(test)
    if not chosen:
        return
    report = rig.FOLDER / "junit.xml"
    # A test retries each 404 that it expects for eight minutes, so many must run at once.
    options = [f"-n{min(len(chosen), workers)}", "--maxschedchunk=1", "--timeout=1800", f"--junitxml={report}"]
    log = pytest(*options, *chosen, KSERVE_INGRESS_HOST_PORT=ingress.removeprefix("http://"))
    with (rig.FOLDER / "log/pytest").open("a") as file:
        file.write(log)
    for case in ElementTree.parse(report).iter("testcase"):
        outcome = next(iter(case), None)
        verdict = "passed" if outcome is None else outcome.tag
        results[verdict].append(f"{case.get('classname')}::{case.get('name')}")
        if verdict not in ("passed", "skipped"):
            print(verdict, results[verdict][-1], outcome.get("message", "")[:300], flush=True)
    rig.say({verdict: len(tests) for verdict, tests in results.items()})


def standard_mode():
    rig.apply(
        new("networking.k8s.io/v1", "IngressClass", "traefik", spec={"controller": "traefik.io/ingress-controller"})
    )
    rig.configure(deploy={"defaultDeploymentMode": "Standard"}, ingress={"ingressClassName": "traefik"})
    run(f"({STANDARD}) and not rawcipn", services.INGRESS)
    rig.configure(service={"serviceClusterIPNone": True})
    run("rawcipn", services.INGRESS)
    rig.configure(service={"serviceClusterIPNone": False})


def knative_mode():
    rig.configure(deploy={"defaultDeploymentMode": "Knative"})
    rig.set_data("config-deployment", "knative-serving", {"queue-sidecar-cpu-request": "1m"})
    ingress = address("kourier", "kourier-system") if IS_KOURIER else address("istio-ingressgateway", "istio-system")
    rig.configure(ingress={"disableIstioVirtualHost": IS_KOURIER})
    run(f"not ({STANDARD} or rawcipn)", ingress, workers=12)


def none_failed():
    assert results["passed"] and not results["failure"] + results["error"]


if __name__ == "__main__":
    rig.main(
        load_images,
        autoscalers.install_metrics_server,
        autoscalers.install_keda,
        *([knative.install_knative] if IS_KOURIER else [istio.install_istio, istio.install_knative]),
        knative.install_salver,
        use_loaded_images,
        serve_models,
        grant_access,
        standard_mode,
        knative_mode,
        none_failed,
    )
