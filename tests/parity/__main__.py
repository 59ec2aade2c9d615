"""Runs manifests through Salver and KServe's controller, and fails on any difference that no rule explains.

With no arguments, it compares Salver with the recording of tests/parity/cases. docs/compatibility.md has more.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import addons, cluster
from .controllers import KServe, Salver
from .driver import Job
from .judge import Tally
from .objects import Object
from .profiles import PROFILES
from .recording import Recording
from .rules import RULES
from .suite import SHARED, Suite

_HERE = Path(__file__).parent


def _path(text: str) -> Path:
    return Path(text).resolve()


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/parity/run", description=__doc__)
    add = parser.add_argument
    add("paths", nargs="*", type=_path, metavar="PATH", help="files or folders of manifests, runtimes and cases")
    add("--refused", action="append", default=[], type=_path, metavar="PATH", help="manifests that must be refused")
    add("--salver", type=_path, default=_HERE.parent.parent / "target/debug/salver", metavar="BINARY")
    add("--kserve", type=_path, metavar="BINARY", help="KServe's manager; without it the recording is the reference")
    add("--kserve-crds", type=_path, metavar="DIR", help="the folder of KServe's full CRDs")
    add("--addon-crds", type=_path, default=os.environ.get("SALVER_ADDON_CRDS"), metavar="DIR")
    add("--recording", type=_path, default=_HERE / "reference.json.xz", metavar="FILE")
    add("--record", action="store_true", help="run KServe alone, and write the recording")
    add("--profile", action="append", choices=PROFILES, help="all three by default")
    add("--only", default="", metavar="PATTERN", help="run the cases whose names match")
    add("--keep", type=_path, metavar="DIR", help="write the controllers' logs and all results here")
    arguments = parser.parse_args()
    if bool(arguments.kserve) != bool(arguments.kserve_crds) or (arguments.record and not arguments.kserve):
        parser.error("--kserve and --kserve-crds go together, and --record needs them")
    return arguments


def main() -> int:
    arguments = _arguments()
    profiles: list[str] = arguments.profile or list(PROFILES)
    suite = Suite()
    for path in arguments.paths or ([] if arguments.refused else [_HERE / "cases"]):
        suite.add(path)
    for path in arguments.refused:
        suite.add(path, must_be_refused=True)
    suite = suite.only(arguments.only)
    if not suite.cases:
        raise SystemExit("found no InferenceService to run")
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)

    is_partial = arguments.record and (arguments.only or arguments.profile)
    recording = Recording() if arguments.kserve and not is_partial else Recording.load(arguments.recording)
    crds = addons.real(arguments.addon_crds)
    if absent := addons.missing(crds):
        if arguments.kserve:
            raise SystemExit(f"--addon-crds lacks {', '.join(absent)}")
        print(f"Not checked against the real CRDs: {', '.join(absent)}")
    add_ons = list({**recording.add_ons, **crds}.values())

    def run(controller: KServe | Salver) -> dict[str, Object]:
        jobs = [Job(controller, profile, suite, add_ons) for profile in profiles]
        with ThreadPoolExecutor(len(jobs)) as pool:
            return dict(zip(profiles, pool.map(lambda job: cluster.run(job, arguments.keep), jobs)))

    if arguments.kserve:
        for profile, results in run(KServe(arguments.kserve, arguments.kserve_crds)).items():
            recording.put(suite, profile, results)
    if arguments.record:
        recording.add_ons = {name: addons.stand_in(crd) for name, crd in crds.items()}
        recording.save(arguments.recording)
        return 0

    ours = run(Salver(arguments.salver))
    if arguments.keep:
        (arguments.keep / "results.json").write_text(json.dumps({"kserve": recording.results, "salver": ours}))
    return report(suite, recording, ours)


def report(suite: Suite, recording: Recording, ours: dict[str, Object]) -> int:
    tally = Tally()
    for profile, results in ours.items():
        for case in (case for case in [SHARED, *suite.cases] if profile in case.profiles):
            if reference := recording.steps(suite, profile, case):
                tally.judge(profile, case, reference, results[case.name])
            else:
                tally.unexplained.append(f"{profile} {case.name}: not recorded as it now stands; run with --record")
    for line in tally.unexplained:
        print(line)
    for name in RULES:
        print(f"{tally.rules[name]:5} {name}")
    print(", ".join(f"{name}: {count}" for name, count in tally.counts.items()))
    print(f"unexplained differences: {len(tally.unexplained)}")
    return 1 if tally.unexplained else 0


if __name__ == "__main__":
    sys.exit(main())
