"""XGBoost. MLServer gives a classifier's labels, and KServe's server the booster's own output."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import xgboost
from mlserver.errors import InferenceError
from mlserver.utils import get_model_uri
from mlserver_xgboost import XGBoostModel

from . import features
from .tabular import Tabular


class Model(Tabular, XGBoostModel):
    async def load(self) -> bool:
        path = Path(await get_model_uri(self.settings))
        if self.is_kserve and path.is_file():
            # From bytes, so that the content tells the encoding. MLServer cannot load all of these, such as a ranker.
            self._booster = xgboost.Booster(model_file=bytearray(path.read_bytes()))
            with suppress(TypeError, ValueError):
                await super().load()
        else:
            await super().load()
            self._booster = self._model.get_booster()
        self.features = features.of_xgboost(self._booster)
        return True

    def predict_as_kserve(self, data: Any) -> Any:
        matrix, wanted = xgboost.DMatrix(data, enable_categorical=True), self._booster.num_features()
        # XGBoost would take the absent columns for missing values.
        if matrix.num_col() != wanted:
            raise InferenceError(f"the model takes {wanted} columns, and the request has {matrix.num_col()}")
        return self._booster.predict(matrix, validate_features=isinstance(data, pd.DataFrame))
