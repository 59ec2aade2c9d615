"""Writes what a controller did as files to read: one for each case, with a document for each step."""

from __future__ import annotations

from pathlib import Path

import yaml

from .objects import Object
from .suite import Suite


def write(folder: Path, suite: Suite, results: dict[str, Object]) -> None:
    dumper = yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper
    for profile, by_case in results.items():
        for case in (case for case in suite.cases_in(profile) if case.name in by_case):
            file = folder / profile / f"{case.name.removesuffix('.yaml')}.yaml"
            file.parent.mkdir(parents=True, exist_ok=True)
            steps = [yaml.dump(step, Dumper=dumper, width=200) for step in by_case[case.name]["steps"]]
            file.write_text("".join(f"--- # step {number}\n{text}" for number, text in enumerate(steps, 1)))
