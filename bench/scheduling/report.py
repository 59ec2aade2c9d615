"""The tables, in Markdown."""

import statistics
from collections.abc import Callable

from .. import rig
from .results import Grid, Results, columns, duration
from .workloads import WORKLOADS

OURS = "salver"


def _heading(*titles: str) -> None:
    print()
    rig.heading(*titles)


def _ratio(value: float, base: float) -> str:
    return f" ({value / base:.2f})" if base else ""


def _compare(grid: Grid, title: str, figure: str, show: Callable[[float], str], best: Callable[..., float]) -> None:
    _heading(title, *columns(grid))
    for workload, row in grid.items():
        base = best([it[figure] for name, it in row.items() if name != OURS], default=0)
        cells = {name: show(it[figure]) + _ratio(it[figure], base) for name, it in row.items()}
        rig.row(WORKLOADS[workload].title, *(cells.get(name, "") for name in columns(grid)))


def _geometric_mean(grid: Grid, figure: str, peer: str) -> str:
    pairs = [(row[OURS][figure], row[peer][figure]) for row in grid.values() if OURS in row and peer in row]
    if not pairs or not all(map(all, pairs)):
        return ""
    return f"{statistics.geometric_mean(ours / theirs for ours, theirs in pairs):.2f}"


def _routers(grid: Grid) -> None:
    _compare(grid, "p90 time to first token (over the best peer's)", "p90", duration, min)
    _compare(grid, "p50 time to first token", "p50", duration, min)
    _compare(grid, "Prompt tokens found in a cache", "hit_rate", "{:.1%}".format, max)
    _compare(grid, "Failed requests", "failures", "{:.0f}".format, min)
    peers = [name for name in columns(grid) if name != OURS]
    if peers and OURS in columns(grid):
        _heading("Salver's over each peer's, geometric mean", *peers)
        for title, figure in ("p90", "p90"), ("p50", "p50"), ("Hit rate", "hit_rate"):
            rig.row(title, *(_geometric_mean(grid, figure, peer) for peer in peers))
    cells = [cell for row in grid.values() for cell in row.values()]
    busy, late = (max(cell[figure] for cell in cells) for figure in ("busy", "p90_lateness"))
    print(f"\nAt worst the machine was {busy:.0%} busy, and a tenth of the requests left {duration(late)} late.")


def _replicas(grid: Grid) -> None:
    _heading("By gateways: hit rate (over one's); p90 time to first token", *columns(grid))
    for workload, row in grid.items():
        base = row["1"]["hit_rate"]
        cells = (f"{it['hit_rate']:.1%}{_ratio(it['hit_rate'], base)}; {duration(it['p90'])}" for it in row.values())
        rig.row(WORKLOADS[workload].title, *cells)


def _flood(grid: Grid) -> None:
    _heading("Two keys", "p50 time to first token", "p90 (over the quiet key's alone)", "Failed")
    base = grid["quiet"]["alone"]["p90"]
    for key, row in grid.items():
        for state, it in row.items():
            p90, failed = duration(it["p90"]) + _ratio(it["p90"], base), f"{it['failures']:.0f} of {it['requests']:.0f}"
            rig.row(f"The {key} key, {state}", duration(it["p50"]), p90, failed)


def _kill(grid: Grid) -> None:
    _heading("One of eight pods is killed", "Requests", "Failed", "Of those, before their first byte", "p90")
    for workload, row in grid.items():
        counts = (f"{row[OURS][it]:.0f}" for it in ("requests", "failures", "failures_before_first_byte"))
        rig.row(WORKLOADS[workload].title, *counts, duration(row[OURS]["p90"]))


def _pick(grid: Grid) -> None:
    _heading("Pods, for prompts of 100,000 tokens", "CPU for a whole request", "Peak memory", "CPU once idle")
    for pods, it in grid["long"].items():
        cpu, idle = f"{it['cpu_per_request'] * 1000:.2f} ms", f"{it['idle_cores']:.1%} of a core"
        rig.row(pods, cpu, f"{it['peak_mib']:.0f} MiB", idle)


def _real(grid: Grid) -> None:
    _heading("Two of vLLM on a CPU", "p50 time to first token", "p90", "Hit rate", "Failed")
    for name, it in grid["shared"].items():
        failed = f"{it['failures']:.0f} of {it['requests']:.0f}"
        rig.row(name, duration(it["p50"]), duration(it["p90"]), f"{it['hit_rate']:.1%}", failed)


_TABLES = {"table": _routers, "replicas": _replicas, "flood": _flood, "kill": _kill, "pick": _pick, "real": _real}


def show(results: Results) -> None:
    for part, table in _TABLES.items():
        if grid := results.grid(part):
            table(grid)
