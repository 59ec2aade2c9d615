"""One LLM case on its way through its steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from ..api import Api, Refused, address
from ..objects import Object, dig, key, merged, new
from ..suite import Case
from .kinds import CONFIG, GROUP, KINDS, OLDER, SERVICE
from .mirror import LlmMirror
from .observe import observe
from .players import Players
from .profiles import SYSTEM
from .suite import LlmStep


@dataclass
class Run:
    api: Api
    mirror: LlmMirror
    case: Case
    players: Players
    # After each step, the objects by `Kind/name`, and under `refused` why any write failed.
    seen: list[Object] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    _refused: dict[str, str] = field(default_factory=dict)

    @property
    def step(self) -> LlmStep:
        step = self.case.steps[len(self.seen)]
        assert isinstance(step, LlmStep)
        return step

    def _live(self, *kinds: str) -> dict[str, Object]:
        objects = self.mirror.objects(self.case.namespace)
        return {name: obj for name, obj in objects.items() if not kinds or obj["kind"] in kinds}

    def begin(self) -> None:
        others = {obj["metadata"].get("namespace") for step in self.case.steps for obj in step.objects} - {None}
        for namespace in {self.case.namespace, *others}:
            self.api.create(new("v1", "Namespace", namespace))
            self.api.create(new("v1", "ServiceAccount", "default", namespace))

    def prepare(self) -> bool:
        """Writes all but the services, and says whether there was any of that."""
        self._refused = {}
        if self.step.replicas is not None:
            for obj in self._live("Deployment", "LeaderWorkerSet").values():
                if "workload" in (dig(obj, "metadata", "labels", "app.kubernetes.io/component") or "workload"):
                    self.api.patch(obj, {"spec": {"replicas": self.step.replicas}})
        return self._submit(services=False) or self.step.replicas is not None

    def apply(self) -> None:
        self._submit(services=True)
        for name, service in self._live(SERVICE).items() if self.step.rewrite else []:
            self._attempt(name, partial(self._rewrite, service))
        live = self._live()
        for name in self.step.delete:
            if name.startswith(f"{SYSTEM}/"):
                _, kind, title = name.split("/")
                path = f"{address(new(*KINDS[kind], title, SYSTEM))}?dryRun=All"
                self._attempt(name, partial(self.api.call, "DELETE", path))
            elif name in live:
                self._attempt(name, partial(self.api.delete, live[name]))
            else:
                self._refused[name] = "there is none to delete"
        if self.step.is_last:
            self.players.remove_pods()
            for name, obj in self._live(SERVICE, CONFIG).items():
                if "deletionTimestamp" not in obj["metadata"]:
                    self._attempt(name, partial(self.api.delete, obj))

    def _submit(self, services: bool) -> bool:
        live, objects = self._live(), [obj for obj in self.step.objects if (obj["kind"] == SERVICE) == services]
        for given in objects:
            obj = {**given, "metadata": {"namespace": self.case.namespace, **given["metadata"]}}
            obj.pop("refused", None)
            write = partial(self.api.patch, obj, obj) if key(obj) in live else partial(self.api.put, obj)
            self._attempt(key(obj), write)
        return bool(objects)

    def _attempt(self, name: str, write: Callable[[], object]) -> None:
        try:
            write()
        except Refused as refusal:
            if "failed calling webhook" in str(refusal):
                raise
            self._refused[name] = str(refusal)

    def _as_older(self, obj: Object) -> Object:
        return self.api.call("GET", address({**obj, "apiVersion": f"{GROUP}/{OLDER}"}))

    def _rewrite(self, service: Object) -> None:
        older = merged(self._as_older(service), {"metadata": {"labels": {"rewritten": "true"}}})
        self.api.call("PUT", address(older), older)

    def play(self) -> bool:
        return not self.step.is_last and self.players.play(self._live(), self.step)

    def is_leaving(self) -> bool:
        return any("deletionTimestamp" in service["metadata"] for service in self._live(SERVICE).values())

    def observe(self) -> None:
        live = self._live()
        if self.step.is_last:
            # The garbage collector would take whatever has an owner.
            live = self._live(SERVICE, CONFIG, "ClusterRoleBinding")
        if self.step.version == OLDER or self.step.rewrite:
            live.update({f"{name}@{OLDER}": self._as_older(obj) for name, obj in self._live(SERVICE, CONFIG).items()})
        seen = observe(live)
        if self.step.pods == "pending" and self.case.namespace in self.mirror.rekeyed:
            for secret in (obj for obj in seen.values() if obj["kind"] == "Secret"):
                secret["rekeyed"] = True
        self.seen.append({**seen, "refused": self._refused})

    def end(self) -> None:
        """Lets go of a service that is stuck, so that it takes no time from later cases."""
        for service in self._live(SERVICE).values():
            self.api.patch(service, {"metadata": {"finalizers": None}})
