"""The intended differences. Each rule edits KServe's result into what Salver should give, and says why."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

from ..objects import Object, dig
from ..rules.pair import Pair, Rules, adopt

RULES = Rules()
rule = RULES.add


def _named(objects: Object, *kinds: str) -> Iterator[tuple[str, Object]]:
    return ((name, obj) for name, obj in list(objects.items()) if name.partition("/")[0] in kinds)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _folder(objects: Object, made: Object) -> str:
    """Of the cache that a volume was made for."""
    _, namespace, name = made["metadata"]["annotations"]["salver.dev/made-for"].split("/")
    [uri] = {
        model["sourceModelUri"]
        for _, node in _named(objects, "LocalModelNode")
        for model in node["spec"].values()
        if model["modelName"] == name
    }
    return _digest(f"{namespace}/{name} {uri}" if namespace else uri)


@rule
def downloads_in_the_namespace(pair: Pair) -> None:
    """A namespace's cache is downloaded in that namespace, with resources, through a claim on a folder of its own."""
    for name, job in _named(pair.kserve, "Job"):
        if not (namespace := job["metadata"]["labels"].get("modelNamespace")):
            continue
        moved = name.replace("/jobs/", f"/{namespace}/")
        ours, pod = pair.salver[moved], job["pod"]
        pair.kserve[moved] = pair.kserve.pop(name)
        source = pod["volumes"][0]["persistentVolumeClaim"]
        source["claimName"] = source["claimName"].replace(f"-{namespace}-download", "-download")
        del pod["containers"][0]["volumeMounts"][0]["subPath"]
        adopt(pod["containers"][0], ours["pod"]["containers"][0], "resources")
    for name, claim in _named(pair.kserve, "PersistentVolumeClaim"):
        if not name.endswith(f"-{pair.namespace}-download"):
            continue
        claim_name = name.split("/")[2].replace(f"-{pair.namespace}-download", "-download")
        moved = f"PersistentVolumeClaim/{pair.namespace}/{claim_name}"
        volume_name = pair.salver[moved]["spec"]["volumeName"]
        pair.kserve[moved] = pair.kserve.pop(name)
        volume = pair.kserve.pop(f"PersistentVolume/{claim['spec']['volumeName']}")
        pair.kserve[f"PersistentVolume/{volume_name}"] = volume
        claim["spec"]["volumeName"] = volume_name
        claim["metadata"]["owners"] = [f"LocalModelNamespaceCache/{claim_name.split('-')[0]}"]
        volume["spec"]["local"]["path"] += f"/models/{_folder(pair.kserve, pair.salver[moved])}"


@rule
def runtime_stored(pair: Pair) -> None:
    """A service names the runtime that was chosen in salver.dev/state."""
    for theirs, ours in pair.each("InferenceService"):
        if ours["metadata"]["annotations"].get("salver.dev/state", "").startswith('{"clusterRuntime":'):
            adopt(theirs["metadata"]["annotations"], ours["metadata"]["annotations"], "salver.dev/state")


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
def one_model_a_claim(pair: Pair) -> None:
    """A service's volume is a read-only folder that holds its model alone. KServe's is the group's whole path."""
    for theirs, ours in pair.each("PersistentVolume"):
        volume = theirs["spec"]
        if volume["claimRef"]["namespace"] != "jobs" and not volume["claimRef"]["name"].endswith("-download"):
            volume["local"]["path"] += f"/claims/{_folder(pair.kserve, ours)}"
            volume["mountOptions"] = ["ro"]


@rule
def trained_model_metadata(pair: Pair) -> None:
    """A TrainedModel needs no finalizer, since `models.json` follows what exists. It notes since when it has memory."""
    for theirs, ours in pair.each("TrainedModel"):
        theirs["metadata"]["finalizers"] = []
        adopt(theirs["metadata"]["annotations"], ours["metadata"]["annotations"], "salver.dev/allocated")


@rule
def ready_means_loaded(pair: Pair) -> None:
    """A TrainedModel is ready once pods have loaded it, and none runs here. KServe's is ready once it is listed."""
    for theirs, _ in pair.each("TrainedModel"):
        conditions = theirs["status"]["conditions"]
        if conditions["Ready"]["status"] == "True":
            message = "the service's pods have yet to load the model"
            conditions["Ready"] |= {"status": "Unknown", "reason": "Loading", "message": message}
            conditions["ModelLoaded"] = {**conditions["Ready"], "type": "ModelLoaded"}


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
