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


def _snapshot_if(pair: Pair, applies: Callable[[Object], bool]) -> None:
    """KServe leaves nothing to compare with, so this checks how it failed, and holds Salver to a snapshot."""
    services = list(pair.each(SERVICE))
    if len(services) == 1 and all(applies(t) and not holds(t, "Ready") and holds(o, "Ready") for t, o in services):
        pair.expect_snapshot()


def _adopt_launch(pair: Pair, pattern: str) -> None:
    """Accepts those of Salver's commands and variables that say `pattern`."""
    for theirs, ours in pair.each("Deployment"):
        their_main, our_main = (obj["spec"]["template"]["spec"]["containers"][0] for obj in (theirs, ours))
        if re.search(pattern, str(our_main.get("command"))):
            adopt(their_main, our_main, "command")
        for their_variable, our_variable in zip(their_main.get("env", []), our_main.get("env", [])):
            if re.search(pattern, our_variable.get("value", "")):
                adopt(their_variable, our_variable, "value")


def _reason(service: Object) -> str:
    return str(dig(conditions(service), "Ready", "reason"))


@rule
def merged_values(pair: Pair) -> None:
    """Templates see the merged spec. KServe's fail on parallelism that only a baseRef gives, or ignore it."""
    _snapshot_if(
        pair, lambda service: "baseRefs" in service["spec"] and _failed_with(service, "nil pointer.*Parallelism")
    )
    configs = [theirs for theirs, _ in pair.each(CONFIG)]
    for service, _ in pair.each(SERVICE):
        tensor = next((size for config in configs if (size := dig(config, "spec", "parallelism", "tensor"))), None)
        if tensor and not dig(service, "spec", "parallelism"):
            _adopt_launch(pair, f"--tensor-parallel-size[ =]{tensor}")


@rule
def own_text_is_no_template(pair: Pair) -> None:
    """Jinja in the service's own arguments passes through. KServe reads it as a Go template, and fails."""
    _snapshot_if(
        pair, lambda service: "{{" in str(service["spec"]) and _failed_with(service, "failed to parse template")
    )


@rule
def pipeline_presets(pair: Pair) -> None:
    """Pipeline parallelism has presets, which are pinned like the rest. KServe selects them, and ships none."""
    _snapshot_if(pair, lambda service: _failed_with(service, "ConfigNotFound: .*worker-pipeline-parallel"))
    for theirs, _ in pair.each(SERVICE):
        for role in ("", "prefill-", "decode-") if dig(theirs, "status", "annotations") else ():
            preset = f"config-llm-{role}worker-pipeline-parallel"
            theirs["status"]["annotations"][f"serving.kserve.io/{preset}"] = f"kserve-{preset}"


@rule
def labels_editable(pair: Pair) -> None:
    """Pod labels can change, and prefill can come and go. KServe's edit of the selector is refused."""
    _snapshot_if(pair, lambda service: _failed_with(service, r"spec\.selector: .*field is immutable"))


@rule
def every_scheme(pair: Pair) -> None:
    """A model may have any URI that the initializer downloads, such as gs://. KServe takes hf:// and s3:// alone."""
    _snapshot_if(pair, lambda service: _failed_with(service, "unsupported schema in model URI"))


@rule
def credentials_in_pods_only(pair: Pair) -> None:
    """A cached model's URI stands in the pod template, and not on the Deployment."""
    for theirs, _ in pair.each("Deployment"):
        theirs["metadata"]["annotations"].pop("internal.serving.kserve.io/localmodel-sourceuri", None)


@rule
def room_for_the_cache(pair: Pair) -> None:
    """/dev/shm grows by the size of a KV cache that is offloaded to it. KServe's stays at the preset's 1Gi."""
    for theirs, ours in pair.each("Deployment"):
        their_pod, our_pod = (obj["spec"]["template"]["spec"] for obj in (theirs, ours))
        if size := re.search(r"cpu_bytes_to_use\W+(\d+)", str(their_pod["containers"])):
            for volume in their_pod["volumes"]:
                if (
                    volume.get("emptyDir") == {"medium": "Memory", "sizeLimit": "1Gi"}
                    and volume not in our_pod["volumes"]
                ):
                    volume["emptyDir"]["sizeLimit"] = f"{1 + int(size[1]) // 2**30}Gi"


@rule
def pool_without_route(pair: Pair) -> None:
    """With no route, no gateway need accept the pool. KServe waits for one for ever."""
    for theirs, ours in pair.each(SERVICE):
        router = dig(theirs, "spec", "router") or {}
        if "route" not in router and _failed_with(theirs, "WaitingForGateway"):
            conditions(theirs).update({"Ready": {"status": "True"}, "RouterReady": {"status": "True"}})
            adopt(conditions(theirs), conditions(ours), "InferencePoolReady")


@rule
def identity_selectors(pair: Pair) -> None:
    """A new Deployment selects by identity alone. KServe's selector has every pod label, so none can be edited."""
    identity = ("app.kubernetes.io/name", "app.kubernetes.io/part-of", "app.kubernetes.io/component")
    for theirs, _ in pair.each("Deployment"):
        selector = theirs["spec"]["selector"]
        is_own = any(
            owner["name"] == selector["matchLabels"].get(identity[0])
            for owner in theirs["metadata"].get("ownerReferences", [])
        )
        if is_own:
            kept = (*identity, "kserve.io/component", "llm-d.ai/role")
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
def access_removed(pair: Pair) -> None:
    """Roles and bindings go with the scheduler, and when the service stops. KServe leaves them."""
    for theirs, _ in pair.each(SERVICE):
        name = name_of(theirs)
        is_stopped = _reason(theirs) == "Stopped"
        had_one = any(dig(step, key(theirs), "spec", "router", "scheduler") is not None for step in pair.earlier)
        if is_stopped or (had_one and dig(theirs, "spec", "router", "scheduler") is None):
            pair.kserve.pop(f"ClusterRoleBinding/{pair.namespace}-{name}-epp-auth-rb", None)
            for stem in ("epp", "kserve", "kserve-mn") if is_stopped else ("epp",):
                pair.kserve.pop(f"Role/{name}-{stem}-role", None)
                pair.kserve.pop(f"RoleBinding/{name}-{stem}-rb", None)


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


@rule
def no_unused_access(pair: Pair) -> None:
    """A routing sidecar's account and role are made for the workload in use. KServe makes them for both kinds."""
    for theirs, _ in pair.each(SERVICE):
        name = name_of(theirs)
        for stem, workload in ("kserve", "Deployment"), ("kserve-mn", "LeaderWorkerSet"):
            if f"{workload}/{name}-{stem}" not in pair.kserve:
                for unused in "ServiceAccount/{}", "Role/{}-role", "RoleBinding/{}-rb":
                    pair.kserve.pop(unused.format(f"{name}-{stem}"), None)


@rule
def written_name_wins(pair: Pair) -> None:
    """A model name that the user wrote on the service beats a baseRef's."""
    for service, _ in pair.each(SERVICE):
        name = service["spec"]["model"]["name"]
        if name != name_of(service) and any(dig(config, "spec", "model", "name") for config, _ in pair.each(CONFIG)):
            _adopt_launch(pair, rf"(^|[/\"]){re.escape(name)}($|\")")


@rule
def value_stays_a_value(pair: Pair) -> None:
    """A model name never becomes JSON or shell syntax: it is passed whole, or refused where a preset would not."""
    for name, theirs in list(pair.kserve.items()):
        ours = pair.salver.get(name)
        if name.startswith(f"{SERVICE}/") and ours and re.search('["$]', theirs["spec"]["model"]["name"]):
            is_refused = _failed_with(ours, r"CombineBaseError: .*\.Spec\.Model\.Name into a shell script")
            if is_refused or (holds(ours, "Ready") and _failed_with(theirs, "failed to unmarshal config")):
                pair.expect_snapshot()


@rule
def storage_container(pair: Pair) -> None:
    """A ClusterStorageContainer that matches is merged into the initializer. KServe ignores it here."""
    for theirs, ours in pair.each("Deployment"):
        both = [dig(obj, "spec", "template", "spec", "initContainers") or [{}] for obj in (theirs, ours)]
        if both[1][-1].get("image") == "parity/vault:1" and both[0][-1]["args"][0].startswith("s3://vault"):
            both[0][-1].update(image="parity/vault:1", env=[{"name": "VAULT", "value": "1"}])


@rule
def scheduler_follows_prefill(pair: Pair) -> None:
    """The default scheduler configuration changes when prefill is added. KServe keeps the one that runs."""
    for service, _ in pair.each(SERVICE):
        name = f"Deployment/{name_of(service)}-kserve-router-scheduler"
        was_plain = any("prefill" not in (dig(step, key(service), "spec") or {"prefill": 0}) for step in pair.earlier)
        if was_plain and "prefill" in service["spec"] and name in pair.kserve and name in pair.salver:
            theirs, ours = (
                side[name]["spec"]["template"]["spec"]["containers"][0] for side in (pair.kserve, pair.salver)
            )
            if "prefill-filter" in ours["args"][-1]:
                theirs["args"][-1] = ours["args"][-1]


@rule
def marks(pair: Pair) -> None:
    """A claim template has the service's labels, and a scheduler's Deployment notes if its user wrote its config."""
    for theirs, _ in pair.each("ResourceClaimTemplate"):
        owner = theirs["metadata"]["ownerReferences"][0]["name"]
        theirs["metadata"]["labels"] = {
            "app.kubernetes.io/name": owner,
            "app.kubernetes.io/part-of": "llminferenceservice",
        }
    for theirs, ours in pair.each("Deployment"):
        adopt(theirs["metadata"]["annotations"], ours["metadata"]["annotations"], "salver.dev/scheduler-config-written")


@rule
def older_version_shows_all(pair: Pair) -> None:
    """v1alpha1 has the whole status, and an annotation for the fields that it lacks."""
    for name, theirs in pair.kserve.items():
        stored, ours = pair.kserve.get(name.removesuffix(f"@{OLDER}")), pair.salver.get(name)
        if name.endswith(f"@{OLDER}") and stored and ours:
            adopt(theirs, stored, "status")
            if newer := dig(ours, "metadata", "annotations", "salver.dev/v1alpha2-fields"):
                theirs["metadata"].setdefault("annotations", {})["salver.dev/v1alpha2-fields"] = newer


@rule
def no_route_no_url(pair: Pair) -> None:
    """A service whose route is removed has no URL. KServe keeps the last one."""
    for theirs, _ in pair.each(SERVICE):
        addresses = dig(theirs, "status", "addresses") or []
        if len(addresses) == 1 and "name" not in addresses[0]:
            theirs["status"].pop("url", None)


@rule
def referenced_picker(pair: Pair) -> None:
    """With a pool of the user's, the status names that pool's scheduler. KServe names a Service that it never makes."""
    for theirs, _ in pair.each(SERVICE):
        pool = pair.kserve.get(f"InferencePool/{dig(theirs, 'spec', 'router', 'scheduler', 'pool', 'ref', 'name')}")
        if pool and (service := dig(theirs, "status", "router", "scheduler", "service")):
            service["name"] = pool["spec"]["endpointPickerRef"]["name"]


@rule
def route_needs_gateway_api(pair: Pair) -> None:
    """A route on a cluster with no Gateway API is a false condition. KServe calls the service Ready, with no route."""
    for theirs, ours in pair.each(SERVICE):
        is_unrouted = dig(theirs, "spec", "router", "route") is not None and "HTTPRoutesReady" not in conditions(theirs)
        if is_unrouted and holds(theirs, "Ready") and _failed_with(ours, "AddOnMissing: .*needs the Gateway API"):
            adopt(theirs["status"], ours["status"], "workloads")
            adopt(conditions(theirs), conditions(ours), "Ready", "RouterReady", "HTTPRoutesReady")


_CAUSES = {
    "InvalidStorage": "unsupported schema|OCI modelcars|invalid model URI",
    "ServiceAccountNotFound": "ServiceAccount .* not found",
    "SecretNotFound": "[Ss]ecrets? .* not found",
    "OwnershipConflict": "not controlled by|already exists",
    "AddOnMissing": "no matches for kind",
}


@rule
def workload_cause(pair: Pair) -> None:
    """A workload that cannot be made has its cause as the reason, and the Service is made all the same."""
    for theirs, ours in pair.each(SERVICE):
        gave_up = re.fullmatch("Reconcile.*WorkloadError|ScalingCRDNotFound", _reason(theirs))
        if gave_up and _failed_with(theirs, _CAUSES.get(_reason(ours), "^$")):
            name = name_of(theirs)
            adopt(theirs["status"], ours["status"], "conditions", "workloads", "addresses")
            made = "Service/{}-kserve-workload-svc", "Secret/{}-kserve-self-signed-certs", "ServiceAccount/{}-kserve-mn"
            adopt(pair.kserve, pair.salver, *(child.format(name) for child in made))


@rule
def whole_status(pair: Pair) -> None:
    """Every pass reports all that it has seen. Where a reference is missing, KServe leaves out the rest."""
    for theirs, ours in pair.each(SERVICE):
        if _reason(theirs) in ("RefsInvalid", "InferencePoolFetchError"):
            adopt(theirs["status"], ours["status"], "workloads", "router")
            conditions(theirs).update(
                {name: c for name, c in conditions(ours).items() if name not in conditions(theirs)}
            )
    for theirs, _ in pair.each(CONFIG):
        if dig(theirs, "metadata", "deleting"):
            theirs["status"]["observedGeneration"] = "current"


@rule
def latest_deployment(pair: Pair) -> None:
    """LatestDeploymentReady says whether the newest spec is the one that serves. KServe has no such condition."""
    for theirs, ours in pair.each(SERVICE):
        if conditions(theirs) and (holds(ours, "Ready") or not holds(ours, "LatestDeploymentReady")):
            adopt(conditions(theirs), conditions(ours), "LatestDeploymentReady")


@rule
def own_words(pair: Pair) -> None:
    """A condition with the same status and reason has a message in Salver's words, also where KServe has none."""
    for theirs, ours in pair.each(SERVICE):
        for name, condition in conditions(theirs).items():
            own = conditions(ours).get(name, {})
            if own.get("message") and all(own.get(field) == condition.get(field) for field in ("status", "reason")):
                condition["message"] = own["message"]
