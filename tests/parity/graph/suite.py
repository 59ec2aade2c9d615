"""Reads graph cases.

They are written as those of ../suite.py, but `labels`, `annotations`, `spec` and `refused` are the graph's, which is
named `chain` by default. A step's `services` maps names to the specs of InferenceServices, which are ready before the
graph is made. A file of plain manifests is one case if it has a graph.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ..objects import CLUSTER_SCOPED, KINDS, Object, merged, new, read
from ..profiles import settings
from ..rules.pair import Rules
from ..suite import Case, Step, Suite, files, title_of
from .rules import RULES

GRAPH = ("serving.kserve.io/v1alpha1", "InferenceGraph")
_SIZES = {"cpuRequest": "180m", "cpuLimit": "2", "memoryRequest": "180Mi", "memoryLimit": "3Gi"}


@dataclass
class GraphSuite(Suite):
    driver: ClassVar[str] = "parity.graph.driver"
    # No HTTPRoute leads to a graph, so the Gateway API would show nothing new.
    profiles: ClassVar[list[str]] = ["ingress", "knative"]
    rules: ClassVar[Rules] = RULES

    def add(self, path: Path, must_be_refused: bool = False) -> None:
        for file in files(path):
            documents = read(file)
            for document in documents:
                self.cases += [_case(f"{file.stem}/{title}", body) for title, body in document.get("cases", {}).items()]
            self.shared += [obj for obj in documents if obj.get("kind") in CLUSTER_SCOPED]
            if any(obj.get("kind") == GRAPH[1] for obj in documents):
                objects = [obj for obj in documents if obj["kind"] not in CLUSTER_SCOPED]
                self.cases.append(Case(title_of(file, path), [Step(objects)], must_be_refused=must_be_refused))

    def settings(self, profile: str, overrides: Object) -> Object:
        return settings(profile, merged({"router": {"image": "parity/router:1", **_SIZES}}, overrides))


def _case(title: str, first: Object) -> Case:
    # A copy in which aliases share nothing.
    body: Object = json.loads(json.dumps(first))
    options = {option: body.pop(option) for option in ("profiles", "config") if option in body}
    name, later = body.pop("name", "chain"), body.pop("then", [])
    return Case(title, [_step(name, step) for step in [body, *later]], **options)


def _step(name: str, step: Object) -> Step:
    objects = [
        new(*KINDS["InferenceService"], service, spec=spec) for service, spec in step.pop("services", {}).items()
    ]
    metadata = {part: step.pop(part) for part in ("labels", "annotations") if part in step}
    body = {part: step.pop(part) for part in ("spec", "refused") if part in step}
    if metadata or body:
        objects.append(new(*GRAPH, name, **body))
        objects[-1]["metadata"].update(metadata)
    return Step(objects, **step)
