"""Tells the story to one controller, inside a cluster's network."""

from __future__ import annotations

import copy
import hashlib
import json
import pickle
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from ..api import Api, Refused, address, collection, until
from ..compare import differences
from ..driver import Job, await_webhooks
from ..mirror import BARRIERS
from ..objects import Object, dig, key, new
from ..profiles import config_maps, settings
from ..rules.pair import Pair
from ..statuses import condition
from ..suite import Suite
from .controllers import DISK
from .observe import KINDS, live, snapshot
from .rules import RULES

CONFIG = {"localModel": {"enabled": True, "jobNamespace": "jobs", "fsGroup": 1234, "jobTTLSecondsAfterFinished": 600}}
# With no result to wait for, a step is over when nothing has changed for this many seconds.
_QUIET = 6


@dataclass
class Story(Suite):
    driver: ClassVar[str] = "parity.delivery.driver"
    steps: list[Object] = field(default_factory=list)
    # KServe's result of each step. Without it, this run is KServe's.
    reference: list[Object] | None = None


def judge(theirs: Object, ours: Object, used: Counter[str]) -> list[str]:
    """The differences that no rule explains."""
    pair = Pair(copy.deepcopy(theirs), ours, CONFIG, "default", [], [], {})
    for name, edit in RULES.items():
        before = json.dumps(pair.kserve)
        edit(pair)
        used[name] += json.dumps(pair.kserve) != before
    return [difference.describe("KServe", "Salver") for difference in differences(pair.kserve, ours)]


def _act(api: Api, step: Object, cluster: Path) -> list[str]:
    """Returns what was refused."""
    refused = []
    for obj in step.get("apply", []):
        try:
            api.put(obj)
        except Refused:
            refused.append(f"apply {key(obj)}")
    for target in step.get("delete", []):
        kind, name = target.split("/")
        try:
            api.delete(new(KINDS[kind], kind, name, "default"))
        except Refused:
            refused.append(f"delete {target}")
    for model, status in step.get("jobs", {}).items():
        [job] = api.call("GET", f"{collection('batch/v1', 'Job')}?labelSelector=node%3Da,model%3D{model}")["items"]
        uri = job["spec"]["template"]["spec"]["containers"][0]["args"][0]
        (cluster / DISK / hashlib.sha256(uri.encode()).hexdigest()[:16]).mkdir(parents=True, exist_ok=True)
        api.patch({**job, "apiVersion": "batch/v1", "kind": "Job"}, {"status": status}, "/status")
    return refused


def _look(api: Api) -> Object:
    """Makes nodes and Deployments ready, and takes a snapshot."""
    objects = live(api)
    for obj in objects:
        ready = {"Node": "Ready", "Deployment": "Available"}.get(obj["kind"])
        if ready and not dig(obj, "status", "conditions"):
            with suppress(Refused):
                api.call("PATCH", f"{address(obj)}/status", {"status": {"conditions": [condition(ready, True)]}})
    return snapshot(api, objects)


def _settle(api: Api, refused: list[str], reference: Object | None) -> Object:
    seen: Object = {}
    changed = time.monotonic()

    def is_over() -> bool:
        nonlocal seen, changed
        time.sleep(0.2)
        if (now := {**_look(api), "refused": refused}) != seen:
            seen, changed = now, time.monotonic()
        if reference is None:
            return time.monotonic() - changed > _QUIET
        # A rule may look for an object that is yet to come.
        with suppress(KeyError):
            if not judge(reference, seen, Counter()):
                return True
        return time.monotonic() - changed > 10 * _QUIET

    until("the step to settle", is_over)
    return seen


def drive(job: Job, cluster: Path) -> Object:
    story, api = job.suite, Api()
    assert isinstance(story, Story)
    job.controller.install(api)
    for namespace in ("kserve", BARRIERS):
        api.put(new("v1", "Namespace", namespace))
    api.put(config_maps(settings(job.profile, CONFIG))[0])
    # Salver reads a namespace's cache's credentials in that namespace, and KServe in the job namespace.
    store = {"own": '{"type": "s3", "bucket": "models"}'}
    api.put(new("v1", "Secret", "storage-config", "default", stringData=store))
    process = job.controller.start(api, cluster)
    results = []
    try:
        await_webhooks(api)
        for index, step in enumerate(story.steps):
            reference = story.reference[index] if story.reference else None
            results.append(_settle(api, _act(api, step, cluster), reference))
            # Later steps build on this one.
            if reference and judge(reference, results[-1], Counter()):
                break
    finally:
        process.kill()
    return {"steps": results}


if __name__ == "__main__":
    # Under its real name, so that `Story` is the class that was pickled.
    from .driver import drive as run

    json.dump(run(Job(**pickle.load(sys.stdin.buffer)), Path(sys.argv[1])), sys.stdout)
