"""The story of a cluster that moves from KServe to Salver and back. `run`, beside this file, starts it."""

import itertools
import json
import os
import re
import subprocess
import sys
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from tests.parity.api import Api
from tests.parity.objects import merged

from ..pods.traffic.rig import SLEEPY, Load, address, container, get, kubectl, predict, until
from . import kserve, services

SALVER, CHARTS, FOLDER, HAS_CACHES = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), bool(sys.argv[4])
KINDS = "isvc,ig,llmisvc"
STARTED = time.monotonic()
api = Api()


def say(text):
    print(f"{time.monotonic() - STARTED:4.0f} s  {text}", flush=True)


def salver(*words, fails=False):
    done = subprocess.run([SALVER, *words], capture_output=True, text=True)
    assert (done.returncode != 0) == fails, done
    return done.stdout + done.stderr


def killed_at_each_step(*words):
    """Kills the command a moment into each step that it announces, and runs it again each time."""
    killed = set()
    for delay in itertools.cycle([0.05, 0.4]):
        with subprocess.Popen([SALVER, *words], stderr=subprocess.PIPE, text=True) as process:
            said = []
            for line in process.stderr:
                said.append(line)
                if re.match(r"[A-Z]\w+ing ", line) and line not in killed:
                    time.sleep(delay)
                    process.kill()
                    killed.add(line)
                    say(f"killed at: {line.strip()}")
                    break
            else:
                assert process.wait() == 0, said
                return killed, "".join(said)


def items(kinds, *words):
    return json.loads(kubectl("get", kinds, "-ojson", *words))["items"]


def all_are_ready():
    def is_ready(it):
        return any(c["type"] == "Ready" and c["status"] == "True" for c in it.get("status", {}).get("conditions", []))

    return all(map(is_ready, items(KINDS))) and all(
        it["status"].get("availableReplicas") for it in items("deployments")
    )


def running():
    """What must not change."""
    pods = [it for it in items("pods", "-lapp!=churn")]
    return {
        "pods": {it["metadata"]["uid"]: [c["restartCount"] for c in it["status"]["containerStatuses"]] for it in pods},
        "specs": {
            (it["kind"], it["metadata"]["uid"]): it["spec"] for it in items("deployments,services,hpa,ingresses")
        },
        "urls": {it["metadata"]["name"]: it["status"].get("url") for it in items(KINDS)},
    }


def kept():
    """What a takeover leaves alone, and a handback restores."""
    ours = items("clusterservingruntimes,llminferenceserviceconfigs,clusterstoragecontainers", "-nkserve")
    data = get("configmap", "inferenceservice-config", "kserve")["data"]
    return {it["metadata"]["uid"]: it["spec"] for it in ours}, {
        k: json.loads(v) for k, v in data.items() if k != "_example"
    }


def replicas():
    return [get("deployment", name, "kserve")["spec"]["replicas"] for name in kserve.CONTROLLERS]


def webhooks():
    return sorted(kubectl("get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "-oname").split())


def variables(deployment):
    return [it["name"] for it in get("deployment", deployment)["spec"]["template"]["spec"]["containers"][0]["env"]]


def before_the_move():
    assert "salver takeover" in salver("install", fails=True)
    versions = [it["metadata"]["resourceVersion"] for it in items("deployments,services,ingresses")]
    reports = {it["name"]: it for it in json.loads(subprocess.check_output([SALVER, "diff", "-ojson"]))["items"]}
    print(salver("diff"))
    assert not any(it["failure"] or any(change["restarts"] for change in it["changes"]) for it in reports.values())
    [pending] = [change for change in reports["shared"]["held"] if change["restarts"]]
    assert pending["fields"] == [{"path": "spec.template.spec.hostIPC", "from": None, "to": True}], pending
    assert not any(
        change["restarts"]
        for name in ("logged", "flowers", "chain")
        for change in reports.get(name, {}).get("held", [])
    )
    assert versions == [it["metadata"]["resourceVersion"] for it in items("deployments,services,ingresses")]


def there_and_back():
    before, own, hooks = running(), kept(), webhooks()
    kubectl(
        "annotate",
        "-nkserve",
        "deployment",
        kserve.CONTROLLERS[0],
        "argocd.argoproj.io/tracking-id=serving:apps/Deployment:x",
    )
    steps, said = killed_at_each_step("takeover")
    assert len(steps) == 7, steps
    assert "Helm release kserve-crd" in said and "Argo CD application serving " in said, said
    assert replicas() == [0, 0] and all("salver" in name for name in webhooks())
    until("Salver's status", lambda: "LatestDeploymentReady" in kubectl("get", "isvc/shared", "-ojson"))
    assert all_are_ready() and running() == before and kept() == own
    assert "pending: update Deployment shared-predictor  [restarts pods]" in salver("diff")
    assert " 0 would restart or stop pods" in salver("diff") and "in the way" not in salver("diff")
    if HAS_CACHES:
        until("the cache's download", lambda: items("jobs", "-nkserve-localmodel-jobs"))
        assert "already exists" not in salver("diff")

    say("KServe is started again, and finds its leases taken")
    kubectl("scale", "-nkserve", "deployment", kserve.CONTROLLERS[0], "--replicas=1")
    until("its election", lambda: "ttempting to acquire leader lease" in logs(kserve.CONTROLLERS[0]))
    time.sleep(20)
    assert "uccessfully acquired lease" not in logs(kserve.CONTROLLERS[0])
    salver("takeover", "--images")
    assert replicas() == [0, 0] and running() == before and kept() != own
    time.sleep(5)

    steps, _ = killed_at_each_step("handback")
    assert len(steps) == 6, steps
    assert replicas() == [1, 1] and webhooks() == hooks and kept() == own
    assert not items("deployments,services,serviceaccounts,clusterroles", "-A", "-lapp.kubernetes.io/part-of=salver")
    until("KServe's status", lambda: "uccessfully acquired lease" in logs(kserve.CONTROLLERS[1]))
    time.sleep(15)
    assert all_are_ready() and running() == before


def logs(deployment):
    command = ["kubectl", "logs", "-nkserve", f"deployment/{deployment}", "-cmanager"]
    return subprocess.run(command, capture_output=True, text=True).stdout


def an_adopted_service_is_protected_with_no_restart():
    def responds(service, **headers):
        try:
            return bool(predict(address(service), **headers))
        except AssertionError as error:
            assert "needs a key" in str(error), error
            return False

    pods, parts = running()["pods"], ["flowers-predictor", "flowers-transformer"]
    key = {"x-api-key": subprocess.check_output([SALVER, "key", "create", "caller"], text=True).strip()}
    kubectl("annotate", "isvc/flowers", "salver.dev/auth=required")
    until("closed Services", lambda: not any(map(responds, parts)))
    assert all(responds(part, **key) for part in parts)
    assert "anyone could call" in salver("handback", fails=True)
    kubectl("annotate", "isvc/flowers", "salver.dev/auth-")
    until("open Services", lambda: all(map(responds, parts)))
    assert running()["pods"] == pods


def edits_after_a_takeover():
    kubectl(
        "patch",
        "isvc/logged",
        "--type=json",
        "-p",
        '[{"op": "add", "path": "/spec/predictor/maxReplicas", "value": 2}]',
    )
    until("KServe to follow an edit", lambda: get("hpa", "logged-predictor")["spec"]["maxReplicas"] == 2)
    kubectl("annotate", "isvc/logged", "salver.dev/auth=required")
    assert "Salver would enforce the authentication" in salver("takeover", fails=True)
    kubectl("annotate", "isvc/logged", "salver.dev/auth-")
    salver("takeover")
    an_adopted_service_is_protected_with_no_restart()

    assert "EXTRA" in variables("logged-predictor")
    removal = [
        {"op": "remove", "path": path} for path in ("/spec/predictor/containers/0/env/2", "/metadata/labels/extra")
    ]
    kubectl("patch", "isvc/logged", "--type=json", "-p", json.dumps(removal))
    until("the variable to go", lambda: "EXTRA" not in variables("logged-predictor"))
    assert "extra" not in kubectl("get", "deployment/logged-predictor", "service/logged-predictor", "--show-labels")
    assert "hostIPC" not in get("deployment", "shared-predictor")["spec"]["template"]["spec"]
    kubectl("patch", "servingruntime/own", "--type=merge", "-p", '{"spec": {"labels": {"new": "yes"}}}')
    until(
        "a changed runtime to end the hold",
        lambda: get("deployment", "shared-predictor")["spec"]["template"]["spec"].get("hostIPC"),
    )
    kubectl("patch", "llmisvc/chat", "--type=merge", "-p", '{"spec": {"annotations": {"new": "yes"}}}')
    until(
        "the LLM's rollout",
        lambda: "new" in get("deployment", "chat-kserve")["spec"]["template"]["metadata"].get("annotations", {}),
    )
    for name in "chat-kserve", "shared-predictor", "logged-predictor":
        kubectl("rollout", "status", f"deployment/{name}", "--timeout=240s")


def retirement_and_a_forced_handback(releases):
    sleepy = services.service("sleepy", predictor={"containers": [container("sleepy")], "minReplicas": 0})
    api.create(merged(sleepy, {"metadata": {"annotations": SLEEPY}}))
    until("it to sleep", lambda: "asleep" in salver("status", "sleepy"))

    count = len(items(KINDS))
    for release in releases:
        kubectl("delete", "-nkserve", "secret", "-l", f"owner=helm,name={release}")
    assert kserve.helm("list", "--short") == "" and "Helm release" not in salver("takeover")
    kserve.helm("uninstall", "kserve-crd", "--ignore-not-found")
    assert len(items(KINDS)) == count

    error = salver("handback", fails=True)
    print(error)
    for line in (
        "wake InferenceService default/sleepy",
        "restart InferenceService default/shared",
        "restart LLMInferenceService",
    ):
        assert f"KServe would {line}" in error
    assert "logged" not in error and replicas() == [0, 0]
    templates = {it["metadata"]["name"]: it["spec"]["template"] for it in items("deployments")}
    salver("handback", "--force")
    assert get("service", "sleepy-predictor")["spec"]["selector"] == {"app": "isvc.sleepy-predictor"}

    def rolled():
        return {
            it["metadata"]["name"]
            for it in items("deployments")
            if it["spec"]["template"] != templates[it["metadata"]["name"]]
        }

    foretold = {"sleepy-predictor", "shared-predictor", "chat-kserve"}
    until("the restarts that were foretold", lambda: rolled() >= foretold)
    time.sleep(5)
    assert rolled() == foretold, rolled()
    # Only now, since its pod ends at once when KServe replaces it.
    kubectl("rollout", "status", "deployment/sleepy-predictor", "--timeout=240s")
    assert predict(address("sleepy-predictor"))["mark"] == "sleepy"


def under_kserve():
    services.grant_access(api)
    for manifest in services.manifests() + (services.caches() if HAS_CACHES else []):
        api.create(manifest)
    until("KServe's services", all_are_ready)
    say("KServe runs the services")
    time.sleep(10)


def under_load():
    direct = [address(name) for name in ("logged-predictor", "flowers-predictor", "flowers-transformer", "chain")]
    with ExitStack() as stack:
        loads = [Load(*direct, f"{address('chat-kserve-workload-svc')}:8000", pause=0.2)]
        loads.append(Load(services.INGRESS, pause=0.2, Host="shared-default.example.com"))
        churn, _ = stack.enter_context(services.Churn()), [stack.enter_context(load) for load in loads]
        there_and_back()
    assert {"kserve/agent:test", "kserve/storage-initializer:test"} < churn.images and any(
        "salver" in it for it in churn.images
    )
    requests = sum(sum(it.marks.values()) for it in loads)
    say(f"there and back: {requests} requests, {churn.admitted} pods admitted, {churn.ran} run")


def main():
    releases = kserve.install(api, CHARTS, FOLDER, HAS_CACHES)
    services.start_servers(FOLDER)
    under_kserve()
    before_the_move()
    under_load()
    edits_after_a_takeover()
    say("edits hold")
    retirement_and_a_forced_handback(releases)
    say("passed")


try:
    main()
except BaseException:
    traceback.print_exc()
    print(
        kubectl("get", f"pods,deployments,{KINDS}", "-A"),
        *(logs(name)[-1500:] for name in [*kserve.CONTROLLERS]),
        flush=True,
    )
    if "KEEP" in os.environ:
        time.sleep(3600)
    os._exit(1)
os._exit(0)
