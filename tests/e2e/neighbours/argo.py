"""Runs Argo CD beside the cluster, on a git repository of its own."""

import json
import os
import shutil

import yaml

from tests.parity.objects import dig, new

from ..pods.traffic.rig import get, until
from . import rig

REPOSITORY, VERSION = rig.FOLDER / "repository", "argoproj.io/v1alpha1"
AUTOMATIC = {"automated": {"prune": True, "selfHeal": True}}


def git(*words):
    return rig.run("git", "-C", REPOSITORY, "-c", "user.name=Salver", "-c", "user.email=salver@example.com", *words)


def start_argo():
    REPOSITORY.mkdir()
    git("init")
    everything = {"group": "*", "kind": "*"}
    project = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [everything],
    }
    settings = [
        new("v1", "ConfigMap", "argocd-cm", "argocd"),
        new("v1", "Secret", "argocd-secret", "argocd", stringData={"server.secretkey": "test"}),
    ]
    for it in settings:
        it["metadata"]["labels"] = {"app.kubernetes.io/part-of": "argocd"}
    crds = [it for it in rig.parse(rig.read("argo-cd/manifests/crds")) if it["kind"] != "Kustomization"]
    rig.install(
        [
            new("v1", "Namespace", "argocd"),
            *crds,
            *settings,
            new(VERSION, "AppProject", "default", "argocd", spec=project),
        ]
    )

    rig.start("redis", "redis-server", "--bind", "127.0.0.1", "--save", "")
    env = {"ARGOCD_FAKE_IN_CLUSTER": "true", "ARGOCD_GPG_ENABLED": "false", "TMPDIR": str(rig.FOLDER)}
    # Without an address, git waits for a lookup of this machine's name.
    env["EMAIL"] = "salver@example.com"
    env["PATH"] = f"{os.environ['PATH']}:{rig.SOURCES}/argo-cd/hack"
    for part, *flags in (
        ("repo-server", "--address=127.0.0.1", "--metrics-address=127.0.0.1"),
        (
            "application-controller",
            "--namespace=argocd",
            "--repo-server=127.0.0.1:8081",
            "--app-resync=20",
            "--app-resync-jitter=0",
        ),
    ):
        rig.start(
            part, rig.PROGRAMS / "argocd", "--redis=127.0.0.1:6379", *flags, ARGOCD_BINARY_NAME=f"argocd-{part}", **env
        )


def deploy(name, content, namespace="default", is_server_side=False):
    """Commits a list of objects or a folder, and has an application follow it."""
    folder = REPOSITORY / name
    if isinstance(content, list):
        folder.mkdir(exist_ok=True)
        (folder / "all.yaml").write_text(yaml.dump_all(json.loads(json.dumps(content)), Dumper=yaml.CSafeDumper))
    else:
        shutil.copytree(content, folder)
    git("add", ".")
    git("commit", "--allow-empty", "-m", name)
    revision = git("rev-parse", "HEAD").strip()
    spec = {
        "project": "default",
        "source": {"repoURL": f"file://{REPOSITORY}", "path": name, "targetRevision": revision},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace},
        "syncPolicy": {**AUTOMATIC, "syncOptions": ["CreateNamespace=true"]},
    }
    application = new(VERSION, "Application", name, "argocd", spec=spec)
    if is_server_side:
        spec["syncPolicy"]["syncOptions"].append("ServerSideApply=true")
        options = "ServerSideDiff=true,IncludeMutationWebhook=true"
        application["metadata"]["annotations"] = {"argocd.argoproj.io/compare-options": options}
    rig.apply(application)


def await_state(name, health="Healthy"):
    """Waits until Argo CD has applied the last commit, finds no difference, and gives this verdict."""

    def is_so():
        application = get("application", name, "argocd")
        paths = ("sync", "revision"), ("sync", "status"), ("operationState", "phase"), ("health", "status")
        wanted = [application["spec"]["source"]["targetRevision"], "Synced", "Succeeded", health]
        return [dig(application, "status", *path) for path in paths] == wanted

    until(f"{name} to be synced and {health}", is_so)


def last_sync(name):
    """It changes whenever Argo CD puts something back."""
    return get("application", name, "argocd")["status"]["operationState"]["startedAt"]
