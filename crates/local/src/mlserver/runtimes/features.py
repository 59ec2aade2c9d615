"""The columns that a model was trained on, as its file names them."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from mlserver.errors import InferenceError


@dataclass
class Features:
    # Empty for a model that goes by position alone.
    names: list[str]
    # For each column that pandas held as categorical, its categories in the order of their codes.
    categories: dict[str, list[Any]] = field(default_factory=dict)
    # Whether the model picks columns by name, and so can do without those that it drops.
    selects: bool = False

    def arrange(self, table: Any) -> Any:
        """The table as it was in training."""
        if not self.names:
            return table
        known = set(self.names)
        # LightGBM writes an underscore for each space in a name.
        spelt = {name: name.replace(" ", "_") for name in table.columns if name not in known}
        table = table.rename(columns={name: own for name, own in spelt.items() if own in known and own not in table})
        unknown = [name for name in table.columns if name not in known]
        missing = [name for name in self.names if name not in table and not self.selects]
        faults = [
            f"{what} columns: {_some(names)}" for what, names in [("unknown", unknown), ("missing", missing)] if names
        ]
        if faults:
            raise InferenceError(f"{'; '.join(faults)}; the model has {_some(self.names)}")
        table = table[[name for name in self.names if name in table]]
        return table.assign(**{name: _categorical(name, table[name], it) for name, it in self.categories.items()})

    def check_codes(self, matrix: Any) -> None:
        """A library reads a matrix's categories as codes, and takes a code that it does not know for missing."""
        if not isinstance(matrix, np.ndarray) or matrix.shape[1:] != (len(self.names),):
            return
        for name, categories in self.categories.items():
            for value in set(matrix[:, self.names.index(name)].tolist()).intersection(categories):
                if value not in range(len(categories)):
                    raise InferenceError(f"{value!r} is a category of {name!r}, and no code; send the columns by name")

    def is_text(self, name: str) -> bool:
        return any(isinstance(category, str) for category in self.categories.get(name, []))


def _categorical(name: str, column: Any, categories: list[Any]) -> Any:
    present, kinds = set(column.dropna()), {isinstance(category, str) for category in categories}
    for value in present:
        # A library would take "10001" for another category than 10001, and so for a missing value.
        if kinds and isinstance(value, str) not in kinds:
            raise InferenceError(f"the categories of {name!r} are such as {categories[0]!r}, and not {value!r}")
    if not present.issubset(categories):
        return column.astype("category")
    # The training's own values, since a null turns a column of integers into floats.
    return pd.Categorical(column, categories=[it for it in categories if it in present] or categories[:1])


def _some(names: list[str]) -> str:
    most = 20
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


def of_lightgbm(booster: Any) -> Features:
    names, lists = booster.feature_name(), booster.pandas_categorical or []
    indexes = booster.params.get("categorical_feature") or booster.params.get("categorical_column") or []
    if len(indexes) == len(lists):
        return Features(names, {names[index]: categories for index, categories in zip(sorted(indexes), lists)})
    return _Unplaced(names, lists=lists) if lists else Features(names)


@dataclass
class _Unplaced(Features):
    """LightGBM's file does not say which columns its ordered categoricals were, so a request's values must."""

    lists: list[list[Any]] = field(default_factory=list)

    def arrange(self, table: Any) -> Any:
        table = super().arrange(table)
        texts = [name for name in self.names if not pd.api.types.is_numeric_dtype(table[name])]
        if len(texts) != len(self.lists):
            raise InferenceError("the model's file does not say which columns are categorical; send rows of codes")
        return table.astype({name: "category" for name in texts})


def of_xgboost(booster: Any) -> Features:
    names, types = list(booster.feature_names or []), list(booster.feature_types or [])
    if "c" not in types:
        return Features(names)
    # XGBoost stores categories since 3.1, and then recodes what it is sent. Older models take codes.
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    stored = trees.get("gbtree", trees).get("model", {}).get("cats", {}).get("enc", [])
    return Features(names, {name: _decode(it) for name, kind, it in zip(names, types, stored) if kind == "c"})


def _decode(stored: dict[str, Any]) -> list[Any]:
    if "offsets" not in stored:
        return list(stored["values"])
    text, offsets = bytes(byte % 256 for byte in stored["values"]), stored["offsets"]
    return [text[start:end].decode(errors="replace") for start, end in zip(offsets, offsets[1:])]


def of_estimator(estimator: Any) -> Features:
    first = estimator
    while hasattr(first, "steps"):
        first = first.steps[0][1]
    if hasattr(first, "get_booster"):
        return of_xgboost(first.get_booster())
    if hasattr(getattr(first, "booster_", None), "pandas_categorical"):
        return of_lightgbm(first.booster_)
    names = [str(name) for name in getattr(estimator, "feature_names_in_", [])]
    return Features(names, selects=hasattr(first, "transformers_"))
