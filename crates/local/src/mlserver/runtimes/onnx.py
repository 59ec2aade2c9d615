"""ONNX, on ONNX Runtime. The graph's own inputs and outputs are the model's, as on Triton."""

from __future__ import annotations

import asyncio
from typing import Any

import numpy as np
import onnxruntime
from mlserver import MLModel
from mlserver.errors import InferenceError
from mlserver.types import InferenceResponse, MetadataTensor, Parameters
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from . import errors, tensors

# For each of ONNX's element types, the protocol's and NumPy's.
TYPES = {
    "tensor(float16)": ("FP16", "float16"),
    "tensor(float)": ("FP32", "float32"),
    "tensor(double)": ("FP64", "float64"),
    "tensor(bool)": ("BOOL", "bool"),
    "tensor(string)": ("BYTES", "object"),
} | {
    f"tensor({sign}int{bits})": (f"{sign}int{bits}".upper(), f"{sign}int{bits}")
    for sign in ("", "u")
    for bits in (8, 16, 32, 64)
}


def describe(node: Any) -> Any:
    """What is no tensor, such as a classifier's list of maps, is sent as JSON."""
    shape = [size if isinstance(size, int) else -1 for size in node.shape] if node.type in TYPES else [-1]
    return MetadataTensor(name=node.name, datatype=TYPES.get(node.type, ("BYTES",))[0], shape=shape)


class Model(MLModel):
    async def load(self) -> bool:
        self._session = onnxruntime.InferenceSession(self.settings.parameters.uri, providers=["CPUExecutionProvider"])
        self._inputs = {node.name: node for node in self._session.get_inputs()}
        for node in self._inputs.values():
            if node.type not in TYPES:
                raise TypeError(f"the input {node.name!r} is a {node.type}, which no request can carry")
        return True

    async def metadata(self) -> Any:
        metadata = await super().metadata()
        metadata.inputs = list(map(describe, self._inputs.values()))
        metadata.outputs = list(map(describe, self._session.get_outputs()))
        metadata.parameters = Parameters(exact_shapes=True)
        return metadata

    async def predict(self, payload: Any) -> Any:
        given = [tensor.name for tensor in payload.inputs]
        if sorted(given) != sorted(self._inputs):
            raise InferenceError(f"the model's inputs are {list(self._inputs)}, and the request has {given}")
        names = [it.name for it in payload.outputs or self._session.get_outputs()]
        try:
            feed = {tensor.name: self._array(tensor) for tensor in payload.inputs}
            results = await asyncio.to_thread(self._session.run, names, feed)
        except Exception as error:
            is_callers = isinstance(error, (InvalidArgument, OverflowError, TypeError, ValueError))
            raise errors.as_response(error, is_callers) from None
        outputs = [tensors.output(name, result) for name, result in zip(names, results)]
        for output, result in zip(outputs, results):
            output.shape = list(np.shape(result))
        return InferenceResponse(model_name=self.name, model_version=self.version, outputs=outputs)

    def _array(self, tensor: Any) -> Any:
        datatype, dtype = TYPES[self._inputs[tensor.name].type]
        tensors.check_values(tensor.model_copy(update={"datatype": datatype}))
        values = [value.decode() if isinstance(value, bytes) else value for value in tensors.values(tensor)]
        return np.array(values, dtype=dtype).reshape(tensor.shape)
