"""Takes one controller through every case of one profile. It runs on the cluster's network.

Cases with the same configuration move in step: all are changed, the controller settles, the players move, and so on.
"""

from __future__ import annotations

import json
import pickle
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import ClassVar

from .api import Api, Refused, address, until
from .controllers import Controller, Salver, install_crds
from .mirror import BARRIERS, Mirror
from .objects import KINDS, Object, dig, key, merged, new
from .observe import reduce
from .offline import Offline
from .players import Players
from .profiles import config_maps
from .suite import SHARED, Case, Step, Suite

_MOST_TURNS = 30


@dataclass
class Job:
    controller: Controller
    profile: str
    suite: Suite
    add_ons: list[Object]


@dataclass
class Run:
    """One case on its way."""

    # The kinds under test, each with the turn in which a step submits it. Other objects come in turn 0.
    owners: ClassVar[dict[str, int]] = {"InferenceService": 1}

    api: Api
    mirror: Mirror
    case: Case
    players: Players
    # After each step, the objects by `Kind/name`, and under `refused` why any is missing.
    seen: list[Object] = field(default_factory=list)
    generations: list[dict[str, int]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    offline_checks: list[str] = field(default_factory=list)
    _refused: dict[str, str] = field(default_factory=dict)

    @property
    def step(self) -> Step:
        return self.case.steps[len(self.seen)]

    def inputs(self, step: Step) -> list[Object]:
        place = {"namespace": self.case.namespace}
        bare = [{name: value for name, value in obj.items() if name != "refused"} for obj in step.objects]
        return [{**obj, "metadata": {**obj["metadata"], **place}} for obj in bare]

    def live(self) -> dict[str, Object]:
        given = {key(obj) for step in self.case.steps for obj in step.objects if obj["kind"] == "ConfigMap"}
        return {name: obj for name, obj in self.mirror.objects(self.case.namespace).items() if name not in given}

    def services(self) -> list[Object]:
        return [obj for obj in self.live().values() if obj["kind"] in self.owners]

    def begin(self) -> None:
        self.api.create(new("v1", "Namespace", self.case.namespace))
        self.api.create(new("v1", "ServiceAccount", "default", self.case.namespace))

    def prepare(self) -> None:
        self._refused = {}
        self.submit(0)
        if self.step.replicas is not None:
            for name, obj in self.live().items():
                if re.fullmatch("Deployment/.*-predictor", name):
                    self.api.patch(obj, {"spec": {"replicas": self.step.replicas}}, "/scale")

        for service in self.services() if self.step.status else []:
            self.api.patch(service, {"status": self.step.status}, "/status")

    def apply(self) -> None:
        self.submit(1)

    def submit(self, turn: int) -> None:
        live = self.live()
        for obj in self.inputs(self.step):
            if self.owners.get(obj["kind"], 0) == turn:
                try:
                    self.api.patch(obj, obj) if key(obj) in live else self.api.put(obj)
                except Refused as refusal:
                    if "failed calling webhook" in str(refusal):
                        raise
                    self._refused[key(obj)] = str(refusal)

    def play(self) -> bool:
        return self.players.play(self.live(), self.step)

    def observe(self) -> None:
        seen: Object = {name: reduce(obj) for name, obj in self.live().items()}
        for name, workload in self.players.workloads.items():
            if workload.pod:
                seen[f"Pod/{name}"] = merged(reduce(workload.pod), {"metadata": {"name": None}})
            elif workload.refusal:
                self._refused[f"Pod/{name}"] = workload.refusal
        self.seen.append({**seen, "refused": self._refused})
        self.generations.append({obj["metadata"]["name"]: obj["metadata"]["generation"] for obj in self.services()})

    def check_offline(self, offline: Offline) -> None:
        inputs, services = self.inputs(self.step), self.services()
        conditions = [c for service in services for c in dig(service, "status", "conditions") or []]
        if self._refused:
            fields = re.findall(r'unknown field "([^"]+)"', " ".join(self._refused.values()))
            self.problems += offline.check(inputs, fields)
            self.offline_checks.append("check")
        elif conditions and all(c["status"] == "True" for c in conditions if c["type"].endswith("Ready")):
            children = {name: obj for name, obj in self.live().items() if obj not in services}
            self.problems += offline.render(inputs, children)
            self.offline_checks.append("render")

    def delete(self) -> None:
        for service in self.services():
            self.api.delete(service)

    def result(self) -> Object:
        self.problems += [f"{key(service)} outlived its deletion" for service in self.services()]
        return {
            "steps": self.seen,
            "generations": self.generations,
            "problems": self.problems,
            "offline": self.offline_checks,
        }


def _run_together(runs: list[Run], mirror: Mirror, offline: Offline | None, pool: ThreadPoolExecutor) -> None:
    def each(which: list[Run], action: Callable[[Run], object]) -> bool:
        return any(list(pool.map(action, which)))

    each(runs, Run.begin)
    while active := [run for run in runs if len(run.seen) < len(run.case.steps)]:
        for action in (Run.prepare, Run.apply):
            each(active, action)
            mirror.settle()
        for _ in range(_MOST_TURNS):
            if not each(active, lambda run: run.play()):
                break
            mirror.settle()
        else:
            raise TimeoutError("the controller and the players keep answering each other")
        if offline and not active[0].seen:
            each(active, partial(Run.check_offline, offline=offline))
        each(active, lambda run: run.observe())
    each(runs, Run.delete)
    mirror.settle()


def await_webhooks(api: Api) -> None:
    """The API server learns of a webhook some time after its configuration is written."""
    model = {"sklearn": {"env": [{"name": "PYTHONPATH", "value": "/"}]}}

    def dry_run(predictor: Object) -> Object | None:
        probe = new(*KINDS["InferenceService"], "probe", BARRIERS, spec={"predictor": predictor})
        try:
            return api.call("POST", f"{address(probe).rpartition('/')[0]}?dryRun=All", probe)
        except Refused:
            return None

    until("defaulting", lambda: dig(dry_run({"sklearn": {}}), "spec", "predictor", "model"))
    until("validation", lambda: dry_run(model) is None)


def drive(job: Job, cluster: Path, run_of: type[Run] = Run, mirror_of: Callable[[Api], Mirror] = Mirror) -> Object:
    api = Api()
    install_crds(api, job.add_ons)
    job.controller.install(api)
    for namespace in ("kserve", "knative-serving"):
        api.put(new("v1", "Namespace", namespace))
    for obj in config_maps(job.suite.settings(job.profile, {})):
        api.put(obj)

    results: Object = {}
    process = job.controller.start(api, cluster)
    try:
        mirror = mirror_of(api)
        await_webhooks(api)
        shared, refused = [], {}
        for obj in job.suite.shared:
            try:
                api.put(obj)
                shared.append(obj)
                if key(obj) == "ClusterServingRuntime/plain":
                    until("the webhook to know it", partial(_has_rival, api, obj))
            except Refused as refusal:
                refused[key(obj)] = str(refusal)
        results[SHARED] = {"steps": [{"refused": refused}], "generations": [{}], "problems": [], "offline": []}
        with ThreadPoolExecutor(4) as pool:
            for cases in job.suite.groups(job.profile):
                config = config_maps(job.suite.settings(job.profile, cases[0].config))
                for obj in config:
                    api.call("PUT", address(obj), obj)
                offline = None
                if isinstance(job.controller, Salver):
                    offline = Offline(api, job.controller.binary, config + shared)
                runs = [run_of(api, mirror, case, Players(api, case.namespace)) for case in cases]
                _run_together(runs, mirror, offline, pool)
                results.update({run.case.name: run.result() for run in runs})
    finally:
        process.kill()
    return results


def _has_rival(api: Api, runtime: Object) -> bool:
    """Whether a copy of the runtime is refused, as it is once the controller's cache has the original."""
    copy = merged(runtime, {"metadata": {"name": "copy"}})
    try:
        api.call("POST", f"{address(copy).rpartition('/')[0]}?dryRun=All", copy)
    except Refused:
        return True
    return False


if __name__ == "__main__":
    json.dump(drive(Job(**pickle.load(sys.stdin.buffer)), Path(sys.argv[1])), sys.stdout)
