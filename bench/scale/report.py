"""The table of docs/reference/performance.md."""

from collections.abc import Callable
from typing import Any

from .. import rig
from .fleet import KINDS

Runs = dict[str, Any]


def _each(run: Runs, *verbs: str) -> str:
    total = sum(count for name, count in run["requests"].items() if name.startswith(verbs))
    return f"{bound(run, 'over')}{total / run['count']:.1f}"


def _time(run: Runs) -> str:
    seconds = f"{run['seconds']:.1f} s"
    return seconds if run["ready"] == run["count"] else f"{run['ready']} ready when stopped at {seconds}"


def _requests(window: Runs) -> str:
    """What does not grow with the fleet is left out: lists, and a few reads each half minute."""
    writes = sum(count for name, count in window["requests"].items() if name.startswith("write"))
    reads = [f"{count:,} {name[4:]}" for name, count in window["requests"].items() if name[:3] == "get" and count > 100]
    return f"{writes} writes; reads of {', '.join(reads) or 'nothing per service'}"


def _both(cell: Callable[[Runs], str]) -> Callable[[Runs], str]:
    return lambda runs: " / ".join(cell(runs[side]) for side in ("salver", "kserve") if side in runs)


def bound(run: Runs, word: str) -> str:
    """A figure from a run that was stopped early is only a bound."""
    return "" if run["ready"] == run["count"] else f"{word} "


def _ratio(field: str) -> Callable[[Runs], str]:
    return lambda runs: f"{bound(runs['kserve'], 'under')}{runs['salver'][field] / runs['kserve'][field]:.3f}"


_ROWS: dict[str, Callable[[Runs], str]] = {
    "From creation to Ready": _both(_time),
    "Times as fast as KServe": lambda runs: (
        f"{bound(runs['kserve'], 'over')}{runs['kserve']['seconds'] / runs['salver']['seconds']:.2f}"
    ),
    "The floor, and Salver over it": lambda runs: (
        f"{runs['floor']['seconds']:.1f} s, {runs['salver']['seconds'] / runs['floor']['seconds']:.2f}"
    ),
    "Writes for each service": _both(lambda run: _each(run, "write")),
    "Reads for each service": _both(lambda run: _each(run, "get", "list")),
    "Controller CPU": _both(lambda run: f"{bound(run, 'over')}{run['cpu']:.1f} s"),
    "Its share of KServe's": _ratio("cpu"),
    "Memory afterwards": _both(lambda run: f"{run['mib']:.0f} MiB"),
    "Its share of KServe's, too": _ratio("mib"),
    "An edit meanwhile, p99": _both(lambda run: f"{run['edit']['p99']:.2f} s"),
    "Services created each second": _both(lambda run: f"{run['rate']:.1f}"),
    "A webhook call meanwhile, p99": _both(lambda run: f"{run['admission']['p99'] * 1000:.0f} ms"),
    "Calls that failed": _both(lambda run: str(run["admission"]["failed"])),
    "Restart": lambda runs: _requests(runs["salver"]["restart"]),
    "Idle": lambda runs: _requests(runs["salver"]["idle"]),
    "Memory with unrelated objects: running, restarted": lambda runs: ", ".join(
        f"{growth - 1:+.1%}" for growth in runs["salver"]["unrelated"].values()
    ),
    "Ten times the fleet": lambda runs: f"{_time(runs['large'])}, at most {runs['large']['peak']:.0f} MiB",
}


def table(by_kind: dict[str, Runs]) -> None:
    """A cell with two figures is Salver / KServe. A row is left out if its runs were."""
    rig.heading("Work", *(KINDS[kind].name for kind in by_kind))
    for title, cell in _ROWS.items():
        try:
            cells = [cell(runs) for runs in by_kind.values()]
        except KeyError:
            continue
        if all(cells):
            rig.row(title, *cells)
