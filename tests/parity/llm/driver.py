"""Takes one controller through every LLM case of one profile. It runs on the cluster's network.

Cases with the same configuration move in step: all are changed, the controller settles, the players move, and so on.
"""

from __future__ import annotations

import json
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path

from ..addons import kind_of
from ..api import Api, Refused, address, until
from ..controllers import install_crds
from ..driver import Job
from ..objects import Object, dig, key, merged, new
from ..profiles import config_maps
from ..suite import SHARED, Case
from . import statuses
from .controllers import KServeLlm
from .kinds import ADD_ONS, CONFIG, GROUP, OLDER, SERVICE, STORED
from .mirror import LlmMirror
from .players import Players
from .profiles import PROFILES, SYSTEM, gateway, settings
from .run import Run
from .suite import LlmSuite

_MOST_TURNS = 10
# KServe looks again at a service that waits for its group after five seconds.
_DELETION_SECONDS = 7


def _run_together(runs: list[Run], mirror: LlmMirror, pool: ThreadPoolExecutor) -> None:
    def each(which: list[Run], action: Callable[[Run], object]) -> bool:
        return any(list(pool.map(action, which)))

    each(runs, Run.begin)
    # Cases end together, so that only one step waits for deletions that never finish.
    while active := [run for run in runs if len(run.seen) < len(run.case.steps)]:
        active = [run for run in active if not run.step.is_last] or active
        if each(active, Run.prepare):
            mirror.settle()
        each(active, Run.apply)
        mirror.settle()
        if each(active, Run.is_leaving):
            deadline = time.monotonic() + _DELETION_SECONDS
            while each(active, Run.is_leaving) and time.monotonic() < deadline:
                time.sleep(0.1)
            mirror.settle()
        for _ in range(_MOST_TURNS):
            if not (moved := list(compress(active, list(pool.map(Run.play, active))))):
                break
            mirror.settle()
        for run in moved:
            run.problems.append(f"step {len(run.seen) + 1}: the controller and the players keep answering each other")
        each(active, Run.observe)
    each(runs, Run.end)


def _dry_run(api: Api, obj: Object) -> Object:
    return api.call("POST", f"{address(obj).rpartition('/')[0]}?dryRun=All&fieldValidation=Strict", obj)


def _await_webhooks(api: Api) -> None:
    """The API server learns of a webhook some time after its configuration is written."""

    def attempt(version: str, kind: str, **spec: object) -> Object:
        probe = new(f"{GROUP}/{version}", kind, "probe", "default", spec={"model": {"uri": "hf://a/b"}, **spec})
        return _dry_run(api, probe)

    def is_denied(kind: str, **spec: object) -> bool:
        try:
            attempt(STORED, kind, **spec)
        except Refused as refusal:
            return "denied the request" in str(refusal) or refusal.code == 422
        return False

    until("defaulting", lambda: dig(attempt(STORED, SERVICE), "spec", "model", "name"))
    until("validation", lambda: is_denied(SERVICE, worker={}) and is_denied(CONFIG, baseRefs=[{"name": "other"}]))
    # Only v1alpha1 has this field, so it comes back only through a converter.
    model, path = {"uri": "hf://a/b", "criticality": "Critical"}, ("spec", "model", "criticality")
    until("conversion", lambda: all(dig(attempt(OLDER, kind, model=model), *path) for kind in (SERVICE, CONFIG)))


def _share(api: Api, suite: LlmSuite) -> dict[str, str]:
    """Makes the objects that all cases find, and gives the refusals. The presets came before admission did."""
    refused = {}
    copies = [merged(preset, {"metadata": {"namespace": "default"}}) for preset in suite.presets]
    for obj in copies + suite.shared:
        try:
            _dry_run(api, obj) if obj in copies else api.put(obj)
        except Refused as refusal:
            refused[key(obj)] = str(refusal)
    return refused


def _result(steps: list[Object], problems: list[str]) -> Object:
    return {"steps": steps, "generations": [{}] * len(steps), "problems": problems, "offline": []}


def _rounds(job: Job) -> Iterator[list[Case]]:
    """KServe merges every service's configs whenever any route changes, so it gets a few dozen cases at a time."""
    for cases in job.suite.groups(job.profile):
        size = 30 if isinstance(job.controller, KServeLlm) else len(cases)
        by_length = sorted(cases, key=lambda case: len(case.steps))
        yield from (by_length[start : start + size] for start in range(0, len(cases), size))


def drive(job: Job, cluster: Path) -> Object:
    api, suite, add_ons = Api(), job.suite, PROFILES[job.profile].add_ons
    assert isinstance(suite, LlmSuite)
    install_crds(api, [crd for crd in job.add_ons if kind_of(crd) in add_ons])
    job.controller.install(api)
    api.put(new("v1", "Namespace", SYSTEM))
    api.put(config_maps(settings(job.profile, {}))[0])
    for preset in suite.presets:
        api.create(merged(preset, {"metadata": {"namespace": SYSTEM}}))
    for obj in map(api.create, gateway() if ADD_ONS["Gateway"] in add_ons else []):
        if obj["kind"] == "Gateway":
            api.patch(obj, {"status": statuses.gateway(obj, is_programmed=True)}, "/status")

    process = job.controller.start(api, cluster)
    try:
        _await_webhooks(api)
        mirror = LlmMirror(api, add_ons)
        results = {SHARED: _result([{"refused": _share(api, suite)}], [])}
        with ThreadPoolExecutor(4) as pool:
            for cases in _rounds(job):
                config = config_maps(settings(job.profile, cases[0].config))[0]
                api.call("PUT", address(config), config)
                mirror.settle()
                knows_alpha_pools = ADD_ONS["AlphaInferencePool"] in add_ons
                runs = [Run(api, mirror, case, Players(api, knows_alpha_pools)) for case in cases]
                _run_together(runs, mirror, pool)
                results.update({run.case.name: _result(run.seen, run.problems) for run in runs})
    finally:
        process.kill()
    return results


if __name__ == "__main__":
    json.dump(drive(Job(**pickle.load(sys.stdin.buffer)), Path(sys.argv[1])), sys.stdout)
