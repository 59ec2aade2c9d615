"""What Salver is expected to do in the steps where KServe leaves nothing to compare with."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from pathlib import Path

import yaml

from .objects import Object


@dataclass
class Snapshot:
    """One step's objects, as a YAML file."""

    path: Path
    # Whether to write the file from what Salver did.
    update: bool

    def expected(self, actual: Object) -> Object:
        if self.update:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(yaml.safe_dump(actual, width=100))
            return copy.deepcopy(actual)
        if not self.path.exists():
            raise SystemExit(f"{self.path} is missing; run with --update-snapshots, and review the file")
        stored: Object = yaml.safe_load(self.path.read_text())
        return stored
