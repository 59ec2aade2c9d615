"""The plot of docs/reference/performance.md: for each figure and kind, Salver's bar beside KServe's."""

from typing import Any

from .fleet import KINDS
from .report import bound

_FIGURES = {"seconds": ("From creation to Ready", "s"), "cpu": ("Controller CPU", "s"), "mib": ("Memory", "MiB")}
_SIDES = {"salver": ("Salver", "#0b7a75"), "kserve": ("KServe", "#a0a4ab")}
_LEFT, _COLUMN, _BAR, _TOP, _ROW = 150, 250, 150, 62, 58


def _text(x: float, y: float, words: str, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-weight="{weight}">{words}</text>'


def _bar(x: float, y: float, width: float, colour: str, label: str) -> str:
    bar = f'<rect x="{x:.0f}" y="{y:.0f}" width="{max(1, width):.0f}" height="18" fill="{colour}"/>'
    return bar + _text(x + width + 6, y + 14, label)


def svg(by_kind: dict[str, dict[str, Any]]) -> str:
    """Each pair of bars has a scale of its own, from zero."""
    count = next(iter(by_kind.values()))["salver"]["count"]
    parts = [_text(10, 22, f"{count:,} services", "bold")]
    for place, (name, colour) in enumerate(_SIDES.values()):
        parts.append(_bar(_LEFT + 90 * place, 8, 18, colour, name))
    for column, (title, _) in enumerate(_FIGURES.values()):
        parts.append(_text(_LEFT + _COLUMN * column, _TOP - 10, title, "bold"))
    for row, (kind, runs) in enumerate(by_kind.items()):
        y = _TOP + _ROW * row
        parts.append(_text(10, y + 24, KINDS[kind].name))
        for column, (field, (_, unit)) in enumerate(_FIGURES.items()):
            longest = max(runs[side][field] for side in _SIDES)
            for place, (side, (_, colour)) in enumerate(_SIDES.items()):
                value = runs[side][field]
                label = f"{bound(runs[side], 'over')}{value:,.{0 if value >= 10 else 1}f} {unit}"
                parts.append(_bar(_LEFT + _COLUMN * column, y + 21 * place, _BAR * value / longest, colour, label))
    size = f'width="{_LEFT + _COLUMN * len(_FIGURES)}" height="{_TOP + _ROW * len(by_kind)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>", ""])
