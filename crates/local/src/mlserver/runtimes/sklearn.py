"""scikit-learn."""

from __future__ import annotations

import os
from typing import Any

import pandas as pd
from mlserver_sklearn import SKLearnModel

from . import features
from .tabular import Tabular


class Model(Tabular, SKLearnModel):
    async def load(self) -> bool:
        await super().load()
        self.features = features.of_estimator(self._model)
        return True

    def decode_request(self, request: Any, default_codec: Any = None) -> Any:
        data = super().decode_request(request, default_codec)
        if isinstance(data, pd.DataFrame) and self.features.selects:
            # A column of nulls has no type. An encoder of strings fails on floats, while None suits every step.
            for name in data.columns[data.isna().all()]:
                data[name] = pd.Series([None] * len(data), dtype=object)
        return data

    def predict_as_kserve(self, data: Any) -> Any:
        if os.environ.get("PREDICT_PROBA", "").lower() == "true" and hasattr(self._model, "predict_proba"):
            return self._model.predict_proba(data)
        return self._model.predict(data)
