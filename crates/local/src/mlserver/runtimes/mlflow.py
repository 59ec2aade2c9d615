"""MLflow, which checks its input against the model's signature, and so must get the values as they were sent."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlserver.errors import InferenceError
from mlserver.types import InferenceResponse, Parameters
from mlserver_mlflow import MLflowRuntime

from . import errors, tensors


class Model(MLflowRuntime):
    async def predict(self, payload: Any) -> Any:
        params = dict(getattr(payload.parameters, "model_extra", None) or {})
        try:
            result = self._model.predict(self._decode(payload), params=params or None)
        except Exception as error:
            is_callers = isinstance(error, MlflowException) and (
                error.error_code in ("INVALID_PARAMETER_VALUE", "BAD_REQUEST") or "enforce schema" in error.message
            )
            raise errors.as_response(error, is_callers) from None

        if isinstance(result, list) and result and all(isinstance(row, dict) for row in result):
            result = pd.DataFrame(result)
        if isinstance(result, (pd.DataFrame, dict)):
            form = "dict" if isinstance(result, dict) else "pd"
            outputs = [tensors.output(name, column) for name, column in result.items()]
        else:
            outputs = [tensors.output("output-1", result)]
            form = outputs[0].parameters.content_type
        parameters = Parameters(content_type=form)
        return InferenceResponse(
            model_name=self.name, model_version=self.version, outputs=outputs, parameters=parameters
        )

    def _decode(self, request: Any) -> Any:
        for tensor in request.inputs:
            tensors.check_values(tensor)
        if (tensors.content_type(request) or tensors.content_type(self.settings)) != "pd":
            return self.decode_request(request)
        return tensors.table([(tensor.name, self._column(tensor)) for tensor in request.inputs])

    def _column(self, tensor: Any) -> Any:
        declared = next((it for it in self.inputs or [] if it.name == tensor.name), tensor)
        form = tensors.content_type(tensor) or tensors.content_type(declared)
        if form == "pd_json" and (tensors.datatype(tensor) != "BYTES" or not tensors.is_column(tensor)):
            return pd.Series(np.array(tensors.values(tensor), dtype=object).reshape(tensor.shape).tolist())
        if tensors.datatype(tensor) != "BYTES" or form not in ("base64", "datetime", "pd_json"):
            return tensors.column(tensor)
        try:
            return pd.Series(
                list(map(json.loads, tensors.values(tensor))) if form == "pd_json" else self.decode(tensor)
            )
        except (TypeError, ValueError) as error:
            raise InferenceError(f"the column {tensor.name!r} is not {form}: {error}") from error
