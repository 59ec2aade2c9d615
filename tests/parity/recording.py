"""What KServe did, kept so that the comparison can run without it."""

from __future__ import annotations

import hashlib
import json
import lzma
from dataclasses import dataclass, field
from pathlib import Path

from .objects import Object
from .suite import Case, Suite


@dataclass
class Recording:
    # By profile and then by case: the steps, and a digest of all that went in.
    results: dict[str, Object] = field(default_factory=dict)
    # By name, stand-ins for the add-on CRDs with which it was made.
    add_ons: dict[str, Object] = field(default_factory=dict)

    @staticmethod
    def load(path: Path) -> Recording:
        return Recording(**json.loads(lzma.decompress(path.read_bytes())))

    def save(self, path: Path) -> None:
        path.write_bytes(lzma.compress(json.dumps(vars(self), sort_keys=True).encode(), preset=9))

    def put(self, suite: Suite, profile: str, results: Object) -> None:
        for case in suite.cases_in(profile):
            entry = {"digest": _digest(suite, profile, case), "steps": results[case.name]["steps"]}
            self.results.setdefault(profile, {})[case.name] = entry

    def steps(self, suite: Suite, profile: str, case: Case) -> list[Object] | None:
        """None if the case is new, or has changed since."""
        entry = self.results.get(profile, {}).get(case.name)
        return entry["steps"] if entry and entry["digest"] == _digest(suite, profile, case) else None


def _digest(suite: Suite, profile: str, case: Case) -> str:
    steps = [{**vars(step), "objects": [{**obj, "refused": None} for obj in step.objects]} for step in case.steps]
    inputs = [suite.common(), suite.settings(profile, case.config), steps]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]
