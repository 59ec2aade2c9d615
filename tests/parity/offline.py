"""Checks that `salver render` and `salver check` say what the operator did."""

from __future__ import annotations

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .api import Api, Refused, address
from .compare import differences, without_bookkeeping
from .objects import Object, dig, key, merged
from .observe import reduce


@dataclass
class Offline:
    api: Api
    binary: Path
    # The configuration and the cluster's own objects.
    context: list[Object]

    def _run(self, arguments: list[str], inputs: list[Object]) -> subprocess.CompletedProcess[str]:
        text = "\n".join(map(json.dumps, self.context + inputs))
        return subprocess.run([str(self.binary), *arguments, "-"], input=text, capture_output=True, text=True)

    def check(self, inputs: list[Object], causes: list[str]) -> list[str]:
        """`inputs` were refused at admission."""
        done = self._run(["check"], inputs)
        said = " ".join(done.stderr.replace("│", " ").split())
        if done.returncode != 1:
            return [f"salver check exits {done.returncode} on what admission refused: {said}"]
        return [f"salver check does not say `{cause}`: {said}" for cause in causes if cause not in said]

    def render(self, inputs: list[Object], children: dict[str, Object]) -> list[str]:
        """`inputs` became ready, with `children`."""
        done = self._run(["render", "--no-gateway", "-o", "json"], inputs)
        if done.returncode:
            return [f"salver render failed: {done.stderr}"]
        rendered = {key(obj): obj for obj in json.loads(done.stdout)["items"]}
        if rendered.keys() != children.keys():
            return [f"only one of salver render and the operator made {sorted(rendered.keys() ^ children.keys())}"]
        problems = []
        for name, live in children.items():
            # A dry run fills in the API server's defaults, so that the two can be compared whole.
            kept = {part: live["metadata"].get(part) for part in ("resourceVersion", "ownerReferences")}
            try:
                stored = self.api.call("PUT", f"{address(live)}?dryRun=All", merged(rendered[name], {"metadata": kept}))
            except Refused as refusal:
                problems.append(f"salver render's {name} is refused: {refusal}")
                continue
            if any("revisionName" in target for target in dig(live, "spec", "traffic") or []):
                # Only Knative knows the names of revisions, so `render` sends all traffic to the latest.
                stored["spec"]["traffic"] = live["spec"]["traffic"]
            found = differences(without_bookkeeping(reduce(stored)), without_bookkeeping(reduce(live)), name)
            problems += [difference.describe("render", "operator") for difference in found]
        return problems
