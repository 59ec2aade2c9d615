"""Finds the fields in which two values differ."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from .objects import Object, merged


class Difference(NamedTuple):
    path: str
    left: Any
    right: Any

    def describe(self, left: str, right: str) -> str:
        return f"{self.path}: {left} {_brief(self.left)}, {right} {_brief(self.right)}"


def _brief(value: Any) -> str:
    text = "absent" if value is None else json.dumps(value, sort_keys=True)
    return text if len(text) <= 300 else f"{text[:300]}..."


def without_bookkeeping(obj: Object) -> Object:
    result: Object = merged(
        obj, {"metadata": {"annotations": {"salver.dev/applied": None, "salver.dev/template": None}}}
    )
    return result


def differences(left: Any, right: Any, path: str = "") -> Iterator[Difference]:
    if isinstance(left, dict) and isinstance(right, dict):
        for name in sorted(left.keys() | right.keys()):
            ours, theirs = left.get(name), right.get(name)
            if name in ("labels", "annotations"):
                ours, theirs = ours or {}, theirs or {}
            yield from differences(ours, theirs, f"{path}.{name}" if path else name)
    elif (by_name := _by_name(left)) and (other := _by_name(right)):
        # Order counts: it decides how $(VAR) expands, and a change of it restarts pods.
        orders = [name for name in by_name if name in other], [name for name in other if name in by_name]
        if orders[0] != orders[1]:
            yield Difference(f"{path} (order)", *orders)
        for name in {**by_name, **other}:
            yield from differences(by_name.get(name), other.get(name), f"{path}[{name}]")
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, (one, another) in enumerate(zip(left, right)):
            yield from differences(one, another, f"{path}[{index}]")
    elif left != right or type(left) is not type(right):
        yield Difference(path, left, right)


def _by_name(items: Any) -> Object | None:
    if not isinstance(items, list) or not all(isinstance(item, dict) and "name" in item for item in items):
        return None
    named = {item["name"]: item for item in items}
    return named if len(named) == len(items) else None
