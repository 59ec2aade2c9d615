"""The intended differences. Each rule edits KServe's result into what Salver should give, and says why."""

from __future__ import annotations

from collections.abc import Iterator

from ..objects import Object, dig
from ..rules.pair import Pair, Rules, adopt

RULES = Rules()
rule = RULES.add


def _named(objects: Object, *kinds: str) -> Iterator[tuple[str, Object]]:
    return ((name, obj) for name, obj in list(objects.items()) if name.partition("/")[0] in kinds)


@rule
def one_node_agent(pair: Pair) -> None:
    """KServe's agent runs on the node `a` alone here, so nothing starts or reports a download on `b`."""
    for name, _ in _named(pair.salver, "Job"):
        if name.endswith("-b"):
            pair.kserve[name] = pair.salver[name]
    if "LocalModelNode/b" in pair.salver:
        adopt(pair.kserve["LocalModelNode/b"], pair.salver["LocalModelNode/b"], "status")


@rule
def cache_bookkeeping(pair: Pair) -> None:
    """What is made for a cache has a label to be watched by and names its owner. A Node owns its LocalModelNode."""
    for theirs, ours in pair.each("LocalModelNode", "PersistentVolume", "PersistentVolumeClaim", "Job"):
        theirs["metadata"]["labels"]["app.kubernetes.io/part-of"] = "localmodel"
        adopt(theirs["metadata"]["annotations"], ours["metadata"]["annotations"], "salver.dev/made-for")
    for name, theirs in _named(pair.kserve, "LocalModelNode"):
        theirs["metadata"]["owners"] = [name.removeprefix("LocalModel")]


@rule
def reserved_volumes(pair: Pair) -> None:
    """A volume is reserved for its claim, and retained: reclaiming one would erase the folder that all share."""
    for name, claim in _named(pair.kserve, "PersistentVolumeClaim"):
        _, namespace, name = name.split("/")
        volume = pair.kserve[f"PersistentVolume/{claim['spec']['volumeName']}"]["spec"]
        volume |= {"claimRef": {"namespace": namespace, "name": name}, "persistentVolumeReclaimPolicy": "Retain"}


@rule
def unclaimed_volumes_go(pair: Pair) -> None:
    """A namespace's volume goes with its last consumer. KServe keeps it, and it can never bind again."""
    claimed = {claim["spec"]["volumeName"] for _, claim in _named(pair.kserve, "PersistentVolumeClaim")}
    for name, _ in _named(pair.kserve, "PersistentVolume"):
        if name.partition("/")[2] not in claimed:
            del pair.kserve[name]


@rule
def finished_jobs_go(pair: Pair) -> None:
    """A Job is deleted once the status records its success. KServe leaves it until its time to live ends."""
    for name, job in _named(pair.kserve, "Job"):
        labels = job["metadata"]["labels"]
        states = dig(pair.kserve, f"LocalModelNode/{labels['node']}", "status", "modelStatus") or {}
        if states.get(labels["model"]) == "ModelDownloaded":
            del pair.kserve[name]


@rule
def job_pod(pair: Pair) -> None:
    """A Job's pod tolerates NoSchedule taints, runs as the cache's ServiceAccount, and always reports why it failed."""
    for theirs, _ in pair.each("Job"):
        labels, pod = theirs["metadata"]["labels"], theirs["pod"]
        pod["tolerations"] = [{"effect": "NoSchedule", "operator": "Exists"}]
        pod["containers"][0]["terminationMessagePolicy"] = "FallbackToLogsOnError"
        if account := pair.kserve[f"LocalModelNode/{labels['node']}"]["spec"][labels["model"]].get(
            "serviceAccountName"
        ):
            pod |= {"serviceAccount": account, "serviceAccountName": account}


@rule
def trained_model_owner(pair: Pair) -> None:
    """A TrainedModel is owned by its service and needs no finalizer, since `models.json` follows what exists."""
    for theirs, _ in pair.each("TrainedModel"):
        metadata = theirs["metadata"]
        metadata |= {"finalizers": [], "owners": [f"InferenceService/{metadata['labels']['inferenceservice']}"]}


@rule
def trained_model_status(pair: Pair) -> None:
    """The status has `observedGeneration`, messages give the figures, and a model that is not ready has its URL."""
    for theirs, ours in pair.each("TrainedModel"):
        theirs, ours = theirs["status"], ours["status"]
        theirs["observedGeneration"] = 1
        for name, condition in theirs["conditions"].items():
            if condition["status"] == "False":
                adopt(condition, dig(ours, "conditions", name) or {}, "message")
                adopt(theirs, ours, "url", "address")
