"""Compares a namespace with what `salver render` gives for the manifests in it."""

import json
import subprocess

from tests.parity.api import address, collection
from tests.parity.objects import KINDS, dig, key, new

from .cluster import FOREIGN, SLICE
from .world import BLOCKED

CHILDREN = [KINDS[kind] for kind in ("ConfigMap", "Service", "Deployment", "HorizontalPodAutoscaler", "Ingress")]
CHILDREN += [("v1", "Secret"), ("v1", "ServiceAccount"), SLICE]
OWNERS = [KINDS["InferenceService"], ("serving.kserve.io/v1alpha2", "LLMInferenceService")]
OWNERS += [("serving.kserve.io/v1alpha1", "InferenceGraph")]


def listed(api, kinds, namespace):
    for version, kind in kinds:
        for item in api.call("GET", f"{collection(version, kind, namespace)}?labelSelector=!{FOREIGN}")["items"]:
            yield {**item, "apiVersion": version, "kind": kind}


def expected(cluster, world):
    """By key, each child as rendered and as the API server would store it. A dry run elsewhere gives its defaults."""
    manifests = json.dumps(new("v1", "List", "all", items=[world.runtime, *world.services.values()]))
    if getattr(world, "rendered", [None])[0] != manifests:
        command = [cluster.salver, "render", "-ojson", "-", *([] if cluster.has_gateway else ["--no-gateway"])]
        done = subprocess.run(command, input=manifests, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        children = {}
        for child in json.loads(done.stdout)["items"]:
            child["metadata"]["namespace"] = "kserve"
            children[key(child)] = (
                child,
                cluster.api.call("POST", f"{address(child).rpartition('/')[0]}?dryRun=All", child),
            )
        world.rendered = manifests, children
    return world.rendered[1]


def comparable(obj, rendered):
    spec = {name: value for name, value in obj.get("spec", {}).items() if name not in ("clusterIP", "clusterIPs")}
    if "replicas" not in rendered.get("spec", {}):
        spec.pop("replicas", None)
    annotations = dict(obj["metadata"].get("annotations", {}))
    annotations.pop("salver.dev/applied", None)
    annotations.pop("salver.dev/template", None)
    if obj["kind"] == "Secret":
        return {"labels": obj["metadata"]["labels"], "files": obj["type"]}
    return {"labels": obj["metadata"]["labels"], "annotations": annotations, **spec}


def differences(cluster, world):
    wanted, live = expected(cluster, world), {key(it): it for it in listed(cluster.api, CHILDREN, world.namespace)}
    owners = {it["metadata"]["name"]: it for it in listed(cluster.api, OWNERS, world.namespace)}
    found = [f"missing: {name}" for name in wanted.keys() - live.keys()]
    found += [f"orphaned: {name}" for name in live.keys() - wanted.keys()]
    for name in wanted.keys() & live.keys():
        rendered, stored = wanted[name]
        one, other = comparable(live[name], rendered), comparable(stored, rendered)
        found += [
            f"{name} {field}: {one.get(field)} is not {other.get(field)}"
            for field in {*one, *other}
            if one.get(field) != other.get(field)
        ]
        if rendered["kind"] == "EndpointSlice":
            cluster.slices_checked += 1
            addresses = [it["addresses"][0] for it in live[name].get("endpoints") or []]
            if addresses != cluster.gateways:
                found.append(f"{name} leads to {addresses}, and not to {cluster.gateways}")
        [owner] = live[name]["metadata"]["ownerReferences"]
        if dig(owners.get(owner["name"]), "metadata", "uid") != owner["uid"]:
            found.append(f"orphaned: {name}, of an earlier {owner['name']}")

    states = {
        name: "Stopped" if "serving.kserve.io/stop" in it["metadata"]["annotations"] else "True"
        for name, it in world.services.items()
    }
    states |= {BLOCKED: "OwnershipConflict"} if world.blocked else {}
    found += [f"not deleted: {name}" for name in owners.keys() - states.keys()]
    for name, state in states.items():
        status = dig(owners.get(name), "status") or {}
        conditions = {it["type"]: it for it in status.get("conditions", [])}
        ready = conditions.get("Ready", {})
        says = (
            "Stopped"
            if dig(conditions, "Stopped", "status") == "True"
            else "True"
            if ready.get("status") == "True"
            else ready.get("reason")
        )
        if says != state or status.get("observedGeneration") != dig(owners.get(name), "metadata", "generation"):
            found.append(f"{name} is not {state}: {status}")

    for before in world.foreign:
        now = cluster.api.call("GET", address(before))
        assert now["metadata"]["resourceVersion"] == before["metadata"]["resourceVersion"], f"touched: {now}"
    return found
