"""The plot: a panel for each workload, with a bar for each router's p90 time to first token."""

from .report import OURS
from .results import Grid, columns, duration
from .workloads import WORKLOADS

_ACROSS, _PANEL, _NAME, _BAR, _LINE, _TOP = 3, 330, 115, 135, 20, 36
# One router that collapses would flatten the other bars, so the scale ends at this many times the shortest.
_LONGEST = 6


def _text(x: float, y: float, words: str, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-weight="{weight}">{words}</text>'


def _bar(x: int, y: int, name: str, seconds: float, scale: float) -> str:
    left, width = x + _NAME, _BAR * min(1, seconds / scale)
    colour = "#0b7a75" if name == OURS else "#a0a4ab"
    bar = f'<rect x="{left}" y="{y}" width="{width:.0f}" height="16" fill="{colour}"/>'
    if seconds > scale:
        bar += f'<path d="M{left + _BAR - 18} {y + 18}l7 -20" stroke="white" stroke-width="4"/>'
    return _text(x, y + 13, name) + bar + _text(left + width + 6, y + 13, duration(seconds))


def svg(grid: Grid) -> str:
    """Each panel has a scale of its own, from zero."""
    names = columns(grid)
    height = _LINE * (len(names) + 2)
    parts = [_text(10, 22, "p90 time to first token. Shorter is better, and a broken bar is off the scale.")]
    for place, (workload, row) in enumerate(grid.items()):
        x, y = 10 + _PANEL * (place % _ACROSS), _TOP + height * (place // _ACROSS)
        waits = {name: cell["p90"] for name, cell in row.items()}
        scale = min(max(waits.values()), _LONGEST * min(waits.values()))
        parts.append(_text(x, y + 16, WORKLOADS[workload].title, "bold"))
        parts += [_bar(x, y + 26 + _LINE * names.index(name), name, wait, scale) for name, wait in waits.items()]
    size = f'width="{10 + _PANEL * _ACROSS}" height="{_TOP + height * -(-len(grid) // _ACROSS)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>", ""])
