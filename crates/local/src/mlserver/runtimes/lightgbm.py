"""LightGBM, which itself reads a table by position, whatever its columns are called."""

from __future__ import annotations

from typing import Any

from mlserver_lightgbm import LightGBMModel

from . import features
from .tabular import Tabular


class Model(Tabular, LightGBMModel):
    async def load(self) -> bool:
        await super().load()
        self.features = features.of_lightgbm(self._model)
        return True

    def predict_as_kserve(self, data: Any) -> Any:
        return self._model.predict(data)
