"""What scikit-learn, XGBoost and LightGBM share: columns by name, and the results of the runtime that a plan names."""

from __future__ import annotations

from typing import Any

import pandas as pd
from mlserver import MLModel
from mlserver.codecs import NumpyRequestCodec
from mlserver.types import InferenceResponse, MetadataTensor, Parameters

from . import errors, tensors
from .features import Features


class Tabular(MLModel):
    """It comes before MLServer's own class for the format, which answers unless the runtime is KServe's."""

    features: Features

    def predict_as_kserve(self, data: Any) -> Any:
        raise NotImplementedError

    @property
    def is_kserve(self) -> bool:
        extra = self.settings.parameters.extra or {}
        return bool(extra.get("as_kserve")) and "predict_fn" not in extra

    async def metadata(self) -> Any:
        metadata = await super().metadata()
        if not metadata.inputs:
            kinds = {name: "BYTES" if self.features.is_text(name) else "FP64" for name in self.features.names}
            metadata.inputs = [MetadataTensor(name=name, datatype=kind, shape=[-1]) for name, kind in kinds.items()]
            # For the translation of V1 requests.
            form = tensors.content_type(metadata)
            metadata.parameters = Parameters(content_type=form, takes_matrix=form != "pd", exact_shapes=self.is_kserve)
        return metadata

    async def predict(self, payload: Any) -> Any:
        try:
            if not self.is_kserve or any(
                output.name.startswith(("predict", "transform")) for output in payload.outputs or []
            ):
                return await super().predict(payload)
            result = self.predict_as_kserve(self.decode_request(payload, NumpyRequestCodec))
        except Exception as error:
            is_callers = isinstance(error, (TypeError, ValueError)) and self._is_table(payload)
            raise errors.as_response(error, is_callers) from None
        results = result.items() if isinstance(result, pd.DataFrame) else [("output-0", result)]
        outputs = []
        for name, array in results:
            outputs.append(tensors.output(name, array))
            outputs[-1].shape = list(getattr(array, "shape", outputs[-1].shape))
        return InferenceResponse(model_name=self.name, model_version=self.version, outputs=outputs)

    def decode_request(self, request: Any, default_codec: Any = None) -> Any:
        for tensor in request.inputs:
            tensors.check_values(tensor)
        if self._is_table(request):
            return self.features.arrange(tensors.table([(it.name, self._column(it)) for it in request.inputs]))
        if self.is_kserve and [(tensors.datatype(it), len(it.shape)) for it in request.inputs] == [("BYTES", 1)]:
            return list(self._column(request.inputs[0]))
        matrix = super().decode_request(request, default_codec)
        self.features.check_codes(matrix)
        return matrix

    def _is_table(self, request: Any) -> bool:
        if (tensors.content_type(request) or tensors.content_type(self.settings)) == "pd" or len(request.inputs) > 1:
            return True
        return any(it.name in self.features.names and tensors.is_column(it) for it in request.inputs)

    def _column(self, tensor: Any) -> Any:
        declared = next((it for it in self.inputs or [] if it.name == tensor.name), tensor)
        if (tensors.content_type(tensor) or tensors.content_type(declared)) in ("base64", "datetime"):
            return pd.Series(self.decode(tensor))
        return tensors.column(tensor)
