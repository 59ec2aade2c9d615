"""Differences in a service's status."""

from __future__ import annotations

from ..objects import dig
from .pair import Pair, adopt, annotation, conditions, holds, name_of, rule

_COMPONENTS = ("PredictorReady", "TransformerReady", "ExplainerReady")


@rule
def whole_status(pair: Pair) -> None:
    """Every pass writes the whole status. Where KServe gives up early, it leaves out what it had not come to."""
    for theirs, ours in pair.each("InferenceService"):
        if "status" not in theirs and annotation(theirs, "deploymentMode") == "ModelMesh":
            unknown = {name: {"status": "Unknown"} for name in ("IngressReady", "PredictorReady", "Ready")}
            theirs["status"] = {"deploymentMode": "ModelMesh", "conditions": unknown}
        elif holds(theirs, "Stopped"):
            conditions(theirs).setdefault("IngressReady", {"status": "False", "reason": "Stopped"})
        elif "LatestDeploymentReady" in conditions(ours) and conditions(theirs) and "Stopped" not in conditions(theirs):
            status = theirs["status"]
            status["conditions"]["Stopped"] = {"status": "False", "severity": "Info"}
            pending = {"states": {"targetModelState": "Pending"}, "transitionStatus": "InProgress"}
            status.setdefault("modelStatus", pending).setdefault("copies", {"failedCopies": 0})
            if "clusterServingRuntimeName" not in status:
                adopt(status, ours["status"], "clusterServingRuntimeName")
            if "Deployment.apps" in conditions(theirs)["PredictorReady"].get("message", ""):
                conditions(theirs)["IngressReady"] = {"status": "False", "reason": "Predictor ingress not created"}
            if status["deploymentMode"] == "Knative":
                waiting = {"status": "Unknown", "reason": "PredictorRouteReady not ready", "severity": "Info"}
                status["conditions"]["RoutesReady"] = waiting


@rule
def old_pods_answer(pair: Pair) -> None:
    """A service stays ready while an old revision answers. That a new one has failed shows in LatestDeploymentReady."""
    for theirs, _ in pair.each("InferenceService"):
        if holds(theirs, "RoutesReady") and holds(theirs, "IngressReady") and not holds(theirs, "PredictorReady"):
            conditions(theirs).update(PredictorReady={"status": "True"}, Ready={"status": "True"})


@rule
def model_loaded(pair: Pair) -> None:
    """A model is Loaded once its predictor is ready. KServe waits for the route, and for ever if updates are off."""
    for theirs, _ in pair.each("InferenceService"):
        model = dig(theirs, "status", "modelStatus")
        is_held_up = not holds(theirs, "IngressReady") or annotation(theirs, "disable-auto-update") == "true"
        if is_held_up and holds(theirs, "PredictorReady") and dig(model, "states", "targetModelState") == "Pending":
            model.update(
                states={"activeModelState": "Loaded", "targetModelState": "Loaded"}, transitionStatus="UpToDate"
            )


@rule
def own_generation(pair: Pair) -> None:
    """observedGeneration is the service's generation. KServe's is that of the last child it looked at."""
    for theirs, ours in pair.each("InferenceService"):
        if "LatestDeploymentReady" in conditions(ours) or holds(ours, "Stopped"):
            generation = pair.generations[name_of(ours)]
            if annotation(ours, "disable-auto-update") == "true":
                generation = 1
            theirs.setdefault("status", {})["observedGeneration"] = generation


@rule
def latest_deployment_ready(pair: Pair) -> None:
    """LatestDeploymentReady is there in every mode, and is true only when the newest spec is what answers."""
    for theirs, ours in pair.each("InferenceService"):
        is_loaded = dig(theirs, "status", "modelStatus", "transitionStatus") == "UpToDate"
        is_loaded |= dig(theirs, "status", "deploymentMode") == "ModelMesh"
        is_up = all(holds(theirs, name) for name in _COMPONENTS if name in conditions(theirs))
        is_missing = conditions(theirs) and "LatestDeploymentReady" not in conditions(theirs)
        if is_missing and holds(ours, "LatestDeploymentReady") == (is_loaded and is_up):
            adopt(conditions(theirs), conditions(ours), "LatestDeploymentReady")


@rule
def root_cause(pair: Pair) -> None:
    """A condition that is not true gives the root cause as its reason and message, and is False once one is known."""
    for theirs, ours in pair.each("InferenceService"):
        for name, condition in conditions(theirs).items():
            own = conditions(ours).get(name, {})
            if (
                condition["status"] != "True"
                and own.get("status") in ("False", condition["status"])
                and own.get("message")
            ):
                adopt(condition, own, "status", "reason", "message")
        failures = [dig(service, "status", "modelStatus", "lastFailureInfo") for service in (theirs, ours)]
        if all(failures) and failures[0]["reason"] != "ModelLoadFailed" and failures[1].get("message"):
            adopt(failures[0], failures[1], "message")


@rule
def failed_copies(pair: Pair) -> None:
    """failedCopies counts the pods that failed to load. KServe leaves it at zero."""
    for theirs, _ in pair.each("InferenceService"):
        model = dig(theirs, "status", "modelStatus") or {}
        if model.get("transitionStatus") == "BlockedByFailedLoad" and "lastFailureInfo" in model:
            model["copies"]["failedCopies"] = 1


@rule
def hosts_kept(pair: Pair) -> None:
    """A stopped service keeps its hosts from other services, by naming them in the status's salver.dev/hosts."""
    for theirs, ours in pair.each("InferenceService"):
        hosts = dig(ours, "status", "annotations", "salver.dev/hosts")
        if hosts and pair.earlier and not dig(theirs, "status", "url"):
            theirs["status"].setdefault("annotations", {})["salver.dev/hosts"] = hosts
