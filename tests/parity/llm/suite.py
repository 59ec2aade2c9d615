"""Reads LLM cases.

A file of plain manifests is one case, and gets the ServiceAccounts and configs that it names but lacks. A file with a
`cases` key maps names to a first step and these fields:

  name      the service's name; `chat` by default
  profiles  where the case runs; by default the file's `profiles`, or else in `llm`
  config    merged over the profile's configuration
  then      further steps

A step has any of:

  labels, annotations, spec   the service, or in a later step a merge patch of it
  refused   a pattern that Salver's refusal of the service must match
  objects   made or patched, in the case's namespace unless they give one; one with `refused` must be refused
  version   v1alpha1 to write services and configs in that version, and to compare how it shows them too
  rewrite   true to read each service as v1alpha1 and write it back
  delete    objects to delete, as `Kind/name`; `kserve/Kind/name` is a dry run in the system namespace
  replicas  what an autoscaler sets on each workload that serves the model
  pods      counted (the default: ready in the workload's status alone), running, pending, unavailable or absent
  routes    what the gateway says: accepted (the default), silent, rejected, or v1-only if it knows no older pools
  pools     accepted (the default), silent or rejected
  gateways  programmed (the default) or pending
  scalers   active (the default), silent or failing

`$NAMESPACE` stands for the case's namespace. A last step is added, which deletes every service and config.
The objects under a file's `cluster` key, written in full, are there for all cases.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from ..objects import Kind, Object, dig, key, new, read
from ..rules.pair import Rules
from ..suite import Case, Step, Suite, files, title_of
from .kinds import ADD_ONS, CONFIG, GROUP, KINDS, SERVICE, STORED
from .profiles import PROFILES, SYSTEM, gateway, settings
from .rules import RULES


@dataclass
class LlmStep(Step):
    pods: str = "counted"
    pools: str = "accepted"
    gateways: str = "programmed"
    scalers: str = "active"
    version: str = STORED
    rewrite: bool = False
    delete: list[str] = field(default_factory=list)
    is_last: bool = False


@dataclass
class LlmSuite(Suite):
    driver: ClassVar[str] = "parity.llm.driver"
    profiles: ClassVar[list[str]] = list(PROFILES)
    rules: ClassVar[Rules] = RULES
    add_ons: ClassVar[list[Kind]] = list(ADD_ONS.values())

    presets: list[Object] = field(default_factory=list)

    def add(self, path: Path, must_be_refused: bool = False) -> None:
        contents = {file: read(file) for file in files(path)}
        configs = {key(obj): obj for documents in contents.values() for obj in documents if obj.get("kind") == CONFIG}
        for file, documents in contents.items():
            for document in (document for document in documents if "cases" in document):
                self.shared += document.get("cluster", [])
                for title, body in document["cases"].items():
                    self.cases.append(
                        _case(f"{file.stem}/{title}", {"profiles": document.get("profiles", ["llm"]), **body})
                    )
            if any(obj.get("kind") in (SERVICE, CONFIG) for obj in documents):
                objects = [_unplaced(obj) for obj in _completed(documents, configs)]
                steps: list[Step] = [LlmStep(objects), LlmStep([], is_last=True)]
                self.cases.append(Case(title_of(file, path), steps, ["llm"], must_be_refused=must_be_refused))

    def settings(self, profile: str, overrides: Object) -> Object:
        return settings(profile, overrides)

    def common(self) -> list[Object]:
        return [*self.presets, *gateway(), *self.shared]


def _unplaced(obj: Object) -> Object:
    return {**obj, "metadata": {part: value for part, value in obj["metadata"].items() if part != "namespace"}}


def _completed(documents: list[Object], configs: dict[str, Object]) -> list[Object]:
    """With what they refer to. A config comes from another file if there is one, and else is empty."""
    given = {key(obj): obj for obj in documents if obj.get("kind") in KINDS}
    accounts = re.findall(r'"serviceAccountName": "([^"]+)"', json.dumps(documents))
    named = [new("v1", "ServiceAccount", name) for name in accounts if name != "default"]
    for reference in (reference for obj in documents for reference in dig(obj, "spec", "baseRefs") or []):
        empty = new(*KINDS[CONFIG], reference["name"], spec={})
        named.append(configs.get(key(empty), empty))
    lacking = {key(obj): obj for obj in named if key(obj) not in given}
    return [*lacking.values(), *given.values()]


def _case(title: str, first: Object) -> Case:
    case = Case(title, [])
    # A copy in which aliases share nothing.
    body: Object = json.loads(json.dumps(first).replace("$NAMESPACE", case.namespace))
    case.profiles, case.config = body.pop("profiles"), body.pop("config", {})
    name, later = body.pop("name", "chat"), body.pop("then", [])
    case.steps = [_step(name, step) for step in [body, *later, {"is_last": True}]]
    return case


def _step(name: str, step: Object) -> LlmStep:
    parts = ("labels", "annotations", "spec", "refused")
    service: Object = {part: step.pop(part) for part in parts if part in step}
    objects = step.pop("objects", []) + ([{"kind": SERVICE, "name": name, **service}] if service else [])
    return LlmStep([_typed(obj, step.get("version", STORED)) for obj in objects], **step)


def _typed(obj: Object, version: str) -> Object:
    """Cases leave out `apiVersion`, and write the parts of `metadata` beside `kind`."""
    parts = ("name", "namespace", "labels", "annotations", "ownerReferences")
    metadata = {part: obj.pop(part) for part in parts if part in obj}
    if metadata.get("namespace") == SYSTEM:
        raise SystemExit(f"{metadata['name']} would reach other cases; put it under the file's `cluster`")
    api_version, kind = KINDS[obj.pop("kind")]
    if kind in (SERVICE, CONFIG):
        api_version = f"{GROUP}/{version}"
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **obj}
