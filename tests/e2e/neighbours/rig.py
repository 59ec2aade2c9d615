"""Packs other projects' programs into images, and installs them from their own manifests."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

import yaml

from ..pods.traffic.rig import get, kubectl, until

SALVER = os.environ["SALVER"]
PROGRAMS, SOURCES, FOLDER = (Path(os.environ[name]) for name in ["PROGRAMS", "SOURCES", "FOLDER"])
STARTED = time.monotonic()


def say(text):
    print(f"{time.monotonic() - STARTED:4.0f} s  {text}", flush=True)


def run(*words, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{words[:3]}: {done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done.stdout


def start(name, *words, **env):
    """Runs a program beside the cluster, and ends with it."""
    with (FOLDER / "log" / name).open("w") as log:
        return subprocess.Popen([str(word) for word in words], env={**os.environ, **env}, stdout=log, stderr=log)


def pack(image, programs, folders=(), **config):
    """`programs` maps a path in the image to a program's name, or to any file's path. The first is the entrypoint."""
    with tempfile.TemporaryDirectory() as rootfs:
        files = {path: PROGRAMS / name for path, name in programs.items()}
        files |= {f"/bin/{applet}": shutil.which("busybox") for applet in ["sh", "sleep"]}
        for path, source in files.items():
            run("install", "-D", source, rootfs + path)
        run("install", "-d", "-m1777", *(rootfs + folder for folder in ["/tmp", *folders]))
        config = {
            "User": "65532",
            "Entrypoint": list(programs)[:1],
            "Env": ["PATH=/usr/local/bin:/usr/sbin:/bin"],
            **config,
        }
        load(rootfs, image, config, *files.values())


def load(rootfs, image, config, *programs):
    script = 'copy_libraries "$1" "${@:4}"; pack_image "$1" "$2" "$3" | ctr -n k8s.io images import -'
    arguments = [rootfs, image, json.dumps(config), *programs]
    run("bash", "-c", f"set -eo pipefail; source deploy/image-lib.sh; {script}", "-", *arguments)


def engine(programs, *folders, **container):
    """An LLM's pod, whose image is empty but for this machine's /usr and `folders`. Its PATH starts at `programs`."""
    with tempfile.TemporaryDirectory() as rootfs:
        for folder in ["bin", "lib", "lib64"]:
            Path(rootfs, folder).symlink_to(f"usr/{folder}")
        Path(rootfs, "etc").mkdir()
        Path(rootfs, "etc/passwd").write_text("user:x:1000:1000::/home:/bin/sh\n")
        load(rootfs, "localhost/engine:test", {"User": "1000", "Env": [f"PATH={programs}:/usr/bin"]})
    paths = {f"host-{index}": str(path) for index, path in enumerate(["/usr", *folders])}
    mounts = [{"name": name, "mountPath": path, "readOnly": True} for name, path in paths.items()]
    return {
        "containers": [{"name": "main", "image": "localhost/engine:test", "volumeMounts": mounts, **container}],
        "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in paths.items()],
    }


def read(folder):
    return "\n---\n".join(file.read_text() for file in sorted((SOURCES / folder).rglob("*.yaml")))


def chart(folder, release, namespace, **values):
    """The objects of a Helm chart."""
    command = ["helm", "template", release, SOURCES / folder, "-n", namespace, "--include-crds", "--no-hooks", "-f-"]
    objects = parse(run(*command, input=json.dumps(values)))
    for it in objects:
        it["metadata"].setdefault("namespace", namespace)
    return objects


def parse(text):
    return list(filter(None, yaml.load_all(text, yaml.CSafeLoader)))


def apply(*objects):
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    kubectl("apply", "--server-side", "--force-conflicts", "-f-", text=items)


def install(objects):
    """Applies a project's manifests, cut down to what one small node has room for, and waits for its pods."""
    objects = [it for it in objects if it["kind"] not in ("HorizontalPodAutoscaler", "PodDisruptionBudget")]
    workloads = [it for it in objects if it["kind"] in ("Deployment", "DaemonSet")]
    for workload in workloads:
        for container in workload["spec"]["template"]["spec"]["containers"]:
            container.update(imagePullPolicy="IfNotPresent", resources={})
            container.pop("livenessProbe", None)
            if "readinessProbe" in container:
                container["readinessProbe"].update(initialDelaySeconds=0, periodSeconds=2, timeoutSeconds=10)
    # A webhook comes last, since it may be for the objects that its own pods need.
    order = {"Namespace": 0, "CustomResourceDefinition": 0}
    order |= {f"{kind}WebhookConfiguration": 2 for kind in ["Mutating", "Validating"]}
    for rank in range(3):
        if batch := [it for it in objects if order.get(it["kind"], 1) == rank]:
            apply(*batch)
        if crds := [it["metadata"]["name"] for it in batch if it["kind"] == "CustomResourceDefinition"]:
            until("the CRDs", succeeds(partial(kubectl, "wait", "--for=condition=Established", "crd", *crds)))
    for it in workloads:
        kubectl(
            "rollout", "status", "--timeout=240s", it["kind"], it["metadata"]["name"], "-n", it["metadata"]["namespace"]
        )


def set_data(name, namespace, data):
    kubectl("patch", "configmap", name, "-n", namespace, "--type=merge", "-p", json.dumps({"data": data}))


def configure(**keys):
    """Merges settings into Salver's configuration."""
    data = get("configmap", "inferenceservice-config", "kserve").get("data", {})
    merged = {key: json.dumps(json.loads(data.get(key, "{}")) | value) for key, value in keys.items()}
    set_data("inferenceservice-config", "kserve", merged)


def install_salver():
    run(SALVER, "install")


def items(kinds, *words):
    return json.loads(kubectl("get", kinds, "-ojson", *words))["items"]


def condition(owner, name):
    return next((it for it in owner.get("status", {}).get("conditions", []) if it["type"] == name), {})


def succeeds(check):
    """For `until`: what `check` returns, or nothing while it fails."""

    def attempt():
        try:
            return check() or True
        except (AssertionError, OSError):
            return None

    return attempt


def main(*steps):
    """Runs each step, and says so. With KEEP set, the cluster outlives a failure by an hour."""
    try:
        for step in steps:
            step()
            say(step.__name__.replace("_", " "))
    except BaseException:
        traceback.print_exc()
        print(kubectl("get", "pods", "-A"), FOLDER, flush=True)
        subprocess.run([SALVER, "status", "-A"])
        time.sleep(3600 if "KEEP" in os.environ else 0)
        os._exit(1)
    os._exit(0)
