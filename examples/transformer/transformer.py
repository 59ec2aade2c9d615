"""Lets clients of the iris model use names: for the measurements that they send, and for the species they get."""

from __future__ import annotations

import argparse
from typing import Any

from kserve import Model, ModelServer, model_server
from kserve.errors import InvalidInput

MEASUREMENTS = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
SPECIES = ["setosa", "versicolor", "virginica"]


class Flowers(Model):
    """Between these two methods, the base class calls the predictor at --predictor_host."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.ready = True

    def preprocess(self, payload: dict[str, Any], headers: dict[str, str] | None = None) -> dict[str, Any]:
        try:
            return {"instances": [[flower[name] for name in MEASUREMENTS] for flower in payload["instances"]]}
        except (KeyError, TypeError) as error:
            raise InvalidInput(f"each of the instances needs {', '.join(MEASUREMENTS)}") from error

    def postprocess(self, result: dict[str, Any], headers: dict[str, str] | None = None) -> dict[str, Any]:
        return {"predictions": [SPECIES[index] for index in result["predictions"]]}


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(parents=[model_server.parser]).parse_args()
    ModelServer().start([Flowers(arguments.model_name)])
