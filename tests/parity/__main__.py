"""Runs manifests through Salver and KServe's controller, and fails on any difference that no rule explains.

With no arguments, it compares Salver with the recording of tests/parity/cases, or with `--suite llm` or
`--suite graph` of the cases in that folder. docs/reference/compatibility.md has more.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import addons, cluster, keep
from .controllers import Controller, KServe, Salver
from .driver import Job
from .graph.suite import GraphSuite
from .judge import Tally
from .llm.controllers import KServeLlm
from .llm.suite import LlmSuite
from .objects import Object, read
from .recording import Recording
from .suite import Suite

_HERE = Path(__file__).parent
_PRESETS = _HERE.parent.parent / "catalog/llm-presets.yaml"
_SUITES: dict[str, type[Suite]] = {"inference": Suite, "llm": LlmSuite, "graph": GraphSuite}


def _path(text: str) -> Path:
    return Path(text).resolve()


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/parity/run", description=__doc__)
    add = parser.add_argument
    add("paths", nargs="*", type=_path, metavar="PATH", help="files or folders of manifests, runtimes and cases")
    add("--suite", choices=_SUITES, default="inference", help="which kind to compare")
    add("--presets", type=_path, default=_PRESETS, metavar="FILE", help="the LLM presets that both sides get")
    add("--refused", action="append", default=[], type=_path, metavar="PATH", help="manifests that must be refused")
    add("--salver", type=_path, default=_HERE.parent.parent / "target/debug/salver", metavar="BINARY")
    add("--kserve", type=_path, metavar="BINARY", help="KServe's manager; without it the recording is the reference")
    add("--kserve-llm", type=_path, metavar="BINARY", help="the same for the LLM suite: KServe's LLM controller")
    add("--kserve-crds", type=_path, metavar="DIR", help="the folder of KServe's full CRDs")
    add("--addon-crds", type=_path, default=os.environ.get("SALVER_ADDON_CRDS"), metavar="DIR")
    add("--recording", type=_path, metavar="FILE", help="by default, the suite's reference.json.xz")
    add("--record", action="store_true", help="run KServe alone, and write the recording")
    add("--update-snapshots", action="store_true", help="write snapshots/ from what Salver does")
    add("--profile", action="append", help="all of the suite's by default")
    add("--jobs", type=int, default=3, metavar="COUNT", help="how many clusters run at once")
    add("--only", default="", metavar="PATTERN", help="run the cases whose names match")
    add("--keep", type=_path, metavar="DIR", help="write the controllers' logs and what each case showed here")
    arguments = parser.parse_args()
    is_llm = arguments.suite == "llm"
    if is_llm:
        arguments.kserve = arguments.kserve_llm
    if unknown := set(arguments.profile or []) - set(known := _SUITES[arguments.suite].profiles):
        parser.error(f"no profile {', '.join(unknown)}; there are {', '.join(known)}")
    if arguments.record and not arguments.recording and (arguments.paths or arguments.presets != _PRESETS):
        parser.error("the suite's own recording is for its own cases and presets; give another with --recording")
    if bool(arguments.kserve) != bool(arguments.kserve_crds) or (arguments.record and not arguments.kserve):
        parser.error(f"--kserve{'-llm' * is_llm} and --kserve-crds go together, and --record needs them")
    return arguments


def main() -> int:
    arguments = _arguments()
    if arguments.suite == "llm":
        home, suite = _HERE / "llm", LlmSuite(presets=read(arguments.presets))
        # With its catalogue, Salver adds the presets that the file lacks.
        return _compare(arguments, home, suite, KServeLlm, Salver(arguments.salver, flags=()))
    home = _HERE / "graph" if arguments.suite == "graph" else _HERE
    return _compare(arguments, home, _SUITES[arguments.suite](), KServe, Salver(arguments.salver))


def _compare(
    arguments: argparse.Namespace, home: Path, suite: Suite, kserve: Callable[[Path, Path], Controller], salver: Salver
) -> int:
    for path in arguments.paths or ([] if arguments.refused else [home / "cases"]):
        suite.add(path)
    for path in arguments.refused:
        suite.add(path, must_be_refused=True)
    suite = suite.only(arguments.only)
    if not suite.cases:
        raise SystemExit("found no case to run")
    profiles = [profile for profile in arguments.profile or suite.profiles if suite.groups(profile)]
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)

    file = arguments.recording or home / "reference.json.xz"
    is_partial = arguments.record and (arguments.only or arguments.profile) and file.exists()
    recording = Recording() if arguments.kserve and not is_partial else Recording.load(file)
    crds = addons.real(arguments.addon_crds, suite.add_ons)
    if absent := addons.missing(crds, suite.add_ons):
        if arguments.kserve:
            raise SystemExit(f"--addon-crds lacks {', '.join(absent)}")
        print(f"Not checked against the real CRDs: {', '.join(absent)}")
    add_ons = list({**recording.add_ons, **crds}.values())

    def run(controller: Controller) -> dict[str, Object]:
        jobs = [Job(controller, profile, suite, add_ons) for profile in profiles]
        with ThreadPoolExecutor(arguments.jobs) as pool:
            return dict(zip(profiles, pool.map(lambda job: cluster.run(job, arguments.keep), jobs)))

    if arguments.kserve:
        for profile, results in run(kserve(arguments.kserve, arguments.kserve_crds)).items():
            recording.put(suite, profile, results)
            for name, result in results.items():
                for problem in result["problems"]:
                    print(f"With KServe, {profile} {name}: {problem}")
    if arguments.keep:
        keep.write(
            arguments.keep / "kserve", suite, {profile: recording.results.get(profile, {}) for profile in profiles}
        )
    if arguments.record:
        recording.add_ons = {name: addons.stand_in(crd) for name, crd in crds.items()}
        recording.save(file)
        return 0

    ours = run(salver)
    if arguments.keep:
        keep.write(arguments.keep / "salver", suite, ours)
    return report(Tally(suite, home / "snapshots", arguments.update_snapshots), recording, ours)


def report(tally: Tally, recording: Recording, ours: dict[str, Object]) -> int:
    suite = tally.suite
    for profile, results in ours.items():
        for case in suite.cases_in(profile):
            if reference := recording.steps(suite, profile, case):
                tally.judge(profile, case, reference, results[case.name])
            else:
                tally.unexplained.append(f"{profile} {case.name}: not recorded as it now stands; run with --record")
    for line in tally.unexplained:
        print(line)
    for name in suite.rules:
        print(f"{tally.rules[name]:5} {name}")
    print(", ".join(f"{name}: {count}" for name, count in tally.counts.items()))
    print(f"unexplained differences: {len(tally.unexplained)}")
    return 1 if tally.unexplained else 0


if __name__ == "__main__":
    sys.exit(main())
