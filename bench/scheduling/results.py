"""The file of results: a list of cells, each with its part, row, column and seed beside its figures."""

import json
import statistics
from pathlib import Path
from typing import Any

# By row, and then by column.
Grid = dict[str, dict[str, dict[str, float]]]
_PLACE = ("part", "row", "column", "seed")


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.cells: list[dict[str, Any]] = json.loads(path.read_text()) if path.exists() else []

    def put(self, cell: dict[str, Any]) -> None:
        """It replaces an earlier one, so that one router can be measured again beside the others' figures."""
        by_place = {tuple(it[field] for field in _PLACE): it for it in [*self.cells, cell]}
        self.cells = list(by_place.values())
        self.path.write_text("[\n" + ",\n".join(map(json.dumps, self.cells)) + "\n]\n")

    def grid(self, part: str) -> Grid:
        """Each figure is the median over the seeds."""
        runs: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for cell in self.cells:
            if cell["part"] == part:
                runs.setdefault((cell["row"], cell["column"]), []).append(cell)
        grid: Grid = {}
        for (row, column), cells in runs.items():
            names = [name for name, value in cells[0].items() if isinstance(value, (int, float))]
            grid.setdefault(row, {})[column] = {name: statistics.median(it[name] for it in cells) for name in names}
        return grid


def columns(grid: Grid) -> list[str]:
    return list(dict.fromkeys(column for row in grid.values() for column in row))


def duration(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"
