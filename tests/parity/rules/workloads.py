"""Differences in workloads, their pods, their Services and their scalers."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ..objects import Object, dig
from .pair import Pair, adopt, annotation, name_of, rule


def _pods(pair: Pair) -> Iterator[tuple[str, Object, Object]]:
    """The specs of pods and of pod templates, each with its workload's name."""
    for name, theirs in pair.kserve.items():
        kind, _, workload = name.partition("/")
        path = ["spec"] if kind == "Pod" else ["spec", "template", "spec"]
        if kind in ("Pod", "Deployment", "KnativeService") and name in pair.salver:
            yield workload, dig(theirs, *path), dig(pair.salver[name], *path)


def _named(items: list[Object] | None, name: str) -> Object:
    return next((item for item in items or [] if item["name"] == name), {})


def _predictors(pair: Pair) -> Iterator[tuple[str, Object]]:
    """Each predictor's spec, with its workload's name."""
    for service, _ in pair.each("InferenceService"):
        yield f"{name_of(service)}-predictor", service["spec"]["predictor"]


def _canaries(pair: Pair) -> Iterator[tuple[str, Object, Object]]:
    for service, _ in pair.each("InferenceService"):
        for canary in (canary["predictor"] for canary in service["spec"].get("canary", [])):
            yield f"{name_of(service)}-{canary['name']}-predictor", canary, service["spec"]["predictor"]


@rule
def pruned(pair: Pair) -> None:
    """What the spec no longer asks for is deleted: a removed transformer, an old HPA, the HPA of a deleted canary."""
    for theirs, _ in pair.each("InferenceService"):
        if "transformer" not in theirs["spec"]:
            for name in [name for name in pair.kserve if name.endswith(f"/{name_of(theirs)}-transformer")]:
                del pair.kserve[name]
            (dig(theirs, "status", "components") or {}).pop("transformer", None)
            for part in ("", "Route", "Configuration"):
                (dig(theirs, "status", "conditions") or {}).pop(f"Transformer{part}Ready", None)
    for kind, _, name in [name.partition("/") for name in pair.kserve]:
        is_idle = f"ScaledObject/{name}" in pair.kserve or f"Deployment/{name}" not in pair.kserve
        if kind == "HorizontalPodAutoscaler" and is_idle:
            del pair.kserve[f"{kind}/{name}"]


@rule
def credentials_in_pods_only(pair: Pair) -> None:
    """A model's URI, its storage parameters and the logger's URL stand in the pod template alone."""
    names = ("storage-initializer-sourceuri", "storage-spec-param", "logger-sink-url", "localmodel-sourceuri")
    for name, theirs in pair.kserve.items():
        if name.partition("/")[0] not in ("InferenceService", "Pod", "refused"):
            for key in names:
                (dig(theirs, "metadata", "annotations") or {}).pop(f"internal.serving.kserve.io/{key}", None)


@rule
def fresh_metadata(pair: Pair) -> None:
    """Services and Ingresses follow edits to labels and annotations. KServe leaves them as they were made."""
    if not pair.earlier:
        return
    for theirs, _ in pair.each("Service"):
        if deployment := pair.kserve.get(f"Deployment/{name_of(theirs)}"):
            adopt(theirs["metadata"], deployment["metadata"], "labels", "annotations")
    for theirs, _ in pair.each("Ingress"):
        adopt(theirs["metadata"], pair.service_of(theirs)["metadata"], "annotations")


@rule
def state_stored(pair: Pair) -> None:
    """A service names in salver.dev/state what a restore needs: its runtime, and its stable templates."""
    for theirs, ours in pair.each("InferenceService"):
        state = json.loads(dig(ours, "metadata", "annotations", "salver.dev/state") or "{}")
        if state and state.keys() <= {"runtime", "clusterRuntime", "stable", "paused"}:
            # An earlier rule may have given the same object to a child.
            annotations = theirs["metadata"]["annotations"] = dict(theirs["metadata"].get("annotations", {}))
            adopt(annotations, ours["metadata"]["annotations"], "salver.dev/state")


@rule
def replicas_kept(pair: Pair) -> None:
    """With the class `none` and no minReplicas, a Deployment keeps its replicas. KServe goes back to one."""
    for theirs, _ in pair.each("Deployment"):
        service = pair.service_of(theirs)
        before = dig(pair.earlier[-1], f"Deployment/{name_of(theirs)}", "spec", "replicas") if pair.earlier else None
        if (
            before
            and annotation(service, "autoscalerClass") == "none"
            and "minReplicas" not in service["spec"]["predictor"]
        ):
            theirs["spec"]["replicas"] = before


@rule
def hpa_behavior(pair: Pair) -> None:
    """autoScaling.behavior reaches the HPA."""
    for name, predictor in _predictors(pair):
        if behavior := dig(pair.kserve, f"HorizontalPodAutoscaler/{name}", "spec", "behavior"):
            for direction, rules in (dig(predictor, "autoScaling", "behavior") or {}).items():
                behavior[direction].update(rules)


@rule
def host_ipc(pair: Pair) -> None:
    """A runtime's hostIPC reaches the pod."""
    if any(dig(obj, "spec", "hostIPC") for obj in pair.inputs if obj["kind"] == "ServingRuntime"):
        for _, theirs, _ in _pods(pair):
            theirs["hostIPC"] = True


@rule
def pvc_subpath(pair: Pair) -> None:
    """The path after a claim's name in storageUris is mounted, not the claim's root."""
    predictors = dict(_predictors(pair))
    for name, theirs, _ in _pods(pair):
        for wanted in dig(predictors, name, "storageUris") or []:
            path = wanted["uri"].removeprefix("pvc://").partition("/")[2] if wanted["uri"].startswith("pvc://") else ""
            for mount in theirs["containers"][0].get("volumeMounts", []):
                if path and mount["mountPath"] == wanted["mountPath"]:
                    mount["subPath"] = path


@rule
def canary_storage(pair: Pair) -> None:
    """A canary's storageUris are mounted as the stable predictor's are."""
    for name, canary, _ in _canaries(pair):
        for pod_name, theirs, ours in _pods(pair) if "storageUris" in canary else []:
            arguments = [part for mount in canary["storageUris"] for part in (mount["uri"], mount["mountPath"])]
            if pod_name == name and _named(ours.get("initContainers"), "storage-initializer").get("args") == arguments:
                adopt(theirs, ours, "initContainers", "volumes")
                adopt(theirs["containers"][0], ours["containers"][0], "volumeMounts")


@rule
def canary_sidecar_port(pair: Pair) -> None:
    """A canary's Service leads to its logger or batcher. KServe's goes around it."""
    for name, _, stable in _canaries(pair):
        if ("logger" in stable or "batcher" in stable) and f"Service/{name}" in pair.kserve:
            pair.kserve[f"Service/{name}"]["spec"]["ports"][0]["targetPort"] = 9081


@rule
def art_arguments(pair: Pair) -> None:
    """An ART explainer's own arguments are passed once. KServe passes them twice."""
    for service, _ in pair.each("InferenceService"):
        own = dig(service, "spec", "explainer", "art", "args")
        for name, theirs, _ in _pods(pair) if own else []:
            if name == f"{name_of(service)}-explainer" and theirs["containers"][0]["args"][-2 * len(own) :] == own * 2:
                del theirs["containers"][0]["args"][-len(own) :]


@rule
def own_flag_wins(pair: Pair) -> None:
    """A flag in a model's args replaces its runtime's. KServe passes both."""
    for workload, predictor in _predictors(pair):
        own = dig(predictor, "model", "args") or []
        flags = {argument.partition("=")[0] for argument in own if argument.startswith("--")}
        for name, theirs, _ in _pods(pair) if flags else []:
            arguments = _named(theirs["containers"], "kserve-container").get("args", [])
            if name == workload and own[0] in arguments:
                start = arguments.index(own[0])
                arguments[:start] = [old for old in arguments[:start] if old.partition("=")[0] not in flags]


@rule
def explicit_oci_scheme(pair: Pair) -> None:
    """oci+native:// is mounted even where the configuration has OCI off. KServe starts the pod with no model."""
    for theirs, _ in pair.each("Pod"):
        uri = dig(theirs, "metadata", "annotations", "internal.serving.kserve.io/storage-initializer-sourceuri") or ""
        if uri.startswith("oci+native://") and not _named(theirs["spec"].get("volumes"), "mnt-models"):
            image = {"reference": uri.partition("://")[2], "pullPolicy": "IfNotPresent"}
            mount = {"name": "mnt-models", "mountPath": "/mnt/models", "subPath": "models", "readOnly": True}
            theirs["spec"].setdefault("volumes", []).append({"name": "mnt-models", "image": image})
            theirs["spec"]["containers"][0].setdefault("volumeMounts", []).append(mount)


def _initializers(pair: Pair) -> Iterator[Object]:
    return filter(None, (_named(theirs.get("initContainers"), "storage-initializer") for _, theirs, _ in _pods(pair)))


@rule
def headers_by_reference(pair: Pair) -> None:
    """A Secret's HTTPS headers are passed by reference. KServe copies them into the pod as plain text."""
    for secret in (obj for obj in pair.inputs if dig(obj, "stringData", "https-host")):
        for initializer in _initializers(pair):
            if variable := _named(initializer["env"], f"{secret['stringData']['https-host']}-headers"):
                del variable["value"]
                variable["valueFrom"] = {"secretKeyRef": {"name": name_of(secret), "key": "headers"}}


@rule
def account_s3_settings(pair: Pair) -> None:
    """S3 annotations on the ServiceAccount count when its Secret has none."""
    for account in (obj for obj in pair.inputs if obj["kind"] == "ServiceAccount" and "secrets" in obj):
        for initializer in _initializers(pair) if annotation(account, "s3-region") else []:
            after_keys = initializer["env"].index(_named(initializer["env"], "AWS_SECRET_ACCESS_KEY")) + 1
            initializer["env"].insert(
                after_keys, {"name": "AWS_DEFAULT_REGION", "value": annotation(account, "s3-region")}
            )


@rule
def probe_key_order(pair: Pair) -> None:
    """The JSON in the agent's SERVING_READINESS_PROBE has its keys in another order. It is in no pod template."""
    for _, one, other in _pods(pair):
        theirs, ours = (
            _named(_named(pod["containers"], "agent").get("env"), "SERVING_READINESS_PROBE") for pod in (one, other)
        )
        if theirs and ours and json.loads(theirs["value"]) == json.loads(ours["value"]):
            adopt(theirs, ours, "value")
