"""Services that KServe admits and then cannot run. Salver runs them, or refuses them with the cause.

KServe has nothing to compare with in these, so a rule checks how it failed, and a snapshot says what Salver does.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from ..objects import Object, dig
from .pair import Pair, annotation, conditions, holds, name_of, rule


def _failed_with(service: Object, pattern: str) -> bool:
    return bool(re.search(pattern, dig(conditions(service), "PredictorReady", "message") or ""))


def _snapshot_if(pair: Pair, applies: Callable[[Object], bool]) -> None:
    services = list(pair.each("InferenceService"))
    if len(services) == 1 and all(applies(t) and not holds(t, "Ready") and holds(o, "Ready") for t, o in services):
        pair.expect_snapshot()


def _refused_if(pair: Pair, applies: Callable[[Object], bool]) -> None:
    for name in pair.salver["refused"]:
        theirs = pair.kserve.get(name)
        if name.startswith("InferenceService/") and theirs and applies(theirs) and not holds(theirs, "Ready"):
            pair.kserve = {"refused": {name: True}}


def _container_names(service: Object) -> list[str]:
    return [container["name"] for container in service["spec"]["predictor"].get("containers", [])]


@rule
def name_too_long(pair: Pair) -> None:
    """A name too long for a pod's labels is refused at admission, with the limit."""
    _refused_if(pair, lambda service: len(f"{name_of(service)}-predictor") > 63)


@rule
def no_server(pair: Pair) -> None:
    """Several containers, none named kserve-container, are refused. KServe panics on them."""
    _refused_if(pair, lambda service: "status" not in service and "kserve-container" not in _container_names(service))


@rule
def invalid_pod(pair: Pair) -> None:
    """A service whose pods the API server would refuse is refused at admission."""
    _refused_if(pair, lambda service: _failed_with(service, r"is invalid: \[?spec\.template\.spec"))


@rule
def long_name_unrouted(pair: Pair) -> None:
    """With no route, a name needs no valid host."""
    is_unrouted = pair.config["ingress"].get("disableIngressCreation", False)
    _snapshot_if(pair, lambda service: is_unrouted and _failed_with(service, "invalid domain name"))


@rule
def server_not_first(pair: Pair) -> None:
    """kserve-container may follow a sidecar. KServe overwrites the first container with it."""
    _snapshot_if(pair, lambda service: "kserve-container" in _container_names(service)[1:])


@rule
def unnamed_port(pair: Pair) -> None:
    """A port with no name gets one when there are several, as a Service requires."""
    _snapshot_if(pair, lambda service: _failed_with(service, r"spec\.ports\[\d+\]\.name: Required"))


@rule
def unknown_mode(pair: Pair) -> None:
    """An unknown deploymentMode means the default, with a warning. In KServe that holds only if it is Knative."""
    _snapshot_if(pair, lambda service: _failed_with(service, "unsupported deployment mode for workload"))


@rule
def keda_default_trigger(pair: Pair) -> None:
    """KEDA with no metric scales on 80% CPU. KServe writes a ScaledObject with no trigger, which is refused."""
    cpu = [{"type": "cpu", "metricType": "Utilization", "metadata": {"value": "80"}}]
    if [obj["spec"]["triggers"] for name, obj in pair.salver.items() if name.startswith("ScaledObject/")] == [cpu]:
        _snapshot_if(pair, lambda service: _failed_with(service, r"spec\.triggers: Required"))


@rule
def keda_canary(pair: Pair) -> None:
    """A canary under KEDA has fixed replicas. KServe gives it a ScaledObject with no trigger, and gets no further."""
    if sum(name.startswith("ScaledObject/") for name in pair.salver) == 1:
        _snapshot_if(
            pair, lambda service: "canary" in service["spec"] and annotation(service, "autoscalerClass") == "keda"
        )


@rule
def storage_error_reported(pair: Pair) -> None:
    """storageUris that cannot be mounted fail the service. In Knative mode KServe runs it without its models."""
    for theirs, ours in pair.each("InferenceService"):
        pod = dig(pair.kserve, f"KnativeService/{name_of(theirs)}-predictor", "spec", "template", "spec")
        lacks_models = pod and "storageUris" in theirs["spec"]["predictor"] and "volumes" not in pod
        if lacks_models and dig(conditions(ours), "Ready", "reason") == "InvalidStorage":
            pair.expect_snapshot()
