"""Decides whether Salver's results for a case are KServe's, but for the rules."""

from __future__ import annotations

import copy
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from .compare import differences, without_bookkeeping
from .objects import SERVICE_LABEL, Object, dig, key
from .rules import Pair
from .snapshot import Snapshot
from .suite import SHARED, Case, Step, Suite


@dataclass
class Tally:
    suite: Suite
    snapshots: Path
    update_snapshots: bool
    counts: Counter[str] = field(default_factory=Counter)
    # In how many cases each rule explained something.
    rules: Counter[str] = field(default_factory=Counter)
    unexplained: list[str] = field(default_factory=list)

    def judge(self, profile: str, case: Case, reference: list[Object], result: Object) -> None:
        problems, used = list(result["problems"]), set()
        for number, (step, theirs, ours) in enumerate(zip(case.steps, reference, result["steps"]), 1):
            found = list(_causes(step, theirs["refused"], ours["refused"]))
            pair = Pair(
                kserve=_comparable(theirs, theirs),
                salver=_comparable(ours, theirs),
                config=self.suite.settings(profile, case.config),
                namespace=case.namespace,
                earlier=reference[: number - 1],
                inputs=step.objects,
                generations=result["generations"][number - 1],
                snapshot=Snapshot(self.snapshots / case.name / f"{profile}-{number}.yaml", self.update_snapshots),
            )
            before = copy.deepcopy(pair.kserve)
            for name, rule in self.suite.rules.items():
                rule(pair)
                if pair.kserve != before:
                    used.add(name)
                    before = copy.deepcopy(pair.kserve)
            found += [difference.describe("KServe", "Salver") for difference in differences(pair.kserve, pair.salver)]
            problems += [f"step {number}: {problem}" for problem in found]
            self.counts.update(steps=1, objects=len(ours) - 1, refusals=len(ours["refused"]))
        if case.must_be_refused and not any("Inference" in name for name in result["steps"][0]["refused"]):
            problems.append("it was admitted")
        self.counts.update(result["offline"], cases=int(case.name != SHARED))
        self.rules.update(used)
        self.unexplained += [f"{profile} {case.name}: {problem}" for problem in problems]


def _causes(step: Step, theirs: dict[str, str], ours: dict[str, str]) -> list[str]:
    """The two word a refusal differently, but Salver's must give the case's cause, and name any unknown field."""
    wanted = [(key(obj), obj["refused"]) for obj in step.objects if "refused" in obj]
    for name, message in theirs.items():
        wanted += [(name, re.escape(field)) for field in re.findall(r'unknown field "([^"]+)"', message)]
    unmet = [(name, cause) for name, cause in wanted if not re.search(cause, ours.get(name, ""))]
    return [f"{name} should be refused with `{cause}`; Salver: {ours.get(name, 'admitted')}" for name, cause in unmet]


def _comparable(seen: Object, theirs: Object) -> Object:
    """A copy without Salver's bookkeeping, and with a refusal's words left out."""
    result: Object = {}
    for name, obj in copy.deepcopy(seen).items():
        if name == "refused":
            result[name] = dict.fromkeys(obj, True)
        elif name.startswith(("InferenceService/", "LLMInferenceService", "Pod/")):
            result[name] = obj
        else:
            result[name] = without_bookkeeping(obj)
            if not dig(theirs, name, "metadata", "labels", SERVICE_LABEL):
                result[name]["metadata"].get("labels", {}).pop(SERVICE_LABEL, None)
    return result
