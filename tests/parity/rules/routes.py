"""Differences in Ingresses, HTTPRoutes and VirtualServices."""

from __future__ import annotations

import copy

from ..objects import Object, dig
from ..profiles import KNATIVE_DOMAIN
from .pair import Pair, name_of, rule

_EXPLAIN = r"^/v1/models/[\w-]+:explain$"


def _path(rule: Object) -> str:
    value: str = rule["matches"][0]["path"]["value"]
    return value


@rule
def ingress_hosts(pair: Pair) -> None:
    """Each component's host reaches that component. With a transformer, KServe's lead to the wrong Services."""
    for theirs, _ in pair.each("Ingress"):
        service, rules = pair.service_of(theirs), theirs["spec"]["rules"]
        if "transformer" in service["spec"] and len(rules) > 2:
            *explainer, own, transformer, predictor = rules
            transformer["http"] = own["http"]
            for wrong in explainer:
                wrong["host"] = pair.host(service, f"{name_of(service)}-explainer")
            theirs["spec"]["rules"] = [own, transformer, *explainer, predictor]


@rule
def last_applied(pair: Pair) -> None:
    """kubectl's record of the service is not copied to the Ingress, where `kubectl apply` would act on it."""
    for theirs, _ in pair.each("Ingress"):
        theirs["metadata"].get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)


@rule
def path_route(pair: Pair) -> None:
    """pathTemplate has an HTTPRoute of its own, which claims only its prefix of the shared host, and strips it."""
    shared, template = pair.config["ingress"]["ingressDomain"], pair.config["ingress"].get("pathTemplate", "")
    for theirs, _ in pair.each("HTTPRoute"):
        if shared not in theirs["spec"]["hostnames"]:
            continue
        name = name_of(theirs)
        prefix = template.replace("{{ .Namespace }}", pair.namespace).replace("{{ .Name }}", name)
        route = pair.kserve[f"HTTPRoute/{name}.path"] = copy.deepcopy(theirs)
        route["metadata"]["name"] = f"{name}.path"
        route["spec"].update(
            hostnames=[shared], rules=[r for r in route["spec"]["rules"] if _path(r).startswith(prefix)]
        )
        theirs["spec"]["hostnames"].remove(shared)
        theirs["spec"]["rules"] = [r for r in theirs["spec"]["rules"] if r not in route["spec"]["rules"]]
        for moved in route["spec"]["rules"]:
            match = {"type": "PathPrefix", "value": prefix}
            rewrite = {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}
            if ":explain" in _path(moved):
                match = {"type": "Exact", "value": f"{prefix}/v1/models/{name}:explain"}
                rewrite = {"type": "ReplaceFullPath", "replaceFullPath": f"/v1/models/{name}:explain"}
            moved["matches"] = [{"path": match}]
            moved["filters"].append({"type": "URLRewrite", "urlRewrite": {"path": rewrite}})


@rule
def prefix_matches(pair: Pair) -> None:
    """A prefix stands in for a pattern that means the same, since some gateways refuse patterns."""
    prefixes = {"^/.*$": "/", r"^/inference\.GRPCInferenceService/.*$": "/inference.GRPCInferenceService"}
    for theirs, _ in pair.each("HTTPRoute"):
        for route in theirs["spec"]["rules"]:
            if _path(route) in prefixes:
                route["matches"][0]["path"] = {"type": "PathPrefix", "value": prefixes[_path(route)]}


@rule
def exact_explain(pair: Pair) -> None:
    """`:explain` also has an exact match: gateways differ on whether a pattern beats the catch-all prefix."""
    for theirs, _ in pair.each("HTTPRoute"):
        for route in theirs["spec"]["rules"]:
            if _path(route) == _EXPLAIN:
                route["matches"].insert(
                    0, {"path": {"type": "Exact", "value": f"/v1/models/{name_of(theirs)}:explain"}}
                )


@rule
def canary_behind_transformer(pair: Pair) -> None:
    """Canary weights apply to predictors only. KServe sends the canary's share around the transformer."""
    for theirs, _ in pair.each("HTTPRoute"):
        for route in theirs["spec"]["rules"]:
            first, *canaries = route["backendRefs"]
            if canaries and not first["name"].endswith("-predictor"):
                route["backendRefs"] = [{**first, "weight": 1}]


@rule
def private_has_no_path(pair: Pair) -> None:
    """A cluster-local service is not published under pathTemplate."""
    shared = pair.config["ingress"]["ingressDomain"]
    for theirs, _ in pair.each("VirtualService"):
        service, spec = pair.service_of(theirs), theirs["spec"]
        is_private = dig(service, "metadata", "labels", "networking.knative.dev/visibility") == "cluster-local"
        if is_private and shared in spec["hosts"]:
            spec["hosts"].remove(shared)
            spec["http"] = [route for route in spec["http"] if "rewrite" not in route]
            service["status"]["url"] = f"{service['status']['url'].partition(':')[0]}://{spec['hosts'][0]}"


@rule
def exact_explain_path(pair: Pair) -> None:
    """Under pathTemplate, Istio matches `:explain` exactly: an older Istio drops KServe's rewrite by pattern."""
    for theirs, _ in pair.each("VirtualService"):
        explain = f"/v1/models/{name_of(theirs)}:explain"
        for route in theirs["spec"]["http"]:
            prefix, is_explain, _ = (dig(route["match"][0], "uri", "regex") or "").partition("(/v1/models/")
            if is_explain:
                route["match"][0]["uri"] = {"exact": prefix + explain}
                route["rewrite"] = {"uri": explain}


@rule
def host_from_name(pair: Pair) -> None:
    """A service's host has the service's name. KServe cuts a piece out of a component's, not always the right one."""
    for theirs, _ in pair.each("VirtualService"):
        service, right = pair.service_of(theirs), f"{name_of(theirs)}.{pair.namespace}.{KNATIVE_DOMAIN}"
        wrong = service["status"]["url"].partition("://")[2]
        if wrong.endswith(f".{pair.namespace}.{KNATIVE_DOMAIN}"):
            service["status"]["url"] = service["status"]["url"].replace(wrong, right)
            theirs["spec"]["hosts"] = [right if host == wrong else host for host in theirs["spec"]["hosts"]]
            for authority in (match["authority"] for route in theirs["spec"]["http"] for match in route["match"]):
                authority["regex"] = authority["regex"].replace(wrong.replace(".", r"\."), right.replace(".", r"\."))
