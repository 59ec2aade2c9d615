"""Reads cases.

A file of plain manifests is one case. A file with a `cases` key maps names to a first step and these fields:

  name      the service's name; `iris` by default
  profiles  where the case runs; by default the file's `profiles`, or else everywhere
  config    merged over the profile's configuration
  then      further steps

A step has any of:

  labels, annotations, spec   the service, or in a later step a merge patch of it
  objects   made or patched first, in the case's namespace; one with `refused` must be refused
  pods      what becomes of new pods: ready (the default), absent, loading, pull-fails or crashes
  routes    what the gateway says: accepted (the default), silent or rejected
  replicas  what an autoscaler sets on the predictor's Deployment
  status    what ModelMesh writes into the service's status
  refused   a pattern that Salver's refusal must match

Every case ends by deleting its services. Cluster-scoped objects, in any file, are there for all cases.
"""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from .objects import CLUSTER_SCOPED, KINDS, Kind, Object, new, read
from .profiles import PROFILES, settings
from .rules import RULES
from .rules.pair import Rules

_NAMESPACED_INPUTS = {"InferenceService", "ServingRuntime", "Secret", "ServiceAccount", "ConfigMap"}


@dataclass
class Step:
    objects: list[Object]
    pods: str = "ready"
    routes: str = "accepted"
    replicas: int | None = None
    status: Object | None = None


@dataclass
class Case:
    name: str
    steps: list[Step]
    profiles: list[str] = field(default_factory=lambda: list(PROFILES))
    config: Object = field(default_factory=dict)
    must_be_refused: bool = False

    @property
    def namespace(self) -> str:
        """Short, since it is part of host names, which are limited to 63 characters."""
        return "n" + hashlib.sha256(self.name.encode()).hexdigest()[:6]


# The name of a case that stands for the verdicts on the objects that all cases share.
SHARED = "cluster-wide objects"


@dataclass
class Suite:
    """InferenceService's cases, and what it takes to run and judge them."""

    driver: ClassVar[str] = "parity.driver"
    profiles: ClassVar[list[str]] = list(PROFILES)
    rules: ClassVar[Rules] = RULES
    add_ons: ClassVar[list[Kind]] = [
        KINDS[kind]
        for kind in ("HTTPRoute", "KnativeService", "VirtualService", "ScaledObject", "OpenTelemetryCollector")
    ]

    cases: list[Case] = field(default_factory=list)
    shared: list[Object] = field(default_factory=list)

    def add(self, path: Path, must_be_refused: bool = False) -> None:
        for file in files(path):
            documents = read(file)
            name = title_of(file, path)
            for document in documents:
                for title, body in document.get("cases", {}).items():
                    self.cases.append(
                        _case(f"{file.stem}/{title}", {"profiles": document.get("profiles", list(PROFILES)), **body})
                    )
            self.shared += filter(_is_shared, documents)
            objects = [obj for obj in documents if obj.get("kind") in _NAMESPACED_INPUTS and not _is_shared(obj)]
            if any(obj["kind"] == "InferenceService" for obj in objects):
                self.cases.append(Case(name, [Step(objects)], must_be_refused=must_be_refused))

    def only(self, pattern: str) -> Suite:
        return replace(self, cases=[case for case in self.cases if re.search(pattern, case.name)])

    def cases_in(self, profile: str) -> list[Case]:
        return [Case(SHARED, [Step([])]), *(case for case in self.cases if profile in case.profiles)]

    def groups(self, profile: str) -> list[list[Case]]:
        """The cases that can run together, since they have one configuration."""
        groups: dict[str, list[Case]] = {}
        for case in self.cases:
            if profile in case.profiles:
                groups.setdefault(json.dumps(case.config, sort_keys=True), []).append(case)
        return list(groups.values())

    def settings(self, profile: str, overrides: Object) -> Object:
        return settings(profile, overrides)

    def common(self) -> list[Object]:
        """All that a case finds on its cluster."""
        return self.shared


def files(path: Path) -> list[Path]:
    return sorted(path.rglob("*.y*ml")) if path.is_dir() else [path]


def title_of(file: Path, path: Path) -> str:
    return f"{path.name}/{file.relative_to(path)}" if path.is_dir() else file.name


def _is_shared(obj: Object) -> bool:
    is_operators = obj.get("kind") == "ConfigMap" and obj["metadata"].get("namespace") == "kserve"
    return is_operators or obj.get("kind") in CLUSTER_SCOPED


def _case(title: str, first: Object) -> Case:
    # A copy in which aliases share nothing.
    body: Object = json.loads(json.dumps(first))
    options = {option: body.pop(option) for option in ("profiles", "config") if option in body}
    name, later = body.pop("name", "iris"), body.pop("then", [])
    return Case(title, [_step(name, step) for step in [body, *later]], **options)


def _step(name: str, step: Object) -> Step:
    objects = [_typed(obj) for obj in step.pop("objects", [])]
    metadata = {part: step.pop(part) for part in ("labels", "annotations") if part in step}
    body = {part: step.pop(part) for part in ("spec", "refused") if part in step}
    if metadata or body:
        service = new(*KINDS["InferenceService"], name, **body)
        service["metadata"].update(metadata)
        objects.append(service)
    return Step(objects, **step)


def _typed(obj: Object) -> Object:
    """Cases leave out `apiVersion`, and may write `name` and `annotations` outside `metadata`."""
    metadata = {part: obj.pop(part) for part in ("name", "annotations") if part in obj}
    version = "serving.kserve.io/v1alpha1" if obj["kind"] == "ServingRuntime" else "v1"
    return {"apiVersion": version, "metadata": metadata, **obj}
