"""Compares Salver's model caches and TrainedModels with a recording of KServe's, or makes that recording."""

from __future__ import annotations

import argparse
import hashlib
import json
import sys
from collections import Counter
from pathlib import Path

from .. import cluster
from ..controllers import Salver
from ..driver import Job
from ..objects import read
from ..profiles import PROFILES, settings
from ..recording import Recording
from .controllers import KServeDelivery
from .driver import CONFIG, Story, judge

_HERE = Path(__file__).parent
_RECORDING = _HERE / "reference.json.xz"
_PROFILE = next(iter(PROFILES))


def main() -> int:
    parser = argparse.ArgumentParser("tests/parity/delivery/run", description=__doc__)
    add = parser.add_argument
    add("--salver", type=Path, default=_HERE.parents[2] / "target/debug/salver", metavar="BINARY")
    add("--record", type=Path, nargs=4, metavar=("MANAGER", "CRDS", "LOCALMODEL", "LOCALMODELNODE"))
    add("--keep", type=Path, metavar="DIR", help="write the controller's log into this folder")
    arguments = parser.parse_args()
    steps = read(_HERE / "story.yaml")
    digest = hashlib.sha256(json.dumps([steps, settings(_PROFILE, CONFIG)], sort_keys=True).encode()).hexdigest()[:16]
    if arguments.record:
        manager, crds, caches, node_agent = (path.resolve() for path in arguments.record)
        job = Job(KServeDelivery(manager, crds, caches, node_agent), _PROFILE, Story(steps=steps), [])
        Recording({digest: cluster.run(job, arguments.keep)}).save(_RECORDING)
        return 0

    recorded = Recording.load(_RECORDING).results.get(digest)
    if not recorded:
        raise SystemExit("the story is not recorded as it now stands; run with --record")
    job = Job(Salver(arguments.salver.resolve()), _PROFILE, Story(steps=steps, reference=recorded["steps"]), [])
    results = cluster.run(job, arguments.keep)["steps"]
    used: Counter[str] = Counter()
    unexplained = [
        f"{step['name']}: {line}"
        for step, theirs, ours in zip(steps, recorded["steps"], results)
        for line in judge(theirs, ours, used)
    ]
    print(*unexplained, *(f"{count:5} {name}" for name, count in used.items()), sep="\n")
    print(f"steps: {len(results)}, objects: {sum(len(result) - 1 for result in results)}")
    print(f"unexplained differences: {len(unexplained)}")
    return 1 if unexplained else 0


if __name__ == "__main__":
    sys.exit(main())
