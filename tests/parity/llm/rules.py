"""The intended differences for LLMInferenceService. `parity.rules` says what a rule is; they run in this order."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable

from ..objects import Object, dig, key
from ..rules.pair import Pair, Rules, adopt, conditions, holds, name_of
from .kinds import CONFIG, OLDER, SERVICE

RULES = Rules()
rule = RULES.add


def _failed_with(service: Object, pattern: str) -> bool:
    said = [f"{condition.get('reason')}: {condition.get('message')}" for condition in conditions(service).values()]
    return any(re.search(pattern, words) for words in said)


def _runs_if(pair: Pair, applies: Callable[[Object], bool]) -> None:
    """KServe leaves nothing to compare with, so this checks how it failed, and that Salver's service is ready."""
    services = list(pair.each(SERVICE))
    if len(services) == 1 and all(applies(t) and not holds(t, "Ready") and holds(o, "Ready") for t, o in services):
        pair.kserve = copy.deepcopy(pair.salver)


@rule
def merged_values(pair: Pair) -> None:
    """Templates see the merged spec. KServe's fail on parallelism that only a baseRef gives."""
    _runs_if(pair, lambda service: "baseRefs" in service["spec"] and _failed_with(service, "nil pointer.*Parallelism"))


@rule
def own_text_is_no_template(pair: Pair) -> None:
    """Jinja in the service's own arguments passes through. KServe reads it as a Go template, and fails."""
    _runs_if(pair, lambda service: "{{" in str(service["spec"]) and _failed_with(service, "failed to parse template"))


@rule
def pipeline_presets(pair: Pair) -> None:
    """Pipeline parallelism has presets. KServe selects them, and ships none."""
    _runs_if(pair, lambda service: _failed_with(service, "ConfigNotFound: .*worker-pipeline-parallel"))


@rule
def labels_editable(pair: Pair) -> None:
    """Pod labels can change, and prefill can come and go. KServe's edit of the selector is refused."""
    _runs_if(pair, lambda service: _failed_with(service, r"spec\.selector: .*field is immutable"))


@rule
def pool_without_route(pair: Pair) -> None:
    """With gateway refs and no route, no gateway need accept the pool. KServe waits for one for ever."""
    for theirs, ours in pair.each(SERVICE):
        router = dig(theirs, "spec", "router") or {}
        if dig(router, "gateway", "refs") and "route" not in router and _failed_with(theirs, "WaitingForGateway"):
            conditions(theirs).update({"Ready": {"status": "True"}, "RouterReady": {"status": "True"}})
            adopt(conditions(theirs), conditions(ours), "InferencePoolReady")


@rule
def identity_selectors(pair: Pair) -> None:
    """A new Deployment selects by identity alone. KServe's selector has every pod label, so none can be edited."""
    identity = ("app.kubernetes.io/name", "app.kubernetes.io/part-of", "app.kubernetes.io/component")
    for theirs, _ in pair.each("Deployment"):
        selector = theirs["spec"]["selector"]
        if identity[1] in selector["matchLabels"]:
            kept = (*identity, "kserve.io/component")
            selector["matchLabels"] = {name: value for name, value in selector["matchLabels"].items() if name in kept}


@rule
def route_timeouts(pair: Pair) -> None:
    """disableHTTPRouteTimeout leaves timeouts out of the route. KServe ignores it here."""
    for theirs, _ in pair.each("HTTPRoute") if pair.config["ingress"].get("disableHTTPRouteTimeout") else []:
        for route_rule in theirs["spec"]["rules"]:
            route_rule.pop("timeouts", None)


@rule
def key_kept(pair: Pair) -> None:
    """A pending pod causes no write. KServe makes a new key on every pass, without end."""
    for theirs, _ in pair.each("Secret"):
        theirs.pop("rekeyed", None)


@rule
def deletion_ends(pair: Pair) -> None:
    """A service goes even if its ServiceAccount went first. KServe waits for the account for ever."""
    for name, theirs in list(pair.kserve.items()):
        account = dig(theirs, "spec", "router", "scheduler", "template", "serviceAccountName")
        is_stuck = account and dig(theirs, "metadata", "deleting") and f"ServiceAccount/{account}" not in pair.kserve
        if name.startswith(f"{SERVICE}/") and is_stuck:
            # All else in the case was its child.
            pair.kserve = {"refused": pair.kserve["refused"]}


@rule
def lossless_versions(pair: Pair) -> None:
    """What v1alpha1 lacks survives being read and written as v1alpha1. KServe drops it."""
    for name, theirs in pair.kserve.items():
        before = dig(pair.earlier[-1], name, "spec") if pair.earlier and f"{name}@{OLDER}" in pair.kserve else None
        for path in ("model", "confidential"), ("kvCacheOffloading",), ("prefill", "kvCacheOffloading"):
            if dig(before, *path):
                adopt(dig(theirs, "spec", *path[:-1]), dig(before, *path[:-1]), path[-1])


@rule
def last_rule_removed(pair: Pair) -> None:
    """The route loses a rule that the spec lost. KServe keeps it if it was the last."""
    for theirs, _ in pair.each(SERVICE):
        wanted = dig(theirs, "spec", "router", "route", "http", "spec", "rules")
        if wanted and (route := pair.kserve.get(f"HTTPRoute/{name_of(theirs)}-kserve-route")):
            del route["spec"]["rules"][len(wanted) :]


@rule
def scheduler_access_removed(pair: Pair) -> None:
    """A scheduler's roles and bindings go when it is removed. KServe leaves them."""
    for theirs, _ in pair.each(SERVICE):
        name = name_of(theirs)
        had_one = any(dig(step, key(theirs), "spec", "router", "scheduler") is not None for step in pair.earlier)
        if had_one and dig(theirs, "spec", "router", "scheduler") is None:
            pair.kserve.pop(f"Role/{name}-epp-role", None)
            pair.kserve.pop(f"RoleBinding/{name}-epp-rb", None)
            pair.kserve.pop(f"ClusterRoleBinding/{pair.namespace}-{name}-epp-auth-rb", None)


@rule
def one_binding_each(pair: Pair) -> None:
    """Services `a-b/c` and `a/b-c` have a ClusterRoleBinding each. KServe's names are alike, so they share one."""
    theirs, ours = (
        {name: obj for name, obj in seen.items() if name.startswith("ClusterRoleBinding/")}
        for seen in (pair.kserve, pair.salver)
    )
    accounts = sorted(name for name in pair.kserve if re.fullmatch("ServiceAccount/.*-epp-sa", name))
    bound = sorted(f"ServiceAccount/{obj['subjects'][0]['name']}" for obj in ours.values())
    if len(theirs) < len(accounts) and bound == accounts:
        pair.kserve = {**{name: obj for name, obj in pair.kserve.items() if name not in theirs}, **copy.deepcopy(ours)}


@rule
def unused_config_goes(pair: Pair) -> None:
    """A deleted config goes once no service names it. KServe does not look again when a baseRef is dropped."""
    named = {ref["name"] for theirs, _ in pair.each(SERVICE) for ref in dig(theirs, "spec", "baseRefs") or []}
    for name, theirs in list(pair.kserve.items()):
        if name.startswith(f"{CONFIG}/") and dig(theirs, "metadata", "deleting") and name_of(theirs) not in named:
            del pair.kserve[name]
