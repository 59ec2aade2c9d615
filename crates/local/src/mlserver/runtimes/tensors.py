"""V2 tensors to and from what a library takes and gives, with no value changed on the way."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd
from mlserver.codecs import NumpyCodec
from mlserver.codecs.numpy import to_dtype
from mlserver.errors import InferenceError
from mlserver.types import Parameters, ResponseOutput


def datatype(tensor: Any) -> str:
    return str(getattr(tensor.datatype, "value", tensor.datatype))


def content_type(message: Any) -> str | None:
    return getattr(message.parameters, "content_type", None)


def values(tensor: Any) -> list[Any]:
    """The protocol lets data be nested or flat."""
    return list(np.array(list(tensor.data), dtype=object).ravel())


def check_values(tensor: Any) -> None:
    """NumPy would make true of "false", false of null and 1 of 1.5."""
    kind = datatype(tensor)
    if kind != "BOOL" and "INT" not in kind:
        return
    for value in values(tensor):
        is_whole = isinstance(value, int) or isinstance(value, float) and value.is_integer()
        if not is_whole or kind == "BOOL" and value not in (0, 1):
            raise InferenceError(f"the input {tensor.name!r} is {kind}, and cannot hold {value!r}")


def is_column(tensor: Any) -> bool:
    return len(tensor.shape) > 0 and list(tensor.shape[1:]) in ([], [1])


def column(tensor: Any) -> Any:
    data = values(tensor)
    if not is_column(tensor) or len(data) != tensor.shape[0]:
        raise InferenceError(f"the column {tensor.name!r} must have one value for each row")
    if datatype(tensor) == "BYTES":
        return pd.Series([value.decode() if isinstance(value, bytes) else value for value in data], dtype=object)
    try:
        return pd.Series(np.array(data, dtype=to_dtype(tensor)))
    except (OverflowError, ValueError) as error:
        raise InferenceError(f"the column {tensor.name!r} is not {datatype(tensor)}: {error}") from error


def table(columns: list[tuple[str, Any]]) -> Any:
    """pandas would keep the last of two columns with one name, and pad the shorter ones."""
    seen: set[str] = set()
    for name, series in columns:
        if name in seen:
            raise InferenceError(f"the column {name!r} is given twice")
        if len(series) != len(columns[0][1]):
            raise InferenceError(f"the columns {columns[0][0]!r} and {name!r} differ in length")
        seen.add(name)
    return pd.DataFrame(dict(columns))


def output(name: Any, result: Any) -> Any:
    """MLServer's codecs know neither pandas' own types, such as its strings, nor a string that is missing."""
    array = np.asarray(result)
    if array.dtype.kind in "biuf":
        return NumpyCodec.encode_output(str(name), array)
    cells = np.asarray(result, dtype=object).ravel()
    data = [None if pd.api.types.is_scalar(cell) and pd.isna(cell) else cell for cell in cells]
    shape = list(array.shape) if array.ndim > 1 else [len(data), 1]
    if all(isinstance(cell, (str, bytes, type(None))) for cell in data):
        form, data = "str", [cell.encode() if isinstance(cell, str) else cell for cell in data]
    elif all(cell is None or pd.api.types.is_number(cell) for cell in data):
        numbers = np.array(data, dtype=float if None in data else None)
        return NumpyCodec.encode_output(str(name), numbers.reshape(shape))
    else:
        form, data = "pd_json", [json.dumps(cell, default=_plain).encode() for cell in data]
    parameters = Parameters(content_type=form)
    return ResponseOutput(name=str(name), datatype="BYTES", shape=shape, data=data, parameters=parameters)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else str(value)
