"""The intended differences. Each rule edits KServe's result into what Salver should give, and says why."""

from __future__ import annotations

import re

from ..objects import dig
from ..rules.pair import Pair, Rules, adopt, conditions, holds, name_of

RULES = Rules()
rule = RULES.add
_GRAPH = "InferenceGraph"


@rule
def unrunnable_refused(pair: Pair) -> None:
    """A cycle, a nodeName that names no node, a negative weight and a name too long for a label are refused."""
    for graph in pair.inputs:
        if re.search("cycle|no node|from 0 to 100|too long", graph.get("refused", "")):
            pair.kserve = {"refused": {f"{_GRAPH}/{name_of(graph)}": True}}


@rule
def watched_by_label(pair: Pair) -> None:
    """The Knative Service has the graph's label, as its pods do."""
    for theirs, _ in pair.each("KnativeService"):
        theirs["metadata"].setdefault("labels", {})["serving.kserve.io/inferencegraph"] = name_of(theirs)


@rule
def fresh_metadata(pair: Pair) -> None:
    """The Service follows edits to labels and annotations. KServe leaves it as it was made."""
    for theirs, _ in pair.each("Service") if pair.earlier else []:
        adopt(theirs["metadata"], pair.kserve[f"Deployment/{name_of(theirs)}"]["metadata"], "labels", "annotations")


@rule
def pruned(pair: Pair) -> None:
    """A stopped graph's HPA is deleted. KServe leaves it until some later pass."""
    for theirs, ours in pair.each(_GRAPH):
        if conditions(ours).get("Stopped", {}).get("status") == "True":
            pair.kserve.pop(f"HorizontalPodAutoscaler/{name_of(theirs)}", None)


@rule
def missing_service_reported(pair: Pair) -> None:
    """A graph whose service is missing or has no address is not Ready, and says so. KServe writes no status."""
    for theirs, ours in pair.each(_GRAPH):
        ready = conditions(ours).get("Ready", {})
        if "status" not in theirs and ready.get("reason") in ("InferenceServiceNotFound", "InferenceServiceNotReady"):
            theirs["status"] = {"conditions": {"Ready": {**ready, "status": "False"}, "Stopped": {"status": "False"}}}


@rule
def router_down(pair: Pair) -> None:
    """A graph whose router has no available pod is not Ready, and gives the cause. KServe calls it Ready."""
    for theirs, ours in pair.each(_GRAPH):
        ready = conditions(ours).get("Ready", {})
        if f"Deployment/{name_of(theirs)}" in pair.kserve and ready.get("reason") == "ContainerCrashed":
            conditions(theirs)["Ready"] = {**ready, "status": "False"}
            del theirs["status"]["url"]


@rule
def old_pods_answer(pair: Pair) -> None:
    """A graph stays Ready while an old revision answers."""
    for theirs, _ in pair.each(_GRAPH):
        if holds(theirs, "RoutesReady") and not holds(theirs, "Ready"):
            conditions(theirs)["Ready"] = {"status": "True"}
            theirs["status"]["url"] = pair.earlier[-1][f"{_GRAPH}/{name_of(theirs)}"]["status"]["url"]


@rule
def latest_deployment_ready(pair: Pair) -> None:
    """LatestDeploymentReady is added, and is true only when the newest spec is what answers."""
    for theirs, ours in pair.each(_GRAPH):
        has_failed_update = bool(pair.earlier) and "broken" in str(pair.inputs)
        if holds(ours, "LatestDeploymentReady") == (holds(theirs, "Ready") and not has_failed_update):
            adopt(conditions(theirs), conditions(ours), "LatestDeploymentReady")


@rule
def own_generation(pair: Pair) -> None:
    """observedGeneration is the graph's generation. KServe's is its Deployment's, or absent."""
    for theirs, _ in pair.each(_GRAPH):
        if dig(theirs, "status"):
            theirs["status"]["observedGeneration"] = pair.generations[name_of(theirs)]
